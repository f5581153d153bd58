"""The commands, and the only place where objects are assembled."""
