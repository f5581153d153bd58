"""The interfaces to working directories and git forges, slots for processes, and helpers for patches."""
