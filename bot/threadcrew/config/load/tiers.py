"""Builds the tiers, with their agents and models under their full names."""

from collections.abc import Iterator

from ..sections.limits import Limits, Tier
from ..settings import Agent
from ..values import is_unset
from .agents import Roster
from .syntax import Key, dotted
from .tool_rules import checked_rules


def build_tiers(roster: Roster, agents: dict[str, Agent]) -> Iterator[Tier]:
    source, findings = roster.source, roster.findings
    names: set[str] = set()
    for_everyone = ""
    for index, tier in enumerate(roster.config.tiers):
        key: Key = ("tiers", index)
        if not tier.name or tier.name.casefold() in names:
            raise source.error((*key, "name"), "each tier needs a name of its own, under which its spend is counted.")
        names.add(tier.name.casefold())
        for field, ids in (("roles", tier.roles), ("users", tier.users)):
            if wrong := [each for each in ids or () if not (each.isdecimal() or each == "*" or is_unset(each))]:
                raise source.error((*key, field), f'"{wrong[0]}" is not an id. Copy it in Discord\'s developer mode.')
        if for_everyone:
            message = f"It never applies: the tier {for_everyone} comes first, and is for everyone."
            findings.note(dotted(key), message, "Move that one to the end.", warn=True)
        elif tier.roles is None and tier.users is None:
            for_everyone = tier.name
        tools = checked_rules(tier.tools, (*key, "tools"), source, findings)
        model = tier.model and roster.catalog.choice(tier.model, roster.aliases, (*key, "model"))
        for provider in (name.partition("/")[0] for name in (model.names if model else ())):
            for agent in agents.values():  # a keyless preset is added when it is named, and to the shared ones alone
                agent.providers.setdefault(provider, roster.catalog.providers[provider])
        yield tier.model_copy(
            update={
                "agents": tier.agents and roster.allowed(tier.agents, (*key, "agents")),
                "models": _full_names(tier.models, roster),
                "model": model,
                "tools": tools,
                "limits": without_aliases(tier.limits, roster),
            }
        )


def without_aliases(limits: Limits, roster: Roster) -> Limits:
    return limits.model_copy(update={"models": _full_names(limits.models, roster)}) if limits.models else limits


def _full_names(models: tuple[str, ...] | None, roster: Roster) -> tuple[str, ...] | None:
    return models and tuple(roster.aliases.get(name.casefold(), name) for name in models)
