import socket
from contextlib import AsyncExitStack

import aiohttp
import pytest

from tests.engine.harness import Harness
from threadcrew.cli.web_console.server import Console


@pytest.fixture
async def harness(tmp_path):
    (tmp_path / "data").mkdir()
    harness = Harness(tmp_path / "data")
    await harness.open(secrets=frozenset({"sk-a&b_c_d"}))
    yield harness
    await harness.close()


@pytest.fixture
async def link(harness):
    """The unused link of a console for the harness's home."""
    async with Console(harness.crew.settings, socket.create_server(("127.0.0.1", 0))) as link:
        yield link


@pytest.fixture
async def open_client():
    """Opens a client with a cookie jar of its own, for the console that has this link."""
    async with AsyncExitStack() as stack:

        async def open_client(link):
            jar = aiohttp.CookieJar(unsafe=True)
            return await stack.enter_async_context(aiohttp.ClientSession(link.partition("open/")[0], cookie_jar=jar))

        yield open_client


@pytest.fixture
async def client(link, open_client):
    client = await open_client(link)
    assert (await client.get(link)).status == 200
    return client
