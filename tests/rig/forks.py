"""Starts the bot as a fork of a process that has done its imports, which are most of a start's cost."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path


class ForkedProcess:
    """As much of `asyncio.subprocess.Process` as tests use."""

    def __init__(self, pid: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.pid, self.returncode = pid, None
        self._exit = asyncio.create_task(self._read_exit_code(reader, writer))

    async def _read_exit_code(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> int:
        self.returncode = int(await reader.readline())
        writer.close()
        return self.returncode

    async def wait(self) -> int:
        return await asyncio.shield(self._exit)

    def send_signal(self, number: int) -> None:
        if self.returncode is not None:
            raise ProcessLookupError
        os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


class Forks:
    """Runs `fork_server.py` with this environment, from the first start until `close`."""

    def __init__(self, env: dict[str, str]) -> None:
        self._env, self._server = env, None

    def has_environment(self, env: dict[str, str]) -> bool:
        """Libraries read the environment as they are imported, so a fork would miss a change to it."""
        return {name for name, _ in self._env.items() ^ env.items()} <= {"PYTEST_CURRENT_TEST"}

    async def start(self, arguments: list[str], cwd: Path, env: dict[str, str], log: Path) -> ForkedProcess:
        if not self._server:
            self._start_server()
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._starts, [b"."], [theirs.fileno()])
        reader, writer = await asyncio.open_connection(sock=ours)
        writer.write(json.dumps({"arguments": arguments, "cwd": str(cwd), "env": env, "log": str(log)}).encode())
        writer.write(b"\n")
        pid = await reader.readline()
        assert pid, "the bot cannot be imported"
        return ForkedProcess(int(pid), reader, writer)

    def _start_server(self) -> None:
        self._starts, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
            self._server = subprocess.Popen(command, env=self._env, stdin=theirs, stdout=subprocess.DEVNULL)

    def close(self) -> None:
        if self._server:
            self._starts.close()
            self._server.wait()
