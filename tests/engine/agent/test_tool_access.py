"""Which tools and files a run can reach, and what it is told of a bad call."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, OWNER, spawn, tool
from threadcrew.config.sections.tools import ToolRules
from threadcrew.core.llm.transcript import ToolCall


@pytest.fixture
async def folder(harness, tmp_path_factory):
    """The coder is at work in `work`, beside its workspace `coder` and the workspace `main`."""
    folder = tmp_path_factory.mktemp("agents")
    for name in ("main", "coder", "work"):
        (folder / name).mkdir()
    (folder / "main/secret.txt").write_text("MAINS-SECRET")
    (folder / "coder/guide.txt").write_text("CODERS-OWN")
    (folder / "work/link").symlink_to(folder / "main")
    coder = {"workspace": folder / "coder", "cwd": folder / "work"}
    await harness.open(agents={"main": {"workspace": folder / "main"}, "coder": coder})
    await harness.command("/subagents spawn coder job")
    return folder


async def call_tools(harness, *calls):
    await harness.answer_slowly("coder", *calls, then="coder")
    return harness.results("coder")


@pytest.mark.parametrize("path", ["../main/secret.txt", "{}/main/secret.txt", "link/secret.txt"])
async def test_another_agents_workspace_cannot_be_read(harness, folder, path):
    (result,) = await call_tools(harness, tool("read", path=path.format(folder)))
    assert "outside" in result and "MAINS-SECRET" not in result


async def test_an_agents_own_workspace_is_read_only(harness, folder):
    path = "workspace/guide.txt"
    _, read = await call_tools(harness, tool("write", path=path, content="x"), tool("read", path=path))
    assert "CODERS-OWN" in read and (folder / "coder/guide.txt").read_text() == "CODERS-OWN"


async def test_one_sessions_files_are_not_anothers(harness):
    await harness.open()
    await harness.command("/subagents spawn coder job", ANN, replace(CHANNEL, channel="20"))
    _, own = await call_tools(harness, tool("write", path="a.txt", content="FROM-STAFF"), tool("read", path="a.txt"))
    await harness.answer("coder", "WROTE")
    await harness.command("/subagents spawn coder job", BOB)
    (other,) = await call_tools(harness, tool("read", path="a.txt"))
    assert "FROM-STAFF" in own and "FROM-STAFF" not in other


async def test_an_unsandboxed_command_waits_for_the_owner_across_a_crash_and_runs_once(harness, folder):
    await harness.answer("coder", tool("exec", command="echo once >> ran.txt"))
    approve = harness.posts("echo once")[0].buttons[0][0]
    await harness.crash()
    await harness.command(approve, ANN)
    assert not (folder / "work/ran.txt").exists() and not harness.open_calls()
    await harness.command(approve, OWNER)
    await harness.until_called("coder")
    assert (folder / "work/ran.txt").read_text() == "once\n"


@pytest.mark.parametrize("also", [[], ["sessions_spawn"]])
async def test_the_messaging_profile_spawns_only_with_also_allow(harness, also):
    await harness.open(agents={"main": {"tools": ToolRules(profile="messaging", alsoAllow=also)}})
    await harness.ask("go")
    call = await harness.answer("main", spawn())
    assert call.tools & {"sessions_spawn", "exec"} == set(also) and len(harness.open_calls("coder")) == len(also)


@pytest.mark.parametrize(
    ("call", "cause"), [(ToolCall("1", "read", '{"path": '), "JSON"), (ToolCall("1", "no_such_tool", "{}"), "no_such")]
)
async def test_a_malformed_call_gets_an_error_and_the_run_goes_on(harness, folder, call, cause):
    (result,) = await call_tools(harness, call)
    await harness.answer("coder", "RESULT")
    assert cause in result and harness.posts("RESULT")


@pytest.mark.parametrize("path", ["config.json5", "main/SOUL.md"])
async def test_a_cwd_that_holds_everything_still_hides_secret_files_and_other_workspaces(
    harness, tmp_path_factory, path
):
    folder = tmp_path_factory.mktemp("everything")
    (folder / "main").mkdir()
    for name in ("open.txt", path):
        (folder / name).write_text("CONTENT")
    agents = {"main": {"workspace": folder / "main"}, "coder": {"cwd": folder}}
    await harness.open(agents=agents, secret_files=(folder / "config.json5",))
    await harness.command("/subagents spawn coder job")
    opened, hidden = await call_tools(harness, tool("read", path="open.txt"), tool("read", path=path))
    assert "CONTENT" in opened and "outside the working directory" in hidden
