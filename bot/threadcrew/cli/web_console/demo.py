"""Makes up a week for `console --demo`: the real engine serves scripted members, on a clock that skips ahead."""

import asyncio
import json
import logging
import random
import secrets
import socket
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from pydantic import SecretStr

from threadcrew.config.sections.discord import Account, ChannelRule, GuildRule, Helpdesk
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.services import Hooks
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage, Reaction
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import Envelope, Purpose
from threadcrew.core.clock import Clock
from threadcrew.core.errors import RunFailed
from threadcrew.core.llm.models import CostQuote, Meter, Prompt, Usage
from threadcrew.core.llm.transcript import Message, ToolCall
from threadcrew.core.records import Run
from threadcrew.engine.engine import Engine
from threadcrew.search import indexer
from threadcrew.terminal.demo import ScriptedModels, ScriptedReply
from threadcrew.terminal.message_board import MessageBoard
from threadcrew.terminal.surface import ACCOUNT, GUILD, TerminalDirectory, TerminalReader, TerminalSurface

from ..assembly import open_engine
from ..terminal_session import demo_settings
from . import demo_script as script

_DAY = 86400
_REQUESTS_BY_DAY = (7, 10, 13, 9, 14, 16, 11)
_LIVE_STEP_SECONDS = 30
_POLL_SECONDS = 0.002
_MEMBERS = [
    Member(id=str(101 + n), name=name) for n, name in enumerate(("Mira", "Tomás", "Kenji", "Ada", "Noor", "Felix"))
]
_MODERATOR = Member(id="100", name="Imani", moderator=True)
_GENERAL, _DEV, _HELP = (
    Place(account=ACCOUNT, channel=str(201 + n), name=name, guild=GUILD, guild_name="Demo server")
    for n, name in enumerate(("general", "dev", "help"))
)


@asynccontextmanager
async def open_demo() -> AsyncIterator[Settings]:
    """Yield the settings of a temporary home that holds a made-up week, with one run still at work."""
    logging.getLogger("threadcrew").setLevel(logging.CRITICAL)  # the made-up failures are no news
    async with AsyncExitStack() as stack:
        settings = _make_settings(Path(stack.enter_context(TemporaryDirectory(prefix="crew-"))))
        await indexer.update_index(settings.home, settings.documents)
        clock = _SkippingClock(behind=len(_REQUESTS_BY_DAY) * _DAY)
        surface, models = _DemoSurface(settings, clock), _DemoModels(clock)
        engine = await stack.enter_async_context(open_engine(settings, surface, models, clock))
        engine.start()
        week = _Week(engine, surface, models, clock)
        async with AsyncExitStack() as listeners:
            await engine.open_listeners(listeners)
            await week.play()
        await week.start_live_run()
        yield settings


def _make_settings(home: Path) -> Settings:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    desk = ChannelRule.model_construct(helpdesk=Helpdesk.model_construct(escalate_to="300"))
    channels = {_GENERAL.channel: ChannelRule(), _DEV.channel: ChannelRule(), _HELP.channel: desk}
    return replace(
        demo_settings(home),
        accounts={ACCOUNT: Account.model_construct(guilds={GUILD: GuildRule.model_construct(channels=channels)})},
        bindings=(),
        limits=Limits.model_construct(usd_per_day=1),
        hooks=Hooks.model_construct(port=port, token=SecretStr(secrets.token_hex())),
    )


class _SkippingClock(Clock):
    """Starts in the past, and skips what would be a wait until it has caught up."""

    def __init__(self, behind: float) -> None:
        super().__init__()
        self.behind = behind
        self._waits: list[float] = []

    def now(self) -> float:
        return time.time() - self.behind

    def monotonic(self) -> float:
        return self.now()

    def skip_to(self, moment: float) -> None:
        self.behind = min(self.behind, max(time.time() - moment, 0))

    async def skip(self, seconds: float) -> None:
        """Skip ahead, in step with the others that wait, so that their calls overlap."""
        self._waits.append(end := self.now() + seconds)
        await asyncio.sleep(seconds / 200 if seconds > 9 else _POLL_SECONDS)  # a child's tools get time to finish
        while end > min(self._waits):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        self._waits.remove(end)
        self.skip_to(end)


