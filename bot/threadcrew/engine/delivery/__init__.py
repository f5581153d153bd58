"""Delivers stored envelopes to the surface: each once, in its member's order, whatever fails on the way."""
