"""The config's notes, the agents' files, and the home."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from threadcrew.config.errors import ConfigError
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.config.personas import PERSONA_FILES, read_persona
from threadcrew.config.settings import Agent, Settings
from threadcrew.config.skills import find_skills
from threadcrew.core.formatting import pluralize
from threadcrew.core.policy.permit import is_model_listed
from threadcrew.engine.policy.admission import MIN_FREE_BYTES
from threadcrew.store.database import DATABASE_FILE, StoreError, migration_scripts
from threadcrew.store.inspection import check_database

from .finding import Finding, error, note, ok, warning


def check_config(loaded: LoadedConfig) -> Iterator[Finding]:
    yield ok(f"{loaded.path} is valid." if loaded.path else "There is no config file, so the built-in crew applies.")
    for each in loaded.notes:
        yield (warning if each.warn else note)(f"{each.key}: {each.message}", each.remedy)
    yield from _tiers_without_a_model(loaded.settings)
    for agent in loaded.settings.agents.values():
        if agent.acp:
            yield _harness(agent)
            continue
        skills = find_skills(agent.workspace, agent.cwd)
        yield _persona(agent, len(skills.listed))
        for problem in skills.problems:
            yield warning(f"agent {agent.id}: A skill is skipped. {problem}", "Mend it, or move it out of skills/.")


async def check_home(settings: Settings) -> AsyncIterator[Finding]:
    home, env_file = settings.home, Path(".env").absolute()
    existing = next(folder for folder in (home, *home.parents) if os.path.exists(folder))  # noqa: PTH110 - no error where unreadable
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        yield error(f"The bot cannot write in {home}.", "Make it a folder of this user's, or set THREADCREW_HOME.")
        return
    free = shutil.disk_usage(existing).free
    room, remedy = f"{home} has {free / 2**20:,.0f} MiB free", "Free some space, or lower retentionDays."
    if free < MIN_FREE_BYTES:
        yield error(f"{room}, so the bot takes no new work.", remedy)
    elif free < 5 * MIN_FREE_BYTES:
        yield warning(f"{room}; under {MIN_FREE_BYTES // 2**20} MiB the bot takes no new work.", remedy)
    else:
        yield ok(f"{room}.")
    if env_file.is_file() and env_file.stat().st_mode & 0o077:
        yield warning(f"Other users of this machine can read {env_file}.", "Run `chmod 600 .env`.")
    yield await _database(home / DATABASE_FILE)


def _tiers_without_a_model(settings: Settings) -> Iterator[Finding]:
    for tier in (tier for tier in settings.tiers if not tier.model):
        named = ("*",) if tier.agents is None else tier.agents
        refused = [
            agent.id
            for agent in settings.agents.values()
            if not agent.acp
            and any(fnmatchcase(agent.id, pattern) for pattern in named)
            and not any(is_model_listed(tier.models, name) for name in (*agent.model.names, *agent.child_model.names))
        ]
        if refused:
            text = f"tier {tier.name}: Its models leave out those of {', '.join(refused)}, so its members are refused."
            yield warning(text, "Give the tier a model, or list those in its models.")


def _persona(agent: Agent, skills: int) -> Finding:
    try:
        persona = read_persona(agent)
    except ConfigError as trouble:
        return error(f"agent {agent.id}: {trouble}", "Mend that file: until then the agent's turns fail.")
    if not persona:
        return note(f"agent {agent.id}: It has no persona.", f"Write {PERSONA_FILES[0]} in {agent.workspace}.")
    return ok(
        f"agent {agent.id}: Its persona" + (f" and {pluralize(skills, 'skill')}" if skills else "") + " can be read."
    )


def _harness(agent: Agent) -> Finding:
    from threadcrew.acp.harnesses import launch_command

    assert agent.acp
    try:
        launch_command(agent.acp)
    except ConfigError as trouble:
        return error(f"agent {agent.id}: {trouble}", "Correct its runtime.acp.")
    return ok(f"agent {agent.id}: It is an external agent.")


async def _database(path: Path) -> Finding:
    if not path.exists():
        return ok("There is no database yet; the first start makes one.")
    try:
        version = await check_database(path)
    except StoreError as trouble:
        return error(str(trouble), "To go back to a backup, move the home away and run `threadcrew restore`.")
    if version < len(migration_scripts()):
        return note(f"The database has the older format {version}.", "The next start copies it, then migrates it.")
    return ok(f"The database is whole, in the current format ({version}).")
