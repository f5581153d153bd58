"""Loads in which one party would take all of something shared. They run under the default limits."""

import asyncio
import shutil

from tests.rig import Gate
from tests.rig.guild import Guild
from tests.rig.hooks import Hooks
from threadcrew.core.files.disk import MIN_FREE_BYTES

from .machine import small_disk
from .siege import Press, Siege

MIB = 2**20
DESK_PRICE = {"cost": {"input": 0.01, "output": 1000, "cacheRead": 0, "cacheWrite": 0}, "maxTokens": 300}


def _add_help_desk(siege: Siege, guild: Guild, agent: str) -> str:
    """A forum in which the agent answers every new post."""
    crew, forum = siege.crew, guild.add_forum(agent)
    channels = crew.discord["guilds"][guild.id].setdefault("channels", {"*": {}})
    channels[forum] = {"helpdesk": {"escalateTo": guild.add_role(f"{agent} helpers", [])}}
    match = {"channel": "discord", "peer": {"kind": "channel", "id": forum}}
    crew.config.setdefault("bindings", []).append({"agentId": agent, "match": match})
    return forum


def _open_post(siege: Siege, guild: Guild, forum: str, member: str) -> str:
    crew, post = siege.crew, guild.add_thread(forum, "help", member)
    crew.gateway.dispatch("THREAD_CREATE", crew.state.channel(post) | {"newly_created": True})
    crew.say(member, post, "it does not work", id=post)
    return post


async def logs(siege: Siege) -> Press:
    """A member brings 150 log files, of 7 KB each, to turns in the bystander's channel."""
    crew, member = siege.crew, siege.member()

    async def press() -> None:
        for number in range(15):
            line = "worker {}.{} finished the job after a retry\n"
            files = {f"{number}-{n}.log": line.format(number, n).encode() * 175 for n in range(10)}
            crew.ask(member, crew.general, f"LOGS-{number}.", files=files)
            await crew.sees(f"LOGS-{number}. are read", crew.general)
            await asyncio.sleep(0.5)

    return press


async def posts(siege: Siege) -> Press:
    """A member opens 18 posts at a help desk, whose answers never end."""
    crew, member = siege.crew, siege.member()
    siege.agent("ponderer", Gate("never"))
    forum = _add_help_desk(siege, crew.guild, "ponderer")

    async def press() -> None:
        for _ in range(18):
            _open_post(siege, crew.guild, forum, member)
        await crew.calls("ponderer", 8)

    return press


async def builds(siege: Siege) -> Press:
    """A webhook reports 40 builds at once, whose runs never end."""
    crew, room = siege.crew, siege.room()
    crew.config["hooks"] = (hooks := Hooks()).config
    siege.agent("builder", Gate("never"))

    async def press() -> None:
        calls = (hooks.agent(message=f"build {n} failed", agentId="builder", to=f"channel:{room}") for n in range(40))
        siege.figures["builds_taken"] = sum(status < 300 for status, _ in await asyncio.gather(*calls))
        await crew.calls("builder", 4)

    return press


async def desk(siege: Siege) -> Press:
    """Five accounts open posts at a help desk, at 30 cents an answer, until it stops answering."""
    crew, members = siege.crew, [siege.member() for _ in range(5)]
    siege.agent("clerk", lambda _: "Try again.", model=DESK_PRICE)
    siege.play("clerk", lambda _: "Try again.", lambda _: 300)
    forum = _add_help_desk(siege, crew.guild, "clerk")

    async def press() -> None:
        for _ in range(18):
            for member in members:
                _open_post(siege, crew.guild, forum, member)
            await asyncio.sleep(0.4)
        await siege.ended("clerk")
        siege.figures["desk_usd"] = siege.billed["clerk", "usd"]
        assert len(crew.model.of("clerk")) < 18 * len(members), "the desk never stopped"

    return press


async def uploads(siege: Siege) -> Press:
    """A member sends three messages with 50 MiB of attachments each, to a disk with 80 MiB above its floor."""
    crew, member, room = siege.crew, siege.member(), siege.room()
    data = siege.cleanup.enter_context(small_disk(crew.home / "data", 280))
    siege.agent("archivist", lambda _: "FILED")
    log = b"2027-01-04 worker finished the job\n" * (10 * MIB // 35)

    async def press() -> None:
        for count in (1, 2, 3):
            crew.say(member, room, "@archivist go", files={f"{n}.log": log for n in range(5)})
            await siege.ended("archivist", count)
            assert shutil.disk_usage(data).free >= MIN_FREE_BYTES, "the floor was passed"
        await crew.sees("idle working files", room)

    return press


async def memories(siege: Siege) -> Press:
    """Five members save 90 long memories for the bystander's channel, in a server of 100 channels and 250 roles."""
    crew, members = siege.crew, [siege.member() for _ in range(5)]
    for number in range(250):
        crew.guild.add_role(f"role-{number}", [])
    for _ in range(100):
        siege.room()

    async def press() -> None:
        for number in range(18):
            for member in members:
                text = f"junk {number} of {member} " + "and more " * 50
                await crew.command(member, crew.general, "memory add", text=text, scope="channel")

    return press


async def raid(siege: Siege) -> Press:
    """In another server, 50 accounts open 500 posts at a help desk, and its moderator pauses the crew."""
    crew = siege.crew
    channel, moderator, members = siege.server(50)
    guild = crew.state.guilds[crew.state.channel(channel)["guild_id"]]
    log = guild.add_channel("log")
    siege.agent("greeter", Gate("never"))
    forum = _add_help_desk(siege, guild, "greeter")

    async def press() -> None:
        await crew.command(moderator, log, "crew log")
        for member in members * 10:
            _open_post(siege, guild, forum, member)
            await asyncio.sleep(0.01)
        await crew.until(
            lambda: crew.query("SELECT count(*) FROM runs WHERE agent = 'greeter'") == [(500,)], what="the raid"
        )
        before, cpu = len(crew.shown("", log)), siege.measure_cpu()
        await crew.command(moderator, channel, "crew pause")
        await siege.ended("greeter")
        siege.figures["pause_cpu_s"] = siege.measure_cpu() - cpu
        await asyncio.sleep(3)
        lines = siege.figures["log_lines"] = len(crew.shown("", log)) - before
        assert lines == 1, "one act was not one line"

    return press


LOADS = (logs, posts, builds, desk, uploads, memories, raid)
