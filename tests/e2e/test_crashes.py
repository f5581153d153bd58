"""What `kill -9` and a full disk do to work under way."""

import os
import subprocess

import pytest

from tests.rig import Gate, Tool, steps


@pytest.mark.usefixtures("bubblewrap")
async def test_a_command_that_was_in_flight_is_not_repeated_and_the_model_is_told(crew):
    work = crew.cwd("coder")
    calls = [Tool("exec", {"command": "echo once >> ran; touch begun; sleep 60"}), Tool("read", {"path": "ran"})]
    await crew.start(coder=steps(calls, "RESULT"))
    await crew.delegate("job")
    await crew.until((work / "begun").exists)
    await crew.restart()
    await crew.once("RESULT")
    cut, read = crew.model.prompts[1].results
    assert "unknown" in cut and "once" in read and (work / "ran").read_text() == "once\n"


@pytest.fixture
def small_disk(crew):
    home = crew.home / "data"
    home.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=230m", "tmpfs", home]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root, on Linux")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


async def test_on_a_full_disk_new_work_is_refused_a_kill_lands_and_the_rest_finishes(crew, small_disk):
    gate = Gate("RESULT")
    await crew.start(coder=gate, reviewer=Gate("LATE"))
    await crew.delegate("job")
    await crew.delegate("job", agent="reviewer")
    (runaway,) = await crew.calls("reviewer")
    await crew.quiet()
    with (small_disk / "filler").open("wb", buffering=0) as filler:
        assert filler.write(bytes(230 * 2**20)) < 230 * 2**20

    assert "Killed 1 run" in (await crew.command(crew.moderator, crew.general, "subagents kill", target="2")).text
    await crew.until(lambda: runaway.aborted_at)
    crew.say(crew.other, crew.general, "@coder more")
    await crew.sees("disk")
    gate.open()
    await crew.once("RESULT", crew.general)
    await crew.crash()
    assert crew.query("PRAGMA integrity_check") == [("ok",)] and len(crew.model.prompts) == 2
