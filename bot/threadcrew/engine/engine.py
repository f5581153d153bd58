"""What a surface talks to. It hands in messages, commands and events; outcomes come back through its courier."""

import asyncio
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.commands import Choice, Command
from threadcrew.core.errors import DiskTrouble
from threadcrew.core.forge import Forge
from threadcrew.core.hooks import HookCall
from threadcrew.core.host import Runtime
from threadcrew.core.incoming import Heard, Quote
from threadcrew.core.mentions import MentionFinder
from threadcrew.core.models import Models
from threadcrew.core.people import Member, Place
from threadcrew.core.posts import Button, Envelope, Reply
from threadcrew.core.records import Question, Run
from threadcrew.core.surface import Surface
from threadcrew.core.tools import Tool, ToolSource
from threadcrew.core.transcript import Message
from threadcrew.core.typed import is_command
from threadcrew.core.workdir import Workdirs
from threadcrew.search.library import Library
from threadcrew.store.store import Store

from . import hooks, housekeeping, intake, reconfiguring, timekeeping, upkeep
from .agent import task
from .agent.message_tool import message_tool
from .agent.old_outputs import output_tool
from .backlog import Backlog
from .commands import direct, dispatch, unstored
from .commands.registry import CATALOG
from .commands.typed import TypedCommands
from .crew import Crew
from .declaring.invocation import Invocation
from .delegation.sessions import session_tools
from .delivery import sending
from .delivery.lines import Delivery
from .helpdesk.tickets import desk_at
from .memory.tools import memory_tools
from .outbox import Outbox
from .posts import cards, handover
from .publishing import work as publishing
from .publishing.tool import publish_tool
from .runs import editing, killing, sessions, threads
from .scheduler import Scheduler
from .schedules import firing, standing, watching
from .schedules.keeping import ScheduleKeeper
from .schedules.tool import cron_tool
from .throttle import Throttle
from .timers import Timers

_EXIT_PATIENCE_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Figures:
    totals: Counter[str]  # since the start
    unfinished: Mapping[str, int]  # runs and turns, by status
    posts_owed: int


