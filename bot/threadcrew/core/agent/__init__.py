"""The agent loop, and the interfaces between it, its tools and the engine."""
