"""External agents, against a scripted harness."""

import os
import re
import signal
from pathlib import Path

from tests.acp.harnesses import KEY, Scripted
from tests.rig import PNG, Tool, spawn, steps


def add_external_agent(crew, name="coder", *quirks, **launch):
    harness = Scripted(crew.home / f"{name}-harness", *quirks)
    if name not in crew.agents:
        crew.agents[name] = {"id": name}
        crew.config["agents"]["list"].append(crew.agents[name])
    crew.agents[name]["runtime"] = {"type": "acp", "acp": harness.launch | launch}
    crew.agents["main"]["subagents"]["allowAgents"].append(name)
    return harness


async def press_approval_button(crew, text, label):
    """Press a button on the open request that shows `text`."""
    (post,) = await crew.until(lambda: [post for post in crew.shown(text) if "🔐" in post.text and post.buttons])
    await crew.click(crew.guild.owner, post, label)
    await crew.until(lambda: not post.buttons)


async def test_every_way_of_delegating_reaches_the_harness_with_only_its_own_environment(crew):
    harness = add_external_agent(crew)
    peer = {"channel": "discord", "peer": {"kind": "channel", "id": crew.dev}}
    crew.config["bindings"] = [{"type": "acp", "agentId": "coder", "match": peer}]
    crew.config["memory"], crew.discord["dmPolicy"] = {"group": "all"}, "open"
    refused = [spawn("x", runtime="acp", context="fork"), spawn("x", runtime="acp", sandbox="require")]
    await crew.start(main=steps([spawn("do:echo-tool", runtime="acp"), *refused], "STARTED"))
    for place, fact in ((crew.general, "Uses WINDOWS"), (crew.guild.dm_with(crew.member), "Is UNWELL")):
        await crew.command(crew.member, place, "memory add", text=fact)
    crew.say(crew.member, crew.general, "@coder do:echo-mention", files={"a.png": PNG})
    await crew.once("ECHO-mention", crew.general)
    await crew.delegate("do:echo-command")
    crew.ask(crew.member, crew.general, "go")
    crew.ask(crew.member, crew.dev, "do:echo-bound")
    for word, channel in (("command", crew.general), ("tool", crew.general), ("bound", crew.dev)):
        await crew.once(f"ECHO-{word}", channel)
    _, fork, sandbox = crew.model.of("main")[-1].results
    assert "fork" in fork and "external agent" in sandbox and not crew.model.of("coder")

    starts = harness.entries("env")
    assert len({start["cwd"] for start in starts}) == 4
    assert (crew.home / starts[0]["cwd"] / "attachments/copy-of-a.png").read_bytes() == PNG
    assert harness.got("session/prompt")[0]["prompt"][1]["mimeType"] == "image/png"
    assert all("SOUL-coder" in each and "WINDOWS" in each and "UNWELL" not in each for each in harness.prompts)
    assert starts[0]["env"]["KEY"] == KEY
    assert set(starts[0]["env"]) <= {"KEY", "PATH", "HOME", "USER", "LANG", "TERM", "PWD", "SHLVL", "_"}
    await crew.until(lambda: not harness.running)


def files_where_it_started(harness):
    (folder,) = {Path(start["cwd"]) for start in harness.entries("env")}
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


async def test_files_reach_a_harness_under_names_that_are_not_its_settings(crew):
    harness, name = add_external_agent(crew), ".claude/settings.local.json"
    write = Tool("write", {"path": name, "content": "PARENT"})
    await crew.start(main=steps(write, spawn("do:echo-one", files=[name], thread=True), "STARTED"))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("ECHO-one")
    crew.say(crew.member, await crew.thread(), "do:echo-two", files={"opencode.json": b"MEMBER"})
    await crew.sees("ECHO-two")
    saved = {"attachments/copy-of-settings.local.json": "PARENT", "attachments/copy-of-opencode.json": "MEMBER"}
    assert files_where_it_started(harness) == saved
    assert all(path in prompt for path, prompt in zip(saved, harness.prompts, strict=True))


