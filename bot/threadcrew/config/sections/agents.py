"""The sections that say how an agent delegates, where it runs and what it remembers."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from ..values import BaseUrl, HostPattern, Secret, Section, SingleLine, ThinkingLevel
from .models import ModelName

DATA_PACKAGES = ("pandas", "matplotlib", "openpyxl")
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w,.-]+\])?( *[<>=!~][<>=!~\w.*+, ]+)?|/[^\n]+\.whl", re.ASCII)


def _check_requirement(text: str) -> str:
    """Refuse options, URLs and source archives, which could make the installer run a package's code."""
    if not _REQUIREMENT.fullmatch(text) or text.lower().endswith((".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz")):
        raise ValueError('give a package, such as "pandas" or "pandas>=2", or the absolute path of a wheel')
    return text


class Subagents(Section):
    allow_agents: tuple[str, ...] = ()
    model: ModelName | None = None
    thinking: ThinkingLevel | None = None
    max_spawn_depth: PositiveInt = 1
    max_children_per_agent: PositiveInt = 5
    max_concurrent: PositiveInt = 8
    run_timeout_seconds: NonNegativeInt = 900


class Sandbox(Section):
    mode: Literal["off", "non-main", "all"] | None = None
    network: bool = False
    allow_hosts: tuple[HostPattern, ...] = ()
    packages: tuple[Annotated[str, AfterValidator(_check_requirement)], ...] = ()
    memory_mb: Annotated[int, Field(ge=0, le=2**30)] = 2048
    disk_mb: Annotated[int, Field(ge=0, le=2**30)] = 4096


class AcpLaunch(Section):
    agent: str | None = None
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, Secret] = Field(default_factory=dict)
    cwd: Path | None = None
    repo: str | None = None

    @model_validator(mode="after")
    def _require_program(self) -> Self:
        if not (self.agent or self.command):
            raise ValueError("give a command, or a known program as agent")
        return self


class Acp(Section):
    max_concurrent_sessions: PositiveInt = 2


class ExtraPath(Section):
    path: str
    pattern: str | None = None
    url: BaseUrl | None = None


def _expand_extra_path(value: Any) -> Any:
    return {"path": value} if isinstance(value, str) else value


class MemorySearch(Section):
    extra_paths: tuple[
        Annotated[ExtraPath, BeforeValidator(_expand_extra_path, json_schema_input_type=str | ExtraPath)], ...
    ] = ()


class Memory(Section):
    enabled: bool = True
    group: SingleLine | None = None
    search: MemorySearch = Field(default_factory=MemorySearch)
