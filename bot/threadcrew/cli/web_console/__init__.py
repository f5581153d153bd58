"""The pages of `threadcrew console`, and their server. The bot imports none of it."""
