"""Commands that arrive as plain messages, and so are answered through the outbox."""

import asyncio
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from threadcrew.core.errors import DatabaseLocked, DiskTrouble, Refusal, Unavailable
from threadcrew.core.incoming import Heard
from threadcrew.core.posts import DM_PREFIX, Post, Reply
from threadcrew.core.typed import parse
from threadcrew.store.reserves import is_out_of_room

from .. import intake
from ..crew import Crew
from ..declaring.invocation import Invocation
from ..policy import admission, permits
from . import dispatch, unstored
from .registry import CATALOG

_WITHDRAWN = "Data was erased before this reply could be posted, so it was withdrawn. Ask again."


class TypedCommands:
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def take(self, heard: Heard) -> None:
        # Every account hears the message, and a command may wait before it is marked as taken.
        async with self._locks.setdefault(heard.id, asyncio.Lock()):
            if not (heard.member.bot or intake.is_replay(self._crew, heard)):
                await self._take(heard)

    async def _take(self, heard: Heard) -> None:
        crew, place, member = self._crew, heard.place, heard.member
        try:
            command = replace(parse(CATALOG, heard.text), attachments=heard.attachments)
        except Refusal as mistake:
            if permits.of(crew, place, member).grant:
                self._refuse(heard, self._one_too_many(heard) or mistake)
            return
        use = Invocation(crew, place, member, command, heard.id, heard.id)
        if not dispatch.is_allowed(use):
            return
        try:
            if (too_many := self._one_too_many(heard)) and not _stops_work(use):
                raise too_many
            if dispatch.is_view(command):
                self._show(heard, await dispatch.view(use))
            else:
                self._act(heard, use)
        except Refusal as refusal:
            self._refuse(heard, refusal)
        except DiskTrouble as trouble:
            intake.turn_away(crew, heard, trouble)

    def _act(self, heard: Heard, use: Invocation) -> None:
        crew = self._crew

        def write() -> None:
            try:
                if not intake.is_replay(crew, heard):
                    dispatch.act(use, partial(self._answer, heard))
            except Refusal as refusal:
                intake.refuse(crew, heard, refusal)

        try:
            write()
        except DiskTrouble as trouble:
            if (stopped := unstored.stop_first(use, write, trouble)) is None:
                return intake.hold(crew, heard, write, trouble)
            held, said = stopped
            patience = unstored.PATIENCE_SECONDS if isinstance(trouble, DatabaseLocked) else 0
            intake.tell_unless_stored(crew, heard, held, said, after=patience, always=bool(held.note))

    def _show(self, heard: Heard, answer: Reply) -> None:
        if answer.session is None:
            answer = replace(answer, post=replace(answer.post, instead=_WITHDRAWN))
        try:
            with self._crew.store.transaction():
                self._answer(heard, answer)
        except DiskTrouble:
            for post, channel in _posts(heard, answer):
                self._crew.backlog.tell(heard.place, post, channel=channel)

    def _answer(self, heard: Heard, answer: Reply) -> None:
        intake.mark_taken(self._crew, heard)
        if answer.post.text and is_out_of_room(self._crew.settings.home):
            answer = replace(answer, redundant=False)  # the notice that would say the same may be long in coming
        for post, channel in _posts(heard, answer):
            intake.answer(self._crew, heard, post, channel=channel, session=answer.session)

    def _refuse(self, heard: Heard, refusal: Refusal) -> None:
        try:
            intake.refuse(self._crew, heard, refusal)
        except DiskTrouble:
            if not isinstance(refusal, Unavailable) or self._crew.throttle.may_be_told(heard.member.id):
                self._crew.backlog.tell(heard.place, Post(str(refusal), reply_to=heard.id))

    def _one_too_many(self, heard: Heard) -> Unavailable | None:
        """Each is answered in the channel, so each counts as a request, or they could be used to flood it."""
        try:
            if not heard.member.moderator:
                admission.check_rate(self._crew, heard.place, heard.member, heard.id)
        except Unavailable as too_many:
            return too_many
        return None


def _stops_work(use: Invocation) -> bool:
    try:
        return any(run.status.live for run in dispatch.stops(use) or ())
    except Refusal:
        return False


def _posts(heard: Heard, answer: Reply) -> list[tuple[Post, str | None]]:
    """Each with its channel, unless that is the command's own."""
    if answer.secret and heard.place.guild:
        pointer = Post("-# Sent to you by DM. If your DMs are closed, use the slash command.", reply_to=heard.id)
        return [(answer.post, DM_PREFIX + heard.member.id), (pointer, None)]
    return [] if answer.redundant else [(replace(answer.post, reply_to=heard.id), None)]
