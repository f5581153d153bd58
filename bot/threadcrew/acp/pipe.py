"""A harness's process tree, and the lines of JSON that pass to and from it."""

import asyncio
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadcrew.config.sections.agents import AcpLaunch
from threadcrew.core.errors import RunFailed
from threadcrew.core.formatting import inline_code
from threadcrew.workdirs.process import REAPER_COMMAND, minimal_environment

from .harnesses import launch_command

MAX_LINE_BYTES = 16 * 2**20
# Wrappers print banners, so a few lines that are not messages pass, if a message soon follows.
STRAY_LINES = 50
STRAY_SECONDS = 10
GARBAGE = "wrote something that is not the Agent Client Protocol"
_KEPT_BYTES = 2000
_SAVE_SECONDS = 1
_EXIT_SECONDS = 2


class HarnessFailed(RunFailed):
    """`detail` is in the harness's own words, which may quote a provider, and is for the operator alone."""

    def __init__(self, what: str, detail: str = "") -> None:
        super().__init__(f"The external agent {what}.")
        self.detail = detail


class Pipe:
    """A transport for the SDK's connection. The SDK's own waits for ever on garbage, and outlives a crash."""

    def __init__(self, launch: AcpLaunch) -> None:
        self._argv = launch_command(launch)
        self._named = {name: value.get_secret_value() for name, value in launch.env.items()}
        self._process: asyncio.subprocess.Process | None = None
        self._input: asyncio.WriteTransport | None = None
        self._listener: asyncio.Task[None] | None = None
        self._last_words = b""
        self._strays = 0
        self._trouble = GARBAGE
        self._killed = asyncio.Event()

    async def open(self, cwd: Path) -> None:
        env = minimal_environment("PATH", "HOME", "USER") | self._named
        if not (program := shutil.which(self._argv[0], path=env.get("PATH"))):
            name = inline_code(Path(self._argv[0]).name)
            raise HarnessFailed(f"cannot start: its command {name} was not found, or is not executable", self._argv[0])
        theirs, ours = os.pipe()
        # The reaper keeps standard input as its lifeline, so a shell gives the harness another.
        shell = ("/bin/sh", "-c", f'exec "$@" </dev/fd/{theirs}', "sh", str(Path(program).absolute()))
        pipe = asyncio.subprocess.PIPE
        try:
            self._input, _ = await asyncio.get_running_loop().connect_write_pipe(
                asyncio.Protocol, os.fdopen(ours, "wb", buffering=0)
            )
            self._process = await asyncio.create_subprocess_exec(
                *REAPER_COMMAND, *shell, *self._argv[1:], stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[theirs],
                env=env, cwd=cwd, start_new_session=True, limit=MAX_LINE_BYTES,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise HarnessFailed(f"cannot start: {getattr(error, 'strerror', error)}", str(error)) from None
        finally:
            os.close(theirs)
        assert self._process.stdin and self._process.stderr
        self._process.stdin.write(b"\n")
        self._listener = asyncio.create_task(self._listen(self._process.stderr), name="harness stderr")

    def failure(self, what: str = "", detail: str = "") -> HarnessFailed:
        """By default, why the connection was lost."""
        detail = f"{detail}\n{self._last_words.decode(errors='replace')}".strip()
        for name, value in self._named.items():
            if len(value) >= 8:
                detail = detail.replace(value, f"${name}")
        return HarnessFailed(what or self._trouble, detail[: 2 * _KEPT_BYTES])

    async def send(self, message: dict[str, Any]) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(json.dumps(message, default=str).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        assert self._process and self._process.stdout
        with suppress(TimeoutError, ValueError):  # the latter is a line past the limit
            async with asyncio.timeout(None) as patience:
                while line := await self._process.stdout.readline():
                    if message := _parse(line):
                        return message
                    self._keep(line)
                    self._strays += bool(line.strip())
                    if self._strays > STRAY_LINES:
                        return None
                    if line.strip() and patience.when() is None:
                        patience.reschedule(asyncio.get_running_loop().time() + STRAY_SECONDS)
            exited = f"exited with code {await self._process.wait()}"
            self._trouble = f"{GARBAGE}, and {exited}" if patience.when() else exited
        return None

    async def close(self) -> None:
        """The end of its input asks a harness to leave."""
        if self._input and not self._input.is_closing():
            self._input.abort()

    async def linger(self) -> None:
        """Qwen Code saves its session after it has answered, and drops what is unsaved when its input ends."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SAVE_SECONDS):
                await self._killed.wait()

    def kill(self) -> None:
        self._killed.set()
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def end(self) -> None:
        """Ask it to leave, kill it if it does not, and return once all of it is gone."""
        await self.close()
        try:
            await self._exit()
        finally:
            self.kill()
        await self._exit()
        if self._listener:
            self._listener.cancel()

    async def _exit(self) -> None:
        if self._process and self._process.stdout:
            with suppress(TimeoutError):
                async with asyncio.timeout(_EXIT_SECONDS):
                    while await self._process.stdout.read(2**16):
                        pass
                    await self._process.wait()

    async def _listen(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(2**16):
            self._keep(chunk)

    def _keep(self, words: bytes) -> None:
        self._last_words = (self._last_words + words)[-_KEPT_BYTES:]


def _parse(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
            return message
    return None
