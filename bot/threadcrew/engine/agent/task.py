"""The asyncio task that works on a run.

It enforces the run's deadlines, and turns whatever goes wrong into its status.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractContextManager,
    ExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from dataclasses import replace
from functools import partial

from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.limits import Limits
from threadcrew.core.agent.tools import RunContext
from threadcrew.core.errors import LimitReached, Outage, Refusal, RunFailed, Suspended, WriteFailed
from threadcrew.core.formatting import format_duration
from threadcrew.core.i18n import _, localize
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.records import Run, RunKind
from threadcrew.core.status import RunEvent, Status
from threadcrew.core.waits import wait_reporter
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import use_language_of
from threadcrew.engine.patches.outgoing import attach_patches
from threadcrew.engine.policy import budget, permissions
from threadcrew.engine.posts import cards
from threadcrew.engine.posts.result_files import refresh_attached_files
from threadcrew.engine.privacy import deletion
from threadcrew.engine.runs import interim_text
from threadcrew.engine.runs.end import end_at_limit, end_hindered, end_run, handle_final_reply
from threadcrew.engine.runs.transitions import apply_event
from threadcrew.engine.scheduler import ActiveRun

from . import missed_calls, write_up
from .host import RunHost
from .run_context import ActiveContext

_TYPING_AFTER_SECONDS = 0.3
_LAST_PATCH_SECONDS = 20


_AFTER_FIRST_WORD_SECONDS = 60

_STALL_CHECKS = 20  # within the limit, so it is passed by a twentieth at most

log = logging.getLogger(__name__)


async def run_task(crew: Crew, active: ActiveRun) -> None:
    """Work on the run until it ends or waits. After a failed write, go on from what was stored."""
    wait_reporter.set(partial(cards.show_wait, crew, active.run))
    while True:
        try:
            return await _start_run(crew, active)
        except Suspended:
            return None
        except WriteFailed as write_error:
            await crew.clock.sleep(write_error.retry_seconds)  # and then go on from what was stored, as after a crash


async def _start_run(crew: Crew, active: ActiveRun) -> None:
    await _pace_child(crew, crew.store.runs.get(active.run))
    with crew.store.transaction():
        run = crew.store.runs.get(active.run)
        if run is None or not (apply_event(crew, run, RunEvent.START) or run.status is Status.RUNNING):
            return
    try:
        with use_language_of(crew, run), closing(RunHost(crew, ActiveContext(crew, run, active), active)) as host:
            await _work_until_end(crew, host, active)
        return
    except RunFailed as withdrawn:
        reason = localize(withdrawn)
    except Exception:
        log.exception("run %s broke", run.id)
        reason = _("Something broke inside the bot. Its log has the details.")
    with crew.store.transaction():
        if run := crew.store.runs.get(run.id):
            end_run(crew, run, RunEvent.FAIL, reason=reason)


async def _work_until_end(crew: Crew, host: RunHost, active: ActiveRun) -> None:
    """Get the run's answer within its deadlines, or end it with the reason why there is none."""
    finish: Callable[..., object]
    last_reply = None
    try:
        async with _enforce_deadlines(crew, host.ctx, active):
            with _show_typing(crew, host.ctx):
                try:
                    async with write_up.keep_time_back(crew, host.ctx, active):
                        await _get_answer(crew, host)
                except (LimitReached, write_up.TimeNearlyUp) as stop:
                    if isinstance(stop, write_up.TimeNearlyUp) or stop.kept_back:
                        last_reply = await write_up.request_write_up(crew, host)
                    raise
        return
    except write_up.TimeNearlyUp as late:
        finish = partial(end_run, crew, event=RunEvent.TIME_OUT, reason=localize(late))
    except _DeadlinePassed as late:
        finish = partial(
            end_hindered if late.was_waiting else end_run, crew, event=RunEvent.TIME_OUT, reason=localize(late)
        )
    except LimitReached as reached:
        finish = partial(end_at_limit, crew, reached=reached)
    except Outage as outage:
        finish = partial(end_hindered, crew, event=RunEvent.FAIL, reason=localize(outage))
    except RunFailed as failure:
        finish = partial(end_run, crew, event=RunEvent.FAIL, reason=localize(failure))
    except ConfigError as error:
        log.error("run %s: %s", host.ctx.run.id, error)
        reason = _("One of the agent's files cannot be read. The bot's log names it.")
        finish = partial(end_run, crew, event=RunEvent.FAIL, reason=reason)
    with suppress(TimeoutError):
        async with crew.clock.timeout(_LAST_PATCH_SECONDS):
            await _gather_files(crew, host.ctx)
    await host.retry_until_stored(partial(_end_if_running, crew, host, finish, last_reply))


def _end_if_running(crew: Crew, host: RunHost, finish: Callable[..., object], last_reply: Message | None) -> None:
    """End a run that did not finish, with its write-up if it has one."""
    with host.ctx.transaction_if_running() as run:
        answer = ""
        if last_reply:
            host.begin_step(replace(last_reply, calls=()))  # some servers ignore `tool_choice`
            run = host.ctx.run
            answer = interim_text.compose_text(crew, run, extract_visible_text(last_reply.text, host.tool_names))
        finish(run, answer=answer)


async def _get_answer(crew: Crew, host: RunHost) -> None:
    runtime = crew.runtime_for(host.ctx.agent)
    await deletion.erase_missed_deletions(crew, host.ctx.request.place)
    if host.ctx.run.progress.steps:
        await host.refresh_view()  # it may go on in the middle of a step, before any prompt is built
    while True:
        step = await runtime.answer(host)
        await _gather_files(crew, host.ctx)
        await _pace_child(crew, host.ctx.run)
        with host.ctx.transaction_if_running() as run:
            host.move_to_transcript(step)
            reply = step.reply
            if host.has_written_call(reply):
                if missed_calls.request_real_call(crew, run):
                    continue
                reply = missed_calls.add_not_run_warning(reply, host.tool_names)
            if handle_final_reply(crew, run, reply, partial(missed_calls.add_refusal_footnotes, crew, run)):
                return


