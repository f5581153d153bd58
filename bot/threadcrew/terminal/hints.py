"""Offers ways to go on with a half-typed command or `@agent`."""

import re
from typing import NamedTuple

from threadcrew.core.chat import commands
from threadcrew.core.chat.commands import Command, Option, Signature

from .board import Room
from .commands import about, form_of, offered
from .directory import PERSON, place_of
from .person import Person


class Hint(NamedTuple):
    label: str
    about: str
    completed: str  # the whole text with this hint taken


def hints(person: Person, room: Room, text: str) -> list[Hint]:
    word = re.split(r"\s", text[-100:])[-1]
    before = text.removesuffix(word)

    def values(command: Command, option: str, sign: str = "") -> list[Hint]:
        found = person.engine.autocomplete(place_of(room), PERSON, command, option, word[len(sign) :])
        if option == "agent":  # the engine also matches descriptions, which suits a picker but not a prefix
            found = [choice for choice in found if choice.value.startswith(word[len(sign) :].lower())]
        return [Hint(sign + v, shown.removeprefix(v).lstrip(": "), f"{before}{sign}{v} ") for shown, v in found]

    if word.startswith("@"):
        return values(Command("subagents spawn"), "agent", "@")
    if not text.startswith("/"):
        return []
    signatures = offered(person.engine.commands)
    signature = next((each for each in signatures if text.lower().startswith(f"/{each.path} ")), None)
    if signature is None:
        begun = (each for each in signatures if _begins(each, text.lower()))
        return [Hint(f"/{each.path}", about(each), f"/{each.path} ") for each in begun]
    given = before[len(signature.path) + 1 :].split()
    found: list[Hint] = []
    if signature.path == "talk":
        agents = (agent for agent in person.settings.agents.values() if agent.id.startswith(word.lower()))
        found = [] if given else [Hint(agent.id, agent.description, f"{before}{agent.id} ") for agent in agents]
    elif word.startswith("--"):
        flags = ((f"--{option.name}", option.description) for option in commands.list_flags(signature))
        found = [Hint(flag, description, f"{before}{flag} ") for flag, description in flags if flag.startswith(word)]
    elif option := _next_option(signature, given):
        so_far = {
            each.name: value for each, value in zip(commands.list_positional_options(signature), given, strict=False)
        }
        found = values(Command(signature.name, so_far), option.name)
    return found or [Hint(form_of(signature), about(signature), text)]


def _next_option(signature: Signature, given: list[str]) -> Option | None:
    if given:
        return next((option for option in commands.list_flags(signature) if given[-1] == f"--{option.name}"), None)
    return next(iter(commands.list_positional_options(signature)), None)


def _begins(signature: Signature, text: str) -> bool:
    """`/kill` finds `/subagents kill` too."""
    return signature.path.startswith(text[1:]) or signature.path.split()[-1].startswith(text[1:])
