"""Reminders, and tasks that start by themselves: `/schedule`, the `cron` tool and the config's `schedules`."""

from threadcrew.features import Manifest

MANIFEST = Manifest(tables=("schedules", "zones"), tools=("cron", "group:automation"))
