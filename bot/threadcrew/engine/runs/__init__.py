"""A run's life, from its spawning to its ending."""