class Engine:
    commands = CATALOG

    def __init__(
        self,
        settings: Settings,
        store: Store,
        surface: Surface,
        *,
        models: Models,
        workdirs: Workdirs,
        forge: Forge,
        runtime_for: Callable[[Agent | None], Runtime],
        tools: Sequence[Tool],
        tool_sources: Sequence[ToolSource],
        refit: Callable[[Settings], Awaitable[Sequence[Tool]]],
    ) -> None:
        """`refit` brings the parts that are given here in step with new settings, and returns `tools` anew."""
        self._crew: Crew = Crew(
            settings=settings,
            clock=store.clock,
            store=store,
            surface=surface,
            models=models,
            workdirs=workdirs,
            forge=forge,
            runtime_for=runtime_for,
            tool_sources=tool_sources,
            outbox=Outbox(store, surface.courier, self._post_changed),
            scheduler=Scheduler(settings, store, lambda seat: task.work(self._crew, seat)),
            backlog=Backlog(store, surface.courier),
            timers=Timers(store.clock),
            throttle=Throttle(store.clock),
            library=Library(lambda: self._crew.settings),
        )
        self._own_tools, self._refit = _own_tools(self._crew), refit
        self._crew.tools += [*self._own_tools, *tools]
        self._crew.keepers += [
            store.memories,
            store.tickets,
            publishing.Keeper(self._crew),
            store.receipts,
            ScheduleKeeper(self._crew),
        ]
        self._crew.on_ending.append(partial(firing.run_ended, self._crew))
        self._delivery: Delivery = Delivery(self._crew)
        self._mentions = MentionFinder(settings.agents.values())
        self._typed = TypedCommands(self._crew)
        self._post_watchers: list[Callable[[Envelope], None]] = []
        self._housekeeping: asyncio.Task[None] | None = None
        self._watch: asyncio.Task[None] | None = None

    @property
    def settings(self) -> Settings:
        return self._crew.settings

    @property
    def workdirs(self) -> Workdirs:
        return self._crew.workdirs

    async def tools(self) -> list[Tool]:
        """All that there are, before any rule takes some away."""
        return [*self._crew.tools, *[tool for source in self._crew.tool_sources for tool in await source()]]

    def sandboxes(self, agent: Agent, depth: int) -> bool:
        return sessions.is_sandboxed(self._crew, agent, depth)

    def start(self) -> None:
        """Call once the surface can post."""
        self._crew.backlog.do(partial(upkeep.recover, self._crew))
        unstored.redo(self._crew)
        self._crew.backlog.do(partial(publishing.resume, self._crew))  # after any stop that was waiting to be stored
        for envelope in self._crew.store.posts.owed():
            self._delivery.notice(envelope)
        self._housekeeping = asyncio.create_task(housekeeping.keep_house(self._crew), name="housekeeping")
        self._crew.backlog.do(partial(standing.follow_config, self._crew))
        self._watch = asyncio.create_task(watching.keep_watch(self._crew), name="schedules")
        self._crew.library.start()

    async def reconfigure(self, settings: Settings) -> None:
        """Call after `start`. With a `ConfigError`, nothing has changed."""
        self._crew.tools = [*self._own_tools, *await self._refit(settings)]
        self._mentions = MentionFinder(settings.agents.values())
        reconfiguring.take_over(self._crew, settings)
        self._crew.backlog.do(partial(standing.follow_config, self._crew))

    def tell_moderators(self, text: str) -> None:
        """Of the bot as a whole."""
        self._crew.backlog.do(partial(reconfiguring.tell_moderators, self._crew, text))

    async def close(self) -> None:
        if self._watch:
            self._watch.cancel()
        scheduler, library = self._crew.scheduler, self._crew.library
        await asyncio.gather(scheduler.close(_EXIT_PATIENCE_SECONDS), self._delivery.close(), library.close())
        await publishing.suspend(self._crew, _EXIT_PATIENCE_SECONDS)
        if self._housekeeping:
            self._housekeeping.cancel()
            with suppress(DiskTrouble):
                upkeep.suspend(self._crew)
        self._crew.timers.close()
        self._crew.backlog.close()

    async def hear(self, heard: Heard) -> None:
        """Messages of one channel must be handed in in order."""
        timekeeping.follow(self._crew)
        if not heard.member.bot:
            self._crew.throttle.person_spoke(heard.place.channel)
        if is_command(CATALOG, heard.text):
            await self._typed.take(heard)
        else:
            mentions = self._mentions.find(heard.text, heard.role_names)
            take = partial(intake.take, self._crew, heard, mentions)
            intake.take_or_hold(self._crew, heard, take)
        intake.pass_over(self._crew, heard)

    async def hear_edit(self, heard: Heard) -> None:
        """A message in its new wording. It starts a request only if it has not made one before."""
        mentions = self._mentions.find(heard.text, heard.role_names)
        if intake.was_taken(self._crew, heard):
            task = None if is_command(CATALOG, heard.text) else mentions.task if mentions.agents else heard.text
            intake.take_or_hold(self._crew, heard, partial(editing.pass_on, self._crew, heard, task))
        elif heard.mentions_bot or mentions.agents:
            await self.hear(heard)

    def hear_unreadable(self, heard: Heard, why: str) -> None:
        """The surface withheld the message's words. Whoever plainly meant them for an agent is told `why`."""
        intake.take_or_hold(self._crew, heard, partial(intake.take_unreadable, self._crew, heard, why))

    async def command(self, place: Place, member: Member, command: Command, event: str) -> Reply | None:
        """The reply to show to whoever used a slash command, a button or a menu; None if `event` is a replay."""
        timekeeping.follow(self._crew)
        return await direct.take(Invocation(self._crew, place, member, command, event))

    async def hook(self, call: HookCall) -> str:
        """The id of the run, once it is stored. Raises `Refusal` or `DiskTrouble`."""
        timekeeping.follow(self._crew)
        return await hooks.take(self._crew, call)

    def objection(self, place: Place, member: Member, command: Command) -> Reply | None:
        """Why a command with a form would be refused, whatever is written in it."""
        return direct.objection(Invocation(self._crew, place, member, command, event=""))

    def watch_posts(self, watcher: Callable[[Envelope], None]) -> None:
        """It is called whenever a message has been posted or edited, and nothing more is owed for it."""
        self._post_watchers.append(watcher)

    def finished_post(self, message: str) -> Quote | None:
        return handover.finished_post(self._crew, message)

    def _post_changed(self, envelope: Envelope) -> None:
        self._delivery.notice(envelope)
        if envelope.message and envelope.due is None:
            for watcher in self._post_watchers:
                watcher(envelope)

    def card_shown(self, card: int, message: str) -> None:
        self._crew.backlog.do(partial(cards.adopt, self._crew, card, message))

    def edit_for(self, message: str, pressed: Button) -> Envelope | None:
        """The edit that can answer a button on this message. Once it is made, call `edit_shown`."""
        with suppress(DiskTrouble):
            return sending.lend_edit(self._crew, message, pressed)
        return None

    def edit_shown(self, edit: Envelope) -> None:
        with suppress(DiskTrouble):  # then it is made once more
            sending.record(self._crew, edit, edit.post)

    def complete(self, place: Place, member: Member, command: Command, option: str, text: str) -> list[Choice]:
        use = Invocation(self._crew, place, member, command, event="")
        return dispatch.complete(use, option, text) if dispatch.is_allowed(use) else []

    def message_deleted(self, message: str) -> None:
        killing.message_deleted(self._crew, message)

    def thread_lost(self, channel: str, how: str) -> None:
        killing.thread_lost(self._crew, channel, how)

    def thread_appeared(self, place: Place) -> None:
        self._crew.backlog.do(partial(threads.appeared, self._crew, place))

    def threads_in_use(self, account: str, guild: str) -> set[str]:
        return threads.in_use(self._crew, account, guild)

    def is_help_desk(self, place: Place) -> bool:
        return desk_at(self._crew, place) is not None

    def read_until(self, account: str, channel: str) -> str | None:
        """The message after which catching up starts. None where the account has not served."""
        return self._crew.store.reading.cursor(account, channel)

    def served_channels(self, account: str, *, within: float) -> list[str]:
        """Channels and threads in servers, the most recent first."""
        return self._crew.store.reading.served_since(account, self._crew.clock.now() - within)

    def direct_channels(self, account: str) -> list[str]:
        return self._crew.store.reading.direct_channels(account)

    def open_questions(self) -> list[Question]:
        return self._crew.store.questions.open()

    def is_live(self, channel: str, number: int) -> bool:
        run = self._crew.store.runs.numbered(channel, number)
        return run is not None and run.status.live

    def retention_cutoff(self) -> float:
        """For a surface that keeps something itself. Ask after `start`, which notices a leap of the clock."""
        return timekeeping.retention_cutoff(self._crew)

    def on_run_end(self, listener: Callable[[Run, list[Message]], None]) -> None:
        """Hands `listener` each run or turn that ends, with its own part of the transcript."""

        def notify(run: Run) -> None:
            entries = self._crew.store.transcript.last(run.session, sys.maxsize)
            listener(run, [entry.message for entry in entries if entry.run == run.id])

        self._crew.on_ending.append(notify)

    def figures(self) -> Figures:
        store = self._crew.store
        return Figures(self._crew.totals, store.runs.count_live(), store.posts.count_owed())


def describe_tools() -> list[Tool]:
    """The engine's tools with no engine behind them: only their specs and groups can be used."""
    absent: Any = None
    return [*_own_tools(absent), output_tool(absent)]


def _own_tools(crew: Crew) -> list[Tool]:
    return [*session_tools(crew), *memory_tools(crew), message_tool(crew), cron_tool(crew), publish_tool(crew)]
