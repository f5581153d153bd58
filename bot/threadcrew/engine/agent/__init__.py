"""Does the work of one run: its task, its prompt, its tool calls, and the tools that need the engine."""
