"""The config as the program sees it: defaults inherited, paths absolute, secrets read."""

from dataclasses import dataclass, field
from pathlib import Path

from .automation import Hooks, StandingJob
from .sections.agents import Acp, AcpLaunch, Sandbox, Subagents
from .sections.discord import Account, Binding, Moderation
from .sections.hosting import Metrics, Workers
from .sections.limits import Limits, Tier
from .sections.models import ModelChoice, Params, Provider
from .sections.repos import Repo
from .sections.tools import OUTPUT_BYTES, Mcp, ToolRules, Tools
from .values import Thinking


@dataclass(frozen=True)
class Source:
    """A folder or a file of documents."""

    path: Path
    pattern: str | None = None
    url: str | None = None


@dataclass(frozen=True)
class AgentParams:
    """The `params` that are written under `agents`. A provider's and its model's come after `shared`."""

    shared: Params | None = None
    by_model: dict[str, Params] = field(default_factory=dict)
    own: Params | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Agent:
    id: str
    name: str
    workspace: Path
    model: ModelChoice
    providers: dict[str, Provider]  # the shared ones, under this agent's own keys and models
    aliases: tuple[str, ...] = ()
    description: str = ""
    avatar: str | None = None  # a URL
    persona: Path | None = None  # built-in persona files, for those that the workspace lacks
    cwd: Path | None = None
    thinking: Thinking | None = None
    params: AgentParams = field(default_factory=AgentParams)
    subagents: Subagents = field(default_factory=Subagents)
    tools: ToolRules = field(default_factory=ToolRules)
    tools_by_sender: dict[str, ToolRules] = field(default_factory=dict)
    sandbox: Sandbox = field(default_factory=Sandbox)
    max_output_bytes: int = OUTPUT_BYTES
    acp: AcpLaunch | None = None
    shared_folder: Path | None = None  # an external agent's `cwd`, if others write there and so it starts elsewhere
    memory_group: str | None = None  # None: its memory is off
    documents: tuple[Source, ...] = ()

    @property
    def child_model(self) -> ModelChoice:
        """What it runs on as a child, unless the spawn names another."""
        return self.subagents.model or self.model


@dataclass(frozen=True, kw_only=True)
class Settings:
    home: Path
    agents: dict[str, Agent]
    default_agent: str
    accounts: dict[str, Account]
    default_account: str = "default"
    bindings: tuple[Binding, ...] = ()
    max_concurrent_turns: int = 16
    max_concurrent_runs: int = 8
    retention_days: float = 30
    limits: Limits = field(default_factory=Limits)
    tiers: tuple[Tier, ...] = ()
    moderation: Moderation = field(default_factory=Moderation)
    tools: Tools = field(default_factory=Tools)
    repos: dict[str, Repo] = field(default_factory=dict)
    mcp: Mcp = field(default_factory=Mcp)
    acp: Acp = field(default_factory=Acp)
    workers: Workers = field(default_factory=Workers)
    metrics: Metrics = field(default_factory=Metrics)
    timezone: str = "UTC"
    schedules: tuple[StandingJob, ...] = ()
    hooks: Hooks = field(default_factory=Hooks)
    discord_api_url: str | None = None
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # which no pull request may hold
    secret_files: tuple[Path, ...] = ()  # the config with its includes, and the folders of agents' own keys

    @property
    def documents(self) -> list[Source]:
        return list(dict.fromkeys(source for agent in self.agents.values() for source in agent.documents))

    @property
    def private_paths(self) -> list[Path]:
        """What no tool may see, even where it lies inside a working directory or a workspace."""
        key_file = getattr(self.workers.temporal and self.workers.temporal.tls, "key_file", None)
        workspaces = (agent.workspace for agent in self.agents.values())
        return [self.home, *self.secret_files, *workspaces, *filter(None, [key_file])]
