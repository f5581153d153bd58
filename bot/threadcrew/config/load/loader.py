"""Turns a config file and the environment into `Settings`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from ..errors import ConfigError, ConfigNote, MissingSetup, closest_match
from ..sections.discord import Account
from ..sections.limits import Limits, Tier
from ..sections.models import ModelChoice, Provider
from ..sections.services import ConfigJob, HookMapping, Hooks
from ..sections.tools import Tools
from ..settings import Agent, Settings, TopLevelKeys
from ..values import Url, has_unset_variable
from .advice import note_openclaw_differences, warn_of_exposed_files, warn_of_names_for_ids, warn_of_ollama_window
from .agent_builder import AgentBuilder
from .bot_accounts import build_accounts, build_bindings, choose_default_account
from .config_document import ConfigDocument, KeyPath, format_key
from .environment import CONFIG_NAME, OWN_VARIABLES, PROXY_VARIABLES, absolute_path, env_file_path, find_home
from .external_folders import separate_external_agents
from .live_reload import FileStamps
from .load_context import LoadContext
from .model_catalog import merge_provider_entries, providers_from_environment
from .schema import AgentDefaults, Agents, ConfigFile
from .tool_rules import choose_search_service, normalize_sender_rules, normalize_tool_names, normalize_tool_rules
from .validation import validate_document


@dataclass(frozen=True)
class LoadedConfig:
    """The settings, with the notes, secrets and files that loading them came across."""

    settings: Settings
    notes: tuple[ConfigNote, ...]
    secrets: frozenset[str]  # for logs to hide
    path: Path | None  # the file that was read, if any
    env: Mapping[str, str] = field(repr=False)
    stamps: FileStamps
    document: ConfigDocument


def load_config(
    path: Path | None,
    env: Mapping[str, str],
    *,
    need_token: bool = True,
    need_model: bool = True,
    feature_tools: tuple[str, ...] = (),
    stamps: FileStamps | None = None,
) -> LoadedConfig:
    """Load the config at `path`, or else the home's config if there is one.

    A secret that is not needed may be missing. `stamps` gets every file that was looked for, even if the load fails.
    """
    home = find_home(env)
    context = LoadContext(
        env, need_token, need_model, FileStamps() if stamps is None else stamps, feature_tools=feature_tools
    )
    context.stamps.record(env_file_path())
    try:
        if path:
            path = absolute_path(str(path), Path.cwd())
        elif context.stamps.record(home / CONFIG_NAME).exists():
            path = home / CONFIG_NAME
        settings = _build_settings(document := ConfigDocument(path, context.stamps), home, context)
    except ConfigError as error:
        raise ConfigError(context.redact(str(error))) from None
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot be read: {error.strerror}.") from None
    if context.missing:
        raise _missing_setup_error(context)
    notes = tuple(replace(note, message=context.redact(note.message)) for note in context.notes)
    secrets = frozenset(context.secrets)
    return LoadedConfig(replace(settings, secrets=secrets), notes, secrets, path, env, context.stamps, document)


def built_in_settings(home: Path, providers: dict[str, Provider], model: str) -> Settings:
    """Return settings for the built-in crew on `model`, whatever the config and the environment say."""
    config = ConfigFile(agents=Agents(defaults=AgentDefaults(model=ModelChoice(primary=model))))
    builder = AgentBuilder(
        config, home, providers, ConfigDocument(None), LoadContext({}, need_token=False, need_model=False)
    )
    return Settings(
        home=home, agents=builder.build_all(), default_agent=builder.default, accounts={"default": Account()}
    )


def _build_settings(document: ConfigDocument, home: Path, context: LoadContext) -> Settings:
    config = validate_document(document, ConfigFile, context)
    accounts = build_accounts(config.channels.discord, document, context)
    providers = merge_provider_entries(
        providers_from_environment(context), config.models, document, ("models", "providers")
    )
    builder = AgentBuilder(config, home, providers, document, context)
    agents = builder.build_all()
    settings = Settings(
        **{key.name: getattr(config, key.name) for key in fields(TopLevelKeys)},
        home=home,
        agents=agents,
        default_agent=builder.default,
        accounts=accounts,
        default_account=choose_default_account(config.channels.discord, accounts, document),
        max_concurrent_turns=config.agents.defaults.max_concurrent,
        max_concurrent_runs=config.agents.defaults.subagents.max_concurrent,
        discord_api_url=context.parse_variable("DISCORD_API_URL", Url),
        secret_files=(*document.files, *builder.agent_dirs),
    )
    settings = replace(settings, timezone=config.timezone or config.agents.defaults.user_timezone)
    settings = replace(  # these hold names of agents, models or tools, which are checked and written in full
        settings,
        bindings=tuple(build_bindings(config, builder, agents, accounts)),
        limits=_expand_limit_aliases(config.limits, builder),
        tiers=tuple(_build_tiers(builder, agents)),
        tools=_build_tools(config.tools, builder),
        schedules=tuple(_build_schedules(builder)),
        hooks=_build_hooks(builder),
    )
    for name in PROXY_VARIABLES:
        context.record_url_password(context.env.get(name, ""))
    warn_of_names_for_ids(config, context)
    warn_of_ollama_window(settings, context)
    warn_of_exposed_files(settings, document.path, context)
    if context.from_openclaw or (document.path and document.path.stem == "openclaw"):
        note_openclaw_differences(config, settings, context)
    return separate_external_agents(settings, context)


def _build_tools(tools: Tools, builder: AgentBuilder) -> Tools:
    document, context = builder.document, builder.context
    children = normalize_tool_rules(tools.subagents.tools, ("tools", "subagents", "tools"), document, context)
    allowed = builder.resolve_allowlist(tools.agent_to_agent.allow, ("tools", "agentToAgent", "allow"))
    return normalize_tool_rules(tools, ("tools",), document, context).model_copy(
        update={
            "approve": normalize_tool_names(tools.approve, ("tools", "approve"), document, context),
            "tools_by_sender": normalize_sender_rules(tools.tools_by_sender, ("tools",), document, context),
            "subagents": tools.subagents.model_copy(update={"tools": children}),
            "agent_to_agent": tools.agent_to_agent.model_copy(update={"allow": allowed}),
            "web": tools.web.model_copy(update={"search": choose_search_service(tools.web.search, document, context)}),
        }
    )


def _missing_setup_error(context: LoadContext) -> MissingSetup:
    lines = ["Add these to .env in the current folder, or to the environment:"]
    lines += [f"  - {what}" for what in dict.fromkeys(context.missing.values())]
    unknown = [name for name in context.env if name not in OWN_VARIABLES]
    for name in context.missing:
        if near := closest_match(name, unknown, cutoff=0.85):
            lines.append(f"{near} is set. Did you mean {name}?")
    return MissingSetup("\n".join(lines), context.missing)


def _build_tiers(builder: AgentBuilder, agents: dict[str, Agent]) -> Iterator[Tier]:
    """Yield the tiers, checked, with their agents and models under their full names."""
    document, context = builder.document, builder.context
    names: set[str] = set()
    for_everyone = ""
    for index, tier in enumerate(builder.config.tiers):
        key: KeyPath = ("tiers", index)
        if not tier.name or tier.name.casefold() in names:
            raise document.error((*key, "name"), "each tier needs a name of its own, under which its spend is counted.")
        names.add(tier.name.casefold())
        for list_key, ids in (("roles", tier.roles), ("users", tier.users)):
            if wrong := [
                each for each in ids or () if not (each.isdecimal() or each == "*" or has_unset_variable(each))
            ]:
                raise document.error(
                    (*key, list_key), f'"{wrong[0]}" is not an id. Copy it in Discord\'s developer mode.'
                )
        if for_everyone:
            message = f"It never applies: the tier {for_everyone} comes first, and is for everyone."
            context.add_note(format_key(key), message, "Move that one to the end.", warn=True)
        elif tier.roles is None and tier.users is None:
            for_everyone = tier.name
        tools = normalize_tool_rules(tier.tools, (*key, "tools"), document, context)
        model = tier.model and builder.catalog.resolve_choice(tier.model, builder.aliases, (*key, "model"))
        for provider in (name.partition("/")[0] for name in (model.names if model else ())):
            for agent in agents.values():  # a keyless preset is added when it is named, and to the shared ones alone
                agent.providers.setdefault(provider, builder.catalog.providers[provider])
        yield tier.model_copy(
            update={
                "agents": tier.agents and builder.resolve_allowlist(tier.agents, (*key, "agents")),
                "models": _expand_model_aliases(tier.models, builder),
                "model": model,
                "tools": tools,
                "limits": _expand_limit_aliases(tier.limits, builder),
            }
        )


def _expand_limit_aliases(limits: Limits, builder: AgentBuilder) -> Limits:
    return (
        limits.model_copy(update={"models": _expand_model_aliases(limits.models, builder)}) if limits.models else limits
    )


def _expand_model_aliases(models: tuple[str, ...] | None, builder: AgentBuilder) -> tuple[str, ...] | None:
    return models and tuple(builder.aliases.get(name.casefold(), name) for name in models)


def _build_schedules(builder: AgentBuilder) -> Iterator[ConfigJob]:
    """Yield the config's scheduled jobs, checked, with their agents' ids."""
    taken: set[str] = set()
    for index, job in enumerate(builder.config.schedules):
        key: KeyPath = ("schedules", index)
        if job.id.lower() in taken or job.id.isdigit():
            raise builder.document.error((*key, "id"), "each job needs a name of its own, and not just a number.")
        taken.add(job.id.lower())
        yield job.model_copy(update={"agent_id": _resolve_optional_agent(builder, job.agent_id, key)})


def _build_hooks(builder: AgentBuilder) -> Hooks:
    """Return the `hooks` section, checked, with its agents' ids."""
    hooks, document = builder.config.hooks, builder.document
    if not hooks.port:
        return hooks
    if not hooks.host.strip():
        raise document.error(("hooks", "host"), 'it is empty. Write "0.0.0.0" to listen on every address.')
    if not (hooks.token or hooks.mappings) and builder.context.need_model:
        raise document.error(("hooks", "port"), "nothing could be called. Add hooks.token, or hooks.mappings.")
    mappings = [
        _build_hook_mapping(builder, each, ("hooks", "mappings", index)) for index, each in enumerate(hooks.mappings)
    ]
    agents = hooks.allowed_agent_ids and builder.resolve_allowlist(
        hooks.allowed_agent_ids, ("hooks", "allowedAgentIds")
    )
    return hooks.model_copy(update={"mappings": tuple(mappings), "allowed_agent_ids": agents})


def _build_hook_mapping(builder: AgentBuilder, mapping: HookMapping, key: KeyPath) -> HookMapping:
    if mapping.match.path == "agent":
        raise builder.document.error((*key, "match", "path"), "/hooks/agent is built in. Choose another name.")
    # An offline check leaves out a secret whose variable is unset.
    if not (mapping.secret or builder.config.hooks.token) and builder.context.need_model:
        raise builder.document.error(key, "anyone could call it. Give it a secret, or set hooks.token.")
    return mapping.model_copy(update={"agent_id": _resolve_optional_agent(builder, mapping.agent_id, key)})


def _resolve_optional_agent(builder: AgentBuilder, raw: str | None, key: KeyPath) -> str | None:
    return builder.resolve_id(raw, (*key, "agentId")) if raw and not has_unset_variable(raw) else None
