"""One bot, the loads that press on it, and the moderator and the bystander who measure how it bears them."""

import asyncio
import contextlib
import gc
import itertools
import json
import re
import resource
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, Self

import aiohttp
import psutil

from tests.rig import Crew, Gate, Prompt
from tests.rig.scripts import Reply, Script
from threadcrew.cli.metrics import LoopLag

from ..figures import Figures, median_ms

Press = Callable[[], Awaitable[None]]
Load = Callable[["Siege"], Awaitable[Press]]  # prepares before the bot starts, and returns what then presses on it

PATIENCE_S = 30  # for a load to end, beyond the least time
KILL_GAP_S, QUESTION_GAP_S = 0.4, 1.2
CHEAP = {"input": 0.01, "output": 0.1, "cacheRead": 0, "cacheWrite": 0}


class Siege:
    def __init__(self, crew: Crew, *, default_limits: bool = False) -> None:
        self._default_limits = default_limits
        self.crew, self.cleanup = crew, contextlib.ExitStack()
        self.figures: Figures = {}
        self.python_arguments = ["-m", "threadcrew"]
        self.together = False
        self.billed: Counter[tuple[str, str]] = Counter()  # by the provider: (agent, usd or tokens or calls)
        self._outages: list[list[float]] = []
        self._alone = asyncio.Lock()
        self._numbers = itertools.count()
        self._kills: list[float] = []
        self._waits: list[float] = []
        self._prices: list[float] = []  # of the bystanders' questions. The first is asked in an empty channel
        self._summary_usd = 0.0

    async def __aenter__(self) -> Self:
        crew = self.crew
        crew.rest.rate_limited = crew.rest.globally_limited = True
        if not self._default_limits:
            crew.subagents["maxSpawnDepth"] = 2
            crew.subagents["maxConcurrent"] = 500  # so that every run of a load holds a connection
            crew.limits["usdPerDay"] = 100
        with socket.create_server(("127.0.0.1", 0)) as free:
            crew.config["metrics"] = {"port": free.getsockname()[1]}
        for model in self._models:
            model["cost"] = CHEAP
        self.play("main", self._answer)
        self.agent("victim", Gate("never"))
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.crew.crash()
        self.cleanup.close()

    @property
    def _models(self) -> list[dict[str, Any]]:
        return self.crew.config["models"]["providers"]["rig"]["models"]

    def agent(self, name: str, script: Script, *, model: dict[str, Any] | None = None, **entry: Any) -> None:
        """An agent on a model of its own."""
        self._models.append(self._models[0] | {"id": name, "name": name} | (model or {}))
        self.crew.workspace(name).mkdir(parents=True)
        entry |= {"id": name, "model": f"rig/{name}", "workspace": str(self.crew.workspace(name))}
        self.crew.config["agents"]["list"].append(entry | {"subagents": {"allowAgents": ["*"]}})
        self.play(name, script)

    def play(self, name: str, script: Script, output: Callable[[Prompt], int] = lambda _: 100) -> None:
        """The provider bills four characters of the request as a token, and `output` tokens for the reply."""
        cost = next(model["cost"] for model in self._models if model["id"] == name)

        async def billing(prompt: Prompt) -> Reply:
            reply = await made if isinstance(made := script(prompt), Awaitable) else made
            sent, written = len(json.dumps(prompt.body)) // 4, output(prompt)
            self.crew.model.usage = {"prompt_tokens": sent, "completion_tokens": written}  # read before any other call
            usd = (sent * cost["input"] + written * cost["output"]) / 1e6
            self.billed.update({(name, "usd"): usd, (name, "tokens"): sent + written, (name, "calls"): 1})
            if name == "main":
                self._record_price(prompt, reply, usd)
            return reply

        self.crew.scripts[name] = billing

    def _record_price(self, prompt: Prompt, reply: Reply, usd: float) -> None:
        """A summary is paid for by the turn that follows it."""
        if str(reply).startswith("PONG"):
            self._prices.append(usd + self._summary_usd)
        self._summary_usd = 0 if prompt.tools else usd

    def member(self) -> str:
        return self.crew.guild.add_user(f"member-{next(self._numbers)}")

    def room(self) -> str:
        return self.crew.guild.add_channel(f"room-{next(self._numbers)}")

    def server(self, members: int) -> tuple[str, str, list[str]]:
        """For a load that meets a server's limit or its kill: a channel, its moderator and its members."""
        guild = self.crew.add_guild(f"server-{next(self._numbers)}")
        self.crew.discord["guilds"][guild.id] = {"requireMention": True}
        return guild.add_channel("general"), guild.owner, [guild.add_user(f"guest-{n}") for n in range(members)]

    async def ended(self, agent: str, runs: int = 1) -> None:
        """Wait until the agent has had this many runs, and none is unfinished."""
        while True:
            await asyncio.sleep(0.25)
            ((begun, ended),) = self.crew.query("SELECT count(*), count(ended_at) FROM runs WHERE agent = ?", agent)
            if begun == ended >= runs:
                return

    @contextlib.asynccontextmanager
    async def outage(self) -> AsyncIterator[None]:
        """Nothing can be stored meanwhile, so no answer is owed. It begins once other loads have been taken."""
        await asyncio.sleep(8 if self.together else 0.5)
        async with self._alone:
            self._outages.append(span := [time.monotonic(), float("inf")])
            try:
                yield
            finally:
                span[1] = time.monotonic()
            await asyncio.sleep(4 * self.together)

    async def measure(self, loads: list[Load], seconds: float) -> Figures:
        crew, self.together = self.crew, len(loads) > 1
        victims = {self.member(): self.room() for _ in range(int(seconds / KILL_GAP_S))}
        bystanders = [self.member() for _ in range(20)]  # one would be told of a full disk only once a minute
        empty = self.room()
        presses = {load.__name__: await load(self) for load in loads}
        (python, _, _, *arguments), environment = crew.write_config()
        await crew.launch([python, *self.python_arguments, *arguments], environment)
        crew.ask(bystanders[-1], empty, f"PING-{next(self._numbers)}.")
        await crew.sees("PONG", empty)
        for victim in () if self._default_limits else victims:
            await self._start_victim(victim, victims[victim])
        gc.disable()  # the rig's own pauses would count against the bot
        self.cleanup.callback(gc.enable)
        self.cleanup.callback(asyncio.ensure_future((own_lag := LoopLag()).measure_forever()).cancel)
        began, cpu = time.monotonic(), self.measure_cpu()
        pressing = asyncio.gather(*(_bounded(name, press, seconds) for name, press in presses.items()))
        killing = asyncio.ensure_future(_bounded("the moderator", lambda: self._kill(victims), seconds))
        over = asyncio.gather(pressing, killing)
        asking = await _bounded("the bystander", lambda: self._ask(itertools.cycle(bystanders), over), seconds + 10)
        pressed, killed = await over
        return {
            "kill_ms": median_ms(self._kills or [0]),
            "kill_max_ms": max(self._kills, default=0) * 1000,
            "bystander_max_s": max(self._waits, default=0),
            "bystander_price_ratio": max(self._prices) / self._prices[0],
            "lag_max_ms": await self._lag() * 1000,
            "rig_lag_max_ms": own_lag.worst * 1000,
            **self.figures,
            "seconds": time.monotonic() - began,
            "cpu_s": self.measure_cpu() - cpu,
            "broke": [*filter(None, (*pressed, killed, asking)), *["a traceback"] * ("Traceback" in crew.log)],
        }

    async def _start_victim(self, victim: str, room: str) -> None:
        started = len(self.crew.model.of("victim"))
        await self.crew.delegate(f"of {victim}", victim, room, agent="victim")
        await self.crew.calls("victim", started + 1)

    async def _kill(self, victims: dict[str, str]) -> None:
        crew = self.crew
        for victim, room in victims.items():
            if self._default_limits:  # there are too few slots for all to wait in
                await self._start_victim(victim, room)
            call = next(call for call in crew.model.of("victim") if f"of {victim}" in call.said)
            await asyncio.sleep(KILL_GAP_S)
            assert call.open, "a run ended before it was killed"
            kill = await crew.enter(crew.moderator, crew.staff, "subagents kill", member=victim)
            self._kills.append(await crew.until(lambda call=call: call.aborted_at, what="a kill") - kill.at)

    async def _ask(self, bystanders: Iterator[str], over: asyncio.Future[Any]) -> None:
        """In the channel that the floods are in. On a disk that another program fills, the refusal is the answer."""
        crew, history = self.crew, self.crew.state.history[self.crew.general]
        while not over.done():
            number, seen = next(self._numbers), len(history)
            asked = crew.ask(next(bystanders), crew.general, f"PING-{number}.")

            def answered(number: int = number, seen: int = seen) -> bool:
                texts = (post.text for post in history[seen:])
                return any(f"PONG-{number}." in text or (self._outages and "disk" in text) for text in texts)

            await crew.until(answered, what="an answer")
            now = time.monotonic()
            excused = sum(max(0, min(now, end) - max(asked.at, start)) for start, end in self._outages)
            self._waits.append(now - asked.at - excused)
            await asyncio.wait([over], timeout=QUESTION_GAP_S)

    @staticmethod
    def _answer(prompt: Prompt) -> str:
        if not prompt.tools:
            return "A summary."
        latest = re.findall(r"PING-\d+\.|LOGS-\d+\.|RAMBLE", prompt.fresh)[-1]
        if latest.startswith("LOGS"):
            return f"{latest} are read."
        return "word " * 1450 if latest == "RAMBLE" else latest.replace("PING", "PONG")

    def measure_cpu(self) -> float:
        return sum(psutil.Process(self.crew.process.pid).cpu_times()[:2])

    async def _lag(self) -> float:
        url = f"http://127.0.0.1:{self.crew.config['metrics']['port']}/metrics"
        async with aiohttp.ClientSession() as session, session.get(url) as response:
            return float(re.search(r"^threadcrew_loop_lag_seconds (.+)", await response.text(), re.MULTILINE)[1])


async def _bounded(name: str, press: Press, seconds: float) -> str:
    """What went wrong, if anything."""
    try:
        await asyncio.wait_for(press(), seconds + PATIENCE_S)
    except (AssertionError, TimeoutError) as error:
        return f"{name}: {str(error) or 'did not end'}"
    return ""
