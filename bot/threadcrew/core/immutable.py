"""Declares a value that a run makes dozens of, and that must never change."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from typing_extensions import dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def immutable(*, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Make a dataclass that is frozen for mypy alone. Python's own check makes each one four times as slow to build."""
    return dataclass(slots=True, unsafe_hash=True, kw_only=kw_only)
