"""The terminal surface: `chat` and `demo`."""
