"""Reads the environment and the `.env` file, and finds the home that they name."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import Binding, parse_stream
from dotenv.variables import parse_variables

from ..errors import ConfigError
from ..text_files import read_text
from .presets import PRESETS

MAX_ENV_BYTES = 1_000_000
CONFIG_NAME = "threadcrew.json5"
PROXY_VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")
OWN_VARIABLES = (
    "DISCORD_BOT_TOKEN",
    *(preset.variable for preset in PRESETS.values()),
    "OPENAI_BASE_URL",
    "THREADCREW_MODEL",
    "THREADCREW_HOME",
    "DISCORD_API_URL",
    *PROXY_VARIABLES,
)


def read_environment() -> dict[str, str]:
    """Return the process environment laid over the current folder's `.env`.

    Children inherit the process environment, so only the proxy variables are copied into it.
    """
    values = merge_env_file(os.environ)
    # Libraries and git look for these themselves, and prefer the lower case.
    os.environ.update({name.lower(): values[name] for name in PROXY_VARIABLES if name in values})
    return values


def env_file_path() -> Path:
    return Path(".env").absolute()


def merge_env_file(process: Mapping[str, str]) -> dict[str, str]:
    """Return the variables of `process`, plus those that only `.env` sets. A blank value counts as unset."""
    process = {name: value for name, value in process.items() if value.strip()}
    path = env_file_path()
    absent = not path.exists() or path.is_dir()  # some people call their virtualenv `.env`
    values = dict(process)
    for entry in () if absent else parse_stream(io.StringIO(read_text(path, MAX_ENV_BYTES))):
        if entry.error or (entry.key and (entry.value is None or not re.fullmatch(r"[\w.-]+", entry.key))):
            raise ConfigError(f"{path}:{_line_number(entry)}: expected NAME=value, with any quotes closed.")
        if not entry.key or not entry.value:
            continue
        name = entry.key.upper() if entry.key.upper() in OWN_VARIABLES else entry.key
        value = "".join(part.resolve(values) for part in parse_variables(entry.value)).strip()
        if len(value) > MAX_ENV_BYTES:
            raise ConfigError(f"{path}:{_line_number(entry)}: the value is over the limit of 1 MB.")
        if value and name not in process:
            values[name] = value
    return values | {name: process[name.lower()] for name in PROXY_VARIABLES if name.lower() in process}


def _line_number(entry: Binding) -> int:
    text = entry.original.string  # it starts with the blank lines before the entry
    return entry.original.line + text[: len(text) - len(text.lstrip())].count("\n")


def find_home(env: Mapping[str, str]) -> Path:
    """Return the folder that holds all state, without creating it."""
    if named := env.get("THREADCREW_HOME", "").strip():
        return absolute_path(named, Path.cwd())
    here = Path.cwd()
    for folder in (here, *here.parents):
        if os.path.isfile(folder / "bot/threadcrew/__init__.py"):  # noqa: PTH113 - false, not an error, where unreadable
            return folder / "data"
    from platformdirs import user_data_path

    return user_data_path("threadcrew", appauthor=False)


def absolute_path(path: str, base: Path) -> Path:
    """Expand `~` in a path and make it absolute from `base`, without following links."""
    # Path.expanduser raises on an unknown `~name`, which is also a legal folder name.
    return Path(os.path.normpath(base / os.path.expanduser(path)))  # noqa: PTH111
