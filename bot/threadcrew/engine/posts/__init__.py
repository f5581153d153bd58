"""What the engine says of its runs: outcomes, cards and the moderators' log."""
