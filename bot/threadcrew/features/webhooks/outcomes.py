"""Leaves a trace of every call: a count in the database, and for a refusal a line in the logs."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial

from threadcrew.core.chat.people import Place
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import _
from threadcrew.engine.crew import Crew
from threadcrew.engine.posts import audit_log

from .tables import CountKey, HookCounts, Outcome

_HOUR = 3600
_KEPT_SECONDS = 30 * 24 * _HOUR
_WRITE_AFTER_SECONDS = 1  # so that a flood costs one write, and a call that met a lock is counted too
_LOG_AFTER_SECONDS = 60

log = logging.getLogger(__name__)


class _Unstored(Counter[CountKey]):
    """The counts that have yet to be written."""


class _Unlogged(Counter[tuple[str, Outcome]]):
    """The refusals of a flood that have yet to be logged, by hook and cause."""


def count_call(crew: Crew, hook: str, outcome: Outcome, place: Place | None = None) -> None:
    now = crew.clock.now()
    crew.get_state(_Unstored)[CountKey(now - now % _HOUR, hook, place.guild if place else "", outcome)] += 1
    crew.timers.set(_Unstored, now + _WRITE_AFTER_SECONDS, partial(store_counts, crew))


def record_refusal(crew: Crew, hook: str, outcome: Outcome, why: str, place: Place | None) -> None:
    count_call(crew, hook, outcome, place)
    log.warning("the webhook %s was refused (%s): %s", hook or "of a wrong name", outcome, why)
    _tell_moderators(crew, hook, outcome, place)


def record_flood(crew: Crew, hook: str, outcome: Outcome) -> None:
    """Record one of too many wrong calls. They share a line a minute, since a stranger decides how many there are."""
    count_call(crew, hook, outcome)
    crew.get_state(_Unlogged)[hook, outcome] += 1
    crew.timers.set(_Unlogged, crew.clock.now() + _LOG_AFTER_SECONDS, partial(log_flood, crew))
    _tell_moderators(crew, hook, outcome, None)


def log_flood(crew: Crew) -> None:
    unlogged = crew.get_state(_Unlogged)
    for (hook, outcome), calls in unlogged.items():
        log.warning("the webhook %s was refused (%s) %d more times", hook or "of a wrong name", outcome, calls)
    unlogged.clear()


def _tell_moderators(crew: Crew, hook: str, outcome: Outcome, place: Place | None) -> None:
    if hook:  # with no place every server is told, so the hook is not named
        line = (
            _("⚠️ Dropped a call of the webhook {hook}: {outcome}.", hook=inline_code(hook), outcome=outcome.label)
            if place
            else _("⚠️ Dropped a call of a webhook: {outcome}.", outcome=outcome.label)
        )
        audit_log.tally(crew, place, line)


def store_counts(crew: Crew) -> None:
    if unstored := crew.get_state(_Unstored):
        with crew.store.transaction():
            crew.store[HookCounts].add(unstored)
        unstored.clear()


def expire_counts(crew: Crew, cutoff: float) -> Iterator[None]:
    """Delete the counts that are past retention, or 30 days old."""
    return crew.store[HookCounts].expire(max(cutoff, crew.store.heartbeat.trusted_time() - _KEPT_SECONDS))
