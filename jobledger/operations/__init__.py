"""Looking after a ledger: setting it up, watching it, backing it up, and deleting from it."""
