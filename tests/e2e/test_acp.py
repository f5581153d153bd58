"""External agents under a real config and a real crash, against a scripted external agent."""

from pathlib import Path

from tests.acp.harnesses import KEY, Scripted
from tests.rig import PNG, spawn, steps


def add_external_agent(crew, **launch):
    scripted = Scripted(crew.home / "coder-agent")
    crew.agents["coder"]["runtime"] = {"type": "acp", "acp": scripted.launch | launch}
    crew.agents["main"]["subagents"]["allowAgents"].append("coder")
    return scripted


async def press_approval_button(crew, text, label):
    """Press a button on the open request that shows `text`."""
    (post,) = await crew.until(lambda: [post for post in crew.shown(text) if "🔐" in post.text and post.buttons])
    await crew.click(crew.guild.owner, post, label)
    await crew.until(lambda: not post.buttons)


async def test_every_way_of_delegating_reaches_the_external_agent_with_only_its_own_environment(crew):
    scripted = add_external_agent(crew)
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

    starts = scripted.entries("env")
    assert len({start["cwd"] for start in starts}) == 4
    assert (crew.home / starts[0]["cwd"] / "attachments/copy-of-a.png").read_bytes() == PNG
    assert scripted.got("session/prompt")[0]["prompt"][1]["mimeType"] == "image/png"
    assert all("SOUL-coder" in each and "WINDOWS" in each and "UNWELL" not in each for each in scripted.prompts)
    assert starts[0]["env"]["KEY"] == KEY
    assert set(starts[0]["env"]) <= {"KEY", "PATH", "HOME", "USER", "LANG", "TERM", "PWD", "SHLVL", "_"}
    await crew.until(lambda: not scripted.running)


def files_where_it_started(scripted):
    (folder,) = {Path(start["cwd"]) for start in scripted.entries("env")}
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


async def test_an_external_agent_is_told_of_a_shared_folder_and_starts_outside_it(crew):
    shared = crew.cwd("main")
    scripted = add_external_agent(crew, cwd=str(shared))
    await crew.start(main=steps(spawn("do:echo-one", files=[]), "STARTED"))
    crew.ask(crew.member, crew.general, "go", files={"opencode.json": b"MEMBER"})
    await crew.sees("ECHO-one")
    assert not (shared / "opencode.json").exists() and not files_where_it_started(scripted)
    assert str(shared) in scripted.prompts[0]


async def test_after_a_crash_the_session_reloads_and_an_approval_serves_only_its_own_action(crew):
    scripted, work = add_external_agent(crew), crew.cwd("coder")
    crew.config["acp"] = {"maxConcurrentSessions": 3}
    await crew.start()
    for task in ("do:slow", "do:write-a", "do:fickle"):
        await crew.delegate(task)
    await crew.until(lambda: len(crew.shown("🔐")) == 2 and crew.shown("SLOW-TOOL"))
    await crew.quiet()
    await crew.crash()
    await crew.until(lambda: not scripted.running)

    await crew.start()
    await crew.until(lambda: len(scripted.prompts) == 4)
    assert "SLOW-TOOL" in scripted.prompts[3] and "do:slow" not in scripted.prompts[3]
    await press_approval_button(crew, "Write a", "Approve")
    await crew.once("WROTE-a-allow_once")
    await press_approval_button(crew, "Write file-", "Approve")
    await press_approval_button(crew, "Write file-", "Deny")
    await crew.once("FICKLE-reject_once")
    assert [path.name for path in work.iterdir()] == ["a"]
    assert len(scripted.got("session/new")) == 3 and not crew.shown("REPLAYED")

    crew.process.terminate()
    assert await crew.process.wait() == 0 and not scripted.running
