"""What people can ask for by slash command, typed command or button. No model is involved."""
