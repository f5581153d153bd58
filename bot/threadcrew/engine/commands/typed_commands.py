"""Handles commands that arrive as plain messages, and so are answered through the outbox."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from threadcrew.core.chat.commands import parse_command
from threadcrew.core.chat.incoming import IncomingMessage
from threadcrew.core.chat.posts import DM_PREFIX, Post, Reply
from threadcrew.core.errors import Refusal, Unavailable, WriteFailed
from threadcrew.core.i18n import N_, _, localize, omit_values
from threadcrew.core.sources import BOT, Source
from threadcrew.engine import replay, replies
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, permissions
from threadcrew.engine.policy.request_log import log_request
from threadcrew.store.disk_reserve import is_disk_full
from threadcrew.store.owed_replies import OwedReplies, OwedReply

from . import dispatch
from .declaration import Invocation
from .registry import get_registry

_LOST = N_("The reply could not be sent by DM. Ask again, or use the slash command, which answers you alone.")


class TypedCommands:
    """Parses, runs and answers typed commands, each once however many accounts receive it."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def handle(self, incoming: IncomingMessage) -> None:
        # Every account gets the message, and a command may wait before it is marked as handled.
        async with self._locks.setdefault(incoming.id, asyncio.Lock()):
            if not (incoming.member.bot or replay.is_replay(self._crew, incoming)):
                await self._parse_and_run(incoming)

    def is_stop(self, text: str) -> bool:
        """Whether a typed command is one that stops work."""
        registry = get_registry(self._crew.features)
        try:
            return registry.declarations[parse_command(registry.catalog, text).name].stops is not None
        except Refusal:
            return False

    async def _parse_and_run(self, incoming: IncomingMessage) -> None:
        crew, place, member = self._crew, incoming.place, incoming.member
        try:
            command = replace(
                parse_command(get_registry(crew.features).catalog, incoming.text), attachments=incoming.attachments
            )
        except Refusal as mistake:
            if permissions.get_permit(crew, place, member).grant:
                self._post_refusal(incoming, _count_mistake(crew, incoming) or mistake)
            return
        ctx = Invocation(crew, place, member, command, incoming.id, incoming.id)
        if not dispatch.is_allowed(ctx):
            return
        restriction = None
        try:
            restriction = dispatch.admit_command(ctx)
            if dispatch.is_view(ctx):
                answer = await dispatch.run_view(ctx)
                if restriction and place.guild and not answer.secret:
                    raise restriction  # they may read only in private
                self._post_view(incoming, ctx, answer, with_pointer=not restriction)
            else:
                self._run_action(incoming, ctx)
        except Refusal as refusal:
            self._post_refusal(incoming, restriction or refusal, ctx.quoted, command.name)
        except WriteFailed as write_error:
            replies.post_write_error(crew, incoming, write_error)

    def _run_action(self, incoming: IncomingMessage, ctx: Invocation) -> None:
        crew, record = self._crew, partial(self._post_reply, incoming, ctx)
        refuse = partial(replies.post_refusal, crew, incoming, quoted=ctx.quoted, command=ctx.command.name)
        pending = dispatch.submit_action(ctx, replay.make_replay_key(incoming), record, refuse)
        if said := dispatch.describe_pending_stop(ctx, pending):
            after = dispatch.STOP_WAIT_SECONDS if pending.error.is_brief else 0
            replies.post_unless_stored(crew, incoming, pending, said, after=after, always=bool(pending.note))
        else:
            replies.report_write(crew, incoming, pending)

    def _post_view(self, incoming: IncomingMessage, ctx: Invocation, answer: Reply, *, with_pointer: bool) -> None:
        write = partial(self._post_reply, incoming, ctx, answer, with_pointer=with_pointer)
        if self._crew.write_queue.submit(write, "drop").state != "stored":
            for post, channel in _build_posts(incoming, answer, with_pointer):
                self._crew.write_queue.post_directly(incoming.place, post, channel=channel)

    def _post_reply(
        self, incoming: IncomingMessage, ctx: Invocation, answer: Reply, *, with_pointer: bool = True
    ) -> None:
        if answer.post.text and is_disk_full(self._crew.settings.home):
            answer = replace(answer, redundant=False)  # the notice that would say the same may be long in coming
        with self._crew.store.transaction():
            replay.mark_handled(self._crew, incoming)
            log_request(self._crew, incoming.place, incoming.member, incoming.id, ctx.command.name)
            for post, channel in _build_posts(incoming, answer, with_pointer):
                if answer.secret and (channel or not incoming.place.guild):  # it may hold anybody's words
                    self._post_secret(incoming, post, channel)
                elif answer.erasure:  # which must not take its own reply
                    self._crew.outbox.post(incoming.place, post, sources=BOT, member=incoming.member.id)
                else:
                    replies.post_reply(self._crew, incoming, post, quoted=() if answer.secret else ctx.quoted)

    def _post_secret(self, incoming: IncomingMessage, post: Post, channel: str | None) -> None:
        """Send a reply without storing it. Only the fact that it is owed is stored, until it has arrived."""
        store, place = self._crew.store, incoming.place
        owed = store[OwedReplies].add(
            OwedReply(place=place.without_title(), member=incoming.member.id, message=incoming.id)
        )
        send = partial(self._crew.write_queue.post_directly, place, post, channel=channel)
        store.after_commit(partial(send, then=partial(self._settle, owed)))

    def report_lost_replies(self) -> None:
        """Tell the members whose private reply was still on its way when the bot last stopped."""
        for owed in self._crew.store[OwedReplies].list_all():
            self._settle(owed, False)

    def _settle(self, owed: OwedReply, has_arrived: bool) -> None:
        crew = self._crew

        def write() -> None:
            with crew.store.transaction():
                crew.store[OwedReplies].remove(owed)
                if not has_arrived:
                    crew.outbox.post(owed.place, Post(_LOST, reply_to=owed.message), sources=BOT, member=owed.member)

        crew.write_queue.submit(write, "wait")

    def _post_refusal(
        self, incoming: IncomingMessage, refusal: Refusal, quoted: Sequence[Source] = (), command: str = ""
    ) -> None:
        crew = self._crew
        write = partial(replies.post_refusal, crew, incoming, refusal, quoted, command=command)
        if crew.write_queue.submit(write, "drop").state == "stored":
            return
        if not isinstance(refusal, Unavailable) or crew.rate_limiter.claim_notice(
            incoming.member.id, omit_values(refusal)
        ):
            crew.write_queue.post_directly(incoming.place, Post(localize(refusal), reply_to=incoming.id))


def _count_mistake(crew: Crew, incoming: IncomingMessage) -> Unavailable | None:
    """Count a command that cannot be parsed, and return the refusal if its member is blocked or past the rate."""
    place, member = incoming.place, incoming.member
    if member.moderator:
        return None
    return admission.check_block(crew, place, member) or admission.check_rate(crew, place, member, incoming.id)


def _build_posts(incoming: IncomingMessage, answer: Reply, with_pointer: bool) -> list[tuple[Post, str | None]]:
    """Return the posts of a reply, each with its channel unless that is the command's own."""
    if answer.secret and incoming.place.guild:
        pointer = Post(_("-# Sent to you by DM. If your DMs are closed, use the slash command."), reply_to=incoming.id)
        return [(answer.post, DM_PREFIX + incoming.member.id), *([(pointer, None)] if with_pointer else [])]
    return [] if answer.redundant else [(replace(answer.post, reply_to=incoming.id), None)]
