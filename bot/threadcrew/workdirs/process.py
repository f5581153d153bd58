"""Running a program with bounded time and output, so that nothing of it outlives the call."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from threadcrew.core.errors import Refusal
from threadcrew.core.workdir import Executed

from .reaper import KILLED

KEPT_BYTES = 48_000  # with a note or two, still under the cut that every tool's output gets
ENDLESS_BYTES = 64 * 2**20
REAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")))


@dataclass(frozen=True, slots=True)
class Limits:
    """MiB, with 0 for no limit."""

    memory: int = 0
    disk: int = 0  # of files that are open but deleted, which no walk of a folder finds
    cgroup: Path | None = None


NO_LIMITS = Limits()


def environment(*inherited: str) -> dict[str, str]:
    """The named variables of ours and no others, since any other may be a secret."""
    return {"LANG": "C.UTF-8", "TERM": "dumb"} | {name: os.environ[name] for name in inherited if name in os.environ}


async def run(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    cwd: Path | str = "/",
    keep: int = KEPT_BYTES,
    limits: Limits = NO_LIMITS,
    stop: asyncio.Event | None = None,
) -> Executed:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *REAPER, *argv, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, env=env, cwd=cwd,
            start_new_session=True,
        )  # fmt: skip
    except (OSError, ValueError) as error:
        raise Refusal(f"The command could not start: {getattr(error, 'strerror', error)}.") from None
    assert process.stdin and process.stdout
    output = _Excerpt(keep)
    lifeline, stopping = process.stdin, asyncio.create_task((stop or asyncio.Event()).wait())
    stopping.add_done_callback(lambda _: lifeline.close())
    try:
        lifeline.write(os.fsencode(f"{limits.memory} {limits.disk} {limits.cgroup or ''}\n"))
        async with asyncio.timeout(timeout):
            while chunk := await process.stdout.read(2**16):
                output.add(chunk)
                if output.total > ENDLESS_BYTES:
                    return Executed(KILLED, f"{output}\n[Stopped after {ENDLESS_BYTES // 2**20} MiB of output.]")
            return Executed(await process.wait(), str(output))
    except TimeoutError:
        return Executed(None, str(output))
    finally:
        lifeline.close()
        stopping.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while await process.stdout.read(2**16):
                    pass
                await process.wait()


class _Excerpt:
    """The start of some output, and more of its end, where errors and summaries are."""

    def __init__(self, size: int) -> None:
        self._size, self._head = size, size // 4
        self._kept = bytearray()
        self.total = 0

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self._kept += chunk
        if (excess := len(self._kept) - self._size) > 0:
            del self._kept[self._head : self._head + excess]

    def __str__(self) -> str:
        left_out = self.total - len(self._kept)
        gap = f"\n[{left_out} bytes left out]\n".encode() if left_out else b""
        return (self._kept[: self._head] + gap + self._kept[self._head :]).decode(errors="replace")
