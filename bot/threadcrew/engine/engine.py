"""What a surface talks to. It hands in messages, commands and events; outcomes come back through its courier."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.errors import Refusal
from threadcrew.core.host import Runtime
from threadcrew.core.incoming import Command, Heard
from threadcrew.core.mentions import MentionFinder
from threadcrew.core.models import Models
from threadcrew.core.people import Member, Place
from threadcrew.core.posts import Reply
from threadcrew.core.surface import Surface
from threadcrew.core.tools import ToolSource
from threadcrew.core.typed import is_command
from threadcrew.core.workdir import Workdirs
from threadcrew.store.database import DiskTrouble
from threadcrew.store.store import Store

from . import intake, upkeep
from .agent import task
from .commands import guidance, runs
from .commands.dispatch import is_allowed, perform
from .commands.invocation import Invocation, reply
from .commands.typed import TypedCommands
from .crew import Crew
from .delivery import Delivery
from .outbox import Outbox
from .posts import cards
from .runs import forgetting, killing
from .scheduler import Scheduler
from .timers import Timers

_REPLY_PATIENCE_SECONDS = 5
_EXIT_PATIENCE_SECONDS = 2
_NOT_ALLOWED = "The crew is not available to you here. The bot's operator decides where it is, and for whom."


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
            scheduler=Scheduler(settings, store, lambda seat: task.work(self.crew, seat)),
            timers=Timers(),
        )
        self._delivery: Delivery = Delivery(self.crew)
        self._mentions = MentionFinder(settings.agents.values())
        self._typed = TypedCommands(self.crew)
        self._housekeeping: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Call once the surface can post."""
        upkeep.recover(self.crew)
        for envelope in self.crew.store.posts.owed():
            self._delivery.notice(envelope)
        self._housekeeping = asyncio.create_task(upkeep.keep_house(self.crew), name="housekeeping")

    async def close(self) -> None:
        await asyncio.gather(self.crew.scheduler.close(_EXIT_PATIENCE_SECONDS), self._delivery.close())
        if self._housekeeping:
            self._housekeeping.cancel()
            with suppress(DiskTrouble):
                upkeep.suspend(self.crew)
        self.crew.timers.close()

    async def hear(self, heard: Heard) -> None:
        """Messages of one channel must be handed in in order. Raises `DiskTrouble` if this one cannot be stored."""
        if not heard.member.bot:
            self.crew.bot_turns.pop(heard.place.channel, None)
        if is_command(heard.text):
            await self._typed.take(heard)
        else:
            mentions = self._mentions.find(heard.text, heard.role_names)
            intake.take(self.crew, forgetting.without_forgotten(self.crew, heard), mentions)
        intake.pass_over(self.crew, heard)

    async def command(self, place: Place, member: Member, command: Command, event: str) -> Reply | None:
        """The reply to show to whoever used a slash command or a button; None if `event` is a replay."""
        store, use = self.crew.store, Invocation(self.crew, place, member, command, event)
        if not is_allowed(use):
            return reply(_NOT_ALLOWED)
        if store.reading.has_seen(event):
            return None

        def taken(_: Reply) -> None:
            store.reading.mark_seen(event)
            store.reading.start(place, event)

        try:
            answer = await perform(use, taken)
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
