"""Reply, list, kill and start-up with a long past in the database, against an empty one."""

import argparse
import asyncio
import time

from tests.rig import World
from tests.rig.api import snowflake
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Envelope, Post, Purpose
from threadcrew.core.llm.parts import Part
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import (
    ReportedBy,
    Request,
    Run,
    RunKind,
    Session,
    TranscriptEntry,
    channel_session_key,
    new_child_session_key,
)
from threadcrew.core.sources import make_source
from threadcrew.core.status import Status
from threadcrew.store.store import Store, open_store

from .bench import Bench, bench_for
from .figures import Figures, median_ms, report

SAMPLES = 15
SHOWN_RUNS = 200  # whose messages the rig holds. With all of them, it would be the slower side
SENTENCE = "The build passes on the branch, and the two slow tests now run in a few seconds each."


async def seed(world: World, runs: int, messages: int, channel: str = "") -> None:
    """All of it is from one member, and by default in the one channel that the measurements use."""
    place, member = (
        Place(account="default", channel=channel or world.general, guild=world.guild.id),
        Member(id=world.member, name="member"),
    )
    async with open_store(world.home / "data") as store:
        with store.transaction():
            parent = store.sessions.add(
                Session(key=channel_session_key("main", place, member), agent="main", place=place)
            )
            store.transcript.append(_make_entry(parent, member, number) for number in range(messages))
            for left in range(runs, 0, -1):
                _add_finished_run(store, parent, member, *_add_messages(world, place.channel, shown=left <= SHOWN_RUNS))


def _add_messages(world: World, channel: str, *, shown: bool) -> tuple[str, str]:
    """Return the ids of a request and its result. The bot looks for numeric ones, and erases what it does not find."""
    if not shown:
        return f"old{snowflake()}", ""
    author = world.state.users[world.member]
    asked, result = (world.state.add_post(channel, author, {"content": SENTENCE}, by_bot=False).id for _ in range(2))
    return asked, result


def _make_entry(session: Session, member: Member, number: int) -> TranscriptEntry:
    """Make a question in the channel or, for an odd number, its answer."""
    source = make_source("answer" if number % 2 else "request", f"turn{number}", member.id, session.place)
    return TranscriptEntry(
        session=session.key, run=None, message=Message("assistant" if number % 2 else "user"),
        parts=(Part(f"{number}: {SENTENCE}", (source,), reach="channel"),),
        origin=make_source("turn", f"turn{number // 2}", member.id, session.place),
    )  # fmt: skip


def _add_finished_run(store: Store, parent: Session, member: Member, asked: str, result: str) -> None:
    place, now = parent.place, time.time()
    store.read_markers.mark_seen(asked)
    request = store.requests.add(Request(place=place, member=member, message=asked))
    key = new_child_session_key("main", external=False)
    store.sessions.add(Session(key=key, agent="main", place=place, depth=1, owner=member.id, mode="run"))
    run = Run(
        kind=RunKind.BACKGROUND, request=request.id, session=key, requester_session=parent.key,
        controller_session=parent.key, agent="main", member=member.id, guild=place.guild, channel=place.channel,
        asked_in=place.channel, number=store.runs.next_number(place.channel), task="Check the build.",
        status=Status.DONE, result=SENTENCE, read_by_parent=True, reported_by=ReportedBy.PARENT,
        started_at=now, ended_at=now, sources=(make_source("request", asked, member.id, place),),
    )  # fmt: skip
    store.runs.add(run)
    store.transcript.add(TranscriptEntry.of_run(run, Message("user"), (Part(run.task, run.sources),)))
    store.transcript.add(TranscriptEntry.of_run(run, Message("assistant", run.result)))
    announce = Envelope(
        purpose=Purpose.RESULT, account=place.account, channel=place.channel, post=Post(run.result),
        sources=(run.answer_source,), session=key, run=run.id, message=result or None, sent_at=now,
    )  # fmt: skip
    store.posts.add(announce)


async def _list(bench: Bench) -> float:
    world = bench.world
    listing = await world.slash(world.member, world.general, "subagents list")
    await world.until(lambda: listing.text, what="the list")
    return time.monotonic() - listing.at


async def _kill(bench: Bench) -> float:
    world = bench.world
    await world.slash(world.member, world.general, "subagents spawn", agent="main", task="TASK-0-0")
    (call,) = await world.until(bench.children_at_the_model, what="a child at the model")
    await asyncio.sleep(0.1)
    kill = await world.slash(world.member, world.general, "subagents kill", target="last")
    return await world.until(lambda: call.aborted_at, what="the kill") - kill.at


async def _start(bench: Bench) -> float:
    await bench.world.crash()
    seconds = await bench.start()
    await bench.quiet()
    return seconds


async def _reply(bench: Bench) -> float:
    return await bench.ping(bench.world.general)


async def measure(runs: int, messages: int) -> tuple[Figures, Figures]:
    """Measure an empty home and a full one by turns, so that a change in the machine's load meets both."""
    async with bench_for("threadcrew") as empty, bench_for("threadcrew") as full:
        await seed(empty.world, 0, 0)
        await seed(full.world, runs, messages)
        figures: dict[Bench, Figures] = {empty: {}, full: {}}
        for bench in figures:
            bench.children_take(600)
        # Kills come before lists, so that the list is of a full page in both databases.
        for name, step in (("start_ms", _start), ("reply_ms", _reply), ("kill_ms", _kill), ("list_ms", _list)):
            times: dict[Bench, list[float]] = {empty: [], full: []}
            for _ in range(SAMPLES):
                for bench in figures:
                    times[bench].append(await step(bench))
                    await asyncio.sleep(0.2)
            for bench in figures:
                figures[bench][name] = median_ms(times[bench])
        return figures[empty], figures[full]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--messages", type=int, default=2000)
    options = parser.parse_args()
    empty, full = asyncio.run(measure(options.runs, options.messages))
    report({**vars(options), "empty": empty, "full": full, "ratio": {key: full[key] / empty[key] for key in empty}})


if __name__ == "__main__":
    main()
