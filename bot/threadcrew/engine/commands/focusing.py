"""Binding a thread to a child, and unbinding it."""

from dataclasses import replace

from threadcrew.core.commands import Choice
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import PlaceKind, mention
from threadcrew.core.posts import Reply
from threadcrew.core.records import Run
from threadcrew.store.runs import Scope

from ..declaring import options
from ..declaring.declaration import command
from ..declaring.invocation import Invocation, reply
from ..policy.rights import owns_session
from ..runs import targets, threads
from ..text import wording


def _runs_of_channel(use: Invocation) -> list[Choice]:
    return options.runs(use, Scope(use.place.guild, use.place.parent) if use.place.parent else None)


@command(
    "focus",
    "Bind this thread to a child of its channel",
    replace(options.TARGET, required=True, complete=_runs_of_channel),
)
def focus(use: Invocation) -> Reply:
    crew, place = use.crew, use.place
    if not place.parent:
        raise Refusal("Use `/focus` inside a thread: it binds that thread to a child.")
    run = _focus_target(use, use.command.target)
    session = crew.store.sessions[run.session]
    if session.is_closed_to(place.channel):
        raise Forbidden(f"{wording.handle(run)} has heard a private thread, and cannot leave it.")
    if place.parent not in (session.place.channel, session.place.parent):
        raise Forbidden(f"{wording.handle(run)} belongs to <#{session.place.channel}>. Focus it in a thread there.")
    if not owns_session(use.member, session):
        raise Forbidden(f"Only {mention(session.owner)}, whose session it is, or a moderator may move it.")
    if session.closed or session.awaits_thread:
        raise Refusal(f"The session of {wording.handle(run)} is {'closed' if session.closed else 'opening a thread'}.")
    if (current := threads.bound(crew, place)) and not owns_session(use.member, current):
        raise Forbidden(f"This thread is bound for {mention(current.owner)}. They or a moderator may `/unfocus` it.")
    threads.bind(
        crew, session, place.channel, bound_at=crew.clock.now(), private=place.kind is PlaceKind.PRIVATE_THREAD
    )
    crew.store.sessions.update(session, mode="session")
    return reply(f"🧵 This thread now talks to {wording.handle(run)}.")


@command("unfocus", "Unbind this thread from its child")
def unfocus(use: Invocation) -> Reply:
    if (session := threads.bound(use.crew, use.place)) is None:
        raise Refusal("This is not a thread that is bound to a child.")
    if not owns_session(use.member, session):
        raise Forbidden(f"Only {mention(session.owner)}, whose session it is, or a moderator may unbind this thread.")
    threads.unbind(use.crew, session)
    return reply(f"This thread no longer talks to **{session.agent}**.")


def _focus_target(use: Invocation, target: str) -> Run:
    """A run of this thread's channel, or else one that was started in the thread itself."""
    try:
        return targets.find(use.crew, Scope(use.place.guild, use.place.parent), target)
    except targets.NoSuchRun as not_in_channel:
        try:
            return targets.find(use.crew, use.scope, target)
        except targets.NoSuchRun:
            raise not_in_channel from None
