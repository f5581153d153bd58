"""Runs a program with bounded time, memory and output, so that nothing of it outlives the call."""

import asyncio
import hashlib
import logging
import os
import sys
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from threadcrew.core.agent.tool_output import OutputExcerpt, format_saved_note, format_unsaved_note
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import KEPT_BYTES, ExecResult

from .reaper import KILLED

KILL_AFTER_OUTPUT_BYTES = 64 * 2**20
REAPER_COMMAND = (sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")))

_BOT_CGROUP = "bot"

log = logging.getLogger(__name__)


class OutputSpool:
    """Saves one long output beside a session's files, out of every patch and of an agent's shared `cwd`.

    The file is named for its content, so that a call in a loop repeats its result.
    """

    def __init__(self, folder: Path, shown: Path, max_bytes: float) -> None:
        """The oldest outputs are deleted when all take more than `max_bytes`, since no command can delete them."""
        self._draft, self._visible_folder = folder / f".{uuid.uuid4().hex}", shown
        self._max_bytes = max_bytes
        self._digest = hashlib.sha256()
        self._failure: str | None = None

    def add(self, chunk: bytes) -> None:
        if self._failure:
            return
        self._digest.update(chunk)
        try:
            self._draft.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._draft.open("ab") as file:
                file.write(chunk)
        except OSError as error:
            self._failure = error.strerror
            self.discard()

    def finish(self) -> str:
        """Give the file its final name, and return the path by which tools reach it."""
        name = f"{self._digest.hexdigest()[:10]}.txt"
        try:
            self._draft.replace(self._draft.with_name(name))
        except OSError as error:
            raise Refusal(f"{self._failure or error.strerror}.") from None
        with suppress(OSError):
            self._delete_oldest(name)
        return str(self._visible_folder / name)

    def discard(self) -> None:
        with suppress(OSError):
            self._draft.unlink()

    def _delete_oldest(self, newest: str) -> None:
        saved = {path: path.stat() for path in self._draft.parent.glob("*.txt")}
        excess = sum(found.st_size for found in saved.values()) - self._max_bytes
        for path in sorted(saved, key=lambda path: saved[path].st_mtime_ns):
            if excess > 0 and path.name != newest:
                excess -= saved[path].st_size
                path.unlink()


@dataclass(frozen=True, slots=True)
class ResourceLimits:
    """One program's limits in MiB, with 0 for none."""

    memory: int = 0
    disk: int = 0  # of files that are open but deleted, which no walk of a folder finds
    cgroup: Path | None = None


NO_LIMITS = ResourceLimits()


def minimal_environment(*inherited: str) -> dict[str, str]:
    """Return an environment with only the named variables of ours, since any other may be a secret."""
    return {"LANG": "C.UTF-8", "TERM": "dumb"} | {name: os.environ[name] for name in inherited if name in os.environ}


async def run_program(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    timeout: float,
    cwd: Path | str = "/",
    keep: int = KEPT_BYTES,
    spool: OutputSpool | None = None,
    pass_fds: Sequence[int] = (),
    limits: ResourceLimits = NO_LIMITS,
    stop: asyncio.Event | None = None,
) -> ExecResult:
    """Run a program under the reaper, and return its exit code and output.

    Output over `keep` bytes is cut to an excerpt, and goes whole to `spool`. Setting `stop` or cancelling ends the
    program and all its descendants.
    """
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *REAPER_COMMAND, *argv, stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, env=env, cwd=cwd,
            start_new_session=True, pass_fds=pass_fds,
        )  # fmt: skip
    except (OSError, ValueError) as error:
        raise Refusal(f"The command could not start: {getattr(error, 'strerror', error)}.") from None
    assert process.stdin and process.stdout
    output = _SpooledExcerpt(keep, spool)
    lifeline, stopping = process.stdin, asyncio.create_task((stop or asyncio.Event()).wait())
    stopping.add_done_callback(lambda _: lifeline.close())
    try:
        lifeline.write(os.fsencode(f"{limits.memory} {limits.disk} {limits.cgroup or ''}\n"))
        async with asyncio.timeout(timeout):
            while chunk := await process.stdout.read(2**16):
                output.add(chunk)
                if output.total > KILL_AFTER_OUTPUT_BYTES:
                    return ExecResult(
                        KILLED, f"{output.finish()}\n[Stopped after {KILL_AFTER_OUTPUT_BYTES // 2**20} MiB of output.]"
                    )
            return ExecResult(await process.wait(), output.finish())
    except TimeoutError:
        return ExecResult(None, output.finish())
    finally:
        lifeline.close()
        stopping.cancel()
        if spool:
            spool.discard()
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while await process.stdout.read(2**16):
                    pass
                await process.wait()


class _SpooledExcerpt(OutputExcerpt):
    """An excerpt whose output also goes to the spool, from the moment that it is too long to be shown whole."""

    def __init__(self, size: int, spool: OutputSpool | None) -> None:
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


@cache
def find_delegated_cgroup() -> Path | None:
    """Return the control group, if any, in which each command can have one of its own.

    It moves this process a level down, so the first call must come before we start any other process.
    """
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                return prepare_cgroup(Path("/sys/fs/cgroup", line.removeprefix("0::/")))
    return None


def prepare_cgroup(group: Path) -> Path | None:
    """Make `group` ready to limit the memory of groups below it.

    Returns None unless it was delegated to this process alone.
    """
    try:
        ours = _is_delegated(group) and (group / "cgroup.procs").read_text().split() == [str(os.getpid())]
        if not (ours and "memory" in (group / "cgroup.controllers").read_text().split()):
            return None
        # A group that limits those below it may hold no process itself.
        (group / _BOT_CGROUP).mkdir(exist_ok=True)
        (group / _BOT_CGROUP / "cgroup.procs").write_text(str(os.getpid()))
        (group / "cgroup.subtree_control").write_text("+memory")
    except OSError as error:
        log.warning("The cgroup %s cannot be used (%s), so commands' memory is watched instead", group, error.strerror)
        return None
    return group


def _is_delegated(group: Path) -> bool:
    """Whether systemd has marked the group, as it does for a unit that has `Delegate=`.

    Being able to write to a group does not make it ours.
    """
    if sys.platform == "linux":
        for mark in ("user.delegate", "trusted.delegate"):
            with suppress(OSError):
                return os.getxattr(group, mark) == b"1"
    return False