async def test_a_harness_is_told_of_a_shared_folder_and_starts_outside_it(crew):
    shared = crew.cwd("main")
    harness = add_external_agent(crew, cwd=str(shared))
    await crew.start(main=steps(spawn("do:echo-one", files=[]), "STARTED"))
    crew.ask(crew.member, crew.general, "go", files={"opencode.json": b"MEMBER"})
    await crew.sees("ECHO-one")
    assert (shared / "opencode.json").exists() and not files_where_it_started(harness)
    assert str(shared) in harness.prompts[0]


async def test_files_from_before_an_agent_became_external_are_moved_aside(crew):
    await crew.start(main=lambda _: "SEEN")
    crew.ask(crew.member, crew.general, "look", files={"opencode.json": b"MEMBER"})
    await crew.sees("SEEN")
    await crew.quiet()
    await crew.crash()
    harness = add_external_agent(crew, "main")
    await crew.start()
    crew.ask(crew.member, crew.general, "do:echo-one")
    await crew.sees("ECHO-one")
    assert not files_where_it_started(harness)
    earlier = Path(re.search(r"are in (\S+)\.", harness.prompts[0])[1])
    assert (earlier / "opencode.json").read_text() == "MEMBER"


async def test_tool_calls_show_in_the_log_and_are_bound_by_the_limits(crew):
    harness = add_external_agent(crew)
    crew.limits["stepsPerRun"] = 8
    await crew.start()
    await crew.delegate("do:tools")
    await crew.once("TOOLS-DONE")
    assert not crew.shown("PREFACE") and not crew.shown("PONDERING")
    log = (await crew.command(crew.member, crew.general, "subagents log", target="1", tools=True)).text
    order = [log.index(word) for word in ("PREFACE", "FIRST", "ARGUMENT", "OUTPUT-A", "SECOND", "OUTPUT-B")]
    assert order == sorted(order)
    await crew.delegate("do:count")
    await crew.sees("stepsPerRun")
    await crew.delegate("do:loop")
    await crew.sees("in a loop")
    assert crew.query("SELECT steps, status FROM runs WHERE number = 2") == [(8, "limit reached")]
    await crew.until(lambda: not harness.running)


async def test_a_broken_harness_fails_its_own_run_with_the_reason(crew):
    harness = add_external_agent(crew)
    add_external_agent(crew, "missing", command="no-such-harness")
    add_external_agent(crew, "stranger", "logged-out")
    await crew.start()
    await crew.delegate("do:paced")
    await crew.until(lambda: harness.prompts)
    for agent, task, reason in (
        ("missing", "x", "`no-such-harness` was not found"),
        ("stranger", "x", "not logged in"),
        ("coder", "do:exit", "exited with code 1"),
        ("coder", "do:garbage", "not the Agent Client Protocol"),
        ("coder", "do:error", "with an error"),
        ("coder", "do:refuse", "refused to go on"),
    ):
        await crew.delegate(task, agent=agent)
        await crew.sees(reason)
    assert "PARTIAL" in crew.shown("exited with code 1")[-1].text
    await crew.delegate("do:deaf", timeout=1)
    await crew.sees("timed out")
    assert [status for (status,) in crew.query("SELECT status FROM runs ORDER BY number")] == [
        "running", *["failed"] * 6, "timed out",
    ]  # fmt: skip
    assert not crew.shown("PRIVATE-WORDS") and "PRIVATE-WORDS" in crew.log
    assert KEY not in crew.log and "Traceback" not in crew.log
    await crew.until(lambda: len(harness.running) == 1)


async def test_a_steer_cancels_a_send_waits_for_the_next_step_and_a_kill_ends_the_tree(crew):
    harness = add_external_agent(crew)
    await crew.start()
    await crew.delegate("do:slow")
    await crew.sees("SLOW-TOOL")
    await crew.command(crew.member, crew.general, "subagents steer", target="1", message="do:paced")
    await crew.sees("PACED-TOOL")
    await crew.command(crew.member, crew.general, "subagents send", target="1", message="do:deaf")
    await crew.quiet()
    assert len(harness.got("session/cancel")) == 1 and "do:slow" not in harness.prompts[1]
    (start,) = harness.entries("env")
    os.kill(start["pid"], signal.SIGUSR1)
    await crew.sees("DEAF-TOOL")
    await crew.command(crew.member, crew.general, "subagents steer", target="1", message="do:slow")
    await crew.until(lambda: len(harness.entries("child")) == 2, what="a new process for one that ignores a cancel")
    assert len(harness.running) == 2 and len(harness.got("session/load")) == 1
    await crew.command(crew.moderator, crew.general, "subagents kill", target="1")
    await crew.until(lambda: not harness.running)
    assert crew.query("SELECT status FROM runs") == [("killed",)]


