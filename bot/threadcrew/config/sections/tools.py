"""`tools` and `mcp`."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    model_validator,
)

from ..values import ApiKey, DiscordId, Secret, Url
from .base import Section

OUTPUT_BYTES = 16_000


class ToolRules(Section):
    profile: Literal["coding", "full", "messaging", "minimal"] | None = None
    allow: tuple[str, ...] | None = None
    also_allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class SubagentTools(Section):
    tools: ToolRules = Field(default_factory=ToolRules)


class AgentToAgent(Section):
    enabled: bool = False
    allow: tuple[str, ...] = ()


class Exec(Section):
    approvers: tuple[DiscordId, ...] = ()


class WebSearch(Section):
    provider: Literal["brave", "searxng"] | None = None
    api_key: ApiKey | None = None
    base_url: Url | None = None


class Web(Section):
    search: WebSearch = Field(default_factory=WebSearch)


class AgentTools(ToolRules):
    tools_by_sender: dict[str, ToolRules] = Field(default_factory=dict)


class Transcriber(Section):
    provider: str | None = None
    model: str | None = None
    base_url: Url | None = None
    api_key: ApiKey | None = None
    language: str | None = None
    usd_per_minute: NonNegativeFloat | None = None


class Audio(Transcriber):
    """One transcriber, or what those in `models` have in common."""

    enabled: bool | None = None
    models: tuple[Transcriber, ...] = ()

    @property
    def transcribers(self) -> list[Transcriber]:
        """In the order in which they are tried. An entry that names nothing is one of OpenClaw's commands."""
        if self.enabled is False:
            return []
        common = {name: getattr(self, name) for name in Transcriber.model_fields}
        entries = [entry for entry in self.models or [self] if entry.provider or entry.model or entry.base_url]
        entries = entries or ([self] if self.enabled and not self.models else [])
        return [
            Transcriber(**common | {name: value for name, value in entry if name in common and value is not None})
            for entry in entries
        ]


class Media(Section):
    audio: Audio = Field(default_factory=Audio)


class Tools(AgentTools):
    approve: tuple[str, ...] = ()
    max_output_bytes: Annotated[int, Field(ge=4000, le=200_000)] = OUTPUT_BYTES
    subagents: SubagentTools = Field(default_factory=SubagentTools)
    agent_to_agent: AgentToAgent = Field(default_factory=AgentToAgent)
    exec: Exec = Field(default_factory=Exec)
    web: Web = Field(default_factory=Web)
    media: Media = Field(default_factory=Media)


class McpServer(Section):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, Secret] = Field(default_factory=dict)
    url: str | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class Mcp(Section):
    servers: dict[str, McpServer] = Field(default_factory=dict)
