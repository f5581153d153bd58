"""Handles slash commands, buttons and menus, whose replies the surface shows by itself."""

from dataclasses import replace
from functools import partial

from threadcrew.core.chat.posts import Reply, localize_post
from threadcrew.core.errors import Refusal, WriteFailed
from threadcrew.core.i18n import N_, _, localize, use_locale
from threadcrew.engine.language import find_locale
from threadcrew.engine.policy.request_log import log_request
from threadcrew.engine.posts import cards
from threadcrew.engine.privacy import erasure

from . import dispatch
from .declaration import Invocation, text_reply
from .registry import get_registry

_REPLY_TIMEOUT_SECONDS = 5
_LOCK_TIMEOUT_SECONDS = 10
_NOT_ALLOWED = N_("The crew is not available to you here. The bot's operator decides where it is, and for whom.")


async def handle_command(ctx: Invocation) -> Reply | None:
    """Run the command and return its reply, which may be a refusal. None for a replay.

    A private reply is in the language of the member's client, and a public one in the server's.
    """
    public = find_locale(ctx.crew, ctx.place)
    with use_locale(private := ctx.command.locale or public):
        reply = await _run_command(ctx)
    with use_locale(private if reply and reply.private else public):
        return reply and replace(reply, post=localize_post(reply.post))


async def _run_command(ctx: Invocation) -> Reply | None:
    ctx = replace(ctx, command=get_registry(ctx.crew.features).catalog.normalize(ctx.command))
    if not dispatch.is_allowed(ctx):
        return text_reply(_NOT_ALLOWED)
    if ctx.crew.store.read_markers.has_seen(ctx.event):
        return None
    try:
        dispatch.admit_command(ctx)
        answer = await (_run_view(ctx) if dispatch.is_view(ctx) else _run_action(ctx))
        if answer is None:
            return None
        if answer.erasure and (report := await erasure.wait_for_result(ctx.crew, answer.erasure)):
            return text_reply(report)
        return _fill_in_card(ctx, answer)
    except Refusal as refusal:
        return _refuse(ctx, refusal)
    except WriteFailed as write_error:
        return text_reply(
            _("{cause} That could not be stored. Try again, or tell its operator.", cause=write_error.cause)
        )


def precheck_command(ctx: Invocation) -> Reply | None:
    """Return the refusal that the command would get whatever its form holds, or None."""
    with use_locale(ctx.command.locale or find_locale(ctx.crew, ctx.place)):
        if not dispatch.is_allowed(ctx):
            return text_reply(localize(_NOT_ALLOWED))
        try:
            dispatch.run_precheck(ctx)
        except Refusal as refusal:
            return _refuse(ctx, refusal)
        return None


def _refuse(ctx: Invocation, refusal: Refusal) -> Reply:
    """Log the refusal, if the database takes that, and return its reply."""

    def write() -> None:
        with ctx.crew.store.transaction():
            log_request(ctx.crew, ctx.place, ctx.member, None, ctx.command.name, refusal)

    ctx.crew.write_queue.submit(write, "drop")
    return text_reply(localize(refusal))


async def _run_view(ctx: Invocation) -> Reply:
    answer = await dispatch.run_view(ctx)
    ctx.crew.write_queue.submit(partial(_mark_handled, ctx), "drop")
    return answer


async def _run_action(ctx: Invocation) -> Reply | None:
    """Run an action, waiting briefly if it cannot be stored yet. Raises `WriteFailed` if it is given up."""
    queue, answers = ctx.crew.write_queue, list[Reply | Refusal]()

    def record(answer: Reply) -> None:
        _mark_handled(ctx)
        ctx.crew.store.after_commit(partial(answers.append, answer))

    pending = dispatch.submit_action(ctx, ctx.event, record, answers.append)
    seconds = dispatch.STOP_WAIT_SECONDS if dispatch.get_declaration(ctx).stops else _LOCK_TIMEOUT_SECONDS
    if await queue.wait_for(pending, seconds):
        answer = answers[0] if answers else None
        return _refuse(ctx, answer) if isinstance(answer, Refusal) else answer
    if said := dispatch.describe_pending_stop(ctx, pending):
        return text_reply(said)
    queue.give_up(pending)
    raise pending.error


def _mark_handled(ctx: Invocation) -> None:
    with ctx.crew.store.transaction():
        ctx.crew.store.read_markers.mark_seen(ctx.event)
        ctx.crew.store.read_markers.start_cursor(ctx.place, ctx.event)
        log_request(ctx.crew, ctx.place, ctx.member, None, ctx.command.name)


def _fill_in_card(ctx: Invocation, answer: Reply) -> Reply:
    if not answer.card:
        return answer
    try:
        with ctx.crew.store.transaction():
            return replace(answer, post=cards.claim_card(ctx.crew, answer.card, _REPLY_TIMEOUT_SECONDS))
    except WriteFailed:
        return text_reply(_("▶️ It has started. Its board follows."))
