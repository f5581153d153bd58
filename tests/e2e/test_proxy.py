"""The operator's proxy: what goes through it, and what does not."""

import asyncio
import base64
import re
import shutil
import ssl
import subprocess
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.rig import Tool, steps
from threadcrew.cli.checks.model_providers import check_provider
from threadcrew.config.sections.models import Provider
from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.proxy import ProxyConnector
from threadcrew.workdirs.git_remote import resolve_remote


class Proxy:
    """Passes plain HTTP on to one port of this machine, and tunnels if it is told to."""

    def __init__(self):
        self.port, self.heard, self.tunnels = 0, "", False

    async def serve(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        self.heard += head.decode()
        if head.startswith(b"CONNECT") and not self.tunnels:
            writer.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
            writer.close()
            return
        answers, onward = await asyncio.open_connection("127.0.0.1", self.port)
        if self.tunnels:
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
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
    async with aiohttp.ClientSession(connector=ProxyConnector()) as session:
        for url in ("https://models.test/v1", "wss://gateway.test"):
            with pytest.raises(aiohttp.ClientHttpProxyError) as refusal:
                await session.get(url)
            assert "ann:" not in str(refusal.value)
        with pytest.raises(aiohttp.ClientError):
            async with asyncio.timeout(5), await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0) as own:
                await session.get(f"https://127.0.0.1:{own.sockets[0].getsockname()[1]}")
    assert re.findall(r"CONNECT (\S+)", proxy.heard) == ["models.test:443", "gateway.test:443"]
    assert base64.b64encode(b"ann:p@ss").decode() in proxy.heard


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
async def test_a_tunnel_carries_requests_and_sockets_that_the_proxy_cannot_read(proxy, monkeypatch, tmp_path):
    async def echo(request):
        assert "Proxy-Authorization" not in request.headers
        if request.method == "POST":
            return web.Response(text=await request.text())
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str(await socket.receive_str())
        return socket

    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=models.test -addext subjectAltName=DNS:models.test"
    await asyncio.to_thread(subprocess.run, f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    serving, app = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), web.Application()
    serving.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    app.router.add_route("*", "/", echo)
    await (server := TestServer(app)).start_server(ssl=serving)
    proxy.port, proxy.tunnels = server.port, True
    monkeypatch.setenv("https_proxy", f"http://ann:hunter22@{proxy.address}")
    trusting = ssl.create_default_context(cafile=tmp_path / "cert.pem")
    async with server, aiohttp.ClientSession(connector=ProxyConnector(ssl=trusting)) as session:
        for _ in range(2):
            assert await (await session.post("https://models.test", data="PROMPT")).text() == "PROMPT"
        assert proxy.heard.count("CONNECT") == 1
        async with session.ws_connect("wss://models.test") as socket:
            await socket.send_str("PROMPT")
            assert await socket.receive_str() == "PROMPT"
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await session.post("https://other.test")
    assert "PROMPT" not in proxy.heard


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


async def test_doctor_says_that_it_is_the_proxy_that_refuses(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", proxy.address)
    finding = (await check_provider("p", Provider(base_url="https://models.test/v1"))).finding
    assert "through the proxy: 403" in finding.text


async def test_git_goes_through_the_proxy(proxy, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{proxy.address}")
    origin = await resolve_remote("app", {"app": Repo(url="https://git.test/app.git")})
    with pytest.raises(Refusal):
        await origin.resolve_revision(None)
    assert "CONNECT git.test:443" in proxy.heard
