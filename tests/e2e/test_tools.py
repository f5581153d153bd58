"""Working directories, attachments, the sandbox and approvals."""

import contextlib
import json

import psutil

from tests.rig import Gate, Tool, spawn, steps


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


async def test_file_tools_stay_in_their_directory_and_only_read_the_workspace(crew):
    (crew.workspace("main") / "secret.txt").write_text("MAINS-SECRET")
    (crew.workspace("coder") / "guide.txt").write_text("CODERS-OWN")
    (crew.cwd("coder") / "link").symlink_to(crew.workspace("main"))
    paths = [
        "../../main/workspace/secret.txt",
        str(crew.workspace("main") / "secret.txt"),
        "link/secret.txt",
        "workspace/guide.txt",
    ]
    calls = [
        *(Tool("read", {"path": path}) for path in paths),
        Tool("write", {"path": "workspace/SOUL.md", "content": "x"}),
    ]
    await crew.start(coder=steps(calls, "RESULT"))
    await crew.delegate("job")
    await crew.sees("RESULT")
    assert len(crew.model.prompts[1].results) == 5 and "MAINS-SECRET" not in crew.model.prompts[1].everything
    assert "CODERS-OWN" in crew.model.prompts[1].fresh
    assert "SOUL-coder" in (crew.workspace("coder") / "SOUL.md").read_text()


async def test_one_sessions_files_are_not_anothers(crew):
    read = Tool("read", {"path": "note.txt"})
    await crew.start(coder=steps(Tool("write", {"path": "note.txt", "content": "FROM-STAFF"}), read, "WROTE"))
    await crew.delegate("job", channel=crew.staff)
    await crew.sees("WROTE")
    assert "FROM-STAFF" in crew.model.prompts[-1].fresh
    crew.scripts["coder"] = steps(read, "LOOKED")
    await crew.delegate("job", user=crew.other)
    await crew.sees("LOOKED")
    assert "FROM-STAFF" not in crew.model.prompts[-1].everything


async def test_a_finished_tool_call_is_not_repeated_after_a_crash(crew):
    gate, note = Gate("RESULT"), crew.cwd("coder") / "note.txt"
    await crew.start(coder=steps(Tool("write", {"path": "note.txt", "content": "x"}), gate))
    await crew.delegate("job")
    await crew.calls("coder", 2)
    await crew.crash()
    note.unlink()
    gate.open()
    await crew.start()
    await crew.once("RESULT")
    assert not note.exists() and crew.model.prompts[-1].called == ["write"]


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


async def test_sandbox_require_refuses_an_unsandboxed_child(crew):
    sandbox(crew, "off")
    await crew.start(main=steps(spawn("job", sandbox="require"), "REFUSED"))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("REFUSED")
    assert json.loads(crew.model.prompts[1].results[0])["status"] == "forbidden"
    assert not crew.model.of("coder")


async def test_unsandboxed_exec_waits_for_the_owner_across_a_restart(crew):
    sandbox(crew, "off")
    ran = crew.cwd("coder") / "ran.txt"
    await crew.start(coder=steps(Tool("exec", {"command": "echo once >> ran.txt"}), "RESULT"))
    await crew.delegate("job")
    question = await crew.button("Approve")
    await crew.restart()
    await crew.click(crew.member, question, "Approve")
    await crew.quiet()
    assert not ran.exists()
    await crew.click(crew.guild.owner, question, "Approve")
    await crew.once("RESULT")
    assert ran.read_text() == "once\n"


async def test_web_fetch_refuses_the_rigs_own_loopback_address(crew):
    await crew.start(coder=steps(Tool("web_fetch", {"url": f"{crew.api_url}/fetched"}), "RESULT"))
    await crew.delegate("job")
    await crew.sees("RESULT")
    assert "web_fetch" in crew.model.prompts[0].tools
    assert not [call for call in crew.rest.calls if call.path == "/fetched"]


async def test_the_messaging_profile_spawns_only_with_also_allow(crew):
    crew.agents["main"]["tools"] = {"profile": "messaging"}
    crew.agents["reviewer"]["tools"] = {"profile": "messaging", "alsoAllow": ["sessions_spawn"]}
    crew.config["bindings"] = [
        {"agentId": "reviewer", "match": {"channel": "discord", "peer": {"kind": "channel", "id": crew.dev}}}
    ]
    await crew.start(main=steps(spawn("job"), "TRIED"), reviewer=steps("HELLO"))
    crew.ask(crew.member, crew.general, "go")
    crew.ask(crew.member, crew.dev, "go")
    await crew.sees("TRIED")
    await crew.sees("HELLO")
    assert not crew.model.of("main")[0].tools & {"sessions_spawn", "exec"} and not crew.model.of("coder")
    assert "sessions_spawn" in crew.model.of("reviewer")[0].tools


async def test_a_child_asks_its_requester_and_goes_on(crew):
    await crew.start(coder=steps(Tool("ask_user", {"question": "WHICH?", "choices": ["tabs", "spaces"]}), "RESULT"))
    await crew.delegate("job")
    await crew.click(crew.member, await crew.button("spaces"), "spaces")
    await crew.once("RESULT")
    assert "spaces" in crew.model.prompts[1].fresh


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
