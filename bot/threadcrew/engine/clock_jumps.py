"""Follows the machine's clock when it is set, without letting that change a duration or erase anything."""

import logging
from contextlib import suppress
from functools import partial

from threadcrew.core.errors import WriteFailed
from threadcrew.store.heartbeat import ClockJump

from .crew import Crew

CONFIRM_SECONDS = 86400  # a longer leap is doubted, and for this long
MAX_ABSENCE_SECONDS = 31 * 86400
_WRONG_YEAR_SECONDS = 180 * 86400  # nobody leaves work unfinished for so long
_MAX_POST_WAIT_SECONDS = 10
_JUMP_SECONDS = 1

log = logging.getLogger(__name__)


def sync_at_start(crew: Crew) -> float:
    """Adopt the machine's time at start. Returns for how long the bot was down, or 0 if the clock cannot be right."""
    timeline = crew.store.heartbeat
    crew.clock.step(crew.clock.drift())
    jump = timeline.beat()
    if was_set := not 0 <= jump < _WRONG_YEAR_SECONDS:
        timeline.shift_timestamps(jump)
    if jump < 0:
        crew.store.schedules.shift(jump, due_after=crew.clock.now() - jump)
    timeline.cap_post_delays(_MAX_POST_WAIT_SECONDS)
    _record_jump(crew, jump, crew.clock.now())
    return 0 if was_set else jump


def sync_clock(crew: Crew) -> None:
    """Adopt a jump of the machine's clock.

    The engine's time and the stored times that count from it move in one go. Until then, nothing sees the jump.
    """
    if abs(jump := crew.clock.drift()) > _JUMP_SECONDS:
        with suppress(WriteFailed), crew.store.transaction():
            crew.store.after_commit(partial(crew.clock.step, jump))
            crew.store.after_commit(partial(log.warning, "the machine's clock has jumped by %+.0f seconds", jump))
            crew.store.heartbeat.shift_timestamps(jump)
            crew.store.schedules.shift(jump, due_after=crew.clock.now())
            crew.store.after_commit(crew.rescheduled.set)
            crew.store.heartbeat.beat(ahead=jump)
            _record_jump(crew, jump, crew.clock.now() + jump)


def retention_cutoff(crew: Crew) -> float:
    """Return the time before which data has expired, or 0 if it is kept for ever."""
    days = crew.settings.retention_days
    return crew.clock.now() - max(unconfirmed_seconds(crew), 0) - days * 86400 if days else 0


def unconfirmed_seconds(crew: Crew) -> float:
    """Return how far the clock is ahead of what retention believes.

    One that has kept to its new time for a day is right.
    """
    doubt = crew.store.heartbeat.get_clock_jump()
    return doubt.seconds if crew.clock.now() - doubt.since < CONFIRM_SECONDS else 0


def _record_jump(crew: Crew, jump: float, now: float) -> None:
    if abs(jump) <= CONFIRM_SECONDS:
        return
    earlier = crew.store.heartbeat.get_clock_jump()
    total = jump + (earlier.seconds if now - jump - earlier.since < CONFIRM_SECONDS else 0)
    if abs(total) <= CONFIRM_SECONDS:
        crew.store.heartbeat.set_clock_jump(ClockJump())  # the clock has been put right
        return
    if 0 < jump <= MAX_ABSENCE_SECONDS:
        total = min(total, jump)  # a bot that runs now and then: this reading bears out the last
    crew.store.heartbeat.set_clock_jump(ClockJump(total, since=now))
    log.warning("the clock has moved by %+.0f days; retention waits a day before it believes that", jump / 86400)
