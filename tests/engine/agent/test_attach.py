"""`attach` sends a file as it is when the run ends."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import BOB, MOD, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.core.files.workdir import MAX_FILE_BYTES


@pytest.mark.parametrize("ending", ["answer", "limit"])
async def test_a_file_arrives_as_it_is_at_the_end_or_as_attached_if_it_is_gone(harness, ending):
    await harness.open(limits=Limits(stepsPerRun=2))
    await harness.say("@coder job")
    written = (tool("write", path=name, content="old") for name in ("changed.txt", "gone.txt"))
    await harness.answer("coder", *written, tool("attach", path="changed.txt"), tool("attach", path="gone.txt"))
    next(harness.home.rglob("gone.txt")).unlink()
    next(harness.home.rglob("changed.txt")).write_text("new")
    await harness.answer("coder", "RESULT" if ending == "answer" else tool("step"))
    sent = {file.name: file.data for post in harness.posts() for file in post.files}
    assert sent == {"changed.txt": b"new", "gone.txt": b"old"}


async def test_namesakes_from_two_folders_both_arrive_and_one_file_arrives_once(harness):
    await harness.open()
    await harness.say("@coder job")
    paths = ("report.csv", "north/report.csv", "old/north/report.csv")
    written = (tool("write", path=path, content=path) for path in paths)
    await harness.answer("coder", *written, *(tool("attach", path=path) for path in (*paths, "./north/report.csv")))
    next(harness.home.rglob("old/north/report.csv")).write_text("new")
    await harness.answer("coder", "RESULT")
    assert {file.name: file.data for file in harness.posts("RESULT")[0].files} == {
        "report.csv": b"report.csv",
        "north-report.csv": b"north/report.csv",
        "north-report-2.csv": b"new",
    }


@pytest.mark.parametrize("agent", ["main", "coder"])
@pytest.mark.parametrize("ending", ["kill", "limit"])
async def test_a_run_that_is_continued_sends_what_it_had_attached_as_it_is_now(harness, agent, ending):
    await harness.open(limits=Limits(stepsPerRun=2))
    await (harness.ask("job") if agent == "main" else harness.say("@coder job"))
    await harness.answer(agent, tool("write", path="notes.txt", content="old"), tool("attach", path="notes.txt"))
    await (harness.command("/stop") if ending == "kill" else harness.answer(agent, tool("step")))
    await harness.command(harness.engine.commands.command_for_button("retry", harness.model.calls[0].run, ""))
    next(harness.home.rglob("notes.txt")).write_text("new")
    await harness.answer(agent, "RESULT")
    assert [file.data for file in harness.posts("RESULT")[0].files] == [b"new"]


@pytest.mark.parametrize("starts", [True, False])
async def test_a_continued_run_sends_no_file_from_a_directory_that_has_been_closed(harness, starts):
    await harness.open(max_concurrent_runs=1)
    harness.surface.reader.keeps = True
    await harness.say("PRIVATE", MOD, news := replace(CHANNEL, channel="30", name="news"))
    await harness.say("@coder job")
    await harness.answer("coder", tool("message", action="read", channelId=news.channel))
    await harness.answer("coder", tool("write", path="notes.txt", content="PRIVATE"), tool("attach", path="notes.txt"))
    await harness.command("/stop")
    harness.surface.directory.restrict(news.channel, MOD.id)
    await harness.say("@coder other", BOB)
    await harness.command("/subagents retry 1")
    if starts:
        await harness.answer("coder", "OTHER")
        await harness.answer("coder", "RESULT")
    else:
        await harness.reconfigure(agents={"main": harness.settings.agents["main"]})
    assert not harness.run(3).status.live and not any(post.files for post in harness.posts())
    assert len(harness.posts("may not be shown here")) == starts


async def test_a_continued_turn_sends_no_file_from_a_directory_that_has_been_cleared(harness):
    await harness.open()
    harness.surface.reader.keeps = True
    await harness.say("PRIVATE", MOD, news := replace(CHANNEL, channel="30", name="news"))
    await harness.ask("job")
    await harness.answer("main", tool("message", action="read", channelId=news.channel))
    await harness.answer("main", tool("write", path="notes.txt", content="PRIVATE"), tool("attach", path="notes.txt"))
    await harness.command("/stop")
    harness.surface.directory.restrict(news.channel, MOD.id)
    await harness.command("/new")
    await harness.command(harness.engine.commands.command_for_button("retry", harness.model.calls[0].run, ""))
    await harness.answer("main", "RESULT")
    assert not harness.posts("RESULT")[0].files and harness.posts("no longer there")


async def test_a_file_that_has_outgrown_the_limit_arrives_as_it_was_with_a_note(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", tool("write", path="log.txt", content="old"), tool("attach", path="log.txt"))
    next(harness.home.rglob("log.txt")).write_bytes(bytes(MAX_FILE_BYTES + 1))
    await harness.answer("coder", "RESULT")
    assert harness.posts("RESULT")[0].files[0].data == b"old" and harness.posts("latest changes")
