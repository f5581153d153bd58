"""A bot on the rig, the work that it is given, and the gauges that watch it.

Discord and the model answer at once unless a step says otherwise, so the times are the bot's own overhead.
The parent model relays any child result that it is shown, which peers depend on.
"""

import asyncio
import contextlib
import itertools
import re
import resource
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path

import psutil

from tests.rig import Prompt, World
from tests.rig.barrier import settle
from tests.rig.scripts import Reply

from .contenders import CONTENDERS

FAN = 5  # children per request
RESULT = re.compile(r"RESULT-\d+-\d+\.")


class Bench:
    def __init__(self, world: World, name: str, rooms: int) -> None:
        self.world, self.contender = world, CONTENDERS[name]
        self.rooms = itertools.cycle([world.guild.add_channel(f"room-{n}") for n in range(rooms)])
        self.child_work: Callable[[], Awaitable[object]] = partial(asyncio.sleep, 0)
        self.peak_mib = 0.0
        self._numbers = itertools.count(1000)
        self._handled: set[str] = set()
        world.model.scripts["main"] = self._script

    def children_take(self, seconds: float) -> None:
        self.child_work = partial(asyncio.sleep, seconds)

    async def _script(self, prompt: Prompt) -> Reply:
        if "SPLIT-" not in prompt.said and (task := re.search(r"TASK-(\d+-\d+)", prompt.said)):
            await self.child_work()
            return f"RESULT-{task[1]}."
        for number, count in re.findall(r"SPLIT-(\d+)-(\d+)", prompt.fresh):
            if number not in self._handled:
                self._handled.add(number)
                tasks = [f"TASK-{number}-{n}: look into part {n} and report." for n in range(int(count))]
                return self.contender.spawn(tasks)
        found = RESULT.findall(prompt.everything) + re.findall(r"PING-\d+", prompt.fresh)
        new = [marker for marker in dict.fromkeys(found) if marker not in self._handled]
        self._handled.update(new)
        return " ".join(new).replace("PING", "PONG") or "On it."

    def usage(self) -> tuple[float, float]:
        """CPU seconds and resident MiB of the bot's whole process tree."""
        root, cpu, mib = psutil.Process(self.world.process.pid), 0.0, 0.0
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                cpu, mib = cpu + sum(process.cpu_times()[:4]), mib + process.memory_info().rss / 2**20
        self.peak_mib = max(self.peak_mib, mib)
        return cpu, mib

    async def start(self) -> float:
        """Seconds from starting the process to its first answer."""
        world, began = self.world, time.monotonic()
        await world.launch(*self.contender.prepare(world), timeout=180)
        # The rig holds a socket for each child. Raised only now, so that a first start has the usual limit.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        before = len(world.shown("PONG-"))
        for _ in range(120):  # some bots drop what arrives just after they connect
            world.ask(world.member, world.general, f"PING-{next(self._numbers)}")
            with contextlib.suppress(AssertionError):
                return (await world.until(lambda: world.shown("PONG-")[before:], 1))[0].at - began
        raise AssertionError("no answer after start")

    async def ping(self, channel: str) -> float:
        """Seconds from a mention to its answer."""
        number = next(self._numbers)
        asked = self.world.ask(self.world.member, channel, f"PING-{number}")
        return (await self.world.sees(f"PONG-{number}", timeout=60)).at - asked.at

    def split(self, count: int, channel: str | None = None) -> list[str]:
        """Ask for `count` children, and return the marker that each one's result will carry."""
        number = next(self._numbers)
        self.world.ask(self.world.member, channel or next(self.rooms), f"SPLIT-{number}-{count}")
        return [f"RESULT-{number}-{n}." for n in range(count)]

    def fan_out(self, children: int) -> list[str]:
        return [marker for _ in range(children // FAN) for marker in self.split(FAN)]

    def children_at_the_model(self) -> list[Prompt]:
        return [prompt for prompt in self.world.model.prompts if prompt.open and "SPLIT-" not in prompt.said]

    async def arrived(self, markers: list[str], timeout: float, since: float = 0) -> int:
        """How many of these results show within `timeout`. Memory is sampled meanwhile."""
        deadline = time.monotonic() + timeout
        while True:
            posts = (post for post in self.world.state.posts.values() if post.at >= since and post.by_bot)
            seen = RESULT.findall("\n".join(post.text for post in posts if not (post.deleted or post.ephemeral)))
            self.usage()
            if (count := len(set(seen) & set(markers))) == len(markers) or time.monotonic() > deadline:
                return count
            await asyncio.sleep(0.05)

    async def quiet(self, timeout: float = 60) -> None:
        """For threadcrew alone: wait until it owes nothing."""
        await settle(self.world, self.world.home / "data/threadcrew.db", timeout)


@contextlib.asynccontextmanager
async def bench_for(name: str, rooms: int = 40) -> AsyncIterator[Bench]:
    with tempfile.TemporaryDirectory() as home:
        async with World(Path(home)) as world:
            try:
                yield Bench(world, name, rooms)
            except AssertionError:
                print(world.transcript(), world.log[-3000:], sep="\n", file=sys.stderr)
                raise
