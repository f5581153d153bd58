"""Webhooks: a listener that checks who calls, and hands each call to the engine."""
