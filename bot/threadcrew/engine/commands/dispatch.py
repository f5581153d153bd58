"""Checks access for every command and calls its handler.

A command that stops work does so even when it cannot be stored.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from inspect import iscoroutinefunction
from typing import cast

from pydantic import TypeAdapter, ValidationError

from threadcrew.core.chat.commands import Choice, Command
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Refusal, Unavailable
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import _
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions
from threadcrew.engine.runs.stop import Stop, Stopped, stop
from threadcrew.engine.text import wording
from threadcrew.engine.write_queue import PendingWrite

from .declaration import Declaration, Exemption, Invocation
from .options import MAX_CHOICES, to_choices
from .registry import get_registry

STOP_WAIT_SECONDS = 1  # for a lock to pass, so that the usual reply can be given

log = logging.getLogger(__name__)


def get_declaration(ctx: Invocation) -> Declaration:
    return get_registry(ctx.crew.features).declarations[ctx.command.name]


def is_allowed(ctx: Invocation) -> bool:
    """Whether the allowlists, or the command's `also_for`, admit the member."""
    also_for, grant = get_declaration(ctx).also_for, permissions.get_permit(ctx.crew, ctx.place, ctx.member).grant
    return bool(grant or (also_for and also_for(ctx)) or _is_own_button_in_dm(ctx))


def _is_own_button_in_dm(ctx: Invocation) -> bool:
    """Whether this is a button for the member's own run, which is allowed where they asked for it.

    A question or a result goes to their DM when its channel refuses it, even if they may not ask there.
    """
    if ctx.place.kind is not PlaceKind.DM or get_declaration(ctx).signature.path:
        return False
    question = ctx.crew.store.questions.get(ctx.command.target)
    run = ctx.crew.store.runs.get(question.run if question else ctx.command.target)
    return bool(run and run.member == ctx.member.id and permissions.get_run_permit(ctx.crew, run).grant)


def admit_command(ctx: Invocation, *, count: bool = True) -> Unavailable | None:
    """Check blocks, the rate, a pause and who the command is for, and count it. Raises `Refusal`.

    Returns the refusal that a typed command is exempt from. Its reply must then not become a way to flood the channel.
    """
    declared, member = get_declaration(ctx), ctx.member
    exempt = None if declared.exempt == "read" and not is_view(ctx) else declared.exempt
    is_staff = declared.also_for is not None and declared.also_for(ctx)
    if member.moderator and (exempt or is_staff or declared.who == "moderators"):
        return None
    restriction = None
    if ctx.message or not exempt:  # only a typed command is answered in the channel
        restriction = admission.check_block(ctx.crew, ctx.place, member)
        if not (restriction or is_staff):
            restriction = admission.check_rate(ctx.crew, ctx.place, member, ctx.event, count=count)
    if restriction and not _passes_restriction(ctx, exempt):
        raise restriction
    if declared.who == "moderators":
        ctx.require_moderator(_("Only a moderator may use `/{name}`.", name=ctx.command.name))
    if not (exempt or is_staff or declared.while_paused):
        admission.require_unblocked(ctx.crew, ctx.place, member)  # for a pause, or an erasure under way
    return restriction


def _passes_restriction(ctx: Invocation, exempt: Exemption | None) -> bool:
    """Whether a typed command goes ahead although its member is blocked or past the rate."""
    if exempt == "forget":
        return ctx.crew.rate_limiter.count_request(f"forget {ctx.member.id}", 1, ctx.event) is None
    if exempt == "stop":
        with suppress(Refusal):
            return bool((order := _build_stop(ctx)) and order.selector.find_runs(ctx.crew))
    return exempt == "read"


def is_view(ctx: Invocation) -> bool:
    """Whether the command only shows something, and so needs no transaction."""
    declared = get_declaration(ctx)
    only_shows = declared.shows_without and not ctx.command.text(declared.shows_without).strip()
    return iscoroutinefunction(declared.handler) or bool(only_shows)


def run_precheck(ctx: Invocation) -> None:
    """Run the checks that need nothing from the command's form, before it opens. Raises `Refusal`."""
    admit_command(ctx, count=False)
    if checked := get_declaration(ctx).check:
        checked(ctx)


