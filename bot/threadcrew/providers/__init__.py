"""Model calls: wire formats, retries, fallbacks and prices."""
