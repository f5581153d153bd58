"""Builds each agent from its entry, the defaults and its own key files."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from ..errors import suggest_choice
from ..sections.agents import AcpLaunch, Memory
from ..sections.models import ModelChoice, Params, Provider
from ..settings import Agent, AgentParams, DocumentRoot
from ..values import Section, has_unset_variable, parse_agent_id
from .config_document import ConfigDocument, KeyPath, format_key
from .environment import CONFIG_NAME, absolute_path
from .load_context import LoadContext
from .model_catalog import ModelCatalog, merge_agent_files
from .schema import AgentEntry, Agents, ConfigFile
from .tool_rules import normalize_sender_rules, normalize_tool_rules
from .validation import validate_document

S = TypeVar("S", bound=Section)

BUILT_IN_CREW = Path(__file__).parents[1] / "crew"  # the built-in agents: a config, and a folder of persona files each
DEFAULTS_KEY: KeyPath = ("agents", "defaults")


def inherit(shared: S, own: Section) -> S:
    """Return `shared`, overridden by the keys that `own` sets explicitly."""
    return shared.model_copy(update={name: getattr(own, name) for name in own.model_fields_set})


class AgentBuilder:
    """Builds the config's agents, and resolves the agent names and aliases that other sections use."""

    def __init__(
        self,
        config: ConfigFile,
        home: Path,
        providers: dict[str, Provider],
        document: ConfigDocument,
        context: LoadContext,
    ) -> None:
        self.agent_dirs: list[Path] = []
        self.config, self.home, self.document, self.context = config, home, document, context
        self.shared_providers = providers
        self.catalog = ModelCatalog(providers, document, context)
        self.defaults = config.agents.defaults
        self.aliases = {entry.alias.casefold(): name for name, entry in self.defaults.models.items() if entry.alias}
        self.built_in = not (config.agents.list or config.agents.entries)
        crew = (
            validate_document(ConfigDocument(BUILT_IN_CREW / CONFIG_NAME), ConfigFile, context)
            if self.built_in
            else config
        )
        self.entries = self._collect_entries(crew.agents)
        self.default = next(
            (name for name, (_, entry) in self.entries.items() if entry.default), next(iter(self.entries))
        )
        self._ids = self._index_aliases()
        self._shared_allowlist = None
        if "allow_agents" in self.defaults.subagents.model_fields_set:
            key = (*DEFAULTS_KEY, "subagents", "allowAgents")
            self._shared_allowlist = self.resolve_allowlist(self.defaults.subagents.allow_agents, key)

    def build_all(self) -> dict[str, Agent]:
        return {name: self._build_agent(name, key, entry) for name, (key, entry) in self.entries.items()}

    def resolve_id(self, raw: str, key: KeyPath) -> str:
        """Return the id of the agent with this id or alias, or raise an error at `key`."""
        if found := self._ids.get(raw.strip().lower()):
            return found
        raise self.document.error(key, f'there is no agent "{raw}". {suggest_choice(raw, self.entries)}')

    def resolve_allowlist(self, names: tuple[str, ...], key: KeyPath) -> tuple[str, ...]:
        """Turn an allowlist of agents into their ids.

        An unknown agent allows nothing, so it is no error unless it looks misspelt.
        """
        ids = tuple(self._ids.get(name, name) for name in (raw.strip().lower() for raw in names))
        for name, raw in zip(ids, names, strict=True):
            if "*" in name or name in self.entries or has_unset_variable(raw):
                continue
            if match := self.context.guess_misspelling(name, self.entries, cutoff=0.8):
                raise self.document.error(key, f'there is no agent "{raw}". Did you mean "{match}"?')
            self.context.add_note(
                format_key(key), f'There is no agent "{raw}".', "Add it, or remove it here.", warn=True
            )
        return ids

    def _collect_entries(self, agents: Agents) -> dict[str, tuple[KeyPath, AgentEntry]]:
        raw: list[tuple[KeyPath, str | None, AgentEntry]] = [
            *((("agents", "list", index), entry.id, entry) for index, entry in enumerate(agents.list)),
            *((("agents", "entries", name), name, entry) for name, entry in agents.entries.items()),
        ]
        entries: dict[str, tuple[KeyPath, AgentEntry]] = {}
        for key, name, entry in raw:
            if name is None:
                raise self.document.error((*key, "id"), "is required.")
            try:
                name = parse_agent_id(name)
            except ValueError as error:
                raise self.document.error(key, f"{error}.") from None
            if name in entries:
                raise self.document.error(key, f'the id "{name}" is taken by {format_key(entries[name][0])}.')
            if entry.id not in (None, name):
                raise self.document.error((*key, "id"), "differs from the entry's key. Remove it.")
            entries[name] = (key, entry)
        return entries

    def _index_aliases(self) -> dict[str, str]:
        ids = {name: name for name in self.entries}
        for name, (key, entry) in self.entries.items():
            for alias in entry.aliases:
                if (owner := ids.setdefault(alias.strip().lower(), name)) != name:
                    raise self.document.error((*key, "aliases"), f'"{alias}" already means the agent {owner}.')
        return ids

    def _build_agent(self, name: str, key: KeyPath, entry: AgentEntry) -> Agent:
        defaults = self.defaults
        self.agent_dirs.append(agent_dir := entry.agent_dir or self.home / "agents" / name / "agent")
        providers = merge_agent_files(self.shared_providers, agent_dir, self.context)
        catalog = (
            self.catalog if providers is self.shared_providers else ModelCatalog(providers, self.document, self.context)
        )
        aliases = self.aliases | {model.alias.casefold(): full for full, model in entry.models.items() if model.alias}

        def chosen(own: ModelChoice | None, shared: ModelChoice | None, *path: str) -> ModelChoice | None:
            choice = own or shared
            return choice and catalog.resolve_choice(choice, aliases, (*(key if own else DEFAULTS_KEY), *path))

        subagents = inherit(defaults.subagents, entry.subagents)
        allowed_agents = self._shared_allowlist
        if "allow_agents" in entry.subagents.model_fields_set and not (self.built_in and allowed_agents is not None):
            allowed_agents = self.resolve_allowlist(entry.subagents.allow_agents, (*key, "subagents", "allowAgents"))
        if "max_concurrent" in entry.subagents.model_fields_set:
            place = format_key((*key, "subagents", "maxConcurrent"))
            self.context.add_note(place, "All agents share one pool.", "Set it under agents.defaults.", warn=True)
        child_model = chosen(entry.subagents.model, defaults.subagents.model, "subagents", "model")
        acp = self._check_acp_launch(
            entry, key
        )  # such an agent's model is its program's business, whatever it is called
        workspace, memory = self._choose_workspace(name, entry), (self.config.memory, defaults.memory, entry.memory)
        group = _choose_memory_group(memory, "crew" if self.built_in else name)
        return Agent(
            id=name,
            name=entry.name or entry.identity.name or name,
            aliases=tuple(alias.strip().lower() for alias in entry.aliases),
            description=entry.description,
            avatar=self._check_avatar(entry, key),
            workspace=workspace,
            persona=BUILT_IN_CREW / name if self.built_in else None,
            cwd=entry.cwd or defaults.cwd,
            model=chosen(None if acp else entry.model, defaults.model, "model")
            or catalog.default_model(self.config.models, needed=not acp),
            providers=catalog.providers,
            thinking=entry.thinking_default or defaults.thinking_default,
            params=self._collect_params(entry, catalog),
            subagents=subagents.model_copy(update={"model": child_model, "allow_agents": allowed_agents or ()}),
            tools=normalize_tool_rules(entry.tools, (*key, "tools"), self.document, self.context),
            tools_by_sender=normalize_sender_rules(
                entry.tools.tools_by_sender, (*key, "tools"), self.document, self.context
            ),
            sandbox=inherit(defaults.sandbox, entry.sandbox),
            max_output_bytes=self.config.tools.max_output_bytes,
            acp=acp,
            memory_group=group,
            documents=tuple(dict.fromkeys(_collect_document_roots(memory, workspace, self.document.folder)))
            if group
            else (),
        )

    def _collect_params(self, entry: AgentEntry, catalog: ModelCatalog) -> AgentParams:
        by_model: dict[str, Params] = {}
        for raw, model in (*self.defaults.models.items(), *entry.models.items()):
            for name in catalog.by_id.get(raw, [raw]) if model.params else ():
                by_model[name] = by_model.get(name, Params()) | (model.params or Params())
        return AgentParams(self.defaults.params, by_model, entry.params)

    def _check_acp_launch(self, entry: AgentEntry, key: KeyPath) -> AcpLaunch | None:
        runtime = entry.runtime
        if runtime.type == "acp" and not runtime.acp:
            raise self.document.error((*key, "runtime", "acp"), "is required: give a command or a known agent.")
        if runtime.acp and runtime.type != "acp":
            raise self.document.error((*key, "runtime", "type"), 'must be "acp" where acp is given.')
        return runtime.acp

    def _choose_workspace(self, name: str, entry: AgentEntry) -> Path:
        # No two agents share one, so only the default agent inherits it.
        named = entry.workspace or (self.defaults.workspace if name == self.default else None)
        if named and not named.is_dir():
            remedy = "Create it, with the agent's persona files, or correct the path."
            self.context.add_note(f"agent {name}", f"Its workspace {named} is not a folder.", remedy, warn=True)
        return named or self.home / "agents" / name / "workspace"

    def _check_avatar(self, entry: AgentEntry, key: KeyPath) -> str | None:
        avatar = entry.identity.avatar
        if not avatar or avatar.startswith(("https://", "http://")):
            return avatar or None
        place = format_key((*key, "identity", "avatar"))
        self.context.add_note(place, "Discord shows only avatars that have a URL.", "Give an https:// address.")
        return None


def _choose_memory_group(layers: Sequence[Memory], default: str) -> str | None:
    """Return the group whose memories an agent shares, or None if its memory is off.

    `layers` go from the top of the config down to the agent, and the last one wins.
    """
    switches = [layer.enabled for layer in layers if "enabled" in layer.model_fields_set]
    groups = [layer.group.casefold() for layer in layers if layer.group]
    return None if switches[-1:] == [False] else [default, *groups][-1]


def _collect_document_roots(layers: Sequence[Memory], workspace: Path, config_folder: Path) -> Iterator[DocumentRoot]:
    """Yield the document roots of every layer.

    A relative path starts at the workspace, as in OpenClaw, if it is found there.
    """
    for layer in layers:
        for entry in layer.search.extra_paths:
            if entry.path.strip() and not has_unset_variable(entry.path):
                own, shared = (absolute_path(entry.path.strip(), base) for base in (workspace, config_folder))
                in_workspace = own.exists() or own == workspace
                yield DocumentRoot(own if in_workspace else shared, entry.pattern, entry.url)
