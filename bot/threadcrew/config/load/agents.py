"""Builds each agent from its entry, the defaults and its own key files."""

from pathlib import Path
from typing import TypeVar

from ..errors import suggest
from ..sections.agents import AcpLaunch
from ..sections.base import Section
from ..sections.models import ModelChoice, Params, Provider
from ..settings import Agent, AgentParams
from ..values import agent_id, is_unset
from .catalog import Catalog, with_agent_files
from .document import Document
from .environment import CONFIG_NAME
from .findings import Findings
from .memory import documents, memory_group
from .reading import read
from .schema import AgentEntry, Agents, ConfigFile
from .syntax import Key, dotted
from .tool_rules import checked_rules, checked_senders

S = TypeVar("S", bound=Section)

CREW = Path(__file__).parents[1] / "crew"  # the built-in agents: a config, and a folder of persona files each
DEFAULTS: Key = ("agents", "defaults")


def inherit(shared: S, own: Section) -> S:
    """`shared`, with the keys that `own` spells out."""
    return shared.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})


class Roster:
    def __init__(
        self, config: ConfigFile, home: Path, providers: dict[str, Provider], source: Document, findings: Findings
    ) -> None:
        self.agent_dirs: list[Path] = []
        self.config, self.home, self.source, self.findings = config, home, source, findings
        self.shared = providers
        self.catalog = Catalog(providers, source, findings)
        self.defaults = config.agents.defaults
        self.aliases = {entry.alias.casefold(): name for name, entry in self.defaults.models.items() if entry.alias}
        self.built_in = not (config.agents.list or config.agents.entries)
        crew = read(Document(CREW / CONFIG_NAME), ConfigFile, findings) if self.built_in else config
        self.entries = self._entries(crew.agents)
        self.default = next(
            (name for name, (_, entry) in self.entries.items() if entry.default), next(iter(self.entries))
        )
        self._ids = self._spellings()
        self._shared_allowlist = None
        if "allow_agents" in self.defaults.subagents.model_fields_set:
            key = (*DEFAULTS, "subagents", "allowAgents")
            self._shared_allowlist = self.allowed(self.defaults.subagents.allow_agents, key)

    def agents(self) -> dict[str, Agent]:
        return {name: self._agent(name, key, entry) for name, (key, entry) in self.entries.items()}

    def id_of(self, written: str, key: Key) -> str:
        if found := self._ids.get(written.strip().lower()):
            return found
        raise self.source.error(key, f'there is no agent "{written}". {suggest(written, self.entries)}')

    def allowed(self, names: tuple[str, ...], key: Key) -> tuple[str, ...]:
        """An allowlist of agents. One that is gone allows nothing, so it is no error unless it looks misspelt."""
        ids = tuple(self._ids.get(name, name) for name in (written.strip().lower() for written in names))
        for name, written in zip(ids, names, strict=True):
            if "*" in name or name in self.entries or is_unset(written):
                continue
            if match := self.findings.misspelling(name, self.entries, cutoff=0.8):
                raise self.source.error(key, f'there is no agent "{written}". Did you mean "{match}"?')
            self.findings.note(dotted(key), f'There is no agent "{written}".', "Add it, or remove it here.", warn=True)
        return ids

    def _entries(self, agents: Agents) -> dict[str, tuple[Key, AgentEntry]]:
        written: list[tuple[Key, str | None, AgentEntry]] = [
            *((("agents", "list", index), entry.id, entry) for index, entry in enumerate(agents.list)),
            *((("agents", "entries", name), name, entry) for name, entry in agents.entries.items()),
        ]
        entries: dict[str, tuple[Key, AgentEntry]] = {}
        for key, name, entry in written:
            if name is None:
                raise self.source.error((*key, "id"), "is required.")
            try:
                name = agent_id(name)
            except ValueError as error:
                raise self.source.error(key, f"{error}.") from None
            if name in entries:
                raise self.source.error(key, f'the id "{name}" is taken by {dotted(entries[name][0])}.')
            if entry.id not in (None, name):
                raise self.source.error((*key, "id"), "differs from the entry's key. Remove it.")
            entries[name] = (key, entry)
        return entries

    def _spellings(self) -> dict[str, str]:
        ids = {name: name for name in self.entries}
        for name, (key, entry) in self.entries.items():
            for alias in entry.aliases:
                if (owner := ids.setdefault(alias.strip().lower(), name)) != name:
                    raise self.source.error((*key, "aliases"), f'"{alias}" already means the agent {owner}.')
        return ids

    def _agent(self, name: str, key: Key, entry: AgentEntry) -> Agent:
        defaults = self.defaults
        self.agent_dirs.append(agent_dir := entry.agent_dir or self.home / "agents" / name / "agent")
        providers = with_agent_files(self.shared, agent_dir, self.findings)
        catalog = self.catalog if providers is self.shared else Catalog(providers, self.source, self.findings)
        aliases = self.aliases | {model.alias.casefold(): full for full, model in entry.models.items() if model.alias}

        def chosen(own: ModelChoice | None, shared: ModelChoice | None, *path: str) -> ModelChoice | None:
            choice = own or shared
            return choice and catalog.choice(choice, aliases, (*(key if own else DEFAULTS), *path))

        subagents = inherit(defaults.subagents, entry.subagents)
        spawns = self._shared_allowlist
        if "allow_agents" in entry.subagents.model_fields_set and not (self.built_in and spawns is not None):
            spawns = self.allowed(entry.subagents.allow_agents, (*key, "subagents", "allowAgents"))
        if "max_concurrent" in entry.subagents.model_fields_set:
            place = dotted((*key, "subagents", "maxConcurrent"))
            self.findings.note(place, "All agents share one pool.", "Set it under agents.defaults.", warn=True)
        child_model = chosen(entry.subagents.model, defaults.subagents.model, "subagents", "model")
        acp = self._acp(entry, key)  # such an agent's model is its harness's business, whatever it is called
        workspace, memory = self._workspace(name, entry), (self.config.memory, defaults.memory, entry.memory)
        group = memory_group(memory, "crew" if self.built_in else name)
        return Agent(
            id=name,
            name=entry.name or entry.identity.name or name,
            aliases=tuple(alias.strip().lower() for alias in entry.aliases),
            description=entry.description,
            avatar=self._avatar(entry, key),
            workspace=workspace,
            persona=CREW / name if self.built_in else None,
            cwd=entry.cwd or defaults.cwd,
            model=chosen(None if acp else entry.model, defaults.model, "model")
            or catalog.default(self.config.models, needed=not acp),
            providers=catalog.providers,
            thinking=entry.thinking_default or defaults.thinking_default,
            params=self._params(entry, catalog),
            subagents=subagents.model_copy(update={"model": child_model, "allow_agents": spawns or ()}),
            tools=checked_rules(entry.tools, (*key, "tools"), self.source, self.findings),
            tools_by_sender=checked_senders(entry.tools.tools_by_sender, (*key, "tools"), self.source, self.findings),
            sandbox=inherit(defaults.sandbox, entry.sandbox),
            max_output_bytes=self.config.tools.max_output_bytes,
            acp=acp,
            memory_group=group,
            documents=tuple(dict.fromkeys(documents(memory, workspace, self.source.folder))) if group else (),
        )

    def _params(self, entry: AgentEntry, catalog: Catalog) -> AgentParams:
        by_model: dict[str, Params] = {}
        for written, model in (*self.defaults.models.items(), *entry.models.items()):
            for name in catalog.by_id.get(written, [written]) if model.params else ():
                by_model[name] = by_model.get(name, Params()) | (model.params or Params())
        return AgentParams(self.defaults.params, by_model, entry.params)

    def _acp(self, entry: AgentEntry, key: Key) -> AcpLaunch | None:
        runtime = entry.runtime
        if runtime.type == "acp" and not runtime.acp:
            raise self.source.error((*key, "runtime", "acp"), "is required: give a command, or a harness as agent.")
        if runtime.acp and runtime.type != "acp":
            raise self.source.error((*key, "runtime", "type"), 'must be "acp" where acp is given.')
        return runtime.acp

    def _workspace(self, name: str, entry: AgentEntry) -> Path:
        # No two agents share one, so only the default agent inherits it.
        named = entry.workspace or (self.defaults.workspace if name == self.default else None)
        if named and not named.is_dir():
            remedy = "Create it, with the agent's persona files, or correct the path."
            self.findings.note(f"agent {name}", f"Its workspace {named} is not a folder.", remedy, warn=True)
        return named or self.home / "agents" / name / "workspace"

    def _avatar(self, entry: AgentEntry, key: Key) -> str | None:
        avatar = entry.identity.avatar
        if not avatar or avatar.startswith(("https://", "http://")):
            return avatar or None
        place = dotted((*key, "identity", "avatar"))
        self.findings.note(place, "Discord shows only avatars that have a URL.", "Give an https:// address.")
        return None
