"""Reads commands that were typed as plain text, on any keyboard."""

import re
from collections.abc import Callable

from .errors import Refusal
from .incoming import Command, SpawnOptions, Verb
from .text import CODE, code

_QUOTES = {'"': '"”“', "“": '”"“', "„": '“”"', "'": "'’", "‘": "’'", "«": "»", "「": "」"}
_QUOTED = "|".join(rf"{opening}[\s\S]*?[{closing}](?=\s|$)" for opening, closing in _QUOTES.items())
_WORD = re.compile(rf"\s*({_QUOTED}|\S+)")
_FLAG = re.compile(rf"{CODE}|(?<!\S)(?:{_QUOTED})|(?<!\S)(?:--|—|–)(?P<flag>[A-Za-z][\w-]*)=?")
_SWITCH = re.compile(r"\s*(true|false|yes|no)(?=\s*$|\s+(?:--|—|–))", re.IGNORECASE)
_COMMAND = re.compile(r"\s*[/／](subagents|crew|agents|stop|new|focus|unfocus|help)(?:\s+|$)", re.IGNORECASE)
_MEMBER = re.compile(r"<@!?(\d+)>")

SPAWN_USAGE = '`/subagents spawn <agent> "<task>" [--model m] [--thinking level] [--thread]`'
_SPAWN_FLAGS = ("model", "thinking", "thread", "name", "label", "context", "timeout")
_PLAIN: dict[str, Verb] = {"agents": "agents", "stop": "stop", "new": "new", "unfocus": "unfocus", "help": "help"}


def is_command(text: str) -> bool:
    return _COMMAND.match(text) is not None


def parse(text: str) -> Command:
    """For text that `is_command`. What cannot be read is a `Refusal` with the valid forms."""
    match = _COMMAND.match(text)
    assert match
    name, rest = match[1].lower(), text[match.end() :]
    if name in _PLAIN:
        return Command(_PLAIN[name])
    if name == "focus":
        return Command("focus", _unquote(rest) or None)
    verb, rest = _first_word(rest)
    readers = _SUBAGENTS if name == "subagents" else _CREW
    if verb.lower() not in readers:
        raise Refusal(f"`/{name}` takes one of: {', '.join(readers)}.")
    return readers[verb.lower()](rest)


def _spawn(rest: str) -> Command:
    rest, flags = _take_flags(rest, _SPAWN_FLAGS)
    agent, task = _first_word(rest)
    if not agent:
        raise Refusal(f"Name an agent and a task: {SPAWN_USAGE}")
    options = SpawnOptions(
        agent=agent.rstrip(":,"),
        task=_unquote(task),
        model=flags.get("model"),
        thinking=flags.get("thinking"),
        thread=flags.get("thread", "no").lower() in ("true", "yes"),
        name=flags.get("name"),
        label=flags.get("label"),
        context=flags.get("context", "isolated"),
        timeout=_number(flags["timeout"], "`--timeout`") if "timeout" in flags else None,
    )
    return Command("spawn", spawn=options)


def _message(verb: Verb) -> Callable[[str], Command]:
    def read(rest: str) -> Command:
        target, message = _first_word(rest)
        if not message:
            raise Refusal(f"Name a run and a message: `/subagents {verb} <target> <message>`")
        return Command(verb, target, _unquote(message))

    return read


def _targeted(verb: Verb) -> Callable[[str], Command]:
    return lambda rest: Command(verb, _unquote(_take_flags(rest, ())[0]) or None)


def _list(rest: str) -> Command:
    rest, flags = _take_flags(rest, ("scope",))
    return Command("list", server_wide=_is_server(flags.get("scope", rest)))


def _kill(rest: str) -> Command:
    rest, flags = _take_flags(rest, ("scope", "member"))
    member = _MEMBER.search(flags.get("member", rest))
    if "member" in flags and not member:
        raise Refusal("`--member` takes a mention of a member.")
    target = _unquote(_MEMBER.sub("", rest)) or None
    return Command("kill", target, server_wide=_is_server(flags.get("scope", "")), member=member[1] if member else None)


