"""OpenClaw's keys that threadcrew lacks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .document import Key
from .findings import Findings
from .sections import Section


@dataclass(frozen=True)
class Restriction:
    remedy: str
    applies: Callable[[Any], bool] = bool


def foreign_keys(shape: type[Section]) -> dict[str, Restriction | None]:
    return {}


def respell(shape: type[Section], table: dict[str, Any], key: Key, findings: Findings) -> dict[str, Any]:
    return table
