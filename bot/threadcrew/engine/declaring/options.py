"""The groups and options that several commands share, and what autocompletion offers for them."""

from collections.abc import Iterable

from threadcrew.core.commands import Choice, Group, Option
from threadcrew.core.records import Kind, Run
from threadcrew.core.routing import find_agent
from threadcrew.store.runs import Scope

from ..policy import permits
from .invocation import Invocation

MOST_CHOICES = 25  # Discord's limit
SUBAGENTS = Group("subagents", "Start, watch and stop background runs")
CREW = Group("crew", "Usage, data and moderation")


def agents(use: Invocation) -> list[Choice]:
    permit = permits.of(use.crew, use.place, use.member)
    return [Choice(f"{a.id}: {a.description}".rstrip(": "), a.id) for a in permit.agents()]


def models(use: Invocation) -> list[Choice]:
    permit = permits.of(use.crew, use.place, use.member)
    agent = find_agent(permit.settings, use.command.text("agent")) or permit.route.agent
    return as_they_are(use.crew.models.choices(agent, permit.models))


def runs(use: Invocation, scope: Scope | None = None) -> list[Choice]:
    scope, stored = scope or use.scope, use.crew.store.runs
    return of_runs(use, scope, stored.live(scope)[::-1] + stored.recent(scope, MOST_CHOICES))


def of_runs(use: Invocation, scope: Scope, found: Iterable[Run]) -> list[Choice]:
    choices = {}
    for run in (run for run in found if run.kind is not Kind.TURN and use.controls(run)):
        own = run.channel == scope.channel or run.member == use.member.id
        about = f"{run.name} {run.title}".strip() if own else run.id[:8]
        name = run.agent_name or run.agent
        choices[f"#{run.number}" if scope.channel else run.id] = f"#{run.number} {name} · {run.status} · {about}"
    return [Choice(shown, value) for value, shown in choices.items()]


def as_they_are(values: Iterable[str]) -> list[Choice]:
    return [Choice(value, value) for value in values]


TARGET = Option("target", "A run's number, name or label, or last", complete=runs)
SCOPE = Option("scope", "This channel, or the whole server", choices=("here", "server"))
