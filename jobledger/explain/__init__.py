"""Why the ledger says what it says: one job's story, and the differences from the scheduler."""
