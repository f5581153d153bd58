"""`attach` sends a file as it is when the run ends."""

import pytest

from tests.engine.harness import tool
from threadcrew.config.sections.limits import Limits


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
