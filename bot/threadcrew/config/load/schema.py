"""The shape of the config file, where it differs from the settings that are made of it."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field, PositiveFloat, PositiveInt, create_model

from ..sections.agents import AcpLaunch, Memory, Sandbox, Subagents
from ..sections.discord import Account
from ..sections.models import ModelName, ModelSpec, Params
from ..sections.services import Zone
from ..sections.tools import AgentTools
from ..settings import TopLevelKeys
from ..values import AgentId, ApiKey, Secret, Section, SingleLine, ThinkingLevel, Url


class ProviderEntry(Section):
    """A provider, or only what differs from one that is already known."""

    base_url: Url | None = None
    api_key: ApiKey | None = None
    api: Literal["openai-completions", "openai-responses", "anthropic-messages", "ollama"] | None = None
    headers: dict[str, Secret] = Field(default_factory=dict)
    models: tuple[ModelSpec, ...] = ()
    timeout_seconds: PositiveFloat | None = None
    params: Params | None = None


class Models(Section):
    providers: dict[str, ProviderEntry] = Field(default_factory=dict)


class AuthProfile(Section):
    type: Literal["api_key"] = "api_key"
    provider: str
    key: ApiKey | None = None


class AuthProfiles(Section):
    profiles: dict[str, AuthProfile] = Field(default_factory=dict)


class ModelAlias(Section):
    alias: str | None = None
    params: Params | None = None


class Identity(Section):
    name: SingleLine | None = None
    avatar: str | None = None


class Runtime(Section):
    type: Literal["embedded", "acp"] = "embedded"
    acp: AcpLaunch | None = None


class InheritedKeys(Section):
    model: ModelName | None = None
    models: dict[str, ModelAlias] = Field(default_factory=dict)
    params: Params | None = None
    thinking_default: ThinkingLevel | None = None
    workspace: Path | None = None
    cwd: Path | None = None
    subagents: Subagents = Field(default_factory=Subagents)
    sandbox: Sandbox = Field(default_factory=Sandbox)
    memory: Memory = Field(default_factory=Memory)


class AgentDefaults(InheritedKeys):
    max_concurrent: PositiveInt = 16
    user_timezone: Zone | None = None


class AgentEntry(InheritedKeys):
    id: AgentId | None = None
    default: bool = False
    name: SingleLine | None = None
    aliases: tuple[SingleLine, ...] = ()
    description: SingleLine = ""
    identity: Identity = Field(default_factory=Identity)
    agent_dir: Path | None = None
    tools: AgentTools = Field(default_factory=AgentTools)
    runtime: Runtime = Field(default_factory=Runtime)


class Agents(Section):
    defaults: AgentDefaults = Field(default_factory=AgentDefaults)
    list: tuple[AgentEntry, ...] = ()
    entries: dict[str, AgentEntry] = Field(default_factory=dict)


class AccountEntry(Account):
    """One bot account. What it leaves out, it inherits from `channels.discord`."""

    enabled: bool = True


class Discord(AccountEntry):
    """The default bot account, and what the others inherit."""

    accounts: dict[str, AccountEntry] = Field(default_factory=dict)
    default_account: str | None = None


class Channels(Section):
    discord: Discord = Field(default_factory=Discord)


if TYPE_CHECKING:

    class _TopLevelSection(Section, TopLevelKeys): ...

else:  # pydantic takes a dataclass's field for one of its own
    _TopLevelSection = create_model(
        "_TopLevelSection", __base__=Section, **{key.name: (key.type, key) for key in fields(TopLevelKeys)}
    )


class ConfigFile(_TopLevelSection):
    models: Models = Field(default_factory=Models)
    agents: Agents = Field(default_factory=Agents)
    channels: Channels = Field(default_factory=Channels)
    memory: Memory = Field(default_factory=Memory)
