"""Describes a tool call in a few words, for everyone who reads the channel.

A call's arguments were not written for them, so only those that name its subject are shown, and never its content.
"""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from threadcrew.core.formatting import hide_secrets, to_one_line

_MAX_CHARACTERS = 100
_READ_CHARACTERS = 2000  # of an argument

# What follows a here-document's start is its content. An open quote runs to the end.
_QUOTED = re.compile(r"""\\.|"(?:\\.|[^"\\])*"?|'[^']*'?|(?<!\S)#[^\n]*|<<.*""", re.DOTALL)
_SEPARATOR = re.compile(r"[;|\n(){}]|&&")
_PROGRAM = re.compile(r"[\w./+-]+")
_FILE = re.compile(r"(?!-)[\w./-]+\.[a-z]{1,4}|(?!-)[\w./-]+/")
_SUBCOMMAND = re.compile(r"[a-z][a-z-]*")
_HAS_SUBCOMMANDS = (
    "git",
    "gh",
    "uv",
    "pip",
    "npm",
    "pnpm",
    "yarn",
    "cargo",
    "go",
    "make",
    "docker",
    "python",
    "python3",
)
_SHELL_KEYWORDS = ("do", "then", "else", "if", "while", "until", "time")
_NOT_WORTH_SHOWING = ("cd", "for", "done", "fi", "set", "export")
_LIKE_A_KEY = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{16,}")


def _outline_command(command: str) -> str:
    """Return a shell command's programs, with their subcommands and files. Any other word may be a password."""
    outlines = []
    for part in _SEPARATOR.split(_QUOTED.sub("?", command)):
        words = [word for word in part.split() if word not in _SHELL_KEYWORDS and "=" not in word]
        if not words or words[0] in _NOT_WORTH_SHOWING or not _PROGRAM.fullmatch(words[0]):
            continue
        program, rest = words[0].rpartition("/")[2], words[3:] if words[1:2] == ["-C"] else words[1:]
        first = next((word for word in rest if not word.startswith("-")), "")
        subcommand = [first] if program in _HAS_SUBCOMMANDS and _SUBCOMMAND.fullmatch(first) else []
        outlines.append(" ".join([program, *subcommand, *filter(_FILE.fullmatch, rest)]))
    return ", ".join(dict.fromkeys(outlines))


def _get_host(url: str) -> str:
    """Return a URL's host. The rest can be all that it takes to get in."""
    with suppress(ValueError):
        return urlsplit(url if "//" in url else f"//{url}").hostname or ""
    return ""


def _get_repo_name(repo: str) -> str:
    return repo.partition("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2].removesuffix(".git")


# By tool: a verb, the argument that is its object, how that is shortened, and what stands for it where it is hidden.
_DESCRIPTIONS: dict[str, tuple[str, str, Callable[[str], str], str]] = {
    "read": ("reading", "path", str, "a file"),
    "write": ("writing", "path", str, "a file"),
    "edit": ("editing", "path", str, "a file"),
    "attach": ("attaching", "path", str, "a file"),
    "grep": ("searching files for", "pattern", str, "some text"),
    "find": ("looking for", "pattern", str, "files"),
    "exec": ("running", "command", _outline_command, "a command"),
    "checkout": ("checking out", "repo", _get_repo_name, "a repository"),
    "web_fetch": ("reading", "url", _get_host, "a web page"),
    "web_search": ("searching the web for", "query", str, "something"),
    "sessions_spawn": ("delegating to", "agentId", str, "an agent"),
    "message": ("reading", "", str, "Discord messages"),
    "memory_search": ("searching", "", str, "memory and documents"),
    "memory_get": ("reading", "", str, "a memory or document"),
    "read_output": ("rereading", "", str, "an earlier result"),
}


def describe_call(tool: str, arguments: Mapping[str, object], secrets: Collection[str]) -> str:
    """Return what a call does, as plain text. With no `arguments`, that is only the kind of work."""
    verb, key, shorten, unnamed = _DESCRIPTIONS.get(tool, ("using", "", str, tool))
    value = arguments.get(key) if key else None
    subject = shorten(hide_secrets(value, secrets)[:_READ_CHARACTERS]) if isinstance(value, str) else ""
    return to_board_text(f"{verb} {_LIKE_A_KEY.sub('…', subject).strip() or unnamed}", secrets)


def to_board_text(text: str, secrets: Collection[str]) -> str:
    """Return a model's words as one short line without the bot's secrets. A harness may send half a character."""
    return to_one_line(hide_secrets(text, secrets), _MAX_CHARACTERS).encode(errors="replace").decode()
