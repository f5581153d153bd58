"""Runs the real engine, store and tools in this process, between a fake surface and a fake model that the test answers.

Nothing here waits on a socket, so `settle` can run the event loop until all has happened.
"""

import asyncio
import functools
import itertools
import json
import sqlite3
from contextlib import AsyncExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from unittest.mock import patch

from tests.core.settings import CHANNEL, agent, settings
from tests.engine.clock import StoppedClock, WatchedThreads
from tests.engine.fake_server import FakeDirectory, FakeReader
from threadcrew.cli.assembly import open_engine
from threadcrew.config.sections.agents import Sandbox, Subagents
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.models import ModelChoice
from threadcrew.core.chat.commands import parse_command
from threadcrew.core.chat.incoming import ChatMessage, Edit, FoundMessage, IncomingMessage
from threadcrew.core.chat.people import Member
from threadcrew.core.chat.posts import Button
from threadcrew.core.errors import Refusal
from threadcrew.core.llm import models
from threadcrew.core.llm.models import ModelTraits, Prompt, Usage
from threadcrew.core.llm.transcript import Message, ToolCall
from threadcrew.core.policy.permit import is_model_listed
from threadcrew.core.surface import SentMessage, Undeliverable
from threadcrew.discord.pagination import paginate
from threadcrew.store.database import DATABASE_FILE, migration_scripts
from threadcrew.store.disk_reserve import ENDINGS_RESERVE
from threadcrew.workdirs import local

ANN, BOB = Member(id="1", name="ann"), Member(id="2", name="bob")
MOD, OWNER = Member(id="3", name="mod", moderator=True), Member(id="4", name="owner", owner=True)
USAGE = Usage(1000, 100, 0.02)
_CALM_ROUNDS = 20
_ids = itertools.count(10_000)
_find_sandbox_problem_once = functools.cache(local.find_sandbox_problem)  # it starts a process


class FakeSurface:
    """A surface that accepts every post at once, except in the channels of `refusals`."""

    paginate = staticmethod(paginate)

    def __init__(self):
        self.courier, self.posts, self.archived = self, {}, []
        self.thread_names, self.deleted = {}, set()
        self.edits, self.reactions = {}, {}  # by message: its last edit; who has reacted with each emoji
        self.refusals = {}  # by channel: the error that a post there gets
        self.directory, self.reader = FakeDirectory(ANN, BOB, MOD, OWNER), FakeReader()

    async def send(self, envelope, post):
        if refusal := self.refusals.get(envelope.channel):
            raise refusal
        self.posts[message := str(next(_ids))] = (envelope.channel, post)
        self.reader.add(envelope.channel, ChatMessage(id=message, author_name="crew", text=post.text, ours=True))
        return SentMessage(envelope.channel, message)

    async def find(self, envelope):
        return []

    async def edit(self, envelope, post):
        if envelope.message in self.deleted:
            raise Undeliverable("Unknown Message")
        self.posts[envelope.message] = (envelope.channel, post)

    async def delete(self, envelope):
        del self.posts[envelope.message]

    async def open_thread(self, envelope, opening):
        self.thread_names[envelope.message] = opening.name
        return envelope.message

    async def rename(self, envelope):
        self.thread_names[envelope.channel] = envelope.post.text

    async def check_messages(self, account, channel, messages):
        if channel in self.deleted - set(messages):
            raise Undeliverable("Unknown Channel", gone=True)
        counts = {key: {emoji: len(who) for emoji, who in each.items()} for key, each in self.reactions.items()}
        return {m: None if m in self.deleted else FoundMessage(self.edits.get(m), counts.get(m)) for m in messages}

    async def list_reactors(self, account, channel, message, emoji):
        return self.reactions[message].get(emoji, ())

    async def archive(self, envelope):
        self.archived.append(envelope.channel)

    def typing(self, account, channel, *, delay):
        return nullcontext()

    async def download(self, attachment):
        return attachment.url.encode()


@dataclass
class ModelCall:
    """One call of the fake model, open until the test answers it."""

    run: str
    agent: str
    model: str
    prompt: Prompt
    meter: object
    reply: asyncio.Future
    fallbacks: tuple = ()

    @property
    def text(self):
        return "\n".join(message.text for message in self.prompt.messages)

    @property
    def tools(self):
        return {tool.name for tool in self.prompt.tools}


