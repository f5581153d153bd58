"""Parses the times that people type, and computes when a schedule repeats."""
