"""Finds `@agent` in a message, as people really type it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from threadcrew.config.settings import Agent

from .text import CODE

# Scripts that are written without spaces do not glue a mention to the word beside it.
_LETTER = r"[^\W\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f]"
_SEPARATORS = " \t\n:,：，、"
_USER = re.compile(rf"{CODE}|(?<!\\)<@!?(\d+)>")


def mentioned_users(text: str) -> list[str]:
    """The ids of those whom a text mentions, outside code."""
    return [user for user in dict.fromkeys(_USER.findall(text)) if user]


@dataclass(frozen=True, slots=True)
class Mentions:
    agents: tuple[Agent, ...]
    task: str


class MentionFinder:
    def __init__(self, agents: Iterable[Agent]) -> None:
        agents = list(agents)
        self._agents = {name.casefold(): agent for agent in agents for name in (agent.name, *agent.aliases)}
        self._agents |= {agent.id: agent for agent in agents}
        spellings = {name for agent in agents for name in (agent.id, agent.name, *agent.aliases)}
        names = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        typed = rf"(?<!{_LETTER})(?<![/\\<])[@＠](?P<name>{names})(?!{_LETTER}|[-./@]{_LETTER})"
        self._pattern = re.compile(rf"{CODE}|https?://\S+|<@&(?P<role>\d+)>|{typed}", re.IGNORECASE)

    def find(self, text: str, role_names: Mapping[str, str]) -> Mentions:
        """Mentions that lead the message are dropped from the task; later ones stay in it as names."""
        agents: list[Agent] = []
        task, position, has_words = "", 0, False
        for match in self._pattern.finditer(text):
            agent = self._agents.get((match["name"] or role_names.get(match["role"] or "", "")).casefold())
            if agent is None:
                continue
            if agent not in agents:
                agents.append(agent)
            before, position = text[position : match.start()], match.end()
            if has_words := has_words or bool(before.strip(_SEPARATORS)):
                task += f"{before}@{agent.id}"
        return Mentions(tuple(agents), (task + text[position:]).lstrip(_SEPARATORS).rstrip())
