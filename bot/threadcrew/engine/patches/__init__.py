"""Checkouts within a member's rights, and the patches that come out of them."""
