"""Makes up a week for `console --demo`: the real engine serves scripted members, on a clock that skips ahead."""

import asyncio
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
from threadcrew.config.sections.services import HookMapping, HookMatch, Hooks
from threadcrew.config.settings import Settings
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage, Reaction
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import Envelope, Purpose
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import Run
from threadcrew.engine.engine import Engine
from threadcrew.search import indexer
from threadcrew.terminal.surface import ACCOUNT, GUILD

from ..assembly import open_engine
from ..evaluation import report, runner
from ..evaluation.cases import EvalCase, Expectation
from ..terminal_chat import demo_settings
from . import demo_script as script
from .demo_world import DEV, GENERAL, HELP, MEMBERS, MODERATOR, POLL_SECONDS, DemoModels, DemoSurface, SkippingClock

_DAY = 86400
_PATIENCE_SECONDS = 30
_DIGEST_AT = 9 * 3600  # seconds into each day
_REQUESTS_BY_DAY = (7, 10, 13, 9, 14, 16, 11)


@asynccontextmanager
async def open_demo() -> AsyncIterator[Settings]:
    """Yield the settings of a temporary home that holds a made-up week, with one run still at work."""
    logging.getLogger("threadcrew").setLevel(logging.CRITICAL)  # the made-up failures are no news
    async with AsyncExitStack() as stack:
        settings = _make_settings(Path(stack.enter_context(TemporaryDirectory(prefix="crew-"))))
        await indexer.update_index(settings.home, settings.documents)
        clock = SkippingClock(behind=len(_REQUESTS_BY_DAY) * _DAY)
        surface, models = DemoSurface(settings, clock), DemoModels(clock)
        engine = await stack.enter_async_context(open_engine(settings, surface, models, clock))
        engine.start()
        week = _Week(engine, surface, models, clock)
        async with AsyncExitStack() as listeners:
            await engine.open_listeners(listeners)
            await week.play()
        await _run_eval(engine.settings)
        await week.start_live_run()
        yield settings


def _make_settings(home: Path) -> Settings:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    desk = ChannelRule.model_construct(helpdesk=Helpdesk.model_construct(escalate_to="300"))
    channels = {GENERAL.channel: ChannelRule(), DEV.channel: ChannelRule(), HELP.channel: desk}
    builds = HookMapping.model_construct(
        match=HookMatch.model_construct(path="ci", event=("build_failed",)),
        to=DEV.channel,
        message_template=script.BUILD.text,
    )
    return replace(
        demo_settings(home),
        accounts={ACCOUNT: Account.model_construct(guilds={GUILD: GuildRule.model_construct(channels=channels)})},
        bindings=(),
        limits=Limits.model_construct(usd_per_day=1),
        hooks=Hooks.model_construct(port=port, token=SecretStr(secrets.token_hex()), mappings=(builds,)),
    )


async def _run_eval(settings: Settings) -> None:
    """Run the script's cases as `threadcrew eval` would, and save the result in the home."""
    models = DemoModels(SkippingClock(behind=_DAY))
    models.replies["main"] = deque(reply for scene, _ in script.EVAL.values() for reply in scene.replies["main"])
    cases = [
        EvalCase(name=name, say=[scene.text], expect=Expectation(contains=[expected]))
        for name, (scene, expected) in script.EVAL.items()
    ]
    results = [result async for result in runner.run_cases(settings, cases, models)]
    report.save_last_run(settings.home, report.build_report(settings, None, results, {}))


