"""The engine's facade. A surface hands it messages, commands and events, and gets posts back through its courier."""

import asyncio
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.agent.interfaces import Runtime
from threadcrew.core.agent.tools import Tool, ToolLoader
from threadcrew.core.chat.commands import Catalog, Choice, Command, is_command, parse_command
from threadcrew.core.chat.incoming import ChatMessage, Edit, IncomingMessage, Reaction
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Button, Envelope, Reply
from threadcrew.core.clock import Timers
from threadcrew.core.errors import Refusal, WriteFailed
from threadcrew.core.files.workdir import Workdirs
from threadcrew.core.i18n import use_locale
from threadcrew.core.llm.models import Models
from threadcrew.core.llm.transcript import Message
from threadcrew.core.policy.routing import MentionFinder
from threadcrew.core.policy.views import OPERATOR, render_messages
from threadcrew.core.records import Question, Run
from threadcrew.core.surface import Surface
from threadcrew.engine.language import find_locale, use_language_of
from threadcrew.search.library import DocumentLibrary
from threadcrew.store.store import Store

from . import intake, reactions, recovery, replay, replies
from .agent import task
from .agent.context_window import make_read_output_tool
from .agent.message_tool import make_message_tool
from .agent.plan_tool import make_plan_tool
from .agent.session_tools import make_session_tools
from .commands import dispatch, slash_commands
from .commands.declaration import Invocation
from .commands.dispatch import replay_pending_stops
from .commands.registry import get_registry
from .commands.typed_commands import TypedCommands
from .crew import Crew
from .delivery import attempt
from .delivery.channel_queue import Delivery
from .edits import forward_edit
from .feature import Feature, call_hook
from .outbox import Outbox
from .policy import admission
from .policy_change import policy_changed
from .posts import audit_log, cards, handover
from .privacy import deletion, retention
from .rate_limiter import RateLimiter
from .runs import chat_history, removal, spawn, threads
from .scheduler import Scheduler
from .write_queue import WriteQueue

_EXIT_TIMEOUT_SECONDS = 2


@dataclass(frozen=True, slots=True)
class EngineStats:
    """The counts that the metrics report."""

    totals: Counter[str]  # since the start
    unfinished: Mapping[str, int]  # runs and turns, by status
    posts_owed: int


