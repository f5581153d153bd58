"""A run's commands, in the real sandbox."""

import pytest

from tests.engine.harness import spawn, tool
from tests.engine.patches.coding import call
from tests.workdirs.support import UniqueSleep, eventually
from threadcrew.config.sections.agents import Sandbox

pytestmark = pytest.mark.usefixtures("bubblewrap")


@pytest.fixture
async def cwd(harness, tmp_path_factory):
    """The folder in which a sandboxed coder is at work."""
    cwd = tmp_path_factory.mktemp("work")
    await harness.open(agents={"coder": {"sandbox": Sandbox(mode="all"), "cwd": cwd}})
    await harness.say("@coder job")
    return cwd


async def test_a_command_runs_in_the_agents_directory_without_an_approval(harness, cwd):
    await call(harness, "coder", tool("exec", command="echo $((6*7)) > out.txt"))
    assert (cwd / "out.txt").read_text() == "42\n"


async def test_a_command_does_not_see_the_bots_home(harness, cwd):
    (harness.home / "note.txt").write_text("PRIVATE")
    (result,) = await call(harness, "coder", tool("exec", command=f"cat {harness.home}/note.txt"))
    assert "No such file" in result and "PRIVATE" not in result


async def test_a_kill_ends_a_commands_whole_process_tree(harness, cwd):
    sleep = UniqueSleep()
    await harness.answer("coder", tool("exec", command=f"setsid {sleep} & {sleep}"))
    await eventually(lambda: len(sleep.running()) == 2)
    await harness.command("/subagents kill all")
    await eventually(lambda: not sleep.running())


async def test_sandbox_require_starts_a_sandboxed_child(harness):
    await harness.open(agents={"coder": {"sandbox": Sandbox(mode="all")}})
    await harness.ask("go")
    await harness.answer_slowly("main", spawn(sandbox="require"), then="coder")
    assert harness.store.sessions[harness.run(1).session].sandboxed
