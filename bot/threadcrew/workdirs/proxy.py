"""The HTTP proxy that is one command's only way out of its sandbox."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Self

from threadcrew.core.errors import Forbidden

from . import hosts

CONNECTIONS = 100
CONNECT_SECONDS = 15
REFUSALS_SHOWN = 3
_REQUEST = re.compile(
    r"(?:CONNECT |(?P<method>[A-Z]+) http://)(?P<authority>(?P<host>[\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])"
    r"(?::(?P<port>\d{1,5}))?)(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])",
    re.A,
)
_FOR_THE_PROXY = ("host:", "proxy-", "keep-alive:", "connection:")

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


@dataclass(frozen=True, slots=True)
class _Request:
    host: str
    port: int
    head: bytes  # to send on; none for a tunnel

    @classmethod
    def parse(cls, head: bytes) -> Self:
        first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        if not (found := _REQUEST.fullmatch(first)) or int(found["port"] or 0) > 65535:
            raise Forbidden(f"the proxy for {hosts.KEY} takes only CONNECT, and http:// URLs")
        host = found["host"].strip("[]").lower().removesuffix(".")
        if not found["method"]:
            return cls(host, int(found["port"] or 443), b"")
        # One request for each connection, since the next may be for another host.
        upgrade = any(header.lower().startswith("upgrade:") for header in headers)
        lines = [
            f"{found['method']} /{(found['path'] or '').removeprefix('/')} {found['version']}",
            f"Host: {found['authority']}",
            f"Connection: {'upgrade' if upgrade else 'close'}",
            *(header for header in headers if not header.lower().startswith(_FOR_THE_PROXY)),
        ]
        return cls(host, int(found["port"] or 80), "\r\n".join([*lines, "", ""]).encode("latin-1"))


class Proxy:
    def __init__(self, allowed: Sequence[str]) -> None:
        self._allowed = allowed
        self._refusals: dict[str, None] = {}
        self._clients: set[asyncio.Task[None]] = set()
        self._borrowing = asyncio.Lock()
        self._looking_up = asyncio.Semaphore(2)  # each takes one of the bot's few threads

    @property
    def report(self) -> str:
        """Few programs show why a proxy refused them."""
        return "".join(f"\n[Refused: {reason}.]" for reason in self._refusals)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[int]:
        """Gives the descriptor that `doorway.py` needs."""
        self._doorway, theirs = socket.socketpair()
        with self._doorway, theirs:
            listening = asyncio.create_task(self._listen(), name="sandbox proxy")
            try:
                yield theirs.fileno()
            finally:
                for task in (tasks := [listening, *self._clients]):
                    task.cancel()
                await asyncio.wait(tasks)

    async def _listen(self) -> None:
        with closing(await asyncio.start_server(self._accept, sock=await self._receive())):
            await asyncio.Event().wait()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._clients) >= CONNECTIONS:
            return writer.close()
        self._clients.add(task := asyncio.create_task(self._serve(reader, writer), name="sandbox connection"))
        task.add_done_callback(self._clients.discard)
        return task.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = _Request.parse(await reader.readuntil(b"\r\n\r\n"))
            answers, requests = await self._connect(request.host, request.port)
        except Forbidden as refusal:
            if len(self._refusals) < REFUSALS_SHOWN:
                self._refusals[str(refusal)] = None
            return writer.write(_failure(403, str(refusal)))
        except (OSError, UnicodeError, EOFError, asyncio.LimitOverrunError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            return writer.write(_failure(502, f"The proxy could not connect: {reason}"))
        if request.head:
            requests.write(request.head)
        else:
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        sending = asyncio.create_task(_pump(reader, requests))
        try:
            return await _pump(answers, writer)
        finally:
            sending.cancel()
            requests.transport.abort()  # `close` would wait for a server that does not read

    async def _connect(self, host: str, port: int) -> Streams:
        try:
            async with self._looking_up:
                *others, last = await hosts.allowed_addresses(self._allowed, host, port)
        except Forbidden as refusal:
            if not hosts.is_loopback(host):
                raise
            if inside := await self._connect_inside(host, port):
                return inside
            raise Forbidden(f"nothing in the sandbox listens on port {port}, and {refusal}") from None
        for address in others:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS / 3)
        return await asyncio.wait_for(asyncio.open_connection(last, port), CONNECT_SECONDS)

    async def _connect_inside(self, host: str, port: int) -> Streams | None:
        """To a server that the command runs on its own loopback, as tests do."""
        for address in ("127.0.0.1", "::1") if host == "localhost" else (host,):
            async with self._borrowing:
                self._doorway.send(bytes([socket.AF_INET6 if ":" in address else socket.AF_INET]))
                inside = await self._receive()
            with inside, suppress(OSError):
                await asyncio.get_running_loop().sock_connect(inside, (address, port))
                return await asyncio.open_connection(sock=inside.dup())
        return None

    async def _receive(self) -> socket.socket:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._doorway, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._doorway)
        if not (descriptors := socket.recv_fds(self._doorway, 1, 1)[1]):
            raise OSError("no descriptor is left")
        received = socket.socket(fileno=descriptors[0])
        received.setblocking(False)
        return received


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()


def _failure(status: int, reason: str) -> bytes:
    head = f"HTTP/1.1 {status} {reason}\r\nContent-Type: text/plain\r\nContent-Length: {len(reason) + 1}"
    return f"{head}\r\nConnection: close\r\n\r\n{reason}\n".encode("ascii", "replace")
