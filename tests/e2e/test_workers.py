"""The bot, a Temporal server and two workers, each a process of its own."""

import asyncio
import signal

import pytest

from tests.rig import Gate, Tool, steps
from tests.runtimes.git_server import GitServer
from tests.workdirs.support import UniqueSleep, WorkerFleet, eventually, temporal_server

pytestmark = pytest.mark.temporal

WRITE = Tool("write", {"path": "note", "content": "KEPT"})
READ = Tool("read", {"path": "note"})
hasty = pytest.mark.parametrize("wait_seconds", [5])  # for a test that must sit the wait out


@pytest.fixture
def wait_seconds():
    return 30


@pytest.fixture(scope="module")
def temporal():
    with temporal_server() as address:
        yield address


@pytest.fixture
def no_workers(bubblewrap, temporal, crew, tmp_path, wait_seconds):
    with WorkerFleet(temporal, tmp_path / "fleet", wait_seconds) as fleet:
        crew.config["workers"] = {"temporal": fleet.section}
        yield fleet


@pytest.fixture
async def fleet(no_workers):
    await asyncio.gather(no_workers.add(capacity=2), no_workers.add(capacity=2))
    return no_workers


def run(command):
    return Tool("exec", {"command": command})


async def test_sessions_spread_over_the_workers_and_info_names_each_ones(crew, fleet):
    sleep = UniqueSleep()
    await crew.start(coder=steps(run(f"touch here; {sleep}"), "LATE"))
    for count, user in enumerate((crew.member, crew.member, crew.other), 1):  # nobody gets both slots of a worker
        await crew.delegate("job", user=user)
        await eventually(lambda count=count: len(sleep.running()) == count)
    assert set(fleet.files("here").values()) == set(fleet.processes)
    info = await crew.command(crew.member, crew.general, "subagents info", target="1")
    assert any(name in info.text for name in fleet.processes)
    assert not list(crew.home.glob("data/**/here"))


async def test_attachments_go_to_a_worker_and_files_and_patches_come_back(crew, fleet, tmp_path):
    sent = bytes(range(256)) * 10_000
    async with GitServer(tmp_path / "served").serving() as origin:
        crew.config["repos"] = {"app": {"url": origin.url()}}
        work = run("cp $(find . -name in.bin) out.bin; cp workspace/SOUL.md app/")
        await crew.start(
            coder=steps(Tool("checkout", {"repo": "app"}), work, Tool("attach", {"path": "out.bin"}), "RESULT")
        )
        crew.say(crew.member, crew.general, "@coder job", files={"in.bin": sent})
        result = await crew.once("RESULT", timeout=60)
    assert result.files["out.bin"] == sent
    assert (origin.applied(result.files["app.patch"]) / "SOUL.md").read_text() == "You are SOUL-coder."


async def test_a_kill_ends_the_remote_process_tree(crew, fleet):
    sleep = UniqueSleep()
    await crew.start(coder=steps(run(f"setsid {sleep} & {sleep}"), "LATE"))
    await crew.delegate("job")
    await eventually(lambda: len(sleep.running()) == 2)
    await crew.command(crew.member, crew.general, "subagents kill", target="all")
    await eventually(lambda: not sleep.running())
    await crew.quiet()
    assert not crew.shown("LATE")


@hasty
async def test_a_session_goes_on_with_another_worker_when_its_own_is_killed(crew, fleet):
    sleep = UniqueSleep()
    await crew.start(coder=steps(WRITE, run(str(sleep)), READ, run("touch after"), "WENT-ON"))
    await crew.delegate("job")
    await eventually(sleep.running)
    (dead,) = fleet.files("note").values()
    fleet.signal(dead, signal.SIGKILL)
    await crew.once("WENT-ON", timeout=60)
    _, lost, missing, _ = crew.model.prompts[-1].results
    assert dead in lost and "directory is lost" in lost and "does not exist" in missing
    assert set(fleet.files("after").values()) == set(fleet.processes) - {dead} and not sleep.running()


@hasty
async def test_a_bot_that_was_killed_finds_its_directory_again_and_repeats_no_command(crew, fleet):
    sleep, after_restart = UniqueSleep(), Gate(READ)
    await crew.start(coder=steps(WRITE, run(f"echo -n +once >> note; {sleep}"), after_restart, "RESULT"))
    await crew.delegate("job")
    await eventually(sleep.running)
    await crew.crash()
    await eventually(lambda: not sleep.running())
    await crew.start()
    after_restart.open()
    await crew.once("RESULT")
    _, interrupted, note = crew.model.prompts[-1].results
    assert "unknown" in interrupted and note == "1\tKEPT+once"


async def test_a_bot_that_is_stopped_exits_cleanly_and_ends_its_commands(crew, fleet):
    sleep = UniqueSleep()
    await crew.start(coder=steps(run(str(sleep)), "RESULT"))
    await crew.delegate("job")
    await eventually(sleep.running)
    crew.process.terminate()
    assert await crew.process.wait() == 0 and "Traceback" not in crew.log
    await eventually(lambda: not sleep.running())


@hasty
async def test_with_no_worker_the_call_fails_and_chat_goes_on(crew, no_workers):
    await crew.start(main=steps("HELLO"), coder=steps(WRITE, "GAVE-UP"))
    await crew.delegate("job")
    await crew.calls("coder")
    crew.ask(crew.other, crew.dev, "hi")
    await crew.sees("HELLO")
    await crew.sees("GAVE-UP")
    assert "No worker took this call within 5 seconds" in crew.model.of("coder")[-1].fresh


async def test_forgetting_a_member_deletes_their_directory_on_its_worker(crew, fleet):
    await crew.start(coder=steps(WRITE, "RESULT"))
    await crew.delegate("job")
    await crew.sees("RESULT")
    assert fleet.files("note")
    await crew.command(crew.member, crew.general, "crew forget")
    await eventually(lambda: not fleet.files("note"))
