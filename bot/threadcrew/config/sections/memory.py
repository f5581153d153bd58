"""`memory`."""

from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
)

from ..values import BaseUrl, Line
from .base import Section


class ExtraPath(Section):
    path: str
    pattern: str | None = None
    url: BaseUrl | None = None


def _extra_path(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class MemorySearch(Section):
    extra_paths: tuple[
        Annotated[ExtraPath, BeforeValidator(_extra_path, json_schema_input_type=str | ExtraPath)], ...
    ] = ()


class Memory(Section):
    enabled: bool = True
    group: Line | None = None
    search: MemorySearch = Field(default_factory=MemorySearch)
