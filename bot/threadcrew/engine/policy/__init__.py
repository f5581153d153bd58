"""Checks what a request may do, see and spend, against the stored state."""
