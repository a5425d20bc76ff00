"""Everything that is kept on disk: the SQLite ledger and history, and the models' snapshots."""
