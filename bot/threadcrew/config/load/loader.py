"""From a config file and the environment to settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import ConfigError, MissingSetup, Note, nearest
from ..sections.discord import Account
from ..sections.models import ModelChoice, Provider
from ..sections.tools import Tools
from ..settings import Settings
from ..values import Url
from .accounts import build_accounts, build_bindings, default_account
from .advice import note_differences, note_exposure, note_names, note_ollama
from .agents import Roster
from .automation import build_hooks, build_schedules
from .catalog import providers_from_environment, with_entries
from .document import Document
from .environment import CONFIG_NAME, OWN_VARIABLES, PROXY_VARIABLES, absolute, env_file, find_home
from .findings import Findings
from .harness_folders import separate_harnesses
from .reading import read
from .schema import AgentDefaults, Agents, ConfigFile
from .stamps import Stamps
from .tiers import build_tiers, without_aliases
from .tool_rules import checked_names, checked_rules, checked_search, checked_senders


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    notes: tuple[Note, ...]
    secrets: frozenset[str]  # for logs to hide
    path: Path | None  # the file that was read, if any
    env: Mapping[str, str] = field(repr=False)
    stamps: Stamps
    document: Document


def load(
    path: Path | None,
    env: Mapping[str, str],
    *,
    need_token: bool = True,
    need_model: bool = True,
    stamps: Stamps | None = None,
) -> Loaded:
    """Reads `path`, else the home's config if there is one. A secret that is not needed may be missing.

    `stamps` gets every file that was looked for, even if the load fails.
    """
    home = find_home(env)
    findings = Findings(env, need_token, need_model, Stamps() if stamps is None else stamps)
    findings.stamps.note(env_file())
    try:
        if path:
            path = absolute(str(path), Path.cwd())
        elif findings.stamps.note(home / CONFIG_NAME).exists():
            path = home / CONFIG_NAME
        settings = _settings(document := Document(path, findings.stamps), home, findings)
    except ConfigError as error:
        raise ConfigError(findings.redact(str(error))) from None
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot be read: {error.strerror}.") from None
    if findings.missing:
        raise _missing_setup(findings)
    notes = tuple(replace(note, message=findings.redact(note.message)) for note in findings.notes)
    secrets = frozenset(findings.secrets)
    return Loaded(replace(settings, secrets=secrets), notes, secrets, path, env, findings.stamps, document)


def built_in(home: Path, providers: dict[str, Provider], model: str) -> Settings:
    """The built-in crew on `model`, whatever the config and the environment say."""
    config = ConfigFile(agents=Agents(defaults=AgentDefaults(model=ModelChoice(primary=model))))
    roster = Roster(config, home, providers, Document(None), Findings({}, need_token=False, need_model=False))
    return Settings(home=home, agents=roster.agents(), default_agent=roster.default, accounts={"default": Account()})


def _settings(source: Document, home: Path, findings: Findings) -> Settings:
    config = read(source, ConfigFile, findings)
    accounts = build_accounts(config.channels.discord, source, findings)
    providers = with_entries(providers_from_environment(findings), config.models, source, ("models", "providers"))
    roster = Roster(config, home, providers, source, findings)
    agents = roster.agents()
    settings = Settings(
        home=home,
        agents=agents,
        default_agent=roster.default,
        accounts=accounts,
        default_account=default_account(config.channels.discord, accounts, source),
        bindings=tuple(build_bindings(config, roster, agents, accounts)),
        max_concurrent_turns=config.agents.defaults.max_concurrent,
        max_concurrent_runs=config.agents.defaults.subagents.max_concurrent,
        retention_days=config.retention_days,
        limits=without_aliases(config.limits, roster),
        tiers=tuple(build_tiers(roster, agents)),
        moderation=config.moderation,
        tools=_tools(config.tools, roster),
        repos=config.repos,
        mcp=config.mcp,
        acp=config.acp,
        workers=config.workers,
        metrics=config.metrics,
        timezone=config.timezone,
        schedules=tuple(build_schedules(roster)),
        hooks=build_hooks(roster),
        discord_api_url=findings.checked_variable("DISCORD_API_URL", Url),
        secret_files=(*source.files, *roster.agent_dirs),
    )
    for name in PROXY_VARIABLES:
        findings.keep_url_password(findings.env.get(name, ""))
    note_names(config, findings)
    note_ollama(settings, findings)
    note_exposure(settings, source.path, findings)
    if findings.from_openclaw or (source.path and source.path.stem == "openclaw"):
        note_differences(config, settings, findings)
    return separate_harnesses(settings, findings)


def _tools(tools: Tools, roster: Roster) -> Tools:
    source, findings = roster.source, roster.findings
    children = checked_rules(tools.subagents.tools, ("tools", "subagents", "tools"), source, findings)
    allowed = roster.allowed(tools.agent_to_agent.allow, ("tools", "agentToAgent", "allow"))
    return checked_rules(tools, ("tools",), source, findings).model_copy(
        update={
            "approve": checked_names(tools.approve, ("tools", "approve"), source, findings),
            "tools_by_sender": checked_senders(tools.tools_by_sender, ("tools",), source, findings),
            "subagents": tools.subagents.model_copy(update={"tools": children}),
            "agent_to_agent": tools.agent_to_agent.model_copy(update={"allow": allowed}),
            "web": tools.web.model_copy(update={"search": checked_search(tools.web.search, source, findings)}),
        }
    )


def _missing_setup(findings: Findings) -> MissingSetup:
    lines = ["Add these to .env in the current folder, or to the environment:"]
    lines += [f"  - {what}" for what in dict.fromkeys(findings.missing.values())]
    strangers = [name for name in findings.env if name not in OWN_VARIABLES]
    for name in findings.missing:
        if near := nearest(name, strangers, cutoff=0.85):
            lines.append(f"{near} is set. Did you mean {name}?")
    return MissingSetup("\n".join(lines), findings.missing)