def _build_stop(ctx: Invocation) -> Stop | None:
    """Return what the command stops, or None if it is not one that stops work. Raises `Refusal`."""
    build = get_declaration(ctx).stops
    with _catch_crashes(ctx):
        return build(ctx) if build else None


async def run_view(ctx: Invocation) -> Reply:
    """Call the handler outside any transaction."""
    with _catch_crashes(ctx):
        answer = get_declaration(ctx).handler(ctx)
        return answer if isinstance(answer, Reply) else await answer


def submit_action(
    ctx: Invocation, key: str, record: Callable[[Reply], None], refuse: Callable[[Refusal], None]
) -> PendingWrite:
    """Call the handler in one transaction, now or once the database takes it, unless `key` has been seen by then.

    `record` gets the reply in that transaction, and marks `key` as seen; or `refuse` gets the refusal. A command that
    stops work halts it first, and raises `Refusal` if it may not.
    """
    crew = ctx.crew

    def handle(stopped: Stopped) -> None:
        with crew.store.transaction():
            record(cast(Reply, get_declaration(ctx).handler(replace(ctx, stopped=stopped))))

    def guard(write: Callable[[], object]) -> None:
        try:
            if not crew.store.read_markers.has_seen(key):
                with _catch_crashes(ctx):
                    write()
        except Refusal as refusal:
            refuse(refusal)

    if order := _build_stop(ctx):
        return stop(crew, order, then=handle, guard=guard, make_note=partial(_serialize_stop, ctx))
    return crew.write_queue.submit(partial(guard, partial(handle, Stopped())), "refuse")


def describe_pending_stop(ctx: Invocation, pending: PendingWrite) -> str:
    """Return what to say of a stop command that waits to be stored, or "" for any other write."""
    if not (pending.state == "waiting" and get_declaration(ctx).stops):
        return ""
    runs = [run for run in map(ctx.crew.store.runs.get, pending.halted) if run]
    done = _("⏹️ Killed {runs}.", runs=wording.format_run_count(runs)) if runs else _("No work was left to stop.")
    return _(
        "{done} {cause} This is stored as soon as it can be. Until then nothing starts.",
        done=done,
        cause=pending.error.cause,
    )


@contextmanager
def _catch_crashes(ctx: Invocation) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception:
        log.exception("the command %s broke", ctx.command.name)
        raise Refusal(_("Something broke inside the bot, and nothing was done. Its log has the details.")) from None


def autocomplete(ctx: Invocation, name: str, typed: str) -> list[Choice]:
    """Return the option's choices that contain what has been typed."""
    option = next(option for option in get_declaration(ctx).signature.options if option.name == name)
    choices = option.complete(ctx) if option.complete else to_choices(option.choices)
    matching = (choice for choice in choices if typed.strip().casefold() in " ".join(choice).casefold())
    return [Choice(to_one_line(shown, 100), value) for shown, value in matching if len(value) <= 100][:MAX_CHOICES]


@dataclass(frozen=True, slots=True)
class _PendingStop:
    """A stop command that is not stored yet, as it is saved for a restart."""

    place: Place
    member: Member
    command: Command
    event: str


def replay_pending_stops(crew: Crew) -> None:
    """Carry out the stops that were still not stored when the bot last ended."""
    if not (lines := crew.store.stop_journal.read()):
        return
    for line in lines:
        try:
            note = _get_stop_adapter().validate_json(line)
        except ValidationError:
            log.warning("a stop that was noted before the restart cannot be read")
            continue
        _replay_stop(Invocation(crew, note.place, note.member, note.command, note.event))
    crew.write_queue.save_notes()


def _replay_stop(ctx: Invocation) -> None:
    markers = ctx.crew.store.read_markers
    if not markers.has_seen(ctx.event):
        with suppress(Refusal):
            submit_action(ctx, ctx.event, lambda __: markers.mark_seen(ctx.event), lambda __: None)


@cache
def _get_stop_adapter() -> TypeAdapter[_PendingStop]:
    return TypeAdapter(_PendingStop)  # building it takes longer than the rest of a kill


def _serialize_stop(ctx: Invocation) -> bytes:
    picked = ctx.command.message and ChatMessage(id=ctx.command.message.id, text="")
    command = replace(ctx.command, attachments=(), message=picked)
    return _get_stop_adapter().dump_json(_PendingStop(ctx.place, ctx.member, command, ctx.event), exclude_defaults=True)
