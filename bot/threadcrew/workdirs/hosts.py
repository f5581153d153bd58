"""What `sandbox.allowHosts` lets a command reach."""

import asyncio
import ipaddress
import socket
from collections.abc import Sequence
from fnmatch import fnmatchcase

from threadcrew.config.values import split_host
from threadcrew.core.errors import Forbidden

from .origin import is_public

KEY = "sandbox.allowHosts"
Address = ipaddress.IPv4Address | ipaddress.IPv6Address


async def allowed_addresses(allowed: Sequence[str], host: str, port: int) -> list[str]:
    """Where to connect, with no second look-up. A host that is not listed is not looked up at all."""
    patterns = [pattern for pattern, only_port in map(split_host, allowed) if only_port in (None, port)]
    literal = {address for pattern in patterns if (address := _address(pattern))}
    if _address(host) not in literal and not any(fnmatchcase(host, pattern) for pattern in patterns):
        raise Forbidden(f"{host} (port {port}) is not in {KEY}")
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [ipaddress.ip_address(entry[4][0]) for entry in found]
    # Any other name may be made to lead anywhere, by whoever keeps its records.
    own = host == "localhost" and host in patterns
    if usable := [str(one) for one in addresses if is_public(one) or one in literal or (own and one.is_loopback)]:
        return usable
    what = "a private address" if _address(host) else f"at the private address {addresses[0]}"
    raise Forbidden(f"{host} is {what}, which {KEY} does not list literally")


def is_loopback(host: str) -> bool:
    return host == "localhost" or bool((address := _address(host)) and address.is_loopback)


def _address(host: str) -> Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
