"""Collects the commands and groups of the engine's modules and the features', in the order that they are written."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from threadcrew.core.chat.commands import Catalog, Group
from threadcrew.engine.feature import Feature

from . import (
    help_pages,
    moderation,
    options,
    own_data,
    run_info,
    run_start,
    run_steer,
    run_stop,
    thread_focus,
    usage_report,
)
from .declaration import Declaration

_MODULES = (
    options,
    run_start,
    run_info,
    run_steer,
    run_stop,
    thread_focus,
    help_pages,
    moderation,
    own_data,
    usage_report,
)


@dataclass(frozen=True, slots=True)
class Registry:
    """All commands: their declarations by name, for dispatch, and their signatures, for the surfaces."""

    declarations: Mapping[str, Declaration]
    catalog: Catalog


@cache
def get_registry(features: tuple[Feature, ...]) -> Registry:
    """Return the commands of the engine and of these features."""
    modules = (*_MODULES, *(module for feature in features for module in feature.commands))
    found = [value for module in modules for value in vars(module).values()]
    declarations = [each for each in found if isinstance(each, Declaration)]
    catalog = Catalog((each.signature for each in declarations), (each for each in found if isinstance(each, Group)))
    return Registry({each.signature.name: each for each in declarations}, catalog)
