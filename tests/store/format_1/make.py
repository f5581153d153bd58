"""Prints `home.sql`: the database that commit 78fd149 leaves behind when it dies with all kinds of work under way.

It runs on that commit's code, and not on today's:

    mkdir /tmp/old && git archive 78fd149 | tar -x -C /tmp/old
    PYTHONPATH=/tmp/old:/tmp/old/bot .venv/bin/python tests/store/format_1/make.py > tests/store/format_1/home.sql
"""

import asyncio
import itertools
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import tests.engine.office
from tests.engine.office import ANN, BOB, MOD, OWNER, Office, spawn, tool, yield_turn
from threadcrew.core.incoming import Command
from threadcrew.core.people import Member
from threadcrew.engine.host import RunHost

from tests.core.settings import CHANNEL
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import Suspended

CARL = Member(id="6", name="carl")
BIG = 100_000


def room(number):
    return replace(CHANNEL, channel=str(number))


def newest(office):
    return office.open_calls()[-1]


async def until(office, condition):
    for _ in range(1000):
        await asyncio.sleep(0.01)
        if condition():
            return await office.settle()
    raise TimeoutError


async def answer_and_wait(office, *parts):
    """For tools that work in a thread: until the same run is at the model again."""
    call = await office.answer(newest(office), *parts)
    await until(office, lambda: any(other.run == call.run for other in office.open_calls()))


async def history_without_links(office):
    """Carl's words reach a task that Bob's turn spawns, and a killed orchestrator's partial work."""
    await office.ask("CARLS-WORDS", CARL, room(20))
    await office.answer("main", "noted")
    await office.ask("pass it on", BOB, room(20))
    await office.answer("main", spawn("look at CARLS-WORDS"))
    await office.answer("coder", "looked")
    await office.answer("main", "done")

    await office.do("/subagents spawn coder organise", BOB, room(21))
    await office.answer("coder", spawn(agent="reviewer"), yield_turn())
    await office.do("/subagents send 2 CARLS-ASIDE", replace(CARL, moderator=True), room(21))
    office.open_calls("reviewer")[0].meter.text("about CARLS-ASIDE")
    await office.do("/subagents kill 1", BOB, room(21))


async def waiting_work(office):
    await office.say("@coder ask me", ANN, room(22))
    await office.answer(newest(office), tool("ask_user", question="Which colour?", choices=["red", "blue"]))

    await office.say("@coder seek approval", ANN, room(23))
    await office.answer(newest(office), tool("agents_list"), tool("exec", command="echo APPROVED-OUTPUT"))

    await office.ask("gather", ANN, room(24))
    await office.answer(newest(office), spawn("first"), spawn("SECOND-TASK", "reviewer"), yield_turn())
    await office.answer("coder", "FIRST-RESULT")  # the reviewer stays at the model


async def calls_in_flight(office):
    await office.say("@coder run it", ANN, room(25))
    calls = tool("agents_list"), tool("exec", command="sleep 60"), tool("write", path="after.txt", content="x")
    await office.answer(newest(office), *calls)
    question = office.store.questions.open_for(office.run(1, "25").id)
    await office.do(Command("approve", str(question.id), "once"), OWNER, room(25))
    await until(office, lambda: office.store.steps[question.run].in_flight)

    def die(*_):
        raise Suspended

    await office.ask("delegate", ANN, room(26))
    end_call, RunHost.end_call = RunHost.end_call, die  # after the spawn, and before its result is stored
    await office.answer(newest(office), spawn("ONLY-CHILD"))
    RunHost.end_call = end_call


async def unsent_posts(office):
    await office.say("@coder draw", ANN, room(27))
    small, big = tool("write", path="small.txt", content="SMALL"), tool("write", path="seed.txt", content="x")
    await answer_and_wait(office, small, big)
    (next(office.home.glob("work/**/seed.txt")).parent / "big.txt").write_text("x" * BIG)
    await answer_and_wait(office, tool("attach", path="small.txt"), tool("attach", path="big.txt"))

    async def hang(envelope, post):
        await asyncio.Future()

    office.wall.send = hang
    await office.answer(newest(office), "UNSENT-RESULT")
    await office.say("/subagents list", ANN, room(27))


async def main(home):
    tests.engine.office._ids = itertools.count(1000)  # earlier than any message of the test that opens it
    office = Office(home)
    await office.open(subagents={"maxSpawnDepth": 2}, limits=Limits(requestsPerMinute=0, runsPerMember=0))
    await office.do("/crew block <@9>", MOD)
    await office.do("/crew limit usdPerDay 3", MOD)
    for stage in (history_without_links, waiting_work, calls_in_flight, unsent_posts):
        await stage(office)
    with closing(sqlite3.connect(home / "threadcrew.db")) as db:
        dump = "\n".join(
            [*db.iterdump(), "PRAGMA user_version = {};".format(*db.execute("PRAGMA user_version").fetchone())]
        )
    await office.close()
    print(dump.replace(f"X'{'78' * BIG}'", f"CAST(printf('%.*c', {BIG}, 'x') AS BLOB)"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