async def _pace_child(crew: Crew, run: Run | None) -> None:
    """Wait for the pacer, as children start and end in crowds. A channel's turn does not queue behind them."""
    if run and run.kind is not RunKind.TURN:
        await crew.pacer.wait_turn()


async def _gather_files(crew: Crew, ctx: RunContext) -> None:
    """Bring the result's files and patches up to date with the working directory."""
    await refresh_attached_files(crew, ctx)
    try:
        await attach_patches(crew, ctx)
    except Refusal as why:
        log.warning("run %s: no patch: %s", ctx.run.id, why)


def _show_typing(crew: Crew, ctx: RunContext) -> AbstractContextManager[None]:
    run = ctx.run
    if run.kind is RunKind.BACKGROUND and run.asked_in != ctx.session.thread:
        return nullcontext()
    delay = 0 if run.kind is RunKind.QUICK else _TYPING_AFTER_SECONDS
    return crew.surface.typing(ctx.request.place.account, run.asked_in, delay=delay)


class _DeadlinePassed(Exception):
    """The run is out of time. The message says which limit it has met."""

    def __init__(self, message: str, *, was_waiting: bool) -> None:
        super().__init__(message)
        self.was_waiting = was_waiting  # for a command slot, or a provider that is down


@asynccontextmanager
async def _enforce_deadlines(crew: Crew, ctx: RunContext, active: ActiveRun) -> AsyncIterator[None]:
    """Cancel the block when the run's time is up or it has stalled, by the limits as they are at each moment."""
    reason, was_waiting, limits = "", False, None

    def give_up(why: str) -> None:
        nonlocal reason, was_waiting
        if not reason:
            reason, was_waiting = why, active.run in crew.waits
            deadline.reschedule(0)

    def set_alarms() -> None:
        nonlocal limits
        run = ctx.run
        allowed = budget.get_time_limit(crew, run)
        stall_limit = (
            _get_stall_limit(permissions.get_run_permit(crew, run).limits, ctx) if run.kind is RunKind.TURN else 0
        )
        if limits == (allowed, stall_limit):
            return
        limits = allowed, stall_limit
        alarms.close()
        if allowed:
            alarms.enter_context(_watch_time(crew, ctx, allowed, lambda: give_up(budget.format_timeout(allowed))))
        stalled = _("It timed out, having got no further for {duration}.", duration=format_duration(stall_limit))
        alarms.enter_context(_watch_for_stall(crew, active, stall_limit, lambda: give_up(stalled)))

    try:
        async with asyncio.timeout(None) as deadline:
            with ExitStack() as alarms, active.on_new_settings(set_alarms):
                set_alarms()
                yield
    except TimeoutError:
        if not deadline.expired():
            raise
        raise _DeadlinePassed(reason, was_waiting=was_waiting) from None


@contextmanager
def _watch_time(crew: Crew, ctx: RunContext, allowed: float, on_time_up: Callable[[], object]) -> Iterator[None]:
    """Call `on_time_up` when the run has run for `allowed` seconds. Its clock may stand still on the way."""

    def check() -> None:
        alarm.close()
        if (left := allowed - ctx.run.running_seconds(crew.clock.monotonic())) > 0:
            alarm.callback(crew.clock.call_later(write_up.choose_delay(ctx.run, left), check).cancel)
        else:
            on_time_up()

    with ExitStack() as alarm:
        check()
        yield


def _get_stall_limit(limits: Limits, ctx: RunContext) -> float:
    """Return the seconds that a turn may go without progress.

    The operator's own figure holds. The default outlasts the wait for the slowest model's first word.
    """
    if "stalled_turn_seconds" in limits.model_fields_set or ctx.agent.acp:
        return limits.stalled_turn_seconds
    providers = filter(None, (ctx.agent.providers.get(name.partition("/")[0]) for name in ctx.model.names))
    return max([limits.stalled_turn_seconds, *(each.silence_seconds + _AFTER_FIRST_WORD_SECONDS for each in providers)])


@contextmanager
def _watch_for_stall(crew: Crew, active: ActiveRun, limit: float, on_stall: Callable[[], object]) -> Iterator[None]:
    """Call `on_stall` if the run gets no further for `limit` seconds. 0 watches nothing.

    A channel's turns go one at a time, so one that stalls holds up everybody there.
    """
    if limit:
        _check_for_stall(crew, active, limit, on_stall)
    try:
        yield
    finally:
        crew.timers.cancel(("stall", active.run))


def _check_for_stall(
    crew: Crew, active: ActiveRun, limit: float, on_stall: Callable[[], object], last: object = None, since: float = 0
) -> None:
    run, progress = crew.store.runs.get(active.run), _snapshot_progress(crew, active)
    if progress != last or (run and not run.usage.running_since):
        since = crew.clock.monotonic()
    if crew.clock.monotonic() - since >= limit:
        on_stall()
    else:
        again = partial(_check_for_stall, crew, active, limit, on_stall, progress, since)
        crew.timers.set(("stall", active.run), crew.clock.now() + limit / _STALL_CHECKS, again)


def _snapshot_progress(crew: Crew, active: ActiveRun) -> tuple[object, ...]:
    run, step = crew.store.runs.get(active.run), crew.store.steps.get(active.run)
    calls = [call.result is None for call in crew.store.calls.of_step(step)] if step else []
    return run and (run.progress.steps, run.progress.activity), len(active.streamed), calls
