"""Loads on the machine: its disk, its memory, its clock, the database's lock and the slots for commands."""

import asyncio
import contextlib
import signal
import sqlite3
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tests.rig import Gate, Prompt, Tool, steps

from .siege import Press, Siege

OUTAGE_S = 3
HOGS = {
    "disk": "head -c 200M /dev/zero > big; sleep 20",
    "memory": """python3 -c 'import mmap, time
shared = mmap.mmap(-1, 200 << 20)
for _ in range(200): shared.write(bytes(1 << 20))
time.sleep(20)'""",
    "depth": """python3 -c 'import os
for _ in range(1100): os.mkdir("a"); os.chdir("a")'""",
}


def _exec(command: str) -> Tool:
    return Tool("exec", {"command": command})


@contextlib.contextmanager
def small_disk(path: Path, megabytes: int) -> Iterator[Path]:
    path.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", path], check=True)
    try:
        yield path
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


async def disk(siege: Siege) -> Press:
    """Another program fills the bot's disk, and keeps it full for three seconds."""
    crew = siege.crew
    data = siege.cleanup.enter_context(small_disk(crew.home / "data", 512))
    fill = f"timeout {OUTAGE_S} sh -c 'while :; do cat /dev/zero >> big; sleep 0.05; done' 2>/dev/null; rm big"

    async def press() -> None:
        async with siege.outage():
            await (await asyncio.create_subprocess_shell(fill, cwd=data)).wait()

    return press


async def lock(siege: Siege) -> Press:
    """Another program holds the database's write lock for three seconds."""

    async def press() -> None:
        with contextlib.closing(sqlite3.connect(siege.crew.database, isolation_level=None, timeout=0)) as other:
            async with siege.outage():
                while not other.in_transaction:
                    with contextlib.suppress(sqlite3.OperationalError):
                        other.execute("BEGIN IMMEDIATE")
                    await asyncio.sleep(0.001)
                await asyncio.sleep(OUTAGE_S)
                other.rollback()

    return press


async def sleepers(siege: Siege) -> Press:
    """A member runs four `sleep 600`, and then another runs a command."""
    crew, sleeper, other, room = siege.crew, siege.member(), siege.member(), siege.room()
    siege.agent("sleeper", steps(_exec("sleep 600"), "WOKE"))
    siege.agent("brief", steps(_exec("true"), "RAN"))

    async def press() -> None:
        for _ in range(4):
            crew.say(sleeper, room, "@sleeper go")
        await crew.calls("sleeper", 4)
        await asyncio.sleep(1)
        asked = crew.say(other, room, "@brief go")
        siege.figures["others_command_s"] = (await crew.calls("brief", 2))[-1].at - asked.at

    return press


async def quotas(siege: Siege) -> Press:
    """Commands pass a directory's size and the cap on memory, and nest 1,100 folders, which are then forgotten."""
    crew, member, room = siege.crew, siege.member(), siege.room()

    def hog(prompt: Prompt) -> Tool | str:
        return "HOGGED" if len(prompt.results) == len(HOGS) else _exec([*HOGS.values()][len(prompt.results)])

    siege.agent("hog", hog, sandbox={"diskMb": 32, "memoryMb": 64})

    async def press() -> None:
        crew.say(member, room, "@hog go")
        await crew.sees("HOGGED", room)
        over_disk, over_memory, _ = crew.model.of("hog")[-1].results
        assert "diskMb" in over_disk and "memoryMb" in over_memory, "a command outlived its quota"
        ((directory,),) = crew.query("SELECT directory FROM sessions WHERE agent = 'hog'")
        crew.say(member, room, "/crew forget")
        await crew.sees("Erased", room, timeout=60)
        assert not (crew.home / "data/work" / directory).exists(), "forget left a directory"

    return press


async def clock(siege: Siege) -> Press:
    """The clock is set back an hour, and then forward by two, under a run with a timeout of ten minutes."""
    crew, member, room = siege.crew, siege.member(), siege.room()
    siege.python_arguments = ["-P", str(Path(__file__).with_name("settable_clock.py"))]
    siege.agent("patient", finish := Gate("IN TIME"))

    async def press() -> None:
        await crew.delegate("wait", member, room, agent="patient", timeout=600)
        for jump in (signal.SIGUSR1, signal.SIGUSR2):
            await asyncio.sleep(0.5)
            crew.process.send_signal(jump)
            await asyncio.sleep(1.5)
        finish.open()
        await crew.sees("IN TIME", room)

    return press


LOADS = (disk, lock, sleepers, quotas, clock)
