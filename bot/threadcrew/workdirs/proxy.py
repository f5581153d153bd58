"""The HTTP proxy that is a command's only way out of its sandbox, to the hosts in `sandbox.allowHosts`."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from threadcrew.config.values import split_host
from threadcrew.core.errors import Forbidden

from .git_remote import is_public_address

_CONFIG_KEY = "sandbox.allowHosts"
Address = ipaddress.IPv4Address | ipaddress.IPv6Address


MAX_CONNECTIONS = 100
CONNECT_SECONDS = 15
REFUSALS_SHOWN = 3
_REQUEST = re.compile(
    r"(?:CONNECT |(?P<method>[A-Z]+) http://)(?P<authority>(?P<host>[\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])"
    r"(?::(?P<port>\d{1,5}))?)(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])",
    re.A,
)
_HOP_BY_HOP_HEADERS = ("host:", "proxy-", "keep-alive:", "connection:")

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def _resolve_allowed_host(allowed: Sequence[str], host: str, port: int) -> list[str]:
    """Return the addresses that `sandbox.allowHosts` lets a command reach for this host, or raise `Forbidden`.

    The proxy connects to these with no second look-up. A host that is not listed is not looked up at all.
    """
    patterns = [pattern for pattern, only_port in map(split_host, allowed) if only_port in (None, port)]
    literal = {address for pattern in patterns if (address := _parse_address(pattern))}
    if _parse_address(host) not in literal and not any(fnmatchcase(host, pattern) for pattern in patterns):
        raise Forbidden(f"{host} (port {port}) is not in {_CONFIG_KEY}")
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
    # Any other name may be made to lead anywhere, by whoever keeps its records.
    own = host == "localhost" and host in patterns
    if usable := [
        str(one) for one in addresses if is_public_address(one) or one in literal or (own and one.is_loopback)
    ]:
        return usable
    what = "a private address" if _parse_address(host) else f"at the private address {addresses[0]}"
    raise Forbidden(f"{host} is {what}, which {_CONFIG_KEY} does not list literally")


def _is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _parse_address(host)) and address.is_loopback)


def _parse_address(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@dataclass(frozen=True, slots=True)
class _Request:
    host: str
    port: int
    head: bytes  # to send on; none for a tunnel

    @classmethod
    def parse(cls, head: bytes) -> Self:
        first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
        if not (found := _REQUEST.fullmatch(first)) or int(found["port"] or 0) > 65535:
            raise Forbidden(f"the proxy for {_CONFIG_KEY} takes only CONNECT, and http:// URLs")
        host = found["host"].strip("[]").lower().removesuffix(".")
        if not found["method"]:
            return cls(host, int(found["port"] or 443), b"")
        # One request for each connection, since the next may be for another host.
        upgrade = any(header.lower().startswith("upgrade:") for header in headers)
        lines = [
            f"{found['method']} /{(found['path'] or '').removeprefix('/')} {found['version']}",
            f"Host: {found['authority']}",
            f"Connection: {'upgrade' if upgrade else 'close'}",
            *(header for header in headers if not header.lower().startswith(_HOP_BY_HOP_HEADERS)),
        ]
        return cls(host, int(found["port"] or 80), "\r\n".join([*lines, "", ""]).encode("latin-1"))


class SandboxProxy:
    """Serves one command, and remembers what it refused."""

    def __init__(self, allowed: Sequence[str]) -> None:
        self._allowed = allowed
        self._refusals: dict[str, None] = {}
        self._clients: set[asyncio.Task[None]] = set()
        self._bridge_lock = asyncio.Lock()
        self._lookup_slots = asyncio.Semaphore(2)  # each takes one of the bot's few threads

    @property
    def report(self) -> str:
        """The refusals, as lines to add to the command's output. Few programs show why a proxy refused them."""
        return "".join(f"\n[Refused: {reason}.]" for reason in self._refusals)

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[int]:
        """Serve while the block runs, and yield the descriptor that `netns_bridge.py` needs."""
        self._bridge, theirs = socket.socketpair()
        with self._bridge, theirs:
            listening = asyncio.create_task(self._listen(), name="sandbox proxy")
            try:
                yield theirs.fileno()
            finally:
                for task in (tasks := [listening, *self._clients]):
                    task.cancel()
                await asyncio.wait(tasks)

    async def _listen(self) -> None:
        with closing(await asyncio.start_server(self._accept, sock=await self._receive_socket())):
            await asyncio.Event().wait()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._clients) >= MAX_CONNECTIONS:
            return writer.close()
        self._clients.add(task := asyncio.create_task(self._serve_client(reader, writer), name="sandbox connection"))
        task.add_done_callback(self._clients.discard)
        return task.add_done_callback(lambda _: writer.close())

    async def _serve_client(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            request = _Request.parse(await reader.readuntil(b"\r\n\r\n"))
            answers, requests = await self._connect(request.host, request.port)
        except Forbidden as refusal:
            if len(self._refusals) < REFUSALS_SHOWN:
                self._refusals[str(refusal)] = None
            return writer.write(_error_response(403, str(refusal)))
        except (OSError, UnicodeError, EOFError, asyncio.LimitOverrunError) as error:
            reason = getattr(error, "strerror", None) or type(error).__name__
            return writer.write(_error_response(502, f"The proxy could not connect: {reason}"))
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
            async with self._lookup_slots:
                *others, last = await _resolve_allowed_host(self._allowed, host, port)
        except Forbidden as refusal:
            if not _is_loopback(host):
                raise
            if inside := await self._connect_inside(host, port):
                return inside
            raise Forbidden(f"nothing in the sandbox listens on port {port}, and {refusal}") from None
        for address in others:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(address, port), CONNECT_SECONDS / 3)
        return await asyncio.wait_for(asyncio.open_connection(last, port), CONNECT_SECONDS)

    async def _connect_inside(self, host: str, port: int) -> Streams | None:
        """Connect to a server that the command runs on its own loopback, as tests do."""
        for address in ("127.0.0.1", "::1") if host == "localhost" else (host,):
            async with self._bridge_lock:
                self._bridge.send(bytes([socket.AF_INET6 if ":" in address else socket.AF_INET]))
                inside = await self._receive_socket()
            with inside, suppress(OSError):
                await asyncio.get_running_loop().sock_connect(inside, (address, port))
                return await asyncio.open_connection(sock=inside.dup())
        return None

    async def _receive_socket(self) -> socket.socket:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._bridge, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(self._bridge)
        if not (descriptors := socket.recv_fds(self._bridge, 1, 1)[1]):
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


def _error_response(status: int, reason: str) -> bytes:
    head = f"HTTP/1.1 {status} {reason}\r\nContent-Type: text/plain\r\nContent-Length: {len(reason) + 1}"
    return f"{head}\r\nConnection: close\r\n\r\n{reason}\n".encode("ascii", "replace")
