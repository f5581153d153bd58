"""Works out whose memories an agent shares, and which documents it searches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..sections.memory import Memory
from ..settings import Source
from ..values import is_unset
from .environment import absolute


def memory_group(layers: Sequence[Memory], default: str) -> str | None:
    """`layers` go from the top of the config down to the agent, and the last word holds. None: memory is off."""
    switches = [layer.enabled for layer in layers if "enabled" in layer.model_fields_set]
    groups = [layer.group.casefold() for layer in layers if layer.group]
    return None if switches[-1:] == [False] else [default, *groups][-1]


def documents(layers: Sequence[Memory], workspace: Path, config_folder: Path) -> Iterator[Source]:
    """Every layer adds its own. A relative path starts at the workspace, as in OpenClaw, if it is found there."""
    for layer in layers:
        for entry in layer.search.extra_paths:
            if entry.path.strip() and not is_unset(entry.path):
                own, shared = (absolute(entry.path.strip(), base) for base in (workspace, config_folder))
                in_workspace = own.exists() or own == workspace
                yield Source(own if in_workspace else shared, entry.pattern, entry.url)