class _DemoModels(ScriptedModels):
    """Gives each agent's next scripted reply, with a made-up time and price."""

    def __init__(self, clock: _SkippingClock) -> None:
        super().__init__()
        self._clock, self._random = clock, random.Random(1)
        self.replies: dict[str, deque[ScriptedReply]] = {}

    async def complete(self, agent: Agent, model: ModelChoice, prompt: Prompt, meter: Meter) -> Message:
        scripted = left.popleft() if (left := self.replies.get(agent.id)) else ScriptedReply("Done.")
        size = 1 if agent.id == "main" else 3
        read, written = self._random.randint(5000, 9000) * size, self._random.randint(150, 500) * size
        cached = int(read * self._random.uniform(0.4, 0.85))
        usage = Usage(read, written, ((read - cached) * 3 + cached * 0.3 + written * 15) / 1e6, cached)
        hold = await meter.reserve(CostQuote(model.primary, usage, lambda: usage))
        try:
            seconds = self._random.uniform(2, 9 if model.primary.endswith("scripted") else 5) * size
            await (self._clock.skip(seconds) if self._clock.behind else asyncio.sleep(_LIVE_STEP_SECONDS))
        finally:
            hold.settle(Usage() if scripted is script.OUTAGE else usage)
        if scripted is script.OUTAGE:
            raise RunFailed(scripted.text)
        calls = (ToolCall(secrets.token_hex(4), name, json.dumps(given)) for name, given in scripted.calls)
        return Message("assistant", scripted.text, calls=tuple(calls))


class _DemoBoard(MessageBoard):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock = clock

    def next_id(self) -> str:
        self._last_id = max(self._last_id + 1, int(self._clock.now() * 1e6))
        return str(self._last_id)


class _DemoDirectory(TerminalDirectory):
    def __init__(self, board: MessageBoard, places: dict[str, Place]) -> None:
        super().__init__(board, _MODERATOR)
        self._places = places

    async def fetch_member(self, account: str, guild: str, member: str) -> Member | None:
        return next((each for each in (*_MEMBERS, _MODERATOR) if each.id == member), None)

    async def fetch_place(self, account: str, channel: str) -> Place | None:
        return self._places.get(channel)


