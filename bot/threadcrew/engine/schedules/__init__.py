"""Reminders and jobs that start by themselves: the rules, the `cron` tool and `/schedule`."""
