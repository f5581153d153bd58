"""External agents under a real config and a real crash, against a scripted external agent."""

from tests.acp.harnesses import Scripted


def add_external_agent(crew):
    scripted = Scripted(crew.home / "coder-agent")
    crew.agents["coder"]["runtime"] = {"type": "acp", "acp": scripted.launch}
    crew.agents["main"]["subagents"]["allowAgents"].append("coder")
    return scripted


async def press_approval_button(crew, text, label):
    """Press a button on the open request that shows `text`."""
    (post,) = await crew.until(lambda: [post for post in crew.shown(text) if "🔐" in post.text and post.buttons])
    await crew.click(crew.guild.owner, post, label)
    await crew.until(lambda: not post.buttons)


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
