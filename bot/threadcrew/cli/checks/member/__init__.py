"""`doctor --member`: what one member may do in one place, and which line of the config says so."""
