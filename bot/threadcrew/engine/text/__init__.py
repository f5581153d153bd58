"""The engine's words, for people and for models."""
