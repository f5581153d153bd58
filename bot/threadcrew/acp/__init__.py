"""External coding agents, as child processes that speak the Agent Client Protocol."""
