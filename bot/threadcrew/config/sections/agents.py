"""How an agent delegates, and where it runs."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from ..values import HostPattern, Secret, ThinkingLevel
from .base import Section
from .models import ModelName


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
    def _names_a_program(self) -> Self:
        if not (self.agent or self.command):
            raise ValueError("give a command, or a known harness as agent")
        return self


class Acp(Section):
    max_concurrent_sessions: PositiveInt = 2
