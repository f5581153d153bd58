"""The config as the program sees it: defaults inherited, paths absolute, secrets read."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import NonNegativeFloat

from .sections.agents import Acp, AcpLaunch, Sandbox, Subagents
from .sections.discord import Account, Binding, Moderation
from .sections.limits import Limits, Tier
from .sections.models import ModelChoice, Params, Provider
from .sections.services import ConfigJob, Hooks, Metrics, Workers, Zone
from .sections.tools import OUTPUT_BYTES, Mcp, Repo, ToolRules, Tools
from .values import Thinking


@dataclass(frozen=True)
class DocumentRoot:
    """A folder or a file of documents that an agent can search: one entry of `memory.search.extraPaths`."""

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
    """One agent's settings, with the defaults filled in."""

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
    documents: tuple[DocumentRoot, ...] = ()

    @property
    def child_model(self) -> ModelChoice:
        """The model that the agent runs on as a child, unless the spawn names another."""
        return self.subagents.model or self.model


@dataclass(frozen=True, kw_only=True)
class TopLevelKeys:
    """The config's top-level keys that keep their name and shape in `Settings`. A new one is declared here alone."""

    bindings: tuple[Binding, ...] = ()
    moderation: Moderation = field(default_factory=Moderation)
    limits: Limits = field(default_factory=Limits)
    tiers: tuple[Tier, ...] = ()
    retention_days: NonNegativeFloat = 30
    tools: Tools = field(default_factory=Tools)
    repos: dict[str, Repo] = field(default_factory=dict)
    mcp: Mcp = field(default_factory=Mcp)
    acp: Acp = field(default_factory=Acp)
    workers: Workers = field(default_factory=Workers)
    metrics: Metrics = field(default_factory=Metrics)
    timezone: Zone | None = None
    locale: str | None = None
    schedules: tuple[ConfigJob, ...] = ()
    hooks: Hooks = field(default_factory=Hooks)


@dataclass(frozen=True, kw_only=True)
class Settings(TopLevelKeys):
    """Everything that the operator has configured. A reload replaces the whole object."""

    home: Path
    agents: dict[str, Agent]
    default_agent: str
    accounts: dict[str, Account]
    default_account: str = "default"
    max_concurrent_turns: int = 16
    max_concurrent_runs: int = 8
    discord_api_url: str | None = None
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # which no pull request may hold
    secret_files: tuple[Path, ...] = ()  # the config with its includes, and the folders of agents' own keys

    def resolve_account(self, name: str) -> str:
        """Return a stored account's name, or the default one's if it has been renamed or removed since."""
        return name if name in self.accounts else self.default_account

    def get_cwd(self, agent: Agent) -> Path | None:
        """Return the folder that is the working directory of all an agent's sessions, if there is one.

        An external agent's own folder is on this machine, where a worker cannot reach it.
        """
        return (agent.acp.cwd if agent.acp and not self.workers.temporal else None) or agent.cwd

    @property
    def documents(self) -> list[DocumentRoot]:
        """The document roots of all agents, each once."""
        return list(dict.fromkeys(root for agent in self.agents.values() for root in agent.documents))

    @property
    def private_paths(self) -> list[Path]:
        """The paths that no tool may see, even where they lie inside a working directory or a workspace."""
        key_file = getattr(self.workers.temporal and self.workers.temporal.tls, "key_file", None)
        workspaces = (agent.workspace for agent in self.agents.values())
        return [self.home, *self.secret_files, *workspaces, *filter(None, [key_file])]
