"""The task that works on a run, and the boundary at which whatever goes wrong becomes its status."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial

from threadcrew.config.errors import ConfigError
from threadcrew.core.errors import DiskTrouble, LimitReached, Refusal, RunFailed, Suspended
from threadcrew.core.records import Kind, Run
from threadcrew.core.status import Event, Status
from threadcrew.core.waits import shown_by

from ..crew import Crew
from ..patches.making import attach_patches
from ..posts import waits
from ..runs import endings
from ..runs.transitions import move
from ..scheduler import Seat
from . import deadlines, missed_calls
from .host import RunHost, current_permit

_TYPING_AFTER_SECONDS = 0.3
_LAST_PATCH_SECONDS = 20

log = logging.getLogger(__name__)


async def work(crew: Crew, seat: Seat) -> None:
    shown_by.set(partial(waits.shown, crew, seat.run))
    while True:
        try:
            return await _start(crew, seat)
        except Suspended:
            return None
        except DiskTrouble as trouble:
            await crew.clock.sleep(trouble.retry_seconds)  # and then go on from what was stored, as after a crash


async def _start(crew: Crew, seat: Seat) -> None:
    await _pace(crew, crew.store.runs.get(seat.run))
    with crew.store.transaction():
        run = crew.store.runs.get(seat.run)
        if run is None or not (move(crew, run, Event.START) or run.status is Status.RUNNING):
            return
    try:
        with closing(RunHost(crew, run, seat, current_permit(crew, run))) as host:
            await _see_through(crew, host, seat)
        return
    except RunFailed as withdrawn:
        reason = str(withdrawn)
    except Exception:
        log.exception("run %s broke", run.id)
        reason = "Something broke inside the bot. Its log has the details."
    with crew.store.transaction():
        if run := crew.store.runs.get(run.id):
            endings.end(crew, run, Event.FAIL, reason=reason)


async def _see_through(crew: Crew, host: RunHost, seat: Seat) -> None:
    end: Callable[[Run], object]
    try:
        async with deadlines.enforced(crew, host, seat):
            with _typing(crew, host):
                await _answer(crew, host)
        return
    except deadlines.Late as late:
        end = partial(endings.end, crew, event=Event.TIME_OUT, reason=str(late))
    except LimitReached as reached:
        end = partial(endings.reach_limit, crew, reached=reached)
    except RunFailed as failure:
        end = partial(endings.end, crew, event=Event.FAIL, reason=str(failure))
    except ConfigError as error:
        log.error("run %s: %s", host.run.id, error)
        reason = "One of the agent's files cannot be read. The bot's log names it."
        end = partial(endings.end, crew, event=Event.FAIL, reason=reason)
    with suppress(TimeoutError):
        async with crew.clock.timeout(_LAST_PATCH_SECONDS):
            await _attach_patches(crew, host)
    await host.patiently(partial(_as_owner, host, end))


def _as_owner(host: RunHost, end: Callable[[Run], object]) -> None:
    with host.owning() as run:
        end(run)


async def _answer(crew: Crew, host: RunHost) -> None:
    runtime = crew.runtime_for(host.agent)
    while True:
        step = await runtime.answer(host)
        await _attach_patches(crew, host)
        await _pace(crew, host.run)
        with host.owning() as run:
            host.move_to_transcript(step)
            reply = step.reply
            if host.has_written_call(reply):
                if missed_calls.ask_again(crew, run):
                    continue
                reply = missed_calls.with_warning(reply, host.tool_names)
            if endings.conclude(crew, run, reply, partial(missed_calls.note_refusals, crew, run)):
                return


async def _pace(crew: Crew, run: Run | None) -> None:
    """Children start and end in crowds. A channel's turn does not queue behind them."""
    if run and run.kind is not Kind.TURN:
        await crew.turnstile.enter()


async def _attach_patches(crew: Crew, host: RunHost) -> None:
    try:
        await attach_patches(crew, host)
    except Refusal as why:
        log.warning("run %s: no patch: %s", host.run.id, why)


def _typing(crew: Crew, host: RunHost) -> AbstractContextManager[None]:
    run = host.run
    if run.kind is Kind.BACKGROUND and run.asked_in != host.session.thread:
        return nullcontext()
    delay = 0 if run.kind is Kind.QUICK else _TYPING_AFTER_SECONDS
    return crew.surface.typing(host.request.place.account, run.asked_in, delay=delay)
