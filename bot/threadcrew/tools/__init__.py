"""The tools that a model can call and that need no store: files, commands, the web and MCP servers."""
