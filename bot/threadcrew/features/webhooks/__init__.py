"""Runs that an HTTP call starts, such as one from GitHub or Gitea."""

from threadcrew.features import Manifest

MANIFEST = Manifest(is_used=lambda settings: bool(settings.hooks.port), tables=("hook_counts",))