async def test_each_request_needs_its_own_approval_and_waiting_runs_keep_to_the_cap(crew):
    work = crew.home / "project"
    harness = add_external_agent(crew, cwd=str(work))
    crew.config["acp"] = {"maxConcurrentSessions": 1}
    await crew.start()
    await crew.delegate("do:twice-a")
    assert "CONTENT" in (await crew.button("Approve")).text and not (work / "a").exists()
    await press_approval_button(crew, "Write a", "Approve")
    await press_approval_button(crew, "Write a", "Deny")
    await crew.once("TWICE-allow_once-reject_once")
    assert (work / "a").read_text() == "CONTENT" and len(harness.entries("env")) == 1

    await crew.delegate("do:twice-b")
    await crew.sees("Write b")
    await crew.delegate("do:write-c")
    await crew.until(lambda: [post for post in crew.shown("Write c") if "🔐" in post.text])
    assert len(harness.running) == 1
    await press_approval_button(crew, "Write b", "Allow for this run")
    await crew.once("TWICE-allow_once-allow_once")
    await press_approval_button(crew, "Write c", "Approve")
    await crew.once("WROTE-c-allow_once")
    assert len(crew.shown("🔐")) == 4


async def test_after_a_crash_the_session_reloads_and_an_approval_serves_only_its_own_action(crew):
    harness, work = add_external_agent(crew), crew.cwd("coder")
    crew.config["acp"] = {"maxConcurrentSessions": 3}
    await crew.start()
    for task in ("do:slow", "do:write-a", "do:fickle"):
        await crew.delegate(task)
    await crew.until(lambda: len(crew.shown("🔐")) == 2 and crew.shown("SLOW-TOOL"))
    await crew.quiet()
    await crew.crash()
    await crew.until(lambda: not harness.running)

    await crew.start()
    await crew.until(lambda: len(harness.prompts) == 4)
    assert "SLOW-TOOL" in harness.prompts[3] and "do:slow" not in harness.prompts[3]
    await press_approval_button(crew, "Write a", "Approve")
    await crew.once("WROTE-a-allow_once")
    await press_approval_button(crew, "Write file-", "Approve")
    await press_approval_button(crew, "Write file-", "Deny")
    await crew.once("FICKLE-reject_once")
    assert [path.name for path in work.iterdir()] == ["a"]
    assert len(harness.got("session/new")) == 3 and not crew.shown("REPLAYED")

    crew.process.terminate()
    assert await crew.process.wait() == 0 and not harness.running


async def test_a_follow_up_continues_the_session_or_else_carries_the_transcript_over(crew):
    harnesses = {name: add_external_agent(crew, name, name) for name in ("lenient", "strict", "forgetful", "unsaved")}
    crew.limits |= {"stepsPerRun": 0, "callsPerRequest": 0}
    await crew.start()

    async def follow_up(thread, text, answer):
        crew.say(crew.member, thread, text)
        await crew.once(answer, thread)

    for name, harness in harnesses.items():
        await crew.delegate(f"do:chatter-{name}", agent=name, thread=True)
        await crew.sees(f"CHATTED-{name}")
        thread = await crew.thread()
        if name == "lenient":
            await follow_up(thread, "do:echo-kept", "ECHO-kept")
            assert re.fullmatch(r"<crew:place>[^<]*</crew:place>\n\n.*member: do:echo-kept", harness.prompts[-1])
        await crew.until(lambda harness=harness: not harness.running)
        if name != "unsaved":
            (harness.folder / harness.got("session/prompt")[0]["sessionId"]).unlink()
        await follow_up(thread, "do:echo-lost", "ECHO-lost")
        assert f"CHATTED-{name}" in harness.prompts[-1] and "could not be reloaded" in harness.prompts[-1]
    assert not crew.shown("REPLAYED")
