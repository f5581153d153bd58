"""Commands that arrive as plain messages, and so are answered through the outbox."""

import asyncio
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from threadcrew.core import access
from threadcrew.core.errors import Refusal, Unavailable
from threadcrew.core.incoming import Heard
from threadcrew.core.posts import DM_PREFIX, Post, Reply
from threadcrew.core.typed import parse

from .. import intake
from ..crew import Crew
from ..declaring.invocation import Invocation
from ..policy import admission
from .dispatch import is_allowed, is_view, perform
from .registry import CATALOG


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
            if access.grant(crew.settings.accounts[place.account], place, member):
                intake.refuse(crew, heard, self._counted(heard, mistake))
            return
        use = Invocation(crew, place, member, command, heard.id, heard.id)
        if not is_allowed(use):
            return
        try:
            if is_view(command) and not member.moderator:
                admission.check_rate(crew, place, member)
            await perform(use, partial(self._answer, heard))
        except Refusal as refusal:
            counted_already = command.name == "subagents spawn" or is_view(command) or member.moderator
            intake.refuse(crew, heard, refusal if counted_already else self._counted(heard, refusal))

    def _answer(self, heard: Heard, answer: Reply) -> None:
        intake.mark_taken(self._crew, heard)
        say = partial(self._crew.outbox.say, heard.place, member=heard.member.id)
        if answer.secret and heard.place.guild:
            say(answer.post, channel=DM_PREFIX + heard.member.id, session=answer.session)
            say(Post("-# Sent to you by DM. If your DMs are closed, use the slash command.", reply_to=heard.id))
        elif not answer.redundant:
            say(replace(answer.post, reply_to=heard.id), session=answer.session)

    def _counted(self, heard: Heard, refusal: Refusal) -> Refusal:
        """Mistakes count as requests, so that they cannot be used to flood a channel."""
        try:
            admission.check_rate(self._crew, heard.place, heard.member)
        except Unavailable as too_many:
            return too_many
        return refusal
