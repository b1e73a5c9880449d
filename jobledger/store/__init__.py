"""ClickHouse: in process or on a server, and the ledger kept in it."""
