"""Running a program with bounded time and output, so that nothing of it outlives the call."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from threadcrew.core.agent.tool_output import OutputExcerpt, format_saved_note, format_unsaved_note
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import KEPT_BYTES, ExecResult

from .outputs import Spool
from .reaper import KILLED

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
    spool: Spool | None = None,
    lend: Sequence[int] = (),
    limits: Limits = NO_LIMITS,
    stop: asyncio.Event | None = None,
) -> ExecResult:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *REAPER, *argv, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, env=env, cwd=cwd,
            start_new_session=True, pass_fds=lend,
        )  # fmt: skip
    except (OSError, ValueError) as error:
        raise Refusal(f"The command could not start: {getattr(error, 'strerror', error)}.") from None
    assert process.stdin and process.stdout
    output = _Output(keep, spool)
    lifeline, stopping = process.stdin, asyncio.create_task((stop or asyncio.Event()).wait())
    stopping.add_done_callback(lambda _: lifeline.close())
    try:
        lifeline.write(os.fsencode(f"{limits.memory} {limits.disk} {limits.cgroup or ''}\n"))
        async with asyncio.timeout(timeout):
            while chunk := await process.stdout.read(2**16):
                output.add(chunk)
                if output.total > ENDLESS_BYTES:
                    return ExecResult(
                        KILLED, f"{output.finish()}\n[Stopped after {ENDLESS_BYTES // 2**20} MiB of output.]"
                    )
            return ExecResult(await process.wait(), output.finish())
    except TimeoutError:
        return ExecResult(None, output.finish())
    finally:
        lifeline.close()
        stopping.cancel()
        if spool:
            spool.discard()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(2):
                while await process.stdout.read(2**16):
                    pass
                await process.wait()


class _Output(OutputExcerpt):
    """Goes to the spool too, from the moment that it is too long to be shown whole."""

    def __init__(self, size: int, spool: Spool | None) -> None:
        super().__init__(size)
        self._spool = spool

    def add(self, chunk: bytes) -> None:
        if self._spool and self.total + len(chunk) > self.size:
            self._spool.add(chunk if self.total > self.size else bytes(self.kept) + chunk)
        super().add(chunk)

    def finish(self) -> str:
        try:
            return self.text(format_saved_note(self._spool.finish()) if self._spool and self.total > self.size else "")
        except Refusal as refusal:
            return self.text(format_unsaved_note(refusal))
