"""How long an envelope waits after an attempt that failed, and when waiting stops being worth it."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, replace

from threadcrew.core.errors import DiskTrouble
from threadcrew.core.posts import Envelope, Purpose
from threadcrew.core.surface import Paced, TryAgain, Undeliverable
from threadcrew.core.text import duration

from ..crew import Crew
from . import rerouting, sending

GIVE_UP_SECONDS = 24 * 3600
_FEWEST_FAILURES = 8  # before that, as the bot may have been down for the whole day
_LONGEST_BACKOFF_SECONDS = 30
_THREAD_PATIENCE_SECONDS = 10
_USUAL_WAIT_SECONDS = 6  # a channel's allowance is renewed every five

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Setback:
    purpose: Purpose
    until: float = 0  # on the monotonic clock
    failures: int = 0
    lost_seconds: float = 0  # in failed attempts, and the waits after them
    paced: bool = False  # no failure: the channel is busy


async def attempt(crew: Crew, envelope: Envelope, last: Setback | None) -> Setback | None:
    """None once the envelope is dealt with."""
    last, began = last or Setback(envelope.purpose), crew.clock.monotonic()
    patience = _patience(crew, envelope)
    try:
        try:
            async with crew.clock.timeout(patience) if patience else nullcontext():
                await sending.deliver(crew, envelope)
        except Undeliverable as refusal:
            rerouting.reroute(crew, envelope, refusal)
        except DiskTrouble:
            raise
        except Exception as error:
            if not (isinstance(error, TryAgain) and error.after is not None):
                expected = isinstance(error, TryAgain | TimeoutError)
                log.warning("post %d to %s: %r", envelope.id, envelope.channel, error, exc_info=not expected)
            return _after_failure(crew, envelope, error, last, crew.clock.monotonic() - began)
    except DiskTrouble as trouble:
        return replace(last, until=crew.clock.monotonic() + trouble.retry_seconds, paced=False)
    return None


def _after_failure(crew: Crew, envelope: Envelope, error: Exception, last: Setback, spent: float) -> Setback | None:
    now, wait = crew.clock.monotonic(), error.after if isinstance(error, TryAgain) else None
    if wait is None:
        wait = min(2 ** min(last.failures, 10) / 2, _LONGEST_BACKOFF_SECONDS)
    elif isinstance(error, Paced) and wait <= _USUAL_WAIT_SECONDS:
        return replace(last, until=now + wait, paced=True)
    setback = Setback(last.purpose, now + wait, last.failures + 1, last.lost_seconds + spent + wait)
    if (patience := _patience(crew, envelope)) and setback.lost_seconds > patience:
        why = f"it asks for a wait of {duration(wait)}" if wait > patience else f"none came in {duration(patience)}"
        rerouting.reroute(crew, envelope, Undeliverable(why))
    elif setback.failures >= _FEWEST_FAILURES and crew.clock.now() - (envelope.due or 0) > GIVE_UP_SECONDS:
        rerouting.reroute(crew, envelope, Undeliverable(f"a day of retries ({error})"), for_good=True)
    else:
        return setback
    return None


def _patience(crew: Crew, envelope: Envelope) -> float | None:
    """Where a result waits for something that it can do without: its thread, or the edit of its draft."""
    if envelope.opens:
        session = crew.store.sessions.get(envelope.session)
        return _THREAD_PATIENCE_SECONDS if session and session.awaits_thread else None
    return _USUAL_WAIT_SECONDS if rerouting.replaces_a_draft(envelope) else None
