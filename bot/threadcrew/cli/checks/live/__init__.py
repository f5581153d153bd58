"""`doctor --live`: the main job, done for real. Its report names no server, channel or person, and no secret."""
