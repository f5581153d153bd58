"""Offers completions for a half-typed command or `@agent`."""

import re
from typing import NamedTuple

from threadcrew.core.chat import commands
from threadcrew.core.chat.commands import Command, Option, Signature
from threadcrew.core.i18n import localize

from .scrollback import Room
from .surface import LOCAL_MEMBER, place_of
from .user import TerminalUser, available_commands, command_summary, command_usage


class Completion(NamedTuple):
    """One way to go on with what has been typed."""

    label: str
    description: str
    completed: str  # the whole text with this completion taken


def find_completions(user: TerminalUser, room: Room, text: str) -> list[Completion]:
    """Return the ways to go on with what has been typed so far."""
    word = re.split(r"\s", text[-100:])[-1]
    before = text.removesuffix(word)

    def values(command: Command, option: str, sign: str = "") -> list[Completion]:
        found = user.engine.autocomplete(place_of(room), LOCAL_MEMBER, command, option, word[len(sign) :])
        if option == "agent":  # the engine also matches descriptions, which suits a picker but not a prefix
            found = [choice for choice in found if choice.value.startswith(word[len(sign) :].lower())]
        return [Completion(sign + v, shown.removeprefix(v).lstrip(": "), f"{before}{sign}{v} ") for shown, v in found]

    if word.startswith("@"):
        return values(Command("subagents spawn"), "agent", "@")
    if not text.startswith("/"):
        return []
    signatures = available_commands(user.engine.commands)
    signature = next((each for each in signatures if text.lower().startswith(f"/{each.path} ")), None)
    if signature is None:
        begun = (each for each in signatures if _matches_prefix(each, text.lower()))
        return [Completion(f"/{each.path}", command_summary(each), f"/{each.path} ") for each in begun]
    given = before[len(signature.path) + 1 :].split()
    found: list[Completion] = []
    if signature.path == "talk":
        agents = (agent for agent in user.settings.agents.values() if agent.id.startswith(word.lower()))
        found = [] if given else [Completion(agent.id, agent.description, f"{before}{agent.id} ") for agent in agents]
    elif word.startswith("--"):
        flags = ((f"--{option.name}", localize(option.description)) for option in commands.list_flags(signature))
        found = [
            Completion(flag, description, f"{before}{flag} ") for flag, description in flags if flag.startswith(word)
        ]
    elif option := _next_option(signature, given):
        so_far = {
            each.name: value for each, value in zip(commands.list_positional_options(signature), given, strict=False)
        }
        found = values(Command(signature.name, so_far), option.name)
    return found or [Completion(command_usage(signature), command_summary(signature), text)]


def _next_option(signature: Signature, given: list[str]) -> Option | None:
    if given:
        return next((option for option in commands.list_flags(signature) if given[-1] == f"--{option.name}"), None)
    return next(iter(commands.list_positional_options(signature)), None)


def _matches_prefix(signature: Signature, text: str) -> bool:
    """Whether the typed text starts a command's name. `/kill` finds `/subagents kill` too."""
    return signature.path.startswith(text[1:]) or signature.path.split()[-1].startswith(text[1:])
