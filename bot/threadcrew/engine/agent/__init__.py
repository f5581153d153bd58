"""One run at work."""
