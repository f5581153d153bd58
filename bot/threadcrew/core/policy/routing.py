"""Chooses agents: the one that answers in a place, those that it may spawn, and those that a message mentions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from threadcrew.config.sections.discord import Match
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.formatting import CODE_PATTERN
from threadcrew.core.i18n import N_, _

_MATCH_REASONS = (
    N_("a binding for this channel"),
    N_("a binding for this thread's channel"),
    N_("a binding for every channel"),
    N_("a binding for your role"),
    N_("a binding for this server"),
    N_("a binding for this bot account"),
    N_("a binding for every bot account"),
)

# Scripts that are written without spaces do not glue a mention to the word beside it.
_LETTER = r"[^\W\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f]"
_SEPARATORS = " \t\n:,：，、"
_USER = re.compile(rf"{CODE_PATTERN}|(?<!\\)<@!?(\d+)>")


@dataclass(frozen=True, slots=True)
class Route:
    """The agent that answers in a place, and why it was chosen."""

    agent: Agent
    why: str
    binding: int | None = None  # its position
    rank: int = len(_MATCH_REASONS)  # how specific that is, from 0 for the most specific


def find_route(settings: Settings, place: Place, member: Member) -> Route:
    """Return the agent of the most specific matching binding, or else the default agent.

    A thread that is bound to a session outranks all of these; the engine checks that.
    """
    matches = [
        (rank, position, binding.agent_id)
        for position, binding in enumerate(settings.bindings)
        if (rank := _rank_match(binding.match, settings.default_account, place, member)) is not None
    ]
    if not matches:
        return Route(settings.agents[settings.default_agent], _("it is the default agent"))
    rank, position, agent = min(matches)
    return Route(settings.agents[agent], _MATCH_REASONS[rank], position, rank)


def _rank_match(match: Match, default_account: str, place: Place, member: Member) -> int | None:
    """Return how specific the match is, from 0 for the most specific, or None if it does not apply."""
    if (match.account_id or default_account) not in ("*", place.account):
        return None
    if match.guild_id not in (None, place.guild):
        return None
    if match.roles and not set(match.roles) & set(member.roles):
        return None
    if peer := match.peer:
        direct = place.kind is PlaceKind.DM
        peers = (member.id if direct else place.channel, place.parent, "*")
        return peers.index(peer.id) if direct == (peer.kind == "direct") and peer.id in peers else None
    if match.roles:
        return 3
    if match.guild_id:
        return 4
    return 6 if match.account_id == "*" else 5


def find_agent(settings: Settings, name: str) -> Agent | None:
    """Look an agent up by id, name or alias, in any case and with or without `@`."""
    wanted = name.strip().lstrip("@＠").casefold()
    agents = settings.agents
    return agents.get(wanted) or next(
        (agent for agent in agents.values() if wanted in map(str.casefold, (agent.name, *agent.aliases))), None
    )


def list_spawnable_agents(settings: Settings, caller: Agent) -> list[Agent]:
    """List the agents that `caller` may spawn, which always include itself."""
    if "*" in caller.subagents.allow_agents:
        return list(settings.agents.values())
    named = list_allowlisted_agents(settings, caller)
    return [agent for agent in settings.agents.values() if agent is caller or agent in named]


def list_allowlisted_agents(settings: Settings, caller: Agent) -> list[Agent]:
    """List the agents that the caller's `allowAgents` names one by one. `*` names none."""
    return [agent for name in caller.subagents.allow_agents if (agent := find_agent(settings, name))]


def find_mentioned_users(text: str) -> list[str]:
    """Return the ids of the users whom a text mentions, outside code."""
    return [user for user in dict.fromkeys(_USER.findall(text)) if user]


@dataclass(frozen=True, slots=True)
class Mentions:
    """The agents that a message mentions, and the task that it gives them."""

    agents: tuple[Agent, ...]
    task: str


class MentionFinder:
    """Finds `@agent` in a message, as people really type it."""

    def __init__(self, agents: Iterable[Agent]) -> None:
        agents = list(agents)
        self._agents = {name.casefold(): agent for agent in agents for name in (agent.name, *agent.aliases)}
        self._agents |= {agent.id: agent for agent in agents}
        spellings = {name for agent in agents for name in (agent.id, agent.name, *agent.aliases)}
        names = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        # A pattern that ignores case throughout takes three times as long to compile.
        typed = rf"(?<!{_LETTER})(?<![/\\<])[@＠](?P<name>(?i:{names}))(?!{_LETTER}|[-./@]{_LETTER})"
        self._pattern = re.compile(rf"{CODE_PATTERN}|(?i:https?)://\S+|<@&(?P<role>\d+)>|{typed}")

    def find(self, text: str, role_names: Mapping[str, str]) -> Mentions:
        """Return the mentioned agents and their task.

        Mentions that lead the message are dropped from the task; later ones stay in it as names.
        """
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