class FakeModel:
    """A model whose every call stays open until the test answers it."""

    def __init__(self):
        self.calls, self.window, self.called = [], 200_000, asyncio.Event()
        self.takes_images = self.lean = False

    def resolve(self, agent, name, allowed):
        if not (name.startswith("p/") and is_model_listed(allowed, name)):
            raise Refusal("That model is unknown or not allowed.")
        return name

    def choices(self, agent, allowed):
        return []

    def traits(self, agent, model):
        return ModelTraits(
            self.window, 500, takes_images=self.takes_images, priced=True, searches=False, lean=self.lean
        )

    async def complete(self, agent, model, prompt, meter):
        hold = await meter.reserve(models.CostQuote(model.primary, USAGE, lambda: USAGE))
        run = asyncio.current_task().get_name().removeprefix("run ")
        call = ModelCall(run, agent.id, model.primary, prompt, hold, asyncio.Future(), model.fallbacks)
        self.calls.append(call)
        self.called.set()
        try:
            return await call.reply
        finally:
            hold.settle(USAGE)


def tool(name, /, **arguments):
    return ToolCall(f"call{next(_ids)}", name, json.dumps(arguments))


def spawn(task="job", agent="coder", **options):
    return tool("sessions_spawn", task=task, agentId=agent, **options)


def yield_turn():
    return tool("sessions_yield")


@functools.cache
def _build_empty_database():
    with closing(sqlite3.connect(":memory:")) as db:
        for number, script in enumerate(migration_scripts(), 1):
            db.executescript(f"{script}; PRAGMA user_version = {number}")
        image = bytearray(db.serialize())
    image[18:20] = 2, 2  # the header's mark of WAL mode, which would otherwise cost a sync to set
    return image


def _prepare_home(home):
    """Spare a new home the migrations and the writing of its largest reserve, which cost as much as a test."""
    if not (home / DATABASE_FILE).exists():
        home.mkdir(parents=True, exist_ok=True)
        (home / DATABASE_FILE).write_bytes(_build_empty_database())
        (home / ENDINGS_RESERVE).touch()


