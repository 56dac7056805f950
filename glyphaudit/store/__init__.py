"""The disk: the ledger's folder, recorded files, keys and per-user state."""
