"""Plugs webhooks into the engine."""

from threadcrew.engine.feature import Feature

from . import listener

FEATURE = Feature(
    name="webhooks",
    listen=listener.listen,
    hook_names=lambda crew: {"agent", *(mapping.match.path for mapping in crew.settings.hooks.mappings)},
)