class Harness:
    """An engine in a temporary home, with the means to talk to it and to play its model."""

    def __init__(self, home):
        self.home, self.surface, self.model = home, FakeSurface(), FakeModel()
        self.clock, self._threads, self._stack = StoppedClock(), WatchedThreads(), AsyncExitStack()

    async def open(self, *, subagents=None, agents=None, **fields):
        """Start the engine with the agents main, coder and reviewer.

        `fields` override the settings, and `agents[id]` the fields of one agent.
        """
        overrides = agents or {}
        rules = Subagents(allowAgents=["*"], **subagents or {})
        agents = [
            agent(name, subagents=rules, sandbox=Sandbox(mode="off"), model=ModelChoice(primary=f"p/{name}"))
            for name in ("main", "coder", "reviewer")
        ]
        agents = [replace(each, **overrides.get(each.id, {})) for each in agents]
        fields = {"accounts": {"default": Account(groupPolicy="open", dmPolicy="open")}, **fields}
        self.settings = settings(*agents, home=self.home, **fields)
        _prepare_home(self.home)
        await self._start()

    async def close(self):
        await self._stack.aclose()

    async def restart(self, **changes):
        await self.close()
        self.settings = replace(self.settings, **changes)
        await self._start()

    async def reconfigure(self, **changes):
        self.settings = replace(self.settings, **changes)
        await self.engine.reconfigure(self.settings)
        await self.settle()

    async def crash(self):
        """Start again from the database as it is now, with nothing of an orderly exit."""
        with closing(sqlite3.connect(":memory:")) as moment:
            self.store._db._connection.backup(moment)
            for task in asyncio.all_tasks():
                if task.get_name().startswith(("run ", "post")):
                    task.cancel()  # before they take another step that the world could see
            await self.close()
            with closing(sqlite3.connect(self.home / "threadcrew.db")) as file:
                moment.backup(file)
        await self._start()

    def fail_commit(self, statement, value=""):
        """Fail, once, the commit after a statement that starts so and has this value. Returns an event for that."""
        db, seen, failed = self.store._db, [], asyncio.Event()
        execute = db.execute

        def execute_or_fail(sql, values=()):
            if sql.startswith(statement) and value in str(values):
                seen.append(sql)
            if sql == "COMMIT" and seen and not failed.is_set():
                failed.set()
                error = sqlite3.OperationalError("database is locked")
                error.sqlite_errorcode = sqlite3.SQLITE_BUSY
                raise error
            return execute(sql, values)

        db.execute = execute_or_fail
        return failed

    async def _start(self, before=lambda: None):
        asyncio.get_running_loop().set_default_executor(self._threads)
        self._stack.enter_context(patch.object(local, "find_sandbox_problem", _find_sandbox_problem_once))
        self.engine = await self._stack.enter_async_context(
            open_engine(self.settings, self.surface, self.model, self.clock)
        )
        self.crew = self.engine._crew
        self.store = self.crew.store
        self._watch_database(self.store._db.background)
        before()
        self.engine.start()
        await self.settle()

    def _watch_database(self, background):
        background.execute_fetchall = self._threads.watching(background.execute_fetchall)
        background.executescript = self._threads.watching(background.executescript)

    async def settle(self):
        """Run the event loop until many rounds bring no call, post, thread or look at the clock."""
        calm, before = 0, None
        for _ in range(100_000):
            await asyncio.sleep(0)
            stir = self.clock.readings, len(self.model.calls), len(self.surface.posts)
            calm, before = calm + 1 if stir == before and not await self._threads.finish() else 0, stir
            if calm == _CALM_ROUNDS:
                return
        raise AssertionError("the engine does not come to rest")

    async def pass_time(self, seconds):
        self.clock.advance(seconds)
        await self.settle()

    async def say(self, text, member=ANN, place=CHANNEL, **fields):
        """Send a message as a member, and return its id."""
        self.surface.directory.note_place(place)
        incoming = IncomingMessage(id=str(next(_ids)), place=place, member=member, text=text, **fields)
        said = {"author": member.id, "author_name": member.name, "attachments": incoming.attachments}
        self.surface.reader.add(place.channel, ChatMessage(id=incoming.id, text=text, sent_at=self.clock.now(), **said))
        await self.engine.handle_message(incoming)
        await self.settle()
        return incoming.id

    async def ask(self, text, member=ANN, place=CHANNEL):
        """Send a message that mentions the bot, and return its id."""
        return await self.say(text, member, place, mentions_bot=True)

    async def edit(self, message, text, member=ANN, place=CHANNEL, heard=True, **fields):
        """Edit a message. It keeps only the `attachments` that are given."""
        incoming = IncomingMessage(id=message, place=place, member=member, text=text, **fields)
        said = self.surface.reader.said[place.channel]
        said[:] = [replace(m, text=text, attachments=incoming.attachments) if m.id == message else m for m in said]
        self.surface.edits[message] = Edit(text, incoming.attachments, self.clock.now())
        if heard:
            await self.engine.handle_edit(incoming)
        await self.settle()

    async def delete(self, *messages, heard=True):
        """Delete messages, the bot's too. Unless that is `heard`, the engine gets no event, as in a downtime."""
        self.surface.deleted.update(messages)
        for said in self.surface.reader.said.values():
            said[:] = [message for message in said if message.id not in messages]
        for message in messages:
            self.surface.posts.pop(message, None)
            if heard:
                self.engine.handle_message_deleted(message)
        await self.settle()

    async def command(self, command, member=ANN, place=CHANNEL):
        """Press a button, or use a slash command given as it would be typed, and return the reply's text."""
        self.surface.directory.note_place(place)
        if isinstance(command, str):
            command = parse_command(self.engine.commands, command)
        elif isinstance(command, Button):
            command = self.engine.commands.command_for_button(command.verb, command.target, command.text)
        reply = await self.engine.handle_command(place, member, command, str(next(_ids)))
        if reply.card:
            self.surface.posts[message := str(next(_ids))] = (place.channel, reply.post)
            self.engine.record_card_message(reply.card, message)
        await self.settle()
        return "\n".join([reply.post.text, *(file.data.decode() for file in reply.post.files)])

    def open_calls(self, agent=None):
        """List the model calls that wait for an answer."""
        return [call for call in self.model.calls if not call.reply.done() and agent in (None, call.agent)]

    async def answer(self, whom, *parts):
        """Answer a call, or an agent's oldest open one, with text, tool calls or an error. Returns the call."""
        call = self.open_calls(whom)[0] if isinstance(whom, str) else whom
        if parts and isinstance(parts[0], Exception):
            call.reply.set_exception(parts[0])
        else:
            text = "".join(part for part in parts if isinstance(part, str))
            call.reply.set_result(Message("assistant", text, calls=tuple(p for p in parts if isinstance(p, ToolCall))))
        await self.settle()
        return call

    async def answer_slowly(self, whom, *parts, then):
        """Answer, and wait until the agent `then` calls the model. For tools that wait on a thread or a process."""
        await self.answer(whom, *parts)
        await self.until_called(then)

    async def until_called(self, agent):
        async with asyncio.timeout(30):
            while not self.open_calls(agent):
                self.model.called.clear()
                await self.model.called.wait()

    def results(self, agent):
        """Return the tool results that the agent's open call has just been given."""
        messages = reversed(self.open_calls(agent)[0].prompt.messages)
        return [message.text for message in itertools.takewhile(lambda m: m.role == "tool", messages)][::-1]

    def posts(self, text="", channel=None):
        """List the posts that contain `text`."""
        return [post for where, post in self.surface.posts.values() if text in post.text and channel in (None, where)]

    def message_with(self, text):
        """Return the id of the first post that contains `text`."""
        return next(message for message, (_, post) in self.surface.posts.items() if text in post.text)

    def run(self, number, channel=CHANNEL.channel):
        """Return the run with this number, or None."""
        return self.store.runs.find_by_number(channel, number)