def _log(rest: str) -> Command:
    target, rest = _first_word(rest)
    words = [word.lstrip("-—–").lower() for word in rest.split()]
    if target.lstrip("-—–").lower() == "tools":
        target, words = "", [*words, "tools"]
    limits = [_number(word, "The limit") for word in words if word != "tools"]
    return Command("log", target or None, number=limits[0] if limits else None, tools="tools" in words)


def _about_member(verb: Verb) -> Callable[[str], Command]:
    def read(rest: str) -> Command:
        member = _MEMBER.fullmatch(rest.strip())
        if rest.strip() and not member:
            raise Refusal(f"`/crew {verb}` takes a mention of a member.")
        return Command(verb, member=member[1] if member else None)

    return read


def _limit(rest: str) -> Command:
    name, value = _first_word(rest)
    return Command("limit", name or None, number=_number(value, "The value") if value else None)


def _log_to(rest: str) -> Command:
    channel = re.fullmatch(r"<#(\d+)>", rest.strip())
    if not channel and rest.strip().lower() not in ("", "off"):
        raise Refusal("`/crew log` takes a mention of a channel, or `off`.")
    return Command("logto", channel[1]) if channel else Command("logto", text=rest.strip().lower())


_SUBAGENTS: dict[str, Callable[[str], Command]] = {
    "spawn": _spawn,
    "list": _list,
    "info": _targeted("info"),
    "log": _log,
    "send": _message("send"),
    "steer": _message("steer"),
    "kill": _kill,
    "retry": _targeted("retry"),
}
_CREW: dict[str, Callable[[str], Command]] = {
    "pause": lambda _: Command("pause"),
    "resume": lambda _: Command("resume"),
    "block": _about_member("block"),
    "unblock": _about_member("unblock"),
    "limit": _limit,
    "usage": _about_member("usage"),
    "log": _log_to,
    "forget": _about_member("forget"),
}


def _take_flags(text: str, known: tuple[str, ...]) -> tuple[str, dict[str, str]]:
    """The text without its flags, and their values. What is quoted or in backticks holds no flags."""
    flags, kept, start, position = {}, [], 0, 0
    while match := _FLAG.search(text, position):
        position = match.end()
        if not match["flag"]:
            continue
        name = match["flag"].lower()
        if name not in known:
            valid = f"The flags are {', '.join(f'`--{flag}`' for flag in known)}." if known else "This takes none."
            raise Refusal(f"Unknown flag {code('--' + name)}. {valid} Put quotes around text that holds dashes.")
        value = (_SWITCH if name == "thread" else _WORD).match(text, position)
        if name != "thread" and (not value or value[1].startswith(("--", "—", "–"))):
            raise Refusal(f"`--{name}` needs a value.")
        flags[name] = _unquote(value[1]) if value else "true"
        kept.append(text[start : match.start()].rstrip(" "))
        start = position = value.end() if value else position
    return "".join([*kept, text[start:]]).strip(), flags


def _first_word(text: str) -> tuple[str, str]:
    match = _WORD.match(text)
    return (_unquote(match[1]), text[match.end() :].strip()) if match else ("", "")


def _unquote(text: str) -> str:
    text = text.strip()
    whole = (word := _WORD.match(text)) and word.end() == len(text)
    quoted = len(text) > 1 and text[-1] in _QUOTES.get(text[0], "")
    return text[1:-1].strip() if whole and quoted else text


def _number(text: str, what: str) -> float:
    if not re.fullmatch(r"\d{1,12}(\.\d+)?", text):
        raise Refusal(f"{what} must be a number, not {code(text)}.")
    return float(text)


def _is_server(scope: str) -> bool:
    if scope.lower() not in ("", "here", "server"):
        raise Refusal(f"Unknown scope {code(scope)}. Choose `here` or `server`.")
    return scope.lower() == "server"
