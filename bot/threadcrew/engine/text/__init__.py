"""Formats runs, messages and prompts, for people and for models."""
