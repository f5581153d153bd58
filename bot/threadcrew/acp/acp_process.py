"""Starts and stops the process of an external agent, and carries lines of JSON to and from it."""

import asyncio
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.agents import AcpLaunch
from threadcrew.core.errors import RunFailed
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import N_, _, join
from threadcrew.workdirs.process import REAPER_COMMAND, minimal_environment

KNOWN_COMMANDS = {
    "claude": ("claude-agent-acp",),
    "codex": ("codex-acp",),
    "gemini": ("gemini", "--acp"),
    "opencode": ("opencode", "acp"),
    "qwen": ("qwen", "--acp"),
}
_PRODUCT_NAMES = {"claude-code": "claude", "gemini-cli": "gemini", "qwen-code": "qwen"}

MAX_LINE_BYTES = 16 * 2**20
# Wrappers print banners, so a few lines that are not messages pass, if a message soon follows.
MAX_STRAY_LINES = 50
STRAY_SECONDS = 10
NOT_THE_PROTOCOL = N_("The external agent wrote something that is not the Agent Client Protocol.")
_OUTPUT_TAIL_BYTES = 2000
_SAVE_SECONDS = 1
_EXIT_SECONDS = 2


def launch_command(launch: AcpLaunch) -> tuple[str, ...]:
    """Return the command line that starts an agent, or raise `ConfigError` for an unknown one."""
    if launch.command:
        return (launch.command, *launch.args)
    name = "-".join((launch.agent or "").lower().split())
    if command := KNOWN_COMMANDS.get(_PRODUCT_NAMES.get(name, name)):
        return (*command, *launch.args)
    raise ConfigError(
        f'runtime.acp.agent: "{launch.agent}" is not a known program. '
        f"Choose from {', '.join(KNOWN_COMMANDS)}, or give runtime.acp.command."
    )


class AcpFailed(RunFailed):
    """The external agent cannot go on.

    `detail` is in the agent's own words, which may quote a provider, and is for the operator alone.
    """

    def __init__(self, what: str, detail: str = "") -> None:
        super().__init__(what)
        self.detail = detail


class AcpProcess:
    """An agent's process tree, used as the transport of the SDK's connection.

    The SDK's own transport waits for ever on garbage, and outlives a crash.
    """

    def __init__(self, launch: AcpLaunch) -> None:
        self._argv = launch_command(launch)
        self._configured_env = {name: value.get_secret_value() for name, value in launch.env.items()}
        self._process: asyncio.subprocess.Process | None = None
        self._input: asyncio.WriteTransport | None = None
        self._stderr_reader: asyncio.Task[None] | None = None
        self._output_tail = b""
        self._stray_lines = 0
        self._disconnect_reason = NOT_THE_PROTOCOL
        self._killed = asyncio.Event()

    async def start(self, cwd: Path) -> None:
        """Start the agent in `cwd`, with only a few of the bot's environment variables."""
        env = minimal_environment("PATH", "HOME", "USER") | self._configured_env
        if not (program := shutil.which(self._argv[0], path=env.get("PATH"))):
            name = inline_code(Path(self._argv[0]).name)
            raise AcpFailed(
                _(
                    "The external agent cannot start: its command {name} was not found, or is not executable.",
                    name=name,
                ),
                self._argv[0] if os.sep in self._argv[0] else "",
            )
        theirs, ours = os.pipe()
        # The reaper keeps standard input as its lifeline, so a shell gives the agent another.
        shell = ("/bin/sh", "-c", f'exec "$@" </dev/fd/{theirs}', "sh", str(Path(program).absolute()))
        pipe = asyncio.subprocess.PIPE
        try:
            self._input, __ = await asyncio.get_running_loop().connect_write_pipe(
                asyncio.Protocol, os.fdopen(ours, "wb", buffering=0)
            )
            self._process = await asyncio.create_subprocess_exec(
                *REAPER_COMMAND, *shell, *self._argv[1:], stdin=pipe, stdout=pipe, stderr=pipe, pass_fds=[theirs],
                env=env, cwd=cwd, start_new_session=True, limit=MAX_LINE_BYTES,
            )  # fmt: skip
        except (OSError, ValueError) as error:
            raise AcpFailed(
                _("The external agent cannot start: {why}.", why=getattr(error, "strerror", error)), str(error)
            ) from None
        finally:
            os.close(theirs)
        assert self._process.stdin and self._process.stderr
        self._process.stdin.write(b"\n")
        self._stderr_reader = asyncio.create_task(self._read_stderr(self._process.stderr), name="agent stderr")

    def make_error(self, what: str = "", detail: str = "") -> AcpFailed:
        """Build an `AcpFailed` that quotes the agent's last output, with its secrets hidden.

        Without `what`, it says why the connection was lost.
        """
        detail = self.hide_secrets(f"{detail}\n{self._output_tail.decode(errors='replace')}".strip())
        return AcpFailed(what or self._disconnect_reason, detail[: 2 * _OUTPUT_TAIL_BYTES])

    def hide_secrets(self, text: str) -> str:
        for name, value in self._configured_env.items():
            if len(value) >= 8:
                text = text.replace(value, f"${name}")
        return text

    async def send(self, message: dict[str, Any]) -> None:
        if self._input and not self._input.is_closing():
            self._input.write(json.dumps(message, default=str).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        """Return the next JSON-RPC message, or None once the agent has exited or writes only garbage."""
        assert self._process and self._process.stdout
        with suppress(TimeoutError, ValueError):  # the latter is a line past the limit
            async with asyncio.timeout(None) as deadline:
                while line := await self._process.stdout.readline():
                    if message := _parse_message(line):
                        return message
                    self._append_output(line)
                    self._stray_lines += bool(line.strip())
                    if self._stray_lines > MAX_STRAY_LINES:
                        return None
                    if line.strip() and deadline.when() is None:
                        deadline.reschedule(asyncio.get_running_loop().time() + STRAY_SECONDS)
            exited = _("The external agent exited with code {code}.", code=await self._process.wait())
            self._disconnect_reason = join(" ", [NOT_THE_PROTOCOL, exited]) if deadline.when() else exited
        return None

    async def close(self) -> None:
        """Close the agent's standard input, which asks it to exit."""
        if self._input and not self._input.is_closing():
            self._input.abort()

    async def wait_for_save(self) -> None:
        """Give the agent a moment to save its session, unless it was killed.

        Qwen Code saves its session after it has answered, and drops what is unsaved when its input ends.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(_SAVE_SECONDS):
                await self._killed.wait()

    def kill(self) -> None:
        """Kill the whole process tree, by closing the reaper's standard input."""
        self._killed.set()
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def shut_down(self) -> None:
        """Ask the agent to exit, kill it if it does not, and return once all its processes are gone."""
        await self.close()
        try:
            await self._wait_for_exit()
        finally:
            self.kill()
        await self._wait_for_exit()
        if self._stderr_reader:
            self._stderr_reader.cancel()

    async def _wait_for_exit(self) -> None:
        if self._process and self._process.stdout:
            with suppress(TimeoutError):
                async with asyncio.timeout(_EXIT_SECONDS):
                    while await self._process.stdout.read(2**16):
                        pass
                    await self._process.wait()

    async def _read_stderr(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(2**16):
            self._append_output(chunk)

    def _append_output(self, words: bytes) -> None:
        self._output_tail = (self._output_tail + words)[-_OUTPUT_TAIL_BYTES:]


def _parse_message(line: bytes) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
            return message
    return None
