"""The `tools`, `mcp` and `repos` sections."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from ..values import ApiKey, DiscordId, Secret, Section, Url, has_unset_variable

OUTPUT_BYTES = 16_000

BRANCH_PREFIX = "threadcrew/"  # of every branch that the bot pushes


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
        """The transcribers to try, in order.

        An entry that names no service is one of OpenClaw's commands, and is left out.
        """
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
    def _require_command_or_url(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class Mcp(Section):
    servers: dict[str, McpServer] = Field(default_factory=dict)


class Publish(Section):
    token: ApiKey
    roles: tuple[DiscordId, ...] | None = None
    users: tuple[DiscordId, ...] | None = None
    forge: Literal["github", "gitea", "forgejo"] | None = None


class Repo(Section):
    url: str
    token: ApiKey | None = None
    setup: str | None = None
    roles: tuple[DiscordId, ...] | None = None
    users: tuple[DiscordId, ...] | None = None
    publish: Publish | None = None

    @model_validator(mode="after")
    def _require_publishable_url(self) -> Self:
        if self.publish and not (
            has_unset_variable(self.url) or re.fullmatch(r"https?://[^/]+(/[^/?#]+){2,}/?", self.url, re.I)
        ):
            raise ValueError("publish needs a url such as https://host/owner/name.git")
        return self
