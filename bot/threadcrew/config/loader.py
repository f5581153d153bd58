"""From a config file and the environment to settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from .accounts import build_accounts, build_bindings, default_account, note_names
from .agents import Roster
from .catalog import providers_from_environment, with_entries
from .document import Document
from .environment import CONFIG_NAME, absolute, find_home
from .errors import ConfigError, MissingSetup, Note
from .findings import Findings
from .reading import read
from .schema import AgentDefaults, Agents, ConfigFile
from .sections import Account, ModelChoice, Provider
from .settings import Settings
from .values import Url


@dataclass(frozen=True)
class Loaded:
    settings: Settings
    notes: tuple[Note, ...]
    secrets: frozenset[str]  # for logs to hide
    path: Path | None  # the file that was read, if any


def load(path: Path | None, env: Mapping[str, str], *, need_token: bool = True, need_model: bool = True) -> Loaded:
    """Reads `path`, else the home's config if there is one. A secret that is not needed may be missing."""
    home = find_home(env)
    findings = Findings(env, need_token, need_model)
    try:
        if path:
            path = absolute(str(path), Path.cwd())
        elif (home / CONFIG_NAME).exists():
            path = home / CONFIG_NAME
        settings = _settings(Document(path), home, findings)
    except ConfigError as error:
        raise ConfigError(findings.redact(str(error))) from None
    except OSError as error:
        raise ConfigError(f"{error.filename}: cannot be read: {error.strerror}.") from None
    if findings.missing:
        wanted = "".join(f"\n  - {what}" for what in dict.fromkeys(findings.missing.values()))
        raise MissingSetup(f"Add these to .env in the current folder, or to the environment:{wanted}", findings.missing)
    return Loaded(settings, tuple(findings.notes), frozenset(findings.secrets), path)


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
    note_names(config, findings)
    between = config.tools.agent_to_agent
    between = between.model_copy(update={"allow": roster.allowed(between.allow, ("tools", "agentToAgent", "allow"))})
    return Settings(
        home=home,
        agents=agents,
        default_agent=roster.default,
        accounts=accounts,
        default_account=default_account(config.channels.discord, accounts, source),
        bindings=tuple(build_bindings(config, roster, agents, accounts)),
        max_concurrent_turns=config.agents.defaults.max_concurrent,
        max_concurrent_runs=config.agents.defaults.subagents.max_concurrent,
        retention_days=config.retention_days,
        limits=config.limits,
        moderation=config.moderation,
        tools=config.tools.model_copy(update={"agent_to_agent": between}),
        repos=config.repos,
        mcp=config.mcp,
        acp=config.acp,
        workers=config.workers,
        metrics=config.metrics,
        discord_api_url=findings.checked_variable("DISCORD_API_URL", Url),
    )
