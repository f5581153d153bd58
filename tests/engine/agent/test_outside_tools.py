"""The config's search service and MCP servers, as a run meets them."""

import re
import shutil

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.engine.harness import tool
from tests.engine.patches.coding import call
from threadcrew.config.sections.tools import Mcp, Tools

QUEUES = ("celery", "rq", "huey")


@pytest.fixture
async def site(monkeypatch):
    """The address of a search service that finds three pages of its own. Loopback passes for the internet."""

    async def search(request):
        found = [{"title": name, "url": str(request.url.with_path(f"/{name}")), "content": ""} for name in QUEUES]
        return web.json_response({"results": found})

    async def page(request):
        return web.Response(text=f"<h1>All about {request.match_info['name']}</h1>", content_type="text/html")

    monkeypatch.setattr("pydantic_ai._ssrf.is_private_ip", lambda address: False)
    app = web.Application()
    app.add_routes([web.get("/search", search), web.get("/{name}", page)])
    async with TestServer(app) as server:
        yield str(server.make_url(""))


async def test_the_pages_that_a_search_finds_can_be_fetched(harness, site):
    await harness.open(tools=Tools(web={"search": {"provider": "searxng", "baseUrl": site}}))
    await harness.say("@coder compare three job queues")
    (found,) = await call(harness, "coder", tool("web_search", query="python job queues"))
    pages = await call(harness, "coder", *(tool("web_fetch", url=url) for url in re.findall(r"http://\S+", found)))
    assert [page.strip() for page in pages] == [f"# All about {name}" for name in QUEUES]


async def start_with_server(harness, command, **fields):
    await harness.open(mcp=Mcp(servers={"ref": {"command": command}}), **fields)
    await harness.say("@coder job")
    await harness.until_called("coder")


async def test_a_run_goes_on_without_an_mcp_server_that_is_dead(harness):
    await start_with_server(harness, "false")
    await harness.answer("coder", "RESULT")
    assert harness.posts("RESULT")


@pytest.mark.mcp
async def test_tool_rules_cover_an_mcp_servers_tools(harness):
    command = shutil.which("mcp-server-everything") or pytest.skip("no MCP server; .ci/integration installs it")
    await start_with_server(harness, command, tools=Tools(deny=["ref__get-env"]))
    assert "ref__get-env" not in harness.open_calls()[0].tools
    allowed, denied = await call(harness, "coder", tool("ref__get-sum", a=40, b=2), tool("ref__get-env"))
    assert "42" in allowed and "PATH" not in denied
