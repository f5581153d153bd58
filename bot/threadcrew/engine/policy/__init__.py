"""What a request may do, and what it may spend."""
