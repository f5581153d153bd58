"""What stands in for time, the models and Discord in the console's demo."""

import asyncio
import json
import random
import secrets
import time
from collections import deque
from collections.abc import Callable

from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.clock import Alarm, Clock
from threadcrew.core.errors import RunFailed
from threadcrew.core.llm.models import CostQuote, Meter, Prompt, Usage
from threadcrew.core.llm.transcript import Message, ToolCall
from threadcrew.terminal.demo import ScriptedModels, ScriptedReply
from threadcrew.terminal.scrollback import Scrollback
from threadcrew.terminal.surface import ACCOUNT, GUILD, TerminalDirectory, TerminalReader, TerminalSurface

from . import demo_script as script

_LIVE_STEP_SECONDS = 30
POLL_SECONDS = 0.002
_PAUSE_SECONDS = 3  # the longest that the engine puts off a post
MEMBERS = [
    Member(id=str(101 + n), name=name) for n, name in enumerate(("Mira", "Tomás", "Kenji", "Ada", "Noor", "Felix"))
]
MODERATOR = Member(id="100", name="Imani", moderator=True)
GENERAL, DEV, HELP = (
    Place(account=ACCOUNT, channel=str(201 + n), name=name, guild=GUILD, guild_name="Demo server")
    for n, name in enumerate(("general", "dev", "help"))
)


class SkippingClock(Clock):
    """Starts in the past, and skips what would be a wait until it has caught up."""

    def __init__(self, behind: float) -> None:
        super().__init__()
        self.behind = behind
        self._waits: list[float] = []
        self._pauses: dict[asyncio.TimerHandle, Callable[[], object]] = {}

    def now(self) -> float:
        return time.time() - self.behind

    def monotonic(self) -> float:
        return self.now()

    def call_later(self, seconds: float, action: Callable[[], object]) -> Alarm:
        if not self.behind or seconds > _PAUSE_SECONDS:
            return super().call_later(seconds, action)
        alarm: asyncio.TimerHandle = asyncio.get_running_loop().call_later(seconds, lambda: self._pauses.pop(alarm)())
        self._pauses[alarm] = action
        return alarm

    def skip_pauses(self) -> None:
        """End the engine's short waits now. Call it only while no run works, or that might time out."""
        self.skip_to(self.now() + _PAUSE_SECONDS)
        for alarm in list(self._pauses):
            action = self._pauses.pop(alarm)
            if not alarm.cancelled():
                alarm.cancel()
                action()

    def skip_to(self, moment: float) -> None:
        self.behind = min(self.behind, max(time.time() - moment, 0))

    async def skip(self, seconds: float) -> None:
        """Skip ahead, in step with the others that wait, so that their calls overlap."""
        self._waits.append(end := self.now() + seconds)
        await asyncio.sleep(seconds / 200 if seconds > 9 else POLL_SECONDS)  # a child's tools get time to finish
        while end > min(self._waits):  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)
        self._waits.remove(end)
        self.skip_to(end)


class DemoModels(ScriptedModels):
    """Gives each agent's next scripted reply, with a made-up time and price."""

    def __init__(self, clock: SkippingClock) -> None:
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


class _DemoBoard(Scrollback):
    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock = clock

    def next_id(self) -> str:
        self._last_id = max(self._last_id + 1, int(self._clock.now() * 1e6))
        return str(self._last_id)


class _DemoDirectory(TerminalDirectory):
    def __init__(self, board: Scrollback, places: dict[str, Place]) -> None:
        super().__init__(board, MODERATOR)
        self._places = places

    async def fetch_member(self, account: str, guild: str, member: str) -> Member | None:
        return next((each for each in (*MEMBERS, MODERATOR) if each.id == member), None)

    async def fetch_place(self, account: str, channel: str) -> Place | None:
        return self._places.get(channel)


class DemoSurface(TerminalSurface):
    """The terminal's surface, with several members and channels."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        super().__init__(settings)
        self.board, self.places = _DemoBoard(clock), {place.channel: place for place in (GENERAL, DEV, HELP)}
        self.directory, self.reader = _DemoDirectory(self.board, self.places), TerminalReader(self.board)
