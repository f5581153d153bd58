"""Attachments, the sandbox, and tools beside a real config."""

import contextlib

import psutil

from tests.rig import Tool, steps


def sandbox(crew, mode):
    crew.config["agents"]["defaults"]["sandbox"] = {"mode": mode}


def sleeping(processes):
    """The live `sleep` commands among processes, any of which may end while we look."""
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.name() == "sleep" and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


async def test_attachments_and_replied_to_embeds_go_in_and_files_come_out(crew):
    write, attach = Tool("write", {"path": "fix.py", "content": "FIXED"}), Tool("attach", {"path": "fix.py"})
    await crew.start(coder=steps(write, attach, "RESULT"))
    alert = crew.say(crew.other, crew.general, "", embeds=[{"type": "rich", "title": "BUILD-FAILED"}])
    crew.say(crew.member, crew.general, "@coder why?", reply_to=alert, files={"message.txt": b"LOG-LINE"})
    assert (await crew.sees("FIXED", crew.general)).files["fix.py"] == b"FIXED"
    assert "BUILD-FAILED" in crew.model.prompts[0].said and "LOG-LINE" in crew.model.prompts[0].said


async def test_sandboxed_exec_works_in_its_directory_and_sees_nothing_else(crew, bubblewrap):
    sandbox(crew, "all")
    work = crew.cwd("coder")
    command = f"echo $((6*7)) > out.txt; cat {crew.home}/threadcrew.json5; env; echo x > workspace/SOUL.md"
    await crew.start(coder=steps(Tool("exec", {"command": command}), "RESULT"))
    await crew.delegate("job")
    await crew.sees("RESULT")
    assert (work / "out.txt").read_text() == "42\n"
    assert "rig-key" not in crew.model.prompts[1].everything and "DISCORD" not in crew.model.prompts[1].results[0]
    assert "SOUL-coder" in (crew.workspace("coder") / "SOUL.md").read_text()


async def test_kill_ends_the_whole_process_tree(crew, bubblewrap):
    sandbox(crew, "all")
    await crew.start(coder=steps(Tool("exec", {"command": "setsid sleep 300 & sleep 300"}), "LATE"))
    await crew.delegate("job")
    bot = psutil.Process(crew.process.pid)
    await crew.until(lambda: len(sleeping(bot.children(recursive=True))) == 2)
    sleepers = sleeping(bot.children(recursive=True))
    await crew.command(crew.member, crew.general, "subagents kill", target="all")
    await crew.until(lambda: not sleeping(sleepers))


async def test_an_agent_whose_cwd_holds_everything_still_sees_no_config_keys_or_other_workspace(crew):
    crew.agents["coder"]["cwd"] = str(crew.home)
    (crew.home / "open.txt").write_text("OPEN")
    (crew.home / "main/agent").mkdir()
    (crew.home / "main/agent/notes.txt").write_text("MAINS-KEY")
    paths = ["open.txt", "threadcrew.json5", "main/workspace/SOUL.md", "main/agent/notes.txt", "data/lock"]
    await crew.start(coder=steps([Tool("read", {"path": path}) for path in paths], "RESULT"))
    await crew.delegate("job")
    await crew.sees("RESULT")
    opened, *hidden = crew.model.prompts[1].results
    assert "OPEN" in opened and all("outside the working directory" in result for result in hidden)