class _DemoSurface(TerminalSurface):
    """The terminal's surface, with several members and channels."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        super().__init__(settings)
        self.board, self.places = _DemoBoard(clock), {place.channel: place for place in (_GENERAL, _DEV, _HELP)}
        self.directory, self.reader = _DemoDirectory(self.board, self.places), TerminalReader(self.board)


class _Week:
    """Plays the members' part."""

    def __init__(self, engine: Engine, surface: _DemoSurface, models: _DemoModels, clock: _SkippingClock) -> None:
        self._engine, self._surface, self._models, self._clock = engine, surface, models, clock
        self._random, self._last_run = random.Random(4), ""
        self._answers: dict[str, str] = {}  # by run, its latest message
        engine.on_run_end(self._note_run_end)
        engine.watch_posts(self._note_post)

    async def play(self) -> None:
        end = time.time() - 600
        for day, count in enumerate(_REQUESTS_BY_DAY):
            start = end - end % _DAY - (len(_REQUESTS_BY_DAY) - 1 - day) * _DAY
            if day == 4:
                self._clock.skip_to(start)
                await self._change_model()
            for turn, at in enumerate(
                sorted(self._random.uniform(start, min(start + _DAY, end)) for _ in range(count))
            ):
                self._clock.skip_to(at)
                await self._play_one(day, turn, is_last=turn == count - 1)

    async def start_live_run(self) -> None:
        self._clock.skip_to(time.time())
        for task, when, remind in (
            (script.DIGEST.text, "every weekday at 9am", False),
            ("List the pull requests that have waited for a week", "0 14 * * 1", False),
            ("Renew the staging certificate", "in 3 days", True),
        ):
            await self._command(
                _GENERAL, _MEMBERS[0], Command("schedule add", {"task": task, "when": when, "remind": remind})
            )
        await self._send(script.AUDIT, _DEV, _MEMBERS[3])

    async def _play_one(self, day: int, turn: int, *, is_last: bool) -> None:
        pick, member = self._random.choice, self._random.choice(_MEMBERS)
        if is_last and day % 3 != 1:
            await self._ask(script.DELEGATION, _DEV, member)
            await self._vote(member, "👍")
        elif turn == 3 and day in (1, 2, 6):
            await self._ask(script.FAILURE, _GENERAL, member)
        elif turn == 5 and day % 2 == 0:
            await self._call_webhook()
        elif turn == 2 and day < len(script.UNANSWERED_POSTS):
            post = await self._open_post(script.UNANSWERED_POSTS[day], member, "👎", "human")
            if day == 0:
                await self._teach(post)
        elif turn % 3 == 1:
            await self._open_post(pick(script.HELP_POSTS), member, pick(("👍", "👍", "")), "solved")
        else:
            await self._ask(pick(script.CHAT), pick((_GENERAL, _DEV)), member)
            await self._vote(member, pick(("👍", "👍", "", "", "", "", "", "👎" if day < 4 else "👍")))

    async def _open_post(self, scene: script.Scene, member: Member, vote: str, button: str) -> Place:
        post = replace(
            _HELP, channel=self._surface.board.next_id(), kind=PlaceKind.FORUM_POST, name=scene.text,
            parent=_HELP.channel, parent_name=_HELP.name,
        )  # fmt: skip
        self._surface.places[post.channel] = post
        await self._ask(scene, post, member)
        await self._vote(member, vote)
        await self._command(post, member, self._engine.commands.command_for_button(button, post.channel))
        return post

    async def _teach(self, post: Place) -> None:
        said = ChatMessage(id=self._surface.board.next_id(), author=_MODERATOR.id, text=script.TAUGHT)
        form = {"question": post.name, "answer": said.text}
        await self._command(post, _MODERATOR, Command("Teach the crew", form, message=said))

    async def _call_webhook(self) -> None:
        """Call the demo's own webhook once with its token, and once with a wrong one."""
        hooks, self._models.replies = self._engine.settings.hooks, {"main": deque(script.BUILD.replies["main"])}
        assert hooks.token
        body = {"message": script.BUILD.text, "to": _DEV.channel}
        async with aiohttp.ClientSession(f"http://{hooks.host}:{hooks.port}") as client:
            for token in (hooks.token.get_secret_value(), "expired"):
                (await client.post("/hooks/agent", json=body, headers={"Authorization": f"Bearer {token}"})).close()
        await self._wait_until_idle()

    async def _change_model(self) -> None:
        settings = self._engine.settings
        main = replace(settings.agents["main"], model=ModelChoice(primary="demo/scripted-2"))
        await self._engine.reconfigure(replace(settings, agents=settings.agents | {"main": main}))

    async def _ask(self, scene: script.Scene, place: Place, member: Member) -> None:
        await self._send(scene, place, member)
        await self._wait_until_idle()

    async def _send(self, scene: script.Scene, place: Place, member: Member) -> None:
        self._models.replies = {agent: deque(replies) for agent, replies in scene.replies.items()}
        is_post = bool(place.parent)
        message = place.channel if is_post else self._surface.board.next_id()
        await self._engine.handle_message(
            IncomingMessage(
                id=message, place=place, member=member, text=scene.text, mentions_bot=not is_post, opens_thread=is_post
            )
        )

    async def _command(self, place: Place, member: Member, command: Command) -> None:
        await self._engine.handle_command(place, member, command, self._surface.board.next_id())

    async def _vote(self, member: Member, emoji: str) -> None:
        """React to the last answer, once it is posted."""
        while self._last_run not in self._answers and self._engine.collect_stats().posts_owed:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        if emoji and (answer := self._answers.get(self._last_run)):
            self._engine.handle_reaction(Reaction(answer, member.id, emoji, added=True))

    def _note_run_end(self, run: Run, messages: list[Message]) -> None:
        self._last_run = run.id

    def _note_post(self, envelope: Envelope) -> None:
        if envelope.run and envelope.message and envelope.purpose is not Purpose.CARD:
            self._answers[envelope.run] = envelope.message

    async def _wait_until_idle(self) -> None:
        while self._engine.collect_stats().unfinished:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
