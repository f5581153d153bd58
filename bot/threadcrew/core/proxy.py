"""Sends HTTP through the proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` name, as other programs do."""

from typing import Any
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp
from aiohttp.connector import Connection
from yarl import URL


class Proxies:
    """The proxy settings in the environment."""

    def __init__(self) -> None:
        self.variables = getproxies_environment()

    def choose(self, url: URL) -> URL | None:
        """Return the proxy for this URL, or None for a direct connection."""
        proxy = self.variables.get("https" if url.scheme in ("https", "wss") else "http")
        if not proxy or proxy_bypass_environment(f"{url.host}:{url.port}", self.variables):
            return None
        return URL(proxy if "://" in proxy else f"http://{proxy}")


class ProxyConnector(aiohttp.TCPConnector):
    """An aiohttp connector that chooses the proxy for each request.

    aiohttp's `trust_env` would miss the gateway's `wss:` and send passwords from `.netrc`, and discord.py's `proxy`
    knows no exceptions.
    """

    def __init__(self, **options: Any) -> None:
        super().__init__(limit=0, **options)
        self._proxies = Proxies()

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Any], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        if proxy := self._proxies.choose(req.url):
            # An error quotes the proxy's address, so the password travels beside it.
            req.update_proxy(proxy.with_user(None), aiohttp.BasicAuth.from_url(proxy), None)
        return await super().connect(req, traces, timeout)
