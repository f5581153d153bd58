"""The asyncio task that works on a run, and turns whatever goes wrong into its status."""

import logging
from collections.abc import Callable
from contextlib import (
    AbstractContextManager,
    closing,
    nullcontext,
    suppress,
)
from dataclasses import replace
from functools import partial

from threadcrew.config.errors import ConfigError
from threadcrew.core.agent.tools import RunContext
from threadcrew.core.errors import LimitReached, Outage, Refusal, RunFailed, Suspended, WriteFailed
from threadcrew.core.i18n import _, fill_in, join, localize
from threadcrew.core.llm.transcript import Message
from threadcrew.core.llm.visible_text import extract_visible_text
from threadcrew.core.records import RunKind
from threadcrew.core.status import RunEvent, Status
from threadcrew.core.waits import wait_reporter
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import use_language_of
from threadcrew.engine.patches.outgoing import attach_patches
from threadcrew.engine.posts import cards
from threadcrew.engine.privacy import deletion
from threadcrew.engine.runs import interim_text
from threadcrew.engine.runs.end import end_at_limit, end_hindered, end_run, handle_final_reply
from threadcrew.engine.runs.transitions import apply_event
from threadcrew.engine.scheduler import ActiveRun

from . import false_claims, write_up
from .attached_files import refresh_attached_files
from .deadlines import DeadlinePassed, Deadlines, TimeNearlyUp
from .host import RunHost
from .run_context import ActiveContext

_TYPING_AFTER_SECONDS = 0.3
_LAST_PATCH_SECONDS = 20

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
    await crew.pace_child(crew.store.runs.get(active.run))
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
    last_reply, has_files, deadlines = None, False, Deadlines(crew, host.ctx, active)
    try:
        async with deadlines.enforce():
            with _show_typing(crew, host.ctx):
                try:
                    async with deadlines.keep_time_back():
                        await _get_answer(crew, host)
                except (LimitReached, TimeNearlyUp) as stop:
                    if isinstance(stop, TimeNearlyUp) or stop.kept_back:
                        await _gather_last_files(crew, host.ctx)  # first, so that a write-up is stored as it arrives
                        has_files = True
                        last_reply = await write_up.request_write_up(crew, host)
                    raise
        return
    except TimeNearlyUp as late:
        finish = partial(end_run, crew, event=RunEvent.TIME_OUT, reason=localize(late))
    except DeadlinePassed as late:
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
    if not has_files:
        await _gather_last_files(crew, host.ctx)
    await host.retry_until_stored(partial(_end_if_running, crew, host, finish, last_reply))


def _end_if_running(crew: Crew, host: RunHost, finish: Callable[..., object], last_reply: Message | None) -> None:
    """End a run that did not finish, with its write-up if it has one."""
    with host.ctx.transaction_if_running() as run:
        answer = ""
        if last_reply:
            host.begin_step(replace(last_reply, calls=()))  # some servers ignore `tool_choice`
            run = host.ctx.run
            reply, note = _split_note(last_reply)
            said = interim_text.compose_text(crew, run, extract_visible_text(reply.text, host.tool_names))
            answer = join("\n", [said, note])
        finish(run, answer=answer)


async def _get_answer(crew: Crew, host: RunHost) -> None:
    runtime = crew.runtime_for(host.ctx.agent)
    await deletion.erase_missed_deletions(crew, host.ctx.request.place)
    if host.ctx.run.progress.steps:
        await host.refresh_view()  # it may go on in the middle of a step, before any prompt is built
    while True:
        step = await runtime.answer(host)
        await _gather_files(crew, host.ctx)
        await crew.pace_child(host.ctx.run)
        with host.ctx.transaction_if_running() as run:
            host.move_to_transcript(step)
            reply, warning = _split_note(step.reply)
            if host.has_written_call(reply):
                if false_claims.request_real_call(crew, run):
                    continue
                reply, warning = false_claims.strip_written_calls(reply, host.tool_names), false_claims.NOTHING_RUN
            if handle_final_reply(crew, run, reply, warning, partial(false_claims.add_refusal_footnotes, crew, run)):
                return


def _split_note(reply: Message) -> tuple[Message, str]:
    """Return the model's own part of a reply, and the bot's note under it as a marked message."""
    if not reply.note:
        return reply, ""
    return replace(reply, text=reply.text.removesuffix(reply.note)), fill_in(reply.note)


async def _gather_files(crew: Crew, ctx: RunContext) -> None:
    """Bring the result's files and patches up to date with the working directory."""
    await refresh_attached_files(crew, ctx)
    try:
        await attach_patches(crew, ctx)
    except Refusal as why:
        log.warning("run %s: no patch: %s", ctx.run.id, why)


async def _gather_last_files(crew: Crew, ctx: RunContext) -> None:
    """Gather the files of a run that did not finish, as far as that is quick."""
    with suppress(TimeoutError):
        async with crew.clock.timeout(_LAST_PATCH_SECONDS):
            await _gather_files(crew, ctx)


def _show_typing(crew: Crew, ctx: RunContext) -> AbstractContextManager[None]:
    run = ctx.run
    if run.kind is RunKind.BACKGROUND and run.asked_in != ctx.session.thread:
        return nullcontext()
    delay = 0 if run.kind is RunKind.QUICK else _TYPING_AFTER_SECONDS
    return crew.surface.typing(ctx.request.place.account, run.asked_in, delay=delay)
