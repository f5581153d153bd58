"""Working directories on other machines, reached through Temporal."""
