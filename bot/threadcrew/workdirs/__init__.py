"""Sessions' working directories: files, checkouts and sandboxed commands."""