class Engine:
    """Assembles the `Crew`, and passes each event of a surface to the rule that handles it."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        surface: Surface,
        *,
        models: Models,
        workdirs: Workdirs,
        runtime_for: Callable[[Agent | None], Runtime],
        tools: Sequence[Tool],
        tool_loaders: Sequence[ToolLoader],
        apply_settings: Callable[[Settings], Awaitable[Sequence[Tool]]],
        load_features: Callable[[Settings, Store, Sequence[Feature]], tuple[Feature, ...]],
    ) -> None:
        """Assemble the parts.

        `apply_settings` brings those given here in step with new settings, and returns `tools` anew. `load_features`
        returns the features that some settings need, along with those that are loaded already.
        """
        self._crew: Crew = Crew(
            settings=settings,
            clock=store.clock,
            store=store,
            surface=surface,
            models=models,
            workdirs=workdirs,
            runtime_for=runtime_for,
            find_task=self._find_task,
            tool_loaders=tool_loaders,
            outbox=Outbox(
                store, surface.courier, self._handle_post_change, lambda place: find_locale(self._crew, place)
            ),
            scheduler=Scheduler(
                settings,
                store,
                lambda active: task.run_task(self._crew, active),
                lambda: admission.list_served_servers(self._crew),
            ),
            write_queue=WriteQueue(store, surface.courier),
            timers=Timers(store.clock),
            rate_limiter=RateLimiter(store.clock),
            library=DocumentLibrary(lambda: self._crew.settings),
        )
        self._own_tools, self._apply_settings = _make_engine_tools(self._crew), apply_settings
        self._load_features = load_features
        self._use_features(load_features(settings, store, ()))
        self._crew.tools = [*self._own_tools, *tools]
        self._delivery: Delivery = Delivery(self._crew)
        self._mentions = MentionFinder(settings.agents.values())
        self._typed = TypedCommands(self._crew)
        self._post_watchers: list[Callable[[Envelope], None]] = []
        self._retention_task: asyncio.Task[None] | None = None
        self._feature_tasks: dict[str, asyncio.Task[None]] = {}

    def _use_features(self, features: tuple[Feature, ...]) -> None:
        """Add the tables, tools and listeners of the features that are new."""
        crew = self._crew
        added, crew.features = [feature for feature in features if feature not in crew.features], features
        for table in (table for feature in added for table in feature.sourced_tables):
            crew.store[table]
        self._own_tools += _make_feature_tools(crew, added)
        crew.on_run_end += [partial(feature.on_run_end, crew) for feature in added if feature.on_run_end]

    @property
    def commands(self) -> Catalog:
        """The commands. It is another object after a reload that has loaded a feature."""
        return get_registry(self._crew.features).catalog

    @property
    def settings(self) -> Settings:
        return self._crew.settings

    @property
    def workdirs(self) -> Workdirs:
        return self._crew.workdirs

    async def list_tools(self) -> list[Tool]:
        """List every tool, before any rule takes some away."""
        return [*self._crew.tools, *[tool for load in self._crew.tool_loaders for tool in await load()]]

    def is_sandboxed(self, agent: Agent, depth: int) -> bool:
        """Whether a session of this agent at this depth runs in the sandbox."""
        return spawn.is_sandboxed(self._crew, agent, depth)

    def start(self) -> None:
        """Resume unfinished work and start the background tasks. Call once the surface can post."""
        self._crew.write_queue.submit(partial(recovery.resume_runs, self._crew), "wait")
        replay_pending_stops(self._crew)
        self._typed.report_lost_replies()
        for envelope in self._crew.store.posts.pending():
            self._delivery.schedule(envelope)
        self._retention_task = asyncio.create_task(retention.run_cleanup(self._crew), name="retention")
        self._crew.library.start()
        self._start_feature_tasks()

    def _start_feature_tasks(self) -> None:
        """Start the task of each feature that has one and has not had it started."""
        for feature in self._crew.features:
            if feature.task and feature.name not in self._feature_tasks:
                self._feature_tasks[feature.name] = asyncio.create_task(feature.task(self._crew), name=feature.name)

    async def open_listeners(self, stack: AsyncExitStack) -> None:
        """Open the features' ports until `stack` closes. Call after `start`. Raises `Unavailable`."""
        for feature in self._crew.features:
            if feature.listen:
                await stack.enter_async_context(feature.listen(self._crew))

    async def reconfigure(self, settings: Settings) -> None:
        """Switch to new settings. Call after `start`. With a `ConfigError`, nothing has changed."""
        features = self._load_features(settings, self._crew.store, self._crew.features)
        tools = await self._apply_settings(settings)
        self._use_features(features)
        self._crew.tools = [*self._own_tools, *tools]
        self._mentions = MentionFinder(settings.agents.values())
        before, self._crew.settings = self._crew.settings, settings
        policy_changed(self._crew, before)
        self._start_feature_tasks()

    def notify_moderators(self, text: str) -> None:
        """Post a notice about the bot as a whole in the log channels."""
        self._crew.write_queue.submit(partial(audit_log.notify_moderators, self._crew, text), "wait")

    async def close(self) -> None:
        """Stop all tasks, and leave unfinished work for the next start."""
        for feature_task in self._feature_tasks.values():
            feature_task.cancel()
        scheduler, library = self._crew.scheduler, self._crew.library
        await asyncio.gather(scheduler.close(_EXIT_TIMEOUT_SECONDS), self._delivery.close(), library.close())
        if self._feature_tasks:
            await asyncio.wait(self._feature_tasks.values(), timeout=_EXIT_TIMEOUT_SECONDS)
        if self._retention_task:
            self._retention_task.cancel()
            self._crew.write_queue.submit(partial(recovery.suspend_runs, self._crew), "drop")
        self._crew.timers.close()
        self._crew.write_queue.close()

    async def handle_message(self, incoming: IncomingMessage) -> None:
        """Handle a new message, which may be a typed command. Messages of one channel must be handed in in order."""
        incoming = replace(incoming, place=chat_history.filter_title(self._crew, incoming.place, incoming.member.id))
        with use_language_of(self._crew, incoming.place):
            self._crew.clock.wake_overdue()
            deletion.note_message(self._crew, incoming.place.channel, incoming.id)
            if not incoming.member.bot:
                self._crew.rate_limiter.reset_bot_turns(incoming.place.channel)
            if self._is_typed_command(incoming):
                await self._typed.handle(incoming)
            else:
                mentions = self._mentions.find(incoming.text, incoming.role_names)
                process = partial(intake.handle_message, self._crew, incoming, mentions)
                replies.submit_write(self._crew, incoming, process)
            replay.advance_cursor(self._crew, incoming)

    async def handle_edit(self, incoming: IncomingMessage, *, may_ask: bool = True) -> None:
        """Handle an edited message: its new text replaces what is stored.

        If it `may_ask`, it steers its request, or starts one if it has not made one before.
        """
        incoming = replace(incoming, place=chat_history.filter_title(self._crew, incoming.place, incoming.member.id))
        crew, mentions = self._crew, self._mentions.find(incoming.text, incoming.role_names)
        task, is_typed = self._find_task(incoming.text, incoming.role_names), self._is_typed_command(incoming)
        was_handled = replay.was_handled(crew, incoming)
        if may_ask and was_handled:
            replies.submit_write(crew, incoming, partial(forward_edit, crew, incoming, task, is_command=is_typed))
        edit = Edit(incoming.text, incoming.attachments, incoming.edited_at or crew.clock.now())
        deletion.handle_edit(crew, incoming.id, edit, task)
        if may_ask and not was_handled and (incoming.mentions_bot or mentions.agents):
            await self.handle_message(incoming)

    def _is_typed_command(self, incoming: IncomingMessage) -> bool:
        """Whether a message is a command. What opens a help desk's forum post is a question, even one about `/help`."""
        opens_post = incoming.id == incoming.place.channel and self.answers_unasked(incoming.place)
        return not opens_post and is_command(self.commands, incoming.text)

    def _find_task(self, text: str, role_names: Mapping[str, str]) -> str:
        """Return a typed command's free text, or a message without the agents that lead it, or failing that all."""
        if not is_command(self.commands, text):
            mentions = self._mentions.find(text, role_names)
            return (mentions.task if mentions.agents else "") or text
        try:
            command = parse_command(self.commands, text)
        except Refusal:
            return text
        options = self.commands.paths[command.name].options
        return next((command.text(option.name) for option in options if option.kind == "text"), "") or text

    def holds_message(self, message: str) -> bool:
        """Whether an edit of this message would change anything that is stored."""
        return deletion.holds_message(self._crew, message)

    def is_plain_request(self, incoming: IncomingMessage) -> bool:
        """Whether a message is plainly meant for the bot, whatever its author may do."""
        if incoming.addresses_bot or not incoming.place.guild or is_command(self.commands, incoming.text):
            return True
        stands_alone = not (incoming.place.parent or incoming.reply_to or incoming.mentions_others)
        if stands_alone and self.answers_unasked(incoming.place):
            return True
        bound = threads.find_bound_session(self._crew, incoming.place)
        is_owners = bound is not None and bound.owner == incoming.member.id and not incoming.mentions_others
        return is_owners or bool(self._mentions.find(incoming.text, incoming.role_names).agents)

    def leave_to_another(self, incoming: IncomingMessage, views: Sequence[tuple[Place, Member]]) -> bool:
        """Pass over a message that names no account if it is another's, and return whether it is.

        `views` are of the accounts that can answer it.
        """
        if self._is_typed_command(incoming) and self._typed.is_stop(incoming.text):
            return False  # it goes to whichever is quickest
        if is_anothers := intake.choose_unasked_account(self._crew, views) not in (None, incoming.place.account):
            replay.advance_cursor(self._crew, incoming)
        return is_anothers

    def handle_unreadable(self, incoming: IncomingMessage, why: str) -> None:
        """Handle a message that is withheld or too old. Whoever plainly meant it for an agent is told `why`."""
        replies.submit_write(self._crew, incoming, partial(intake.handle_unreadable, self._crew, incoming, why))

    async def handle_command(self, place: Place, member: Member, command: Command, event: str) -> Reply | None:
        """Run a slash command, a button or a menu, and return the reply to show. None if `event` is a replay."""
        self._crew.clock.wake_overdue()
        place = chat_history.filter_title(self._crew, place, member.id)
        return await slash_commands.handle_command(Invocation(self._crew, place, member, command, event))

    def precheck_command(self, place: Place, member: Member, command: Command) -> Reply | None:
        """Return the refusal that a command with a form would get whatever is written in it, or None."""
        return slash_commands.precheck_command(Invocation(self._crew, place, member, command, event=""))

    async def prefill_form(self, place: Place, member: Member, command: Command) -> Mapping[str, str]:
        """Return what the fields of a command's form hold when it opens. Call it after `precheck_command`."""
        ctx = Invocation(self._crew, place, member, command, event="")
        prefill = dispatch.get_declaration(ctx).prefill
        return await prefill(ctx) if prefill else {}

    def handle_reaction(self, reaction: Reaction) -> None:
        """Handle a reaction that a person has added to any message, or that has been removed."""
        reactions.handle_reaction(self._crew, reaction)

    def watch_posts(self, watcher: Callable[[Envelope], None]) -> None:
        """Call `watcher` whenever a message has been posted or edited, and nothing more is pending for it."""
        self._post_watchers.append(watcher)

    def find_finished_post(self, message: str) -> ChatMessage | None:
        """Return the whole post of which this message is a page, once all of it shows."""
        return handover.find_finished_post(self._crew, message)

    def _handle_post_change(self, envelope: Envelope) -> None:
        self._delivery.schedule(envelope)
        if envelope.message and envelope.due is None:
            reactions.handle_early_reactions(self._crew, envelope.message)
            for watcher in self._post_watchers:
                watcher(envelope)

    def record_card_message(self, card: int, message: str) -> None:
        """Record which message shows a card that the surface has sent as a command's reply."""
        self._crew.write_queue.submit(partial(cards.record_card_message, self._crew, card, message), "wait")

    def record_request_message(self, event: str, message: str) -> None:
        """Record which message stands for the request of a command, so that deleting or killing it reaches that."""
        self._crew.write_queue.submit(partial(deletion.record_request_message, self._crew, event, message), "wait")

    def claim_edit(self, message: str, pressed: Button) -> Envelope | None:
        """Return the pending edit that can answer a press of this message's button.

        Once it is made, call `record_edit`.
        """
        with suppress(WriteFailed):
            return attempt.claim_edit(self._crew, message, pressed)
        return None

    def record_edit(self, edit: Envelope) -> None:
        """Record that the surface has made an edit from `claim_edit`."""
        write = partial(attempt.record_delivery, self._crew, edit, edit.post)
        self._crew.write_queue.submit(write, "drop")  # then it is made once more

    def autocomplete(self, place: Place, member: Member, command: Command, option: str, text: str) -> list[Choice]:
        """Suggest values for an option, given the `text` that has been typed so far."""
        with use_locale(command.locale or find_locale(self._crew, place)):
            ctx = Invocation(self._crew, place, member, command, event="")
            return dispatch.autocomplete(ctx, option, text) if dispatch.is_allowed(ctx) else []

    def handle_message_deleted(self, message: str) -> None:
        """Kill the runs that a deleted message asked for, and erase its words."""
        deletion.handle_message_deleted(self._crew, message)

    def handle_gap(self) -> None:
        """Note that the surface may have missed events, so that each place is checked when it is next read."""
        deletion.note_gap(self._crew)
        for feature in self._crew.features:
            if feature.on_gap:
                call_hook(feature.on_gap, self._crew)

    def handle_thread_lost(self, channel: str, how: str) -> None:
        """Stop the work in a thread that was "deleted" or "locked". A deleted one's words are erased."""
        removal.handle_thread_lost(self._crew, channel, how)
        if how == "deleted":
            deletion.erase_channel(self._crew, channel)

    def handle_thread_renamed(self, thread: str, name: str) -> None:
        """Erase the old title of a member's thread."""
        deletion.handle_thread_renamed(self._crew, thread, name)

    def handle_channel_deleted(self, guild: str, channel: str) -> None:
        """Stop the work in a deleted channel, and in its threads, and erase their words."""
        removal.handle_channel_deleted(self._crew, guild, channel)
        deletion.erase_channel(self._crew, channel)

    def stop_outside_servers(self, account: str, guilds: set[str]) -> None:
        """Stop an account's work in any server but these, which it is in."""
        removal.stop_outside_servers(self._crew, account, guilds)

    def handle_member_banned(self, account: str, guild: str, member: str) -> None:
        """Stop a banned member's work in that server."""
        removal.handle_member_banned(self._crew, account, guild, member)

    def handle_thread_created(self, place: Place) -> None:
        """Bind a thread that the bot has just opened to its session."""
        self._crew.write_queue.submit(partial(threads.handle_thread_created, self._crew, place), "wait")

    def channels_in_use(self, account: str, guild: str) -> set[str]:
        """Return the channels and threads in which a run is under way, or that are paused."""
        return threads.list_channels_in_use(self._crew, account, guild)

    def answers_unasked(self, place: Place) -> bool:
        """Whether a feature may answer a message in this place that mentions nobody."""
        return bool(intake.list_watchers(self._crew, place))

    def get_downtime_start(self) -> float:
        """Return when the bot was last up before this start."""
        return self._crew.down_since

    def last_read_message(self, account: str, channel: str) -> str | None:
        """Return the message after which catching up starts, or None where the account has not served."""
        return self._crew.store.read_markers.get_cursor(account, channel)

    def served_channels(self, account: str, *, within: float) -> list[str]:
        """List the channels and threads served in the last `within` seconds, the most recent first."""
        return self._crew.store.read_markers.channels_served_since(account, self._crew.clock.now() - within)

    def direct_channels(self, account: str) -> list[str]:
        """List the DM channels that the account has served."""
        return self._crew.store.read_markers.dm_channels(account)

    def open_questions(self) -> list[Question]:
        """List the questions and approvals that wait for an answer."""
        return self._crew.store.questions.all_open()

    def is_live(self, channel: str, number: int) -> bool:
        """Whether the run with this number has yet to end."""
        run = self._crew.store.runs.find_by_number(channel, number)
        return run is not None and run.status.live

    def retention_cutoff(self) -> float:
        """Return the time before which data has expired, for a surface that keeps some itself.

        Call it after `start`, which notices a jump of the clock.
        """
        return retention.get_cutoff(self._crew)

    def on_run_end(self, listener: Callable[[Run, list[Message]], None]) -> None:
        """Call `listener` with each run or turn that ends, and its own part of the transcript."""

        def notify(run: Run) -> None:
            entries = self._crew.store.transcript.latest(run.session, sys.maxsize)
            listener(run, render_messages((entry for entry in entries if entry.run == run.id), OPERATOR))

        self._crew.on_run_end.append(notify)

    def collect_stats(self) -> EngineStats:
        store = self._crew.store
        return EngineStats(self._crew.totals, store.runs.count_live_by_status(), store.posts.count_pending())


def describe_tools(features: Sequence[Feature]) -> list[Tool]:
    """Return the engine's and features' tools with no engine behind them. Only their specs and groups can be used."""
    absent: Any = None
    return [*_make_engine_tools(absent), *_make_feature_tools(absent, features), make_read_output_tool(absent)]


def _make_engine_tools(crew: Crew) -> list[Tool]:
    return [
        *make_session_tools(crew),
        make_message_tool(crew),
        make_plan_tool(crew),
    ]


def _make_feature_tools(crew: Crew, features: Sequence[Feature]) -> list[Tool]:
    return [tool for feature in features if feature.tools for tool in feature.tools(crew)]
