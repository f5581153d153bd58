"""The groups and options that several commands share, and what autocompletion offers for them."""

from collections.abc import Iterable

from threadcrew.core.chat.commands import Choice, Group, Option
from threadcrew.core.formatting import shorten_id
from threadcrew.core.i18n import N_
from threadcrew.core.policy.routing import find_agent
from threadcrew.core.records import Run, RunKind
from threadcrew.engine.policy import permissions
from threadcrew.engine.text import wording
from threadcrew.store.runs import RunScope

from .declaration import Invocation

MAX_CHOICES = 25  # Discord's limit
SUBAGENTS = Group("subagents", N_("Start, watch and stop background runs"))
CREW = Group("crew", N_("Usage, data and moderation"))


def suggest_agents(ctx: Invocation) -> list[Choice]:
    permit = permissions.get_permit(ctx.crew, ctx.place, ctx.member)
    return [Choice(f"{a.id}: {a.description}".rstrip(": "), a.id) for a in permit.allowed_agents()]


def suggest_models(ctx: Invocation) -> list[Choice]:
    permit = permissions.get_permit(ctx.crew, ctx.place, ctx.member)
    agent = find_agent(permit.settings, ctx.command.text("agent")) or permit.route.agent
    return to_choices(ctx.crew.models.choices(agent, permit.model_patterns))


def suggest_runs(ctx: Invocation, scope: RunScope | None = None) -> list[Choice]:
    scope, stored = scope or ctx.scope, ctx.crew.store.runs
    return to_run_choices(ctx, scope, stored.live(scope)[::-1] + stored.recent(scope, MAX_CHOICES))


def to_run_choices(ctx: Invocation, scope: RunScope, found: Iterable[Run]) -> list[Choice]:
    """Turn the runs that the member controls into choices. A task that they may not read stays hidden."""
    choices = {}
    for run in (run for run in found if run.kind is not RunKind.TURN and ctx.may_control(run)):
        about = f"{run.name} {wording.get_title(run)}".strip() if ctx.may_quote(run) else shorten_id(run.id)
        name = run.agent_name or run.agent
        choices[f"#{run.number}" if scope.channel else run.id] = f"#{run.number} {name} · {run.status.label} · {about}"
    return [Choice(shown, value) for value, shown in choices.items()]


def to_choices(values: Iterable[str]) -> list[Choice]:
    return [Choice(value, value) for value in values]


TARGET = Option("target", N_("A run's number, name or label, or last"), complete=suggest_runs)
SCOPE = Option("scope", N_("This channel, or the whole server"), choices=("here", "server"))
