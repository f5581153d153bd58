"""The interface to working directories, slots for processes, and helpers for patches."""
