"""The bot with the real Qwen Code, on the rig's model."""

import psutil
import pytest

from tests.acp.harnesses import is_alive, qwen
from tests.rig import Gate, Tool

pytestmark = pytest.mark.acp
START_S = 90


@pytest.fixture
async def launch(crew):
    async with qwen(crew.home / "qwen", crew.model_url) as launch:
        crew.agents["coder"]["runtime"] = {"type": "acp", "acp": launch}
        crew.agents["main"]["subagents"]["allowAgents"] = ["coder"]
        yield launch
        await crew.crash()


def child_pids(crew):
    return [process.pid for process in psutil.Process(crew.process.pid).children(recursive=True)]


def process_names(pids):
    return [process.info["name"] for process in psutil.process_iter(["name"]) if process.pid in pids]


async def test_a_thread_spawn_writes_a_file_once_approved_and_is_followed_up_after_a_crash(crew, launch):
    note = crew.cwd("coder") / "note.txt"
    gate = Gate("unheard")

    def model(prompt):
        if "THIRD" in prompt.said:
            return "ANSWER-THREE"
        if "SECOND" in prompt.said:
            return "ANSWER-TWO" if crashed else gate(prompt)
        return "ANSWER-ONE" if prompt.results else Tool("write_file", {"file_path": str(note), "content": "HELLO\n"})

    crashed = False
    await crew.start(qwen=model)
    await crew.delegate("FIRST", thread=True)
    thread = await crew.thread()
    await crew.calls("qwen", timeout=START_S)
    request = await crew.button("Approve")
    assert request.channel == thread and "+HELLO" in request.text and not note.exists()
    await crew.click(crew.guild.owner, request, "Approve")
    await crew.once("ANSWER-ONE", thread)
    await crew.once("ANSWER-ONE", crew.general)
    assert note.read_text() == "HELLO\n"
    assert "note.txt" in (await crew.command(crew.member, thread, "subagents log", tools=True)).text

    crew.say(crew.member, thread, "SECOND")
    await crew.until(lambda: "SECOND" in crew.model.of("qwen")[-1].said, START_S)
    processes, crashed = child_pids(crew), True
    await crew.crash()
    await crew.until(lambda: not any(map(is_alive, processes)))
    await crew.start()
    await crew.once("ANSWER-TWO", thread, START_S)
    crew.say(crew.member, thread, "THIRD")
    assert "ANSWER-ONE" not in (await crew.once("ANSWER-THREE", thread, START_S)).text
    last = crew.model.of("qwen")[-1]
    assert all(words in last.everything for words in ("FIRST", "ANSWER-ONE", "SECOND", "ANSWER-TWO"))
    assert last.called == ["write_file"], "the agent's own session was not reloaded"
    assert len(crew.shown("ANSWER-ONE", thread)) == len(crew.shown("ANSWER-TWO", thread)) == 1


async def test_a_steer_cuts_the_model_call_and_a_kill_ends_the_process_tree(crew, launch):
    gate, sleep = Gate("unheard"), Tool("run_shell_command", {"command": "tail -f /dev/null", "is_background": False})
    await crew.start(qwen=lambda prompt: sleep if "STEERED" in prompt.said else gate(prompt))
    await crew.delegate("FIRST")
    (first,) = await crew.calls("qwen", timeout=START_S)
    (scripted,) = psutil.Process(crew.process.pid).children()
    await crew.command(crew.member, crew.general, "subagents steer", target="1", message="STEERED")
    steered = (await crew.calls("qwen", 2))[1]
    assert "FIRST" in steered.said and "STEERED" in steered.said and is_alive(scripted.pid)
    await crew.until(lambda: first.aborted_at)

    await crew.sees("running tail")
    await crew.until(lambda: "tail" in process_names(child_pids(crew)), what="the command")
    processes = child_pids(crew)
    await crew.command(crew.moderator, crew.general, "subagents kill", target="1")
    await crew.until(lambda: not any(map(is_alive, processes)))
    assert crew.query("SELECT status FROM runs") == [("killed",)]


async def test_a_message_and_a_restart_reach_it_while_it_waits_for_an_approval(crew, launch):
    note, gate = crew.cwd("coder") / "note.txt", Gate("unheard")

    def model(prompt):
        if not note.exists():
            return Tool("write_file", {"file_path": str(note), "content": "HELLO\n"})
        return "ANSWER" if "SENT" in prompt.said else gate(prompt)

    await crew.start(qwen=model)
    await crew.delegate("FIRST")
    await crew.calls("qwen", timeout=START_S)
    request = await crew.button("Approve")
    await crew.quiet()
    await crew.restart()
    crew.scripts["qwen"] = reloaded = Gate(model)
    await crew.click(crew.guild.owner, request, "Approve")
    await crew.calls("qwen", 2, START_S)
    await crew.command(crew.member, crew.general, "subagents send", target="1", message="SENT")
    crew.scripts["qwen"] = model
    reloaded.open()
    await crew.once("ANSWER", crew.general)
    assert note.read_text() == "HELLO\n" and len(crew.shown("🔐")) == 1
    assert "write_file" in crew.model.of("qwen")[-1].called


async def test_with_no_key_it_fails_as_not_logged_in(crew, launch):
    launch["env"] = {"HOME": launch["env"]["HOME"]}
    await crew.start()
    await crew.delegate("FIRST")
    await crew.sees("not logged in", crew.general, START_S)


async def test_doctor_reports_what_it_supports(crew, launch):
    crew.write_config()
    _, report = await crew.cli("doctor", "--config", "threadcrew.json5")
    assert "Qwen Code 0.15.10 speaks ACP 1, reloads sessions and takes images." in " ".join(report.split())
