"""Writes what people see of runs: cards, outcomes and the moderators' log."""
