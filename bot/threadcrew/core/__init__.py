"""Data types, pure rules, the agent loop, and the interfaces that the layers above implement."""
