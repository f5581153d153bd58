import asyncio
import contextlib
import json
import os
import re
import shutil
import sys

import pytest

from tests.workdirs.support import UniqueSleep, children_running, eventually, relay
from threadcrew.config.sections.tools import McpServer
from threadcrew.core.errors import Refusal
from threadcrew.tools import mcp

needs_mcp_server = pytest.mark.mcp


@pytest.fixture
def everything():
    """The MCP project's reference server."""
    return shutil.which("mcp-server-everything") or pytest.skip("no MCP server; .ci/integration installs it")


@pytest.fixture
async def connect(monkeypatch):
    monkeypatch.setattr(mcp, "WAIT_SECONDS", 60)
    async with contextlib.AsyncExitStack() as stack:

        def start(**servers):
            source = mcp.McpTools({name: McpServer(**server) for name, server in servers.items()})
            stack.push_async_callback(source.close)
            return source

        yield start


async def call(source, name, caller=None, **arguments):
    return await {tool.spec.name: tool for tool in await source()}[name].call(caller, arguments)


def running_servers():
    return children_running("mcp-server")


def test_names_fit_every_provider_and_stay_apart():
    names = [mcp.tool_name("s", tool) for tool in ("a_b", "a.b", "a/b", "x" * 70, "x" * 71)]
    assert names[0] == "s__a_b" and len(set(names)) == 5
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.A) for name in names)


async def test_a_missing_extra_is_named_with_its_install_command(connect, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    source = connect(any={"command": "true"})
    assert "--extra mcp" in source.problem and await source() == []
    assert connect().problem is None


async def test_servers_that_are_missing_or_exit_offer_nothing_and_are_logged(connect, caplog):
    assert await connect(absent={"command": "/no/such/server"}, brief={"command": "true"})() == []
    assert "absent is unavailable" in caplog.text and "brief is unavailable" in caplog.text


async def test_a_server_that_hangs_holds_up_no_run_and_ends_with_the_bot(connect, monkeypatch):
    monkeypatch.setattr(mcp, "WAIT_SECONDS", 0.01)
    sleep = UniqueSleep()
    source = connect(hung={"command": "sh", "args": ["-c", f"read _; {sleep} & cat > /dev/null; kill $!"]})
    assert await source() == []
    await eventually(sleep.running)
    assert await source() == []
    await source.close()
    await eventually(lambda: not sleep.running())


SERVER = """
import anyio, os, pathlib, sys
from mcp.server.mcpserver import MCPServer

server = MCPServer("test")

@server.tool()
async def wait(path: str) -> str:
    pathlib.Path(path + ".begun").touch()
    while not os.path.exists(path):
        await anyio.sleep(0.02)
    return sys.argv[1]

server.run()
"""


async def test_a_changed_server_finishes_its_calls_and_an_unchanged_one_stays(connect, tmp_path, runner):
    pytest.importorskip("mcp")
    old, new = (McpServer(command=sys.executable, args=["-c", SERVER, word]) for word in ("OLD", "NEW"))
    source, gate = connect(), tmp_path / "gate"
    source.apply_settings({"own": old})
    (tool,) = await source()
    source.apply_settings({"own": old.model_copy()})
    assert await source() == [tool]
    under_way = asyncio.create_task(tool.call(runner, {"path": str(gate)}))
    await eventually(gate.with_suffix(".begun").exists)
    source.apply_settings({"own": new})
    await source()
    gate.touch()
    assert "OLD" in await under_way and "NEW" in await call(source, "own__wait", runner, path=str(gate))
    assert children_running("MCPServer")
    source.apply_settings({})
    assert await source() == []
    await eventually(lambda: not children_running("MCPServer"))


@needs_mcp_server
async def test_a_stdio_servers_tools_work_beside_a_dead_server(connect, everything, runner):
    source = connect(dead={"command": "false"}, ref={"command": everything})
    tool = next(tool for tool in await source() if tool.spec.name == "ref__get-sum")
    assert tool.group == "mcp" and tool.spec.parameters["required"] == ["a", "b"] and tool in await source()
    assert "42" in await call(source, "ref__get-sum", a=40, b=2)
    runner.takes_images = True
    assert (await call(source, "ref__get-tiny-image", runner)).images[0].media_type == "image/png"
    with pytest.raises(Refusal, match="number"):
        await call(source, "ref__get-sum", a="forty", b=2)


@needs_mcp_server
async def test_a_server_gets_its_own_variables_and_none_of_the_bots(connect, everything, monkeypatch):
    monkeypatch.setenv("DISCORD_BOT_TOKEN", "secret")
    seen = json.loads(await call(connect(ref={"command": everything, "env": {"MINE": "yes"}}), "ref__get-env"))
    assert seen["MINE"] == "yes" and "DISCORD_BOT_TOKEN" not in seen


@needs_mcp_server
async def test_a_server_that_dies_fails_one_call_and_is_started_again(connect, everything):
    source = connect(ref={"command": everything})
    await source()
    (server,) = running_servers()
    server.kill()
    with pytest.raises(Refusal, match="ref server failed"):
        await call(source, "ref__echo", message="lost")
    assert "back" in await call(source, "ref__echo", message="back")
    await source.close()
    assert not running_servers()


@needs_mcp_server
async def test_a_slow_call_fails_alone(connect, everything, monkeypatch):
    source = connect(ref={"command": everything})
    await source()
    before = running_servers()
    with monkeypatch.context() as patch:
        patch.setattr(mcp, "CALL_SECONDS", 0.2)
        with pytest.raises(Refusal, match="timed out"):
            await call(source, "ref__trigger-long-running-operation", duration=3, steps=1)
    assert "still" in await call(source, "ref__echo", message="still") and running_servers() == before


@needs_mcp_server
async def test_an_http_server_gets_its_headers_and_is_found_again_after_an_outage(
    connect, everything, tmp_path, monkeypatch
):
    monkeypatch.setattr(mcp, "RETRY_SECONDS", 0)
    socket = tmp_path / "s"

    @contextlib.asynccontextmanager
    async def running():
        # Given a port, it would listen on every interface.
        env = {"PATH": os.environ["PATH"], "PORT": str(socket)}
        server = await asyncio.create_subprocess_exec(everything, "streamableHttp", env=env)
        try:
            await eventually(socket.exists)
            yield
        finally:
            server.kill()
            await server.wait()
            socket.unlink()

    async with relay(lambda: asyncio.open_unix_connection(socket)) as (port, sent):
        url = f"http://127.0.0.1:{port}/mcp"
        source = connect(ref={"url": url, "headers": {"X-Key": "opens"}})
        async with running():
            assert "hello" in await call(source, "ref__echo", message="hello") and b"opens" in sent
        for _ in range(2):
            with pytest.raises(Refusal, match="ref server"):
                await call(source, "ref__echo", message="lost")
        async with running():
            assert "back" in await call(source, "ref__echo", message="back")
            await source.close()
