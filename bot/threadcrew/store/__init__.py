"""The SQLite database, which is the one source of truth, and a class for each of its tables."""
