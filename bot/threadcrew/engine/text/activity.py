"""Describes a tool call in a few words, for everyone who reads the channel.

A call's arguments were not written for them, so only those that name its subject are shown, and never its content.
"""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from urllib.parse import urlsplit

from threadcrew.core.formatting import hide_secrets, to_one_line
from threadcrew.core.i18n import N_, _, localize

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
        if subcommand and rest[0] == "-m":
            subcommand.insert(0, "-m")
        outlines.append(" ".join([program, *subcommand, *filter(_FILE.fullmatch, rest)]))
    return ", ".join(dict.fromkeys(outlines))


def _get_host(url: str) -> str:
    """Return a URL's host. The rest can be all that it takes to get in."""
    with suppress(ValueError):
        return urlsplit(url if "//" in url else f"//{url}").hostname or ""
    return ""


def _get_repo_name(repo: str) -> str:
    return repo.partition("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2].removesuffix(".git")


# By tool: a phrase, the argument that is its subject, how that is shortened, and the phrase for a hidden subject.
_DESCRIPTIONS: dict[str, tuple[str, str, Callable[[str], str], str]] = {
    "read": (N_("reading {subject}"), "path", str, N_("reading a file")),
    "write": (N_("writing {subject}"), "path", str, N_("writing a file")),
    "edit": (N_("editing {subject}"), "path", str, N_("editing a file")),
    "attach": (N_("attaching {subject}"), "path", str, N_("attaching a file")),
    "grep": (N_("searching files for {subject}"), "pattern", str, N_("searching files for some text")),
    "find": (N_("looking for {subject}"), "pattern", str, N_("looking for files")),
    "exec": (N_("running {subject}"), "command", _outline_command, N_("running a command")),
    "checkout": (N_("checking out {subject}"), "repo", _get_repo_name, N_("checking out a repository")),
    "web_fetch": (N_("reading {subject}"), "url", _get_host, N_("reading a web page")),
    "web_search": (N_("searching the web for {subject}"), "query", str, N_("searching the web for something")),
    "sessions_spawn": (N_("delegating to {subject}"), "agentId", str, N_("delegating to an agent")),
    "message": ("", "", str, N_("reading Discord messages")),
    "memory_search": ("", "", str, N_("searching memory and documents")),
    "memory_get": ("", "", str, N_("reading a memory or document")),
    "read_output": ("", "", str, N_("rereading an earlier result")),
}


def describe_call(tool: str, arguments: Mapping[str, object], secrets: Collection[str]) -> str:
    """Return what a call does, as plain text. With no `arguments`, that is only the kind of work."""
    named, key, shorten, unnamed = _DESCRIPTIONS.get(tool) or ("", "", str, _("using {tool}", tool=tool))
    value = arguments.get(key) if key else None
    subject = shorten(hide_secrets(value, secrets)[:_READ_CHARACTERS]) if isinstance(value, str) else ""
    subject = _LIKE_A_KEY.sub("…", subject).strip()
    return to_board_text(localize(named).format(subject=subject) if subject else localize(unnamed), secrets)


def to_board_text(text: str, secrets: Collection[str]) -> str:
    """Return a model's words as a short line without secrets. An external agent may send half a character."""
    return to_one_line(hide_secrets(text, secrets), _MAX_CHARACTERS).encode(errors="replace").decode()
