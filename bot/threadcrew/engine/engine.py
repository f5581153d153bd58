"""What a surface talks to. It hands in messages, commands and events; outcomes come back through its courier."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from threadcrew.config.settings import Agent, Settings
from threadcrew.core import typed
from threadcrew.core.errors import Refusal, Unavailable
from threadcrew.core.host import Runtime
from threadcrew.core.incoming import Command, Heard
from threadcrew.core.mentions import MentionFinder
from threadcrew.core.models import Models
from threadcrew.core.people import Member, Place
from threadcrew.core.posts import DM_PREFIX, Post, Reply
from threadcrew.core.surface import Surface
from threadcrew.core.tools import ToolSource
from threadcrew.core.workdir import Workdirs
from threadcrew.store.database import DiskTrouble
from threadcrew.store.store import Store

from . import admission, cards, forgetting, intake, killing, running, upkeep
from .commands import guidance, runs
from .commands.dispatch import ACTIONS, VIEWS, is_allowed
from .commands.invocation import Invocation, reply
from .crew import Crew
from .delivery import Delivery
from .outbox import Outbox
from .scheduler import Scheduler
from .timers import Timers

_REPLY_PATIENCE_SECONDS = 5
_EXIT_PATIENCE_SECONDS = 2
_NOT_ALLOWED = "The crew is not available to you here. The bot's operator decides where it is, and for whom."

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        surface: Surface,
        *,
        models: Models,
        workdirs: Workdirs,
        runtime_for: Callable[[Agent | None], Runtime],
        tool_sources: Sequence[ToolSource] = (),
    ) -> None:
        self.crew: Crew = Crew(
            settings=settings,
            store=store,
            surface=surface,
            models=models,
            workdirs=workdirs,
            runtime_for=runtime_for,
            tool_sources=tool_sources,
            outbox=Outbox(store, surface.courier, lambda envelope: self._delivery.notice(envelope)),
            scheduler=Scheduler(settings, store, lambda seat: running.work(self.crew, seat)),
            timers=Timers(),
        )
        self._delivery: Delivery = Delivery(self.crew)
        self._mentions = MentionFinder(settings.agents.values())
        self._typed_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._chores: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        """Call once the surface can post."""
        upkeep.recover(self.crew)
        for envelope in self.crew.store.posts.owed():
            self._delivery.notice(envelope)
        self._chores.add(asyncio.create_task(upkeep.keep_house(self.crew), name="housekeeping"))

    async def close(self) -> None:
        started = bool(self._chores)
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(self.crew.scheduler.close(_EXIT_PATIENCE_SECONDS), self._delivery.close())
        if started:
            with suppress(DiskTrouble):
                upkeep.suspend(self.crew)
        self.crew.timers.close()

    async def hear(self, heard: Heard) -> None:
        """Messages of one channel must be handed in in order. Raises `DiskTrouble` if this one cannot be stored."""
        if not heard.member.bot:
            self.crew.bot_turns.pop(heard.place.channel, None)
        if not typed.is_command(heard.text):
            heard = forgetting.without_forgotten(self.crew, heard)
            intake.take(self.crew, heard, self._mentions.find(heard.text, heard.role_names))
        elif not heard.member.bot:
            async with self._typed_lock(heard):
                if not intake.is_replay(self.crew, heard):
                    await self._typed(heard)
        intake.pass_over(self.crew, heard)

    async def command(self, place: Place, member: Member, command: Command, event: str) -> Reply | None:
        """The reply to show to whoever used a slash command or a button; None if `event` is a replay."""
        store, use = self.crew.store, Invocation(self.crew, place, member, command, event)
        if not is_allowed(use):
            return reply(_NOT_ALLOWED)
        if store.reading.has_seen(event):
            return None

        def taken() -> None:
            store.reading.mark_seen(event)
            store.reading.start(place, event)

        try:
            answer = await self._perform(use, taken)
            if answer.card:
                with store.transaction():
                    return replace(answer, post=cards.lend(self.crew, answer.card, _REPLY_PATIENCE_SECONDS))
        except Refusal as refusal:
            return reply(str(refusal))
        except DiskTrouble:
            return reply("The bot's disk is full, so that could not be stored. Tell its operator.")
        return answer

    def objection(self, place: Place, member: Member, command: Command) -> Reply | None:
        """Why a `steer` or an `answer` would be refused, whatever its text."""
        use = Invocation(self.crew, place, member, command, event="")
        if not is_allowed(use):
            return reply(_NOT_ALLOWED)
        try:
            runs.addressee(use)
        except Refusal as refusal:
            return reply(str(refusal))
        return None

    def card_shown(self, card: int, message: str) -> None:
        cards.adopt(self.crew, card, message)

    def complete(self, place: Place, member: Member, command: Command, option: str, text: str) -> list[tuple[str, str]]:
        use = Invocation(self.crew, place, member, command, event="")
        return guidance.complete(use, option, text) if is_allowed(use) else []

    def message_deleted(self, message: str) -> None:
        killing.message_deleted(self.crew, message)

    def thread_lost(self, channel: str, how: str) -> None:
        killing.thread_lost(self.crew, channel, how)

    def _typed_lock(self, heard: Heard) -> asyncio.Lock:
        """Every account hears the message, and a command may wait before it is marked as taken."""
        return self._typed_locks.setdefault(heard.id, asyncio.Lock())

    async def _typed(self, heard: Heard) -> None:
        crew = self.crew
        use = Invocation(crew, heard.place, heard.member, Command("list"), heard.id, heard.id, heard.attachments)
        try:
            use = replace(use, command=typed.parse(heard.text))
            if is_allowed(use):
                if use.command.verb in VIEWS and not heard.member.moderator:
                    admission.check_rate(crew, heard.place, heard.member)
                await self._perform(use, partial(intake.mark_taken, crew, heard), partial(self._answer_typed, heard))
        except Refusal as refusal:
            if is_allowed(use):
                intake.refuse(crew, heard, self._paced(heard, refusal) if use.command.verb != "spawn" else refusal)

    async def _perform(
        self, use: Invocation, taken: Callable[[], None], answered: Callable[[Reply], None] = lambda _: None
    ) -> Reply:
        verb = use.command.verb

        def commit(seen: Reply | None) -> Reply:
            with self.crew.store.transaction():
                taken()
                answer = seen or ACTIONS[verb](use)
                answered(answer)
                return answer

        try:
            seen = await VIEWS[verb](use) if verb in VIEWS else None
            try:
                answer = commit(seen)
            except DiskTrouble:
                answer = commit(seen)  # the failure has freed the reserve, so a kill still lands
        except Refusal:
            raise
        except Exception:
            log.exception("the command %s broke", verb)
            raise Refusal("Something broke inside the bot, and nothing was done. Its log has the details.") from None
        if verb in ("forget", "new"):
            chore = asyncio.create_task(upkeep.erase_now(self.crew), name="erasing")
            self._chores.add(chore)
            chore.add_done_callback(self._chores.discard)
        return answer

    def _answer_typed(self, heard: Heard, answer: Reply) -> None:
        say = partial(self.crew.outbox.say, heard.place)
        if answer.secret and heard.place.guild:
            say(answer.post, channel=DM_PREFIX + heard.member.id, session=answer.session)
            say(Post("-# Sent to you by DM. If your DMs are closed, use the slash command.", reply_to=heard.id))
        elif not answer.redundant:
            say(replace(answer.post, reply_to=heard.id), session=answer.session)

    def _paced(self, heard: Heard, refusal: Refusal) -> Refusal:
        """Mistyped commands count as requests, so that they cannot be used to flood a channel."""
        try:
            admission.check_rate(self.crew, heard.place, heard.member)
        except Unavailable as too_many:
            return too_many
        return refusal
