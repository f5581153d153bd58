"""Which agent a place belongs to, and which others it may call on."""

from dataclasses import dataclass

from threadcrew.config.sections.discord import Match
from threadcrew.config.settings import Agent, Settings

from .people import Member, Place, PlaceKind

_TIERS = (
    "a binding for this channel",
    "a binding for this thread's channel",
    "a binding for every channel",
    "a binding for your role",
    "a binding for this server",
    "a binding for this bot account",
    "a binding for every bot account",
)


@dataclass(frozen=True, slots=True)
class Route:
    agent: Agent
    why: str
    binding: int | None = None  # its position


def route(settings: Settings, place: Place, member: Member) -> Route:
    """A live thread binding outranks all of these, and is the engine's to know."""
    matches = [
        (tier, position, binding.agent_id)
        for position, binding in enumerate(settings.bindings)
        if (tier := _tier(binding.match, settings.default_account, place, member)) is not None
    ]
    if not matches:
        return Route(settings.agents[settings.default_agent], "it is the default agent")
    tier, position, agent = min(matches)
    return Route(settings.agents[agent], _TIERS[tier], position)


def _tier(match: Match, default_account: str, place: Place, member: Member) -> int | None:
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
    wanted = name.strip().lstrip("@＠").casefold()
    by_other_name = (a for a in settings.agents.values() if wanted in map(str.casefold, (a.name, *a.aliases)))
    return settings.agents.get(wanted) or next(by_other_name, None)


def spawnable(settings: Settings, caller: Agent) -> list[Agent]:
    """An agent may always spawn itself."""
    if "*" in caller.subagents.allow_agents:
        return list(settings.agents.values())
    named = named_in_allowlist(settings, caller)
    return [agent for agent in settings.agents.values() if agent is caller or agent in named]


def named_in_allowlist(settings: Settings, caller: Agent) -> list[Agent]:
    return [agent for name in caller.subagents.allow_agents if (agent := find_agent(settings, name))]
