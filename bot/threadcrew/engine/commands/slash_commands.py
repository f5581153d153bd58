"""Handles slash commands, buttons and menus, whose replies the surface shows by itself."""

from contextlib import suppress
from dataclasses import replace

from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import DatabaseLocked, Refusal, WriteFailed
from threadcrew.engine.posts import cards
from threadcrew.engine.privacy import erasure
from threadcrew.engine.write_queue import PendingWrite

from . import dispatch
from .declaration import Invocation, text_reply
from .dispatch import STOP_WAIT_SECONDS, halt_and_queue

_REPLY_TIMEOUT_SECONDS = 5
_LOCK_TIMEOUT_SECONDS = 10
_NOT_ALLOWED = "The crew is not available to you here. The bot's operator decides where it is, and for whom."


async def handle_command(ctx: Invocation) -> Reply | None:
    """Run the command and return its reply, which may be a refusal. None for a replay."""
    if not dispatch.is_allowed(ctx):
        return text_reply(_NOT_ALLOWED)
    if ctx.crew.store.read_markers.has_seen(ctx.event):
        return None
    try:
        dispatch.admit_command(ctx)
        answer = await (_run_view(ctx) if dispatch.is_view(ctx) else _run_action(ctx))
        if answer.erasure and (report := await erasure.wait_for_result(ctx.crew, answer.erasure)):
            return text_reply(report)
        return _fill_in_card(ctx, answer)
    except Refusal as refusal:
        return text_reply(str(refusal))
    except WriteFailed as write_error:
        return text_reply(f"{write_error.cause}, so that could not be stored. Try again, or tell its operator.")


def precheck_command(ctx: Invocation) -> Reply | None:
    """Return the refusal that the command would get whatever its form holds, or None."""
    if not dispatch.is_allowed(ctx):
        return text_reply(_NOT_ALLOWED)
    try:
        dispatch.run_precheck(ctx)
    except Refusal as refusal:
        return text_reply(str(refusal))
    return None


async def _run_view(ctx: Invocation) -> Reply:
    answer = await dispatch.run_view(ctx)
    with suppress(WriteFailed), ctx.crew.store.transaction():
        _mark_handled(ctx)
    return answer


async def _run_action(ctx: Invocation) -> Reply:
    """Run an action, waiting briefly if the database is locked."""
    write_queue, answers = ctx.crew.write_queue, []

    def write() -> None:
        try:
            answers.append(dispatch.run_action(ctx, lambda _: _mark_handled(ctx)))
        except Refusal as refusal:
            answers.append(text_reply(str(refusal)))

    try:
        write()
    except WriteFailed as write_error:
        locked = isinstance(write_error, DatabaseLocked)
        if stopped := halt_and_queue(ctx, write, write_error):
            pending, said = stopped
            if not (locked and await write_queue.wait_until_stored(pending, STOP_WAIT_SECONDS)):
                return text_reply(said)
        elif not locked or write_queue.is_full:
            raise
        elif not await write_queue.wait_until_stored(
            pending := write_queue.add(PendingWrite(write), write_error), _LOCK_TIMEOUT_SECONDS
        ):
            write_queue.remove(pending)
            raise
    return answers[0]


def _mark_handled(ctx: Invocation) -> None:
    ctx.crew.store.read_markers.mark_seen(ctx.event)
    ctx.crew.store.read_markers.start_cursor(ctx.place, ctx.event)


def _fill_in_card(ctx: Invocation, answer: Reply) -> Reply:
    if not answer.card:
        return answer
    try:
        with ctx.crew.store.transaction():
            return replace(answer, post=cards.claim_card(ctx.crew, answer.card, _REPLY_TIMEOUT_SECONDS))
    except WriteFailed:
        return text_reply("▶️ It has started. Its card follows.")
