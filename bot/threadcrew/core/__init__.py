"""Records, rules and the turn loop: no storage, no network, no screens."""