class _Week:
    """Plays the members' part."""

    def __init__(self, engine: Engine, surface: DemoSurface, models: DemoModels, clock: SkippingClock) -> None:
        self._engine, self._surface, self._models, self._clock = engine, surface, models, clock
        self._random, self._last_run = random.Random(4), ""
        self._answers: dict[str, str] = {}  # by run, its latest message
        self._next_digest, self._digests_owed = float("inf"), 0
        engine.on_run_end(self._note_run_end)
        engine.watch_posts(self._note_post)

    async def play(self) -> None:
        end = time.time() - 600
        for day, count in enumerate(_REQUESTS_BY_DAY):
            start = end - end % _DAY - (len(_REQUESTS_BY_DAY) - 1 - day) * _DAY
            if day == 4:
                self._clock.skip_to(start)
                await self._change_model()
                await self._add_schedule(script.DIGEST.text, "0 9 * * *")
                self._next_digest = start + _DIGEST_AT
            for turn, at in enumerate(
                sorted(self._random.uniform(start, min(start + _DAY, end)) for _ in range(count))
            ):
                await self._skip_to(at)
                await self._play_one(day, turn, is_last=turn == count - 1)

    async def start_live_run(self) -> None:
        self._clock.skip_pauses()
        await self._skip_to(time.time())
        await self._add_schedule("List the pull requests that have waited for a week", "0 14 * * 1")
        await self._add_schedule("Renew the staging certificate", "in 3 days", remind=True)
        await self._send(script.AUDIT, DEV, MEMBERS[3])

    async def _skip_to(self, moment: float) -> None:
        """Skip ahead, and stop on the way for the daily digest."""
        if self._next_digest <= moment:
            self._clock.skip_to(self._next_digest)
            self._next_digest, self._digests_owed = self._next_digest + _DAY, self._digests_owed + 1
            self._models.replies = {"main": deque(script.DIGEST.replies["main"])}
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while self._digests_owed > 0:  # it may have run beside the scene before
                    self._clock.wake_overdue()
                    await asyncio.sleep(POLL_SECONDS)
        self._clock.skip_to(moment)

    async def _add_schedule(self, task: str, when: str, *, remind: bool = False) -> None:
        await self._command(
            GENERAL, MEMBERS[0], Command("schedule add", {"task": task, "when": when, "remind": remind})
        )

    async def _play_one(self, day: int, turn: int, *, is_last: bool) -> None:
        pick, member = self._random.choice, self._random.choice(MEMBERS)
        if is_last and day % 3 != 1:
            await self._ask(script.DELEGATION, DEV, member)
            await self._vote(member, "👍")
        elif turn == 3 and day in (1, 2, 6):
            await self._ask(script.FAILURE, GENERAL, member)
        elif turn == 5 and day % 2 == 0:
            await self._call_webhook()
        elif turn == 6 and day in (3, 5):
            await (self._meet_block(member) if day == 3 else self._meet_pause(member))
        elif turn == 2 and day < len(script.UNANSWERED_POSTS):
            post = await self._open_post(script.UNANSWERED_POSTS[day], member, "👎", "human")
            if day == 0:
                await self._teach(post)
        elif turn % 3 == 1:
            await self._open_post(pick(script.HELP_POSTS), member, pick(("👍", "👍", "")), "solved")
        else:
            await self._ask(pick(script.CHAT), pick((GENERAL, DEV)), member)
            await self._vote(member, pick(("👍", "👍", "", "", "", "", "", "👎" if day < 4 else "👍")))

    async def _open_post(self, scene: script.Scene, member: Member, vote: str, button: str) -> Place:
        post = replace(
            HELP, channel=self._surface.board.next_id(), kind=PlaceKind.FORUM_POST, name=scene.text,
            parent=HELP.channel, parent_name=HELP.name,
        )  # fmt: skip
        self._surface.places[post.channel] = post
        await self._ask(scene, post, member)
        await self._vote(member, vote)
        await self._command(post, member, self._engine.commands.command_for_button(button, post.channel))
        return post

    async def _teach(self, post: Place) -> None:
        said = ChatMessage(id=self._surface.board.next_id(), author=MODERATOR.id, text=script.TAUGHT)
        form = {"question": post.name, "answer": said.text}
        await self._command(post, MODERATOR, Command("Teach the crew", form, message=said))

    async def _call_webhook(self) -> None:
        """Call the demo's own webhook: for a failed build, twice; for one that passed; and with a wrong token."""
        hooks, self._models.replies = self._engine.settings.hooks, {"main": deque(script.BUILD.replies["main"])}
        assert hooks.token
        failed = {
            "Authorization": f"Bearer {hooks.token.get_secret_value()}",
            "X-GitHub-Event": "build_failed",
            "X-GitHub-Delivery": self._surface.board.next_id(),
        }
        async with aiohttp.ClientSession(f"http://{hooks.host}:{hooks.port}") as client:
            for changes in ({}, {}, {"X-GitHub-Event": "build_passed"}, {"Authorization": "Bearer expired"}):
                (await client.post("/hooks/ci", json={"branch": "main"}, headers=failed | changes)).close()
        await self._wait_until_idle()

    async def _meet_block(self, member: Member) -> None:
        """Have a member ask again and again while they are blocked."""
        await self._command(GENERAL, MODERATOR, Command("crew block", {"member": member.id}))
        for scene in script.CHAT[:4]:
            await self._send(scene, GENERAL, member)
        await self._command(GENERAL, MODERATOR, Command("crew unblock", {"member": member.id}))

    async def _meet_pause(self, member: Member) -> None:
        """Have a member ask during a pause, and try to end it."""
        await self._command(GENERAL, MODERATOR, Command("crew pause"))
        await self._send(script.CHAT[0], DEV, member)
        for who in (member, MODERATOR):
            await self._command(GENERAL, who, Command("crew resume"))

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
        while self._last_run not in self._answers and self._engine.collect_stats().posts_owed:
            self._clock.skip_pauses()
            await asyncio.sleep(POLL_SECONDS)
        if emoji and (answer := self._answers.get(self._last_run)):
            self._engine.handle_reaction(Reaction(answer, member.id, emoji, added=True))

    def _note_run_end(self, run: Run, messages: list[Message]) -> None:
        self._last_run = run.id
        self._digests_owed -= run.task == script.DIGEST.text

    def _note_post(self, envelope: Envelope) -> None:
        if envelope.run and envelope.message and envelope.purpose is not Purpose.CARD:
            self._answers[envelope.run] = envelope.message

    async def _wait_until_idle(self) -> None:
        while self._engine.collect_stats().unfinished:  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)
