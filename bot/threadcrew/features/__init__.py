"""Lists the features, and imports those that are needed.

A feature is a folder here. Its `__init__.py` defines `MANIFEST` and imports little, since every start reads it. Its
`feature.py` defines `FEATURE`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from threadcrew.config.settings import Settings

if TYPE_CHECKING:
    from threadcrew.engine.feature import Feature
    from threadcrew.store.store import Store

# Hooks run in this order.
NAMES = (
    "helpdesk",
    "memory",
    "schedules",
    "webhooks",
    "pull_requests",
    "teaching",
    "votes",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Manifest:
    """What has to be known of a feature before it is imported."""

    is_used: Callable[[Settings], bool] = lambda settings: True
    tables: tuple[str, ...] = ()  # while one has rows the feature is loaded, used or not, so that they get erased
    tools: tuple[str, ...] = ()  # the names and `group:` names that a config's tool rules may use


def read_manifest(name: str) -> Manifest:
    manifest: Manifest = import_module(f"{__name__}.{name}").MANIFEST
    return manifest


def import_feature(name: str) -> "Feature":
    feature: Feature = import_module(f"{__name__}.{name}.feature").FEATURE
    return feature


def import_all_features() -> "tuple[Feature, ...]":
    return tuple(map(import_feature, NAMES))


def load_features(settings: Settings, store: "Store", loaded: "Sequence[Feature]") -> "tuple[Feature, ...]":
    """Return the features that the settings use, that have rows in the store, or that are `loaded` already."""

    def is_needed(name: str) -> bool:
        manifest = read_manifest(name)
        is_loaded = any(feature.name == name for feature in loaded)
        return is_loaded or manifest.is_used(settings) or any(map(store.has_rows, manifest.tables))

    return tuple(map(import_feature, filter(is_needed, NAMES)))


def list_tool_names() -> tuple[str, ...]:
    """List the names of all features' tools and tool groups."""
    return tuple(tool for name in NAMES for tool in read_manifest(name).tools)
