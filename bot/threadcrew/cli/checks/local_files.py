"""Checks what is on this machine: the config, the agents' files, the documents and their index, and the home."""

import os
import shutil
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from threadcrew.config.errors import ConfigError, ConfigNote
from threadcrew.config.load.json_schema import SCHEMA_FILE
from threadcrew.config.load.loader import LoadedConfig
from threadcrew.config.load.openclaw_keys import NOT_MISSED
from threadcrew.config.personas import PERSONA_FILES, read_persona
from threadcrew.config.settings import Agent, Settings
from threadcrew.config.skills import find_skills
from threadcrew.core.files.disk import MIN_FREE_BYTES
from threadcrew.core.formatting import pluralize
from threadcrew.core.policy.permit import is_model_listed
from threadcrew.search.document_roots import SUFFIXES, list_files, root_key
from threadcrew.search.index import NoIndex, find_changes, index_path, open_index
from threadcrew.store.database import DATABASE_FILE, StoreError, migration_scripts
from threadcrew.store.inspection import check_database

from .finding import Finding, error, note, ok, warning

_MOST_PROBLEMS = 10
_UPDATE_REMEDY = "The bot sees to that as it runs, and so does `threadcrew memory search QUERY`."


def check_config(loaded: LoadedConfig) -> Iterator[Finding]:
    """Report the config's notes, and check its tiers and each agent's files."""
    yield ok(f"{loaded.path} is valid." if loaded.path else "There is no config file, so the built-in crew applies.")
    yield from _report_notes(loaded.notes)
    yield from _check_tier_models(loaded.settings)
    for agent in loaded.settings.agents.values():
        if agent.acp:
            yield _check_launch_command(agent)
            continue
        skills = find_skills(agent.workspace, agent.cwd)
        yield _check_persona(agent, len(skills.listed))
        for problem in skills.problems:
            yield warning(f"agent {agent.id}: A skill is skipped. {problem}", "Mend it, or move it out of skills/.")


async def check_home(settings: Settings) -> AsyncIterator[Finding]:
    """Check that the home is writable and has room, that `.env` is private, and that the database is whole."""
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
    if (schema := home / SCHEMA_FILE.name).is_file() and schema.read_bytes() != SCHEMA_FILE.read_bytes():
        stale = f"{schema} is another version's, so an editor may mark good keys as wrong."
        yield note(stale, "Delete it, and run `threadcrew init`.")
    yield await _check_database(home / DATABASE_FILE)


def _report_notes(notes: Sequence[ConfigNote]) -> Iterator[Finding]:
    """Report warnings first and the keys that change nothing last. Keys with the same note share a finding."""
    keys: dict[ConfigNote, list[str]] = {}
    for each in sorted(notes, key=lambda each: not each.warn):
        if each.remedy != NOT_MISSED:
            keys.setdefault(replace(each, key=""), []).append(each.key)
    for each, names in keys.items():
        yield (warning if each.warn else note)(f"{', '.join(names)}: {each.message}", each.remedy)
    if minor := [each.key for each in notes if each.remedy == NOT_MISSED]:
        yield note(f"Other OpenClaw keys that are ignored, and can be removed: {', '.join(minor)}.", "")


def _check_tier_models(settings: Settings) -> Iterator[Finding]:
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


def _check_persona(agent: Agent, skills: int) -> Finding:
    try:
        persona = read_persona(agent)
    except ConfigError as exc:
        return error(f"agent {agent.id}: {exc}", "Mend that file: until then the agent's turns fail.")
    if not persona:
        return note(f"agent {agent.id}: It has no persona.", f"Write {PERSONA_FILES[0]} in {agent.workspace}.")
    return ok(
        f"agent {agent.id}: Its persona" + (f" and {pluralize(skills, 'skill')}" if skills else "") + " can be read."
    )


def _check_launch_command(agent: Agent) -> Finding:
    from threadcrew.acp.acp_process import launch_command

    assert agent.acp
    try:
        launch_command(agent.acp)
    except ConfigError as exc:
        return error(f"agent {agent.id}: {exc}", "Correct its runtime.acp.")
    return ok(f"agent {agent.id}: It is an external agent.")


async def _check_database(path: Path) -> Finding:
    if not path.exists():
        return ok("There is no database yet; the first start makes one.")
    try:
        version = await check_database(path)
    except StoreError as exc:
        return error(str(exc), "To go back to a backup, move the home away and run `threadcrew restore`.")
    if version < len(migration_scripts()):
        return note(f"The database has the older format {version}.", "The next start copies it, then migrates it.")
    return ok(f"The database is whole, in the current format ({version}).")


def check_documents(settings: Settings) -> Iterator[Finding]:
    """Check that the documents exist and that their index is up to date, without changing it."""
    if not settings.documents:
        guilds = (guild for account in settings.accounts.values() for guild in account.guilds.values())
        if any(channel.helpdesk for guild in guilds for channel in guild.channels.values()):
            yield warning("documents: A help desk has none to answer from.", "List them in memory.search.extraPaths.")
        return
    for root in settings.documents:
        if not root.path.exists():
            yield warning(f"documents: {root.path} does not exist.", "Correct memory.search.extraPaths.")
        elif not any(list_files(root, settings.home)):
            remedy = f"Check its pattern and its permissions. These are read: {' '.join(SUFFIXES)}."
            yield warning(f"documents: {root.path} holds nothing to index.", remedy)
    paths = {root_key(root): root.path for root in settings.documents}
    try:
        with open_index(settings.home) as index:
            due = find_changes(index, settings.documents, settings.home)
            ((count,),) = index.execute("SELECT count(*) FROM documents WHERE problem = ''")
            problems = index.execute("SELECT root, name, problem FROM documents WHERE problem != ''").fetchall()
    except NoIndex:
        yield note("documents: The index is not built yet.", _UPDATE_REMEDY)
        return
    holds = f"documents: The index holds {pluralize(count, 'file')}"
    if due:
        yield note(f"{holds}, and is behind: {len(due.fresh)} to read, {len(due.outdated)} to drop.", _UPDATE_REMEDY)
    else:
        yield ok(f"{holds} in {index_path(settings.home).stat().st_size / 2**20:,.1f} MiB, and is up to date.")
    for key, name, problem in [row for row in problems if row[0] in paths][:_MOST_PROBLEMS]:
        yield warning(f"documents: {paths[key] / name} is left out. {problem}", "Mend the file, or move it away.")
