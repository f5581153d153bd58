"""Whole jobs, with a scripted model and the real tools."""

import json
import re
import shutil
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.rig import COMMAND, Tool, spawn, steps
from tests.runtimes.git_server import TOKEN, GitServer

CHECKOUT = Tool("checkout", {"repo": "app"})
RUN_TESTS = Tool("exec", {"command": "cd app && sh test.sh"})


@pytest.fixture
async def origin(bubblewrap, crew, tmp_path):
    async with GitServer(tmp_path / "served").serving() as server:
        crew.config["repos"] = {"app": {"url": server.url("private"), "token": TOKEN, "users": ["*"]}}
        yield server


def edit(new):
    return Tool("edit", {"path": "app/calc.py", "oldText": "a - b", "newText": new})


async def test_a_failing_test_is_fixed_and_answered_with_a_patch(crew, origin):
    read = Tool("read", {"path": "app/calc.py"})
    await crew.start(coder=steps(CHECKOUT, RUN_TESTS, read, edit("a + b"), RUN_TESTS, "FIXED-IT"))
    crew.say(crew.member, crew.general, "@coder here is our repo, app: fix the failing test")
    result = await crew.once("FIXED-IT", crew.general)
    _, before, source, _, after = crew.model.prompts[-1].results
    assert "Exit code 1" in before and "return a - b" in source and "PASSED" in after
    assert "return a + b" in (origin.applied(result.files["app.patch"]) / "calc.py").read_text()
    assert TOKEN not in json.dumps(crew.model.prompts[-1].body) + crew.log


async def test_a_pull_request_is_reviewed_in_a_sandbox(crew, origin):
    def diff(prompt):
        hint = re.search(r"git diff \S+", prompt.results[0])[0]
        return Tool("exec", {"command": f"cd app; {hint}; git ls-remote {origin.url()}"})

    await crew.start(
        main=steps(spawn("review PR 42 for SQL injection", "reviewer", sandbox="require"), "STARTED"),
        reviewer=steps(Tool("checkout", {"repo": "app", "ref": "pr/42"}), diff, "INJECTION in users.sh"),
    )
    crew.ask(crew.member, crew.general, "review PR 42 for SQL injection")
    result = await crew.once("INJECTION in users.sh", crew.general)
    seen = crew.model.of("reviewer")[-1].results[1]
    assert "SELECT * FROM users" in seen and "calc.py" not in seen
    assert "open" not in origin.requests, "the sandbox reached the network"
    assert not result.files


async def test_a_comparison_is_researched_and_names_its_sources(crew):
    queues = ("celery", "rq", "huey")

    async def search(request):
        found = [{"title": name, "url": str(request.url.with_path(f"/{name}")), "content": ""} for name in queues]
        return web.json_response({"results": found})

    async def page(request):
        return web.Response(text=f"<h1>All about {request.match_info['name']}</h1>", content_type="text/html")

    def sources(prompt):
        return re.findall(r"http://\S+", prompt.results[0])

    site = web.Application()
    site.add_routes([web.get("/search", search), web.get("/{name}", page)])
    async with TestServer(site) as server:
        crew.config["tools"] = {"web": {"search": {"provider": "searxng", "baseUrl": str(server.make_url(""))}}}
        crew.agents["reviewer"]["id"] = "researcher"
        crew.scripts["reviewer"] = steps(
            Tool("web_search", {"query": "python job queues"}),
            lambda prompt: [Tool("web_fetch", {"url": url}) for url in sources(prompt)],
            lambda prompt: "COMPARED " + " ".join(sources(prompt)),
        )
        command, env = crew.write_config()
        loopback_is_public = (
            "import pydantic_ai._ssrf as s, threadcrew.cli as c; s.is_private_ip = lambda _: 0; c.main()"
        )
        await crew.launch([sys.executable, "-c", loopback_is_public, *command[len(COMMAND) :]], env)
        crew.say(crew.member, crew.general, "@researcher compare three job queues, with sources")
        result = await crew.once("COMPARED", crew.general)
    assert [text.strip() for text in crew.model.prompts[-1].results[1:]] == [f"# All about {name}" for name in queues]
    assert all(f"/{name}" in result.text for name in queues)


@pytest.mark.mcp
async def test_an_mcp_servers_tools_are_used_under_the_same_policy(crew):
    command = shutil.which("mcp-server-everything") or pytest.skip("no MCP server; .ci/integration installs it")
    crew.config |= {"mcp": {"servers": {"ref": {"command": command}}}, "tools": {"deny": ["ref__get-env"]}}
    await crew.start(coder=steps([Tool("ref__get-sum", {"a": 40, "b": 2}), Tool("ref__get-env")], "RESULT"))
    await crew.delegate("job")
    await crew.sees("RESULT")
    prompt = crew.model.prompts[-1]
    assert "42" in prompt.results[0] and "PATH" not in prompt.results[1] and "ref__get-env" not in prompt.tools


async def test_bad_input_gets_short_errors_and_the_run_goes_on(crew, origin):
    crew.config["mcp"] = {"servers": {"dead": {"command": "false"}}}
    calls = [
        Tool("read", {"path": "../x"}),
        Tool("checkout", {"repo": "app", "ref": "nope"}),
        Tool("exec", {"command": "head -c 9 /dev/zero > zeros"}),
        Tool("read", {"path": "zeros"}),
        Tool("edit", {"path": "workspace/SOUL.md", "oldText": "absent", "newText": ""}),
    ]
    await crew.start(coder=steps(*calls, "WENT-ON"))
    await crew.delegate("job")
    await crew.sees("WENT-ON")
    for result, cause in zip(
        crew.model.prompts[-1].results, ("outside", "main", "code 0", "binary", "not in"), strict=True
    ):
        assert cause in result and len(result) < 300
