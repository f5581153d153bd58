"""The operator's proxy: what goes through it, and what does not."""

import asyncio
import base64
import re
from contextlib import suppress

import aiohttp
import pytest

from tests.rig import Tool, steps
from threadcrew.config.sections import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.proxy import Connector
from threadcrew.workdirs.origin import locate


class Proxy:
    """Passes plain HTTP on to one port of this machine, and refuses every tunnel."""

    def __init__(self):
        self.port, self.heard = 0, ""

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heard += head.decode()
        if head.startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            writer.close()
            return
        answers, onward = await asyncio.open_connection("127.0.0.1", self.port)
        onward.write(head)
        await asyncio.gather(self._copy(reader, onward), self._copy(answers, writer))

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                self.heard += data.decode(errors="replace")
                writer.write(data)
        writer.close()


@pytest.fixture
async def proxy():
    proxy = Proxy()
    server = await asyncio.start_server(proxy.serve, "127.0.0.1", 0)
    proxy.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield proxy
    server.close()


async def test_secure_addresses_are_tunnelled_unless_no_proxy_exempts_them(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"ann:p%40ss@{proxy.address}")
    monkeypatch.setenv("no_proxy", "example.test, 127.0.0.1")
    async with aiohttp.ClientSession(connector=Connector()) as session:
        for url in ("https://models.test/v1", "wss://gateway.test"):
            with pytest.raises(aiohttp.ClientHttpProxyError):
                await session.get(url)
        with pytest.raises(aiohttp.ClientError):
            async with asyncio.timeout(5), await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0) as own:
                await session.get(f"https://127.0.0.1:{own.sockets[0].getsockname()[1]}")
    assert re.findall(r"CONNECT (\S+)", proxy.heard) == ["models.test:443", "gateway.test:443"]
    assert base64.b64encode(b"ann:p@ss").decode() in proxy.heard


async def test_a_proxy_in_dot_env_carries_discord_and_the_model_but_opens_no_private_page(crew, proxy):
    proxy.port = int(crew.rest.url.rpartition(":")[2])
    (crew.home / ".env").write_text(f"HTTP_PROXY=http://ann:hunter22@{proxy.address}\nNO_PROXY=example.test\n")
    await crew.start(main=steps(Tool("web_fetch", {"url": f"{crew.rest.url}/private"}), "ANSWER"))
    crew.ask(crew.member, crew.general, "read this", files={"notes.txt": b"notes"})
    await crew.once("ANSWER")
    asked = " ".join(re.findall(r"(?:GET|POST|PUT) ((?:http|ws)://\S+) HTTP", proxy.heard))
    assert all(part in asked for part in ("/gateway", "/commands", "/messages", "/attachments/", "/chat/completions"))
    assert "/private" not in asked and "Could not fetch" in crew.model.prompts[-1].everything
    _, report = await crew.cli("doctor", "--config", "threadcrew.json5")
    assert f"Through the proxy at {proxy.address}: Discord, the provider rig" in report
    assert "hunter22" not in report + crew.log


async def test_git_goes_through_the_proxy(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
    origin = await locate("app", {"app": Repo(url="https://git.test/app.git")})
    with pytest.raises(Refusal):
        await origin.find(None)
    assert "CONNECT git.test:443" in proxy.heard
