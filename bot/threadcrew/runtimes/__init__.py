"""Where work happens outside the bot's own process: working directories and external agents."""
