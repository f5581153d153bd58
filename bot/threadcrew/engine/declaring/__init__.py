"""What a command is declared with, here or in a feature's own folder, and what its handler is given."""
