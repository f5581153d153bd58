"""Starts, steers, ends and kills runs."""
