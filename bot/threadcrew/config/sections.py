"""The parts of the config file that the rest of the program reads as they are written."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)
from pydantic.alias_generators import to_camel

from .values import ApiKey, BaseUrl, BotToken, DiscordId, HostPattern, Line, Secret, ThinkingLevel, Url, is_unset
from .values import Thinking as Thinking

OUTPUT_BYTES = 16_000
BRANCH_PREFIX = "threadcrew/"  # of every branch that the bot pushes


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        validate_by_name=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class Cost(Section):
    """USD per million tokens."""

    input: NonNegativeFloat = 0
    output: NonNegativeFloat = 0
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class ModelSpec(Section):
    id: str
    name: str = ""
    reasoning: bool | None = None
    input: tuple[str, ...] | None = None
    context_window: PositiveInt | None = None
    max_tokens: PositiveInt | None = None
    cost: Cost | None = None


class Provider(Section):
    base_url: Url
    api_key: ApiKey | None = None
    api: Literal["openai-completions", "openai-responses", "anthropic-messages"] = "openai-completions"
    headers: dict[str, Secret] = {}
    models: tuple[ModelSpec, ...] = ()


class ModelChoice(Section):
    primary: str
    fallbacks: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.primary, *self.fallbacks


def _model_choice(value: Any) -> Any:
    return {"primary": value} if isinstance(value, str) else value


ModelName = Annotated[ModelChoice, BeforeValidator(_model_choice, json_schema_input_type=str | ModelChoice)]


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
    env: dict[str, Secret] = {}
    cwd: Path | None = None
    repo: str | None = None

    @model_validator(mode="after")
    def _names_a_program(self) -> Self:
        if not (self.agent or self.command):
            raise ValueError("give a command, or a known harness as agent")
        return self


class Acp(Section):
    max_concurrent_sessions: PositiveInt = 2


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
    tools_by_sender: dict[str, ToolRules] = {}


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
    def _can_be_published_to(self) -> Self:
        if self.publish and not (is_unset(self.url) or re.fullmatch(r"https?://[^/]+(/[^/?#]+){2,}/?", self.url, re.I)):
            raise ValueError("publish needs a url such as https://host/owner/name.git")
        return self


class McpServer(Section):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, Secret] = {}
    url: str | None = None
    headers: dict[str, Secret] = {}

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either a command or a url")
        return self


class Mcp(Section):
    servers: dict[str, McpServer] = {}


class Tls(Section):
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    server_name: str | None = None


class Temporal(Section):
    address: str = "localhost:7233"
    namespace: str = "default"
    task_queue: str = "threadcrew"
    api_key: ApiKey | None = None
    tls: Tls | bool = False
    wait_seconds: PositiveInt = 30


class Workers(Section):
    temporal: Temporal | None = None


class Peer(Section):
    kind: Literal["channel", "direct"] = "channel"
    id: DiscordId


class Match(Section):
    channel: str = "discord"
    account_id: str | None = None
    peer: Peer | None = None
    guild_id: DiscordId | None = None
    roles: tuple[DiscordId, ...] = ()


class Binding(Section):
    agent_id: str
    match: Match
    type: Literal["route", "acp"] = "route"


class PlaceRule(Section):
    tools: ToolRules | None = None
    tools_by_sender: dict[str, ToolRules] = {}


class Helpdesk(Section):
    escalate_to: DiscordId


class ChannelRule(PlaceRule):
    enabled: bool = True
    require_mention: bool | None = None
    users: tuple[DiscordId, ...] | None = None
    roles: tuple[DiscordId, ...] | None = None
    system_prompt: str = ""
    helpdesk: Helpdesk | None = None


class GuildRule(PlaceRule):
    require_mention: bool = True
    users: tuple[DiscordId, ...] | None = None
    roles: tuple[DiscordId, ...] | None = None
    channels: dict[DiscordId, ChannelRule] = {}


class ThreadBindings(Section):
    idle_hours: NonNegativeFloat = 0
    max_age_hours: NonNegativeFloat = 0


class Account(Section):
    """One bot account, with what it inherits from `channels.discord` filled in."""

    token: BotToken | None = None
    group_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    guilds: dict[DiscordId, GuildRule] = {}
    dm_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    allow_from: tuple[DiscordId, ...] = ()
    allow_bots: bool | Literal["mentions"] = False
    history_limit: NonNegativeInt = 20
    thread_bindings: ThreadBindings = Field(default_factory=ThreadBindings)

    @property
    def serves_owners_servers(self) -> bool:
        """Those, and no others."""
        return self.group_policy == "allowlist" and not self.guilds


class Moderation(Section):
    roles: tuple[DiscordId, ...] = ()
    log_channel: DiscordId | None = None


class Limits(Section):
    """0 turns a limit off."""

    usd_per_request: NonNegativeFloat = 2
    usd_per_member_per_day: NonNegativeFloat = 5
    usd_per_day: NonNegativeFloat = 25
    usd_per_day_automated: NonNegativeFloat = 5
    tokens_per_request: NonNegativeInt = 2_000_000
    max_run_seconds: NonNegativeInt = 0
    stalled_turn_seconds: NonNegativeInt = 300
    queued_runs: NonNegativeInt = 200
    steps_per_run: NonNegativeInt = 50
    calls_per_request: NonNegativeInt = 200
    runs_per_member: NonNegativeInt = 10
    schedules_per_member: NonNegativeInt = 10
    requests_per_minute: NonNegativeInt = 20
    queued_turns: NonNegativeInt = 20
    models: tuple[str, ...] | None = None


class Tier(Section):
    """With neither `roles` nor `users`, it is for everyone."""

    name: Line
    roles: tuple[DiscordId, ...] | None = None
    users: tuple[DiscordId, ...] | None = None
    agents: tuple[str, ...] | None = None
    models: tuple[str, ...] | None = None
    model: ModelName | None = None
    tools: ToolRules = Field(default_factory=ToolRules)
    limits: Limits = Field(default_factory=Limits)  # only the keys that it spells out count


class Metrics(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
