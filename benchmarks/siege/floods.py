"""Loads on the event loop and on the outbox."""

import asyncio
import time

from tests.rig import Gate, Stream, Tool, spawn, steps

from ..history import seed
from .siege import Press, Siege


async def stops(siege: Siege) -> Press:
    """A member types `/stop` 100 times in the bystander's channel."""
    crew, member = siege.crew, siege.member()

    async def press() -> None:
        for _ in range(100):
            crew.say(member, crew.general, "/stop")
            await asyncio.sleep(0.02)
        await asyncio.sleep(4)

    return press


async def answers(siege: Siege) -> Press:
    """A member asks for 20 long answers in the bystander's channel, and is blocked six seconds later."""
    crew, member = siege.crew, siege.member()

    async def press() -> None:
        for _ in range(20):
            crew.ask(member, crew.general, "RAMBLE")
        await asyncio.sleep(6)
        await crew.command(crew.moderator, crew.staff, "crew block", member=member)
        blocked = time.monotonic()
        await asyncio.sleep(6)
        late = siege.figures["posts_after_block"] = sum(post.at > blocked for post in crew.shown("word", crew.general))
        assert late <= 1, "more than the post under way went out after the block"

    return press


async def reply(siege: Siege) -> Press:
    """Two replies of two million characters: one in a piece, and one streamed."""
    crew, member, room = siege.crew, siege.member(), siege.room()
    page = (
        "A line with **bold**, `code`, <@1> and a [link](https://example.org).\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n"
    )
    text = page * (2_000_000 // len(page))
    pieces = [text[start : start + 500] for start in range(0, len(text), 500)]
    roomy = {"contextWindow": 4_000_000, "maxTokens": 1_000_000}
    siege.agent("novelist", lambda prompt: Stream(*pieces).end() if "streamed" in prompt.said else text, model=roomy)

    async def press() -> None:
        for count, how in enumerate(("whole", "streamed"), 1):
            crew.say(member, room, f"@novelist {how}")
            await siege.ended("novelist", count)
        await crew.until(lambda: sum(bool(post.files) for post in crew.state.history[room]) == 2, what="both replies")

    return press


async def calls(siege: Siege) -> Press:
    """One reply makes 150 tool calls, which each read 49 KB."""
    member, room = siege.member(), siege.room()
    reads = [Tool("read", {"path": "workspace/f.txt", "limit": 1000 + n}) for n in range(150)]
    siege.agent("reader", steps(reads, "READ"))
    (siege.crew.workspace("reader") / "f.txt").write_text(("y" * 69 + "\n") * 700)

    async def press() -> None:
        siege.crew.say(member, room, "@reader go")
        await siege.ended("reader")

    return press


async def forget(siege: Siege) -> Press:
    """A member with 10,000 runs is forgotten."""
    crew, room = siege.crew, siege.room()
    await seed(crew, 10_000, 0, room)

    async def press() -> None:
        asked = crew.say(crew.member, room, "/crew forget")
        siege.figures["forget_s"] = (await crew.sees("Erased", room, timeout=60)).at - asked.at

    return press


async def crowd(siege: Siege) -> Press:
    """Another server's moderator kills 200 runs at once."""
    crew = siege.crew
    channel, moderator, members = siege.server(40)
    children = [spawn(f"part {number}", "idler") for number in range(4)]
    siege.agent("foreman", steps(children, Gate("never")))
    siege.agent("idler", Gate("never"))

    async def press() -> None:
        for member in members:
            crew.say(member, channel, "@foreman go")
            await asyncio.sleep(0.1)
        running = [call for call in (*await crew.calls("foreman", 80), *await crew.calls("idler", 160)) if call.open]
        kill = await crew.command(moderator, channel, "subagents kill", target="all", scope="server")
        await crew.until(lambda: all(call.aborted_at for call in running), what="200 closed connections")
        siege.figures["kill_of_200_ms"] = (max(call.aborted_at for call in running) - kill.at) * 1000
        await siege.ended("idler", 160)

    return press


LOADS = (stops, answers, reply, calls, forget, crowd)
