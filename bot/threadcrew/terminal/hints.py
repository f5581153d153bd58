"""Offers ways to go on with a half-typed command or `@agent`."""

import re
from typing import NamedTuple, cast

from threadcrew.core.incoming import Command, Verb

from .board import Room
from .commands import COMMANDS, Usage
from .directory import PERSON, place_of
from .person import Person

_SPAWN_FLAGS = {
    "--thread": "in a thread of its own",
    "--model": "another model",
    "--thinking": "how hard it thinks",
    "--name": "a handle to use as a target",
    "--label": "a title",
    "--context": "fork gives it this conversation",
    "--timeout": "in seconds",
}


class Hint(NamedTuple):
    label: str
    about: str
    completed: str  # the whole text with this hint taken


def hints(person: Person, room: Room, text: str) -> list[Hint]:
    word = re.split(r"\s", text[-100:])[-1]
    before = text.removesuffix(word)

    def offered(option: str, verb: Verb = "spawn", *, agent: str = "", sign: str = "") -> list[Hint]:
        found = person.engine.complete(place_of(room), PERSON, Command(verb, text=agent), option, word[len(sign) :])
        if option == "agent":  # the engine also matches descriptions, which suits a picker but not a prefix
            found = [(shown, value) for shown, value in found if value.startswith(word[len(sign) :].lower())]
        return [Hint(sign + v, shown.removeprefix(v).lstrip(": "), f"{before}{sign}{v} ") for shown, v in found]

    if word.startswith("@"):
        return offered("agent", sign="@")
    if not text.startswith("/"):
        return []
    usage = next((usage for usage in COMMANDS if text.lower().startswith(f"{usage.name} ")), None)
    if usage is None:
        return [Hint(each.name, each.about, f"{each.name} ") for each in COMMANDS if _begins(each, text.lower())]
    verb, given = cast(Verb, usage.name.split()[-1].lstrip("/")), before[len(usage.name) :].split()
    found: list[Hint] = []
    if usage.name == "/talk" and not given:
        agents = (agent for agent in person.settings.agents.values() if agent.id.startswith(word.lower()))
        found = [Hint(agent.id, agent.description, f"{before}{agent.id} ") for agent in agents]
    elif usage.arguments and not given:
        found = offered({"spawn": "agent", "limit": "limit"}.get(verb, "target"), verb)
    elif verb == "spawn" and given[-1] in ("--model", "--thinking"):
        found = offered(given[-1].lstrip("-"), agent=given[0])
    elif verb == "spawn" and word.startswith("--"):
        found = [Hint(flag, about, f"{before}{flag} ") for flag, about in _SPAWN_FLAGS.items() if flag.startswith(word)]
    return found or [Hint(f"{usage.name} {usage.arguments}".strip(), usage.about, text)]


def _begins(usage: Usage, text: str) -> bool:
    """`/kill` finds `/subagents kill` too."""
    return usage.name.startswith(text) or usage.name.split()[-1].startswith(text[1:])
