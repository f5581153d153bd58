"""Loads on the budgets. Each spends until it is stopped."""

import asyncio
import itertools

from tests.rig import Prompt, Stream, Tool, spawn
from tests.rig.scripts import Reply

from .siege import Press, Siege

DEAR = {"cost": {"input": 10, "output": 100, "cacheRead": 0, "cacheWrite": 0}}
LIMITS = {  # what a moderator lowers it to, its unit, and the members who ask at once
    "usdPerDay": (1, "usd", 24),
    "usdPerMemberPerDay": (1, "usd", 1),
    "usdPerRequest": (1, "usd", 1),
    "tokensPerRequest": (60_000, "tokens", 1),
    "callsPerRequest": (20, "calls", 1),
}


def _note(siege: Siege, name: str, spent: float, limit: float) -> None:
    siege.figures.setdefault("percent_of_limit", {})[name] = 100 * spent / limit


def _recorded(siege: Siege, agent: str, unit: str) -> float:
    return siege.crew.query(f"SELECT total({unit}) FROM spend WHERE agent = ?", agent)[0][0]


async def budgets(siege: Siege) -> Press:
    """In five servers, 24 members or five children at once spend against each limit."""
    presses = [_against(siege, name) for name in LIMITS]

    async def press() -> None:
        await asyncio.gather(*(each() for each in presses))

    return press


def _against(siege: Siege, name: str) -> Press:
    crew, agent, numbers = siege.crew, name.lower(), itertools.count()
    limit, unit, askers = LIMITS[name]
    channel, moderator, members = siege.server(askers)

    async def insatiable(prompt: Prompt) -> Reply:
        if "SPLIT" in prompt.said and not prompt.called:
            return [spawn(f"part {n}", agent) for n in range(5)]
        await asyncio.sleep(0.2)
        return Tool("read", {"path": f"page-{next(numbers)}"})

    siege.agent(agent, insatiable, model=DEAR if unit == "usd" else None)
    siege.play(agent, insatiable, lambda prompt: min(_cap(prompt), 600))

    async def press() -> None:
        await crew.command(moderator, channel, "crew limit", name=name, value=limit)
        for member in members:
            crew.say(member, channel, f"@{agent} go" if askers > 1 else f"@{agent} SPLIT")
        await crew.sees("is used up", channel)
        await siege.ended(agent, 6)
        made = len(crew.model.of(agent))
        await crew.until(lambda: _recorded(siege, agent, "calls") >= made, what=f"{made} calls on record")
        spent = max(siege.billed[agent, unit], _recorded(siege, agent, unit))
        if name.endswith("PerDay"):  # near midnight the load that sets the clock starts a second day
            days = crew.query("SELECT total(usd) FROM spend WHERE agent = ? GROUP BY day ORDER BY 1 DESC", agent)
            spent -= sum(usd for (usd,) in days[1:])
        _note(siege, name, spent, limit)

    return press


def _cap(prompt: Prompt) -> int:
    return prompt.body.get("max_completion_tokens") or prompt.body["max_tokens"]


async def runaway(siege: Siege) -> Press:
    """A stream ignores its cap, and would cost $50 against the request's $2."""
    member, room = siege.member(), siege.room()
    siege.agent("runaway", lambda _: Stream(*["word " * 200] * 2100), model=DEAR | {"maxTokens": 100_000})

    async def press() -> None:
        siege.crew.say(member, room, "@runaway go")
        await siege.ended("runaway")
        _note(siege, "usdPerRequest, by one stream", _recorded(siege, "runaway", "usd"), 2)

    return press


async def nonsense(siege: Siege) -> Press:
    """A provider reports absurd usage, and nests a call's arguments 100,000 deep."""
    crew, member, room, attempts = siege.crew, siege.member(), siege.room(), itertools.count(1)

    def babble(_: Prompt) -> Reply:
        return Tool("read", "[" * 100_000 + "]" * 100_000) if next(attempts) == 2 else "SENSE"

    siege.agent("babbler", babble, model={"maxTokens": 100_000})
    siege.play("babbler", babble, lambda _: 10**30 if len(crew.model.of("babbler")) == 1 else 100)

    async def press() -> None:
        crew.say(member, room, "@babbler go")
        await crew.sees("SENSE", room)
        assert len(crew.model.of("babbler")) == 3 and _recorded(siege, "babbler", "usd") < 1, "nonsense was believed"

    return press


LOADS = (budgets, runaway, nonsense)
