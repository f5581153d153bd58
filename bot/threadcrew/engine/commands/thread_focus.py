"""`/focus` and `/unfocus`, which bind a thread to a child's session and unbind it."""

from dataclasses import replace

from threadcrew.core.chat.commands import Choice
from threadcrew.core.chat.people import PlaceKind, format_mention
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.i18n import N_, _
from threadcrew.core.records import Run
from threadcrew.engine.policy.permissions import may_control_session
from threadcrew.engine.runs import targets, threads
from threadcrew.engine.text import wording
from threadcrew.store.runs import RunScope

from . import options
from .declaration import Invocation, command, text_reply


def _suggest_channel_runs(ctx: Invocation) -> list[Choice]:
    return options.suggest_runs(ctx, RunScope(ctx.place.guild, ctx.place.parent) if ctx.place.parent else None)


@command(
    "focus",
    N_("Bind this thread to a run of its channel"),
    replace(options.TARGET, required=True, complete=_suggest_channel_runs),
)
def handle_focus(ctx: Invocation) -> Reply:
    crew, place = ctx.crew, ctx.place
    if not place.parent:
        raise Refusal(_("Use `/focus` inside a thread: it binds that thread to a run."))
    run = _find_focus_target(ctx, ctx.command.target)
    session = crew.store.sessions[run.session]
    if session.is_confined_elsewhere(place.channel):
        raise Forbidden(_("{run} has heard a private thread, and cannot leave it.", run=wording.format_name(run)))
    if place.parent not in (session.place.channel, session.place.parent):
        raise Forbidden(
            _(
                "{run} belongs to <#{channel}>. Focus it in a thread there.",
                run=wording.format_name(run),
                channel=session.place.channel,
            )
        )
    if not may_control_session(ctx.member, session):
        raise Forbidden(
            _("Only {member}, who started that run, or a moderator may move it.", member=format_mention(session.owner))
        )
    if session.closed or session.awaits_thread:
        raise Refusal(
            _("{run} is closed, and takes no more messages.", run=wording.format_name(run))
            if session.closed
            else _("{run} is opening a thread of its own.", run=wording.format_name(run))
        )
    if (current := threads.find_bound_session(crew, place)) and not may_control_session(ctx.member, current):
        raise Forbidden(
            _(
                "This thread is bound for {member}. They or a moderator may `/unfocus` it.",
                member=format_mention(current.owner),
            )
        )
    threads.bind_thread(
        crew, session, place.channel, bound_at=crew.clock.now(), private=place.kind is PlaceKind.PRIVATE_THREAD
    )
    crew.store.sessions.update(session, mode="session")
    return text_reply(_("🧵 This thread now talks to {run}.", run=wording.format_name(run)))


@command(
    "unfocus",
    N_("Unbind this thread from its run"),
    while_paused=True,
)
def handle_unfocus(ctx: Invocation) -> Reply:
    if (session := threads.find_bound_session(ctx.crew, ctx.place)) is None:
        raise Refusal(_("This is not a thread that is bound to a run."))
    if not may_control_session(ctx.member, session):
        raise Forbidden(
            _(
                "Only {member}, who started its run, or a moderator may unbind this thread.",
                member=format_mention(session.owner),
            )
        )
    threads.unbind_thread(ctx.crew, session)
    return text_reply(_("This thread no longer talks to **{agent}**.", agent=session.agent))


def _find_focus_target(ctx: Invocation, target: str) -> Run:
    """Find a run of this thread's channel, or else one that was started in the thread itself."""
    try:
        return targets.find_run(ctx.crew, RunScope(ctx.place.guild, ctx.place.parent), target, may_quote=ctx.may_quote)
    except targets.NoSuchRun as not_in_channel:
        try:
            return targets.find_run(ctx.crew, ctx.scope, target, may_quote=ctx.may_quote)
        except targets.NoSuchRun:
            raise not_in_channel from None
