"""MCP servers that end sessions, change their tools, or turn the bot away."""

import asyncio
import contextlib
import sys
import uuid

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from threadcrew.cli.checks.tool_backends import _check_mcp_server
from threadcrew.config.sections.tools import McpServer
from threadcrew.core.errors import Refusal
from threadcrew.tools import mcp


class Wiki:
    """A server of revision 2025-11-25, with sessions."""

    def __init__(self):
        self.sessions, self.calls, self.tools = set(), 0, ["search"]
        self.refusal = None  # the status with which it answers every call
        self.events = asyncio.Queue()

    async def __call__(self, request):
        session = request.headers.get("Mcp-Session-Id")
        if request.method == "GET":
            return await stream(request, self.events)
        if request.method == "DELETE":
            return web.Response()
        asked = await request.json()
        if asked["method"] == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
            about = {"serverInfo": {"name": "wiki", "version": "1"}, "protocolVersion": "2025-11-25"}
            result = about | {"capabilities": {"tools": {"listChanged": True}}}
        elif session not in self.sessions:
            return web.Response(status=404 if session else 400)
        elif "id" not in asked:
            return web.Response(status=202)
        elif asked["method"] == "tools/list":
            result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in self.tools]}
        elif self.refusal:
            return web.Response(status=self.refusal)
        else:
            self.calls += 1
            result = {"content": [{"type": "text", "text": "PAGE"}]}
        reply = {"jsonrpc": "2.0", "id": asked["id"], "result": result}
        return web.json_response(reply, headers={"Mcp-Session-Id": session})


async def stream(request, events):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    while True:
        await response.write(f"{await events.get()}\n\n".encode())


@pytest.fixture
async def stack(monkeypatch):
    monkeypatch.setattr(mcp, "WAIT_SECONDS", 60)
    monkeypatch.setattr(mcp, "RELIST_SECONDS", 0.01)
    async with contextlib.AsyncExitStack() as stack:
        yield stack


async def serve(stack, answer):
    async def handle(request):
        return await answer(request)

    app = web.Application()
    app.router.add_route("*", "/mcp", handle)
    server = await stack.enter_async_context(TestServer(app))
    return McpServer(url=str(server.make_url("/mcp")))


def connect(stack, server):
    source = mcp.McpTools({"wiki": server})
    stack.push_async_callback(source.close)
    return source


async def until_offered(source, names):
    async with asyncio.timeout(20):
        while [tool.spec.name for tool in await source()] != names:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def test_calls_after_a_session_has_ended_run_once_each_in_one_new_session(stack, runner):
    wiki = Wiki()
    (tool,) = await connect(stack, await serve(stack, wiki))()
    wiki.sessions.clear()
    assert await asyncio.gather(*(tool.call(runner, {}) for _ in range(8))) == ["PAGE"] * 8
    assert (wiki.calls, len(wiki.sessions)) == (8, 1)


async def test_a_call_is_given_up_when_the_new_session_ends_too(stack, runner):
    wiki = Wiki()
    (tool,) = await connect(stack, await serve(stack, wiki))()
    wiki.refusal = 404
    with pytest.raises(Refusal, match="did not run"):
        await tool.call(runner, {})
    assert len(wiki.sessions) == 2


async def test_changed_tools_are_followed_in_a_session(stack):
    wiki = Wiki()
    source = connect(stack, await serve(stack, wiki))
    await source()
    wiki.tools = ["edit"]
    wiki.events.put_nowait('data: {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}')
    await until_offered(source, ["wiki__edit"])


GROWING = """
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test")

@server.tool()
async def grow(name: str, context: Context) -> str:
    server.add_tool(lambda: "", name=name)
    await context.notify_tools_changed()
    return context.request_context.protocol_version

server.run()
"""


async def test_changed_tools_are_followed_by_subscription(stack, runner):
    source = connect(stack, McpServer(command=sys.executable, args=["-c", GROWING]))
    (grow,) = await source()
    names = ["wiki__grow"]
    for name in ("first", "second"):
        assert "2026-07-28" in await grow.call(runner, {"name": name})
        names.append(f"wiki__{name}")
        await until_offered(source, names)


async def test_a_token_that_expires_is_named_in_the_log(stack, runner, caplog):
    wiki = Wiki()
    (tool,) = await connect(stack, await serve(stack, wiki))()
    wiki.refusal = 401
    with pytest.raises(Refusal, match="wants a login"):
        await tool.call(runner, {})
    assert "mcp.servers.wiki.headers" in caplog.text


@pytest.mark.parametrize(
    ("post", "get", "cause"),
    [
        (401, 401, "wants a login (HTTP 401)"),
        (403, 403, "wants a login (HTTP 403)"),
        (405, 401, "wants a login (HTTP 401)"),
        (405, "endpoint", "older SSE transport"),
        (404, "endpoint", "older SSE transport"),
        (405, "message", "answered HTTP 405"),
        (404, 404, "answered HTTP 404"),
    ],
)
async def test_doctor_repeats_from_the_log_why_a_server_turns_the_bot_away(stack, post, get, cause):
    async def answer(request):
        if isinstance(reply := post if request.method == "POST" else get, int):
            return web.Response(status=reply)
        (events := asyncio.Queue()).put_nowait(f"event: {reply}\ndata: /messages")
        return await stream(request, events)

    assert cause in str(await _check_mcp_server("wiki", await serve(stack, answer)))
