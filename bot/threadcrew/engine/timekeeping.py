"""Follows the machine's clock when it is set, without letting that change a duration or erase anything."""

import logging
from contextlib import suppress
from functools import partial

from threadcrew.core.errors import DiskTrouble
from threadcrew.store.timeline import Doubt

from .crew import Crew

DOUBT_SECONDS = 86400  # a longer leap is doubted, and for this long
LONGEST_ABSENCE_SECONDS = 31 * 86400
_WRONG_YEAR_SECONDS = 180 * 86400  # nobody leaves work unfinished for so long
_LONGEST_POST_WAIT_SECONDS = 10
_JUMP_SECONDS = 1

log = logging.getLogger(__name__)


def resume(crew: Crew) -> float:
    """At start. Returns for how long the bot was down, or 0 if the clock cannot be right."""
    timeline = crew.store.timeline
    crew.clock.step(crew.clock.drift())
    leap = timeline.beat()
    if was_set := not 0 <= leap < _WRONG_YEAR_SECONDS:
        timeline.shift(leap)
    if leap < 0:
        crew.store.schedules.shift(leap, due_after=crew.clock.now() - leap)
    timeline.hasten_posts(_LONGEST_POST_WAIT_SECONDS)
    _note_leap(crew, leap, crew.clock.now())
    return 0 if was_set else leap


def follow(crew: Crew) -> None:
    """The engine's time and the stored times that count from it move in one go. Until then, nothing sees the jump."""
    if abs(jump := crew.clock.drift()) > _JUMP_SECONDS:
        with suppress(DiskTrouble), crew.store.transaction():
            crew.store.after_commit(partial(crew.clock.step, jump))
            crew.store.after_commit(partial(log.warning, "the machine's clock has jumped by %+.0f seconds", jump))
            crew.store.timeline.shift(jump)
            crew.store.schedules.shift(jump, due_after=crew.clock.now())
            crew.store.after_commit(crew.rescheduled.set)
            crew.store.timeline.beat(ahead=jump)
            _note_leap(crew, jump, crew.clock.now() + jump)


def retention_cutoff(crew: Crew) -> float:
    """What is older than this has been kept long enough."""
    days = crew.settings.retention_days
    return crew.clock.now() - max(doubted_seconds(crew), 0) - days * 86400 if days else 0


def doubted_seconds(crew: Crew) -> float:
    """How far the clock is ahead of what retention believes. One that has kept to its new time for a day is right."""
    doubt = crew.store.timeline.doubt()
    return doubt.seconds if crew.clock.now() - doubt.since < DOUBT_SECONDS else 0


def _note_leap(crew: Crew, leap: float, now: float) -> None:
    if abs(leap) <= DOUBT_SECONDS:
        return
    earlier = crew.store.timeline.doubt()
    total = leap + (earlier.seconds if now - leap - earlier.since < DOUBT_SECONDS else 0)
    if abs(total) <= DOUBT_SECONDS:
        crew.store.timeline.set_doubt(Doubt())  # the clock has been put right
        return
    if 0 < leap <= LONGEST_ABSENCE_SECONDS:
        total = min(total, leap)  # a bot that runs now and then: this reading bears out the last
    crew.store.timeline.set_doubt(Doubt(total, since=now))
    log.warning("the clock has moved by %+.0f days; retention waits a day before it believes that", leap / 86400)
