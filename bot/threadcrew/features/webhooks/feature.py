"""Plugs webhooks into the engine."""

from threadcrew.engine.feature import Feature

from . import listener

FEATURE = Feature(name="webhooks", listen=listener.listen)
