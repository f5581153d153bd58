"""`threadcrew backup` and `threadcrew restore`: save a home to an archive, and unpack one."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click

from threadcrew.config.errors import ConfigError

from .output import CommandError, escape_controls, explain_errors

_ALWAYS_LEFT_OUT = (
    ".env, with your token and keys",
    "sessions' working directories",
    "any config, workspace or agentDir outside the home",
)
_REPEATED = "Recent messages that were answered since the backup may be answered again."


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
def backup(file: Path) -> None:
    """Save the database, the config and the agents' files to FILE.

    It is safe while the bot runs. FILE is a .tar.gz that only you can read, and must not exist yet.
    """
    from threadcrew.config.load.environment import find_home, read_environment
    from threadcrew.store import disk_reserve
    from threadcrew.store.backup_archive import STATELESS_NAMES, write_archive
    from threadcrew.store.database import DATABASE_FILE

    with explain_errors():
        home = find_home(read_environment())
        agents = list(_walk_files(home / "agents"))
        plain = {path for path in agents if path.is_file() and not path.is_symlink()}
        files = {
            path for path in _find_config_files(home) | plain if path.relative_to(home).parts[0] not in STATELESS_NAMES
        }
        if not (files or (home / DATABASE_FILE).exists()):
            raise CommandError(f"There is nothing to back up in {home}. Is THREADCREW_HOME set as it is for the bot?")
        saved = {path.relative_to(home).parts[0] for path in files}
        known = {*saved, *STATELESS_NAMES, "agents", "contents", "work", "workers", *disk_reserve.RESERVE_SIZES}
        others = [path for path in home.iterdir() if not (path.name in known or path.name.startswith(DATABASE_FILE))]
        try:
            asyncio.run(write_archive(file, home, sorted(files)))
        except FileExistsError:
            raise CommandError(f"{file} already exists. Choose another name, or remove it first.") from None
        click.echo(f"Saved {home} to {file} ({file.stat().st_size / 1000:,.0f} kB). It holds members' messages.")
    click.echo("Left out:")
    for what in (*_ALWAYS_LEFT_OUT, *sorted(others), *(f"{path}, a link" for path in sorted(set(agents) - files))):
        click.echo(escape_controls(f"  - {what}"))


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.argument("old_home", type=click.Path(exists=True, file_okay=False, path_type=Path), required=False)
def restore(file: Path, old_home: Path | None) -> None:
    """Unpack the backup FILE into an empty home.

    Later forgets, opt-outs, blocks, pauses, lowered limits and spend are carried over from OLD_HOME: by default, the
    home in which the backup was made. What was answered there is not answered again.
    """
    from threadcrew.config.load.environment import find_home, read_environment
    from threadcrew.store.backup_archive import restore_archive
    from threadcrew.store.database import DATABASE_FILE

    if old_home and not (old_home / DATABASE_FILE).exists():
        raise CommandError(f"{old_home} is not a home: it has no {DATABASE_FILE}.")
    with explain_errors():
        home = find_home(read_environment())
        made_in = asyncio.run(restore_archive(file, home))
        click.echo(f"Restored {file} to {home}.")
        for line in _carry_over(old_home or made_in, home):
            click.echo(escape_controls(line))
    click.echo("Put your .env in the current folder, then run `threadcrew doctor`.")
    if home != made_in:
        click.echo(escape_controls(f"The bot uses this home only with THREADCREW_HOME={home}, so set that in .env."))
        click.echo("A systemd unit names its own home: disable the old one, and run `threadcrew init --systemd`.")


def _carry_over(old_home: Path | None, home: Path) -> Iterator[str]:
    """Carry the later changes over, and say how that went. A lost or damaged old home is why people restore."""
    from threadcrew.core.formatting import pluralize
    from threadcrew.store.database import DATABASE_FILE, StoreError, is_home_locked
    from threadcrew.store.later_changes import carry_over_erasures, carry_over_limits, carry_over_progress

    if not (old_home and (old_home / DATABASE_FILE).exists()) or old_home.samefile(home):
        yield "Forgets, opt-outs, blocks, pauses, lowered limits and spend since the backup are undone."
        yield _REPEATED
        yield "If you still have the old home, restore again with `threadcrew restore FILE OLD_HOME`."
        return
    try:
        count = asyncio.run(carry_over_erasures(old_home, home))
        yield f"Later forgets and opt-outs in {old_home}, which the bot will repeat when it starts: {count}."
    except StoreError as error:
        yield f"Forgets and opt-outs since the backup are undone. {error}"
    try:
        carried = asyncio.run(carry_over_limits(old_home, home))
        yield f"Later blocks, pauses and lowered limits: {carried.restrictions}. They hold, as do all in the backup."
        calls = pluralize(carried.calls, "model call")
        yield f"Later spend, which counts towards the budgets: ${carried.usd:,.2f} in {calls}."
    except StoreError as error:
        yield f"Blocks, pauses, lowered limits and spend since the backup are undone. {error}"
    try:
        asyncio.run(carry_over_progress(old_home, home))
    except StoreError as error:
        yield f"{_REPEATED} {error}"
    if is_home_locked(old_home):
        yield f"A bot still runs on {old_home}. To replace it, stop it and restore again, or its last changes are lost."


def _find_config_files(home: Path) -> set[Path]:
    from threadcrew.config.load.config_document import ConfigDocument
    from threadcrew.config.load.environment import CONFIG_NAME

    files = {*home.glob("*.json5"), *home.glob("*.json")}
    with suppress(ConfigError):  # a config that is missing or broken must not stand in the way of a backup
        files |= ConfigDocument(home / CONFIG_NAME).files
    return {path for path in files if path.is_relative_to(home) and path.is_file()}


def _walk_files(path: Path) -> Iterator[Path]:
    """Yield the files and links under `path`.

    Links are not followed: an agent that can write here must not choose what else is saved.
    """
    if path.is_dir() and not path.is_symlink():
        for entry in path.iterdir():
            yield from _walk_files(entry)
    elif path.is_symlink() or path.exists():
        yield path
