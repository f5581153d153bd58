"""Supports reloading the config: notices when its files change, and keeps the values that only a restart can change."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..settings import Settings
from .environment import PROXY_VARIABLES

RESTART_VARIABLES = ("THREADCREW_HOME", "DISCORD_API_URL", *PROXY_VARIABLES)
_RESTART_SECTIONS = {"workers": "workers.temporal", "metrics": "metrics.port"}


class FileStamp(NamedTuple):
    """What changes when a file does.

    It is taken of the file that a path leads to, so a rename over it or a link that is turned elsewhere counts too.
    """

    size: int
    inode: int
    modified: int
    changed: int


class FileStamps(dict[Path, FileStamp | None]):
    """The stamp of each file that a load has looked for, with None for one that is not there."""

    def record(self, path: Path) -> Path:
        """Stamp a file and return its path.

        Call it before reading the file: a write in between then counts as a change.
        """
        self.setdefault(path, _stamp_file(path))
        return path

    def restamp(self) -> "FileStamps":
        """Return the same files' stamps as they are now."""
        return FileStamps((path, _stamp_file(path)) for path in self)


def _stamp_file(path: Path) -> FileStamp | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return FileStamp(found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)


def keep_restart_variables(running: Mapping[str, str], saved: Mapping[str, str]) -> tuple[dict[str, str], list[str]]:
    """Return the saved environment with `RESTART_VARIABLES` as they are running, and the names of those that differ."""
    env = {name: value for name, value in saved.items() if name not in RESTART_VARIABLES}
    env |= {name: running[name] for name in RESTART_VARIABLES if name in running}
    return env, [name for name in RESTART_VARIABLES if running.get(name) != saved.get(name)]


def keep_restart_keys(running: Settings, saved: Settings) -> tuple[Settings, list[str]]:
    """Return the saved settings with the running values of what needs a restart, and the keys that differ.

    Which bots are logged in needs one. Where each account serves, and whom, does not.
    """
    kept = [key for name, key in _RESTART_SECTIONS.items() if getattr(running, name) != getattr(saved, name)]
    kept += [f"channels.discord.accounts.{name}" for name in sorted(running.accounts.keys() ^ saved.accounts.keys())]
    accounts = {}
    for name, account in running.accounts.items():
        wanted = saved.accounts.get(name, account)
        accounts[name] = wanted.model_copy(update={"token": account.token})
        if wanted.token != account.token:
            own = f"channels.discord.accounts.{name}.token"
            kept.append("channels.discord.token (DISCORD_BOT_TOKEN)" if name == "default" else own)
    default = saved.default_account if saved.default_account in accounts else running.default_account
    sections = {name: getattr(running, name) for name in _RESTART_SECTIONS}
    address = {"port": running.hooks.port, "host": running.hooks.host}
    kept += [f"hooks.{name}" for name, value in address.items() if getattr(saved.hooks, name) != value]
    sections["hooks"] = saved.hooks.model_copy(update=address)
    return replace(saved, accounts=accounts, default_account=default, **sections), kept
