"""A coder's work on a private repository, with the real tools in the real sandbox."""

import logging
import re

import pytest

from tests.engine.harness import tool
from tests.engine.patches.coding import call, checkout, edit, finish
from tests.runtimes.git_server import TOKEN
from threadcrew.config.sections.agents import Sandbox
from threadcrew.config.sections.tools import Repo


@pytest.fixture(autouse=True)
async def at_work(bubblewrap, harness, origin):
    repo = Repo(url=origin.url("private"), token=TOKEN, users=["*"])
    await harness.open(repos={"app": repo}, agents={"coder": {"sandbox": Sandbox(mode="all")}})
    await harness.say("@coder job")


def run_tests():
    return tool("exec", command="cd app && sh test.sh")


async def test_a_command_sees_an_edit_of_the_checkout(harness):
    _, before, _, after = await call(harness, "coder", checkout(), run_tests(), edit(), run_tests())
    assert "Exit code 1" in before and "PASSED" in after


async def test_a_fix_comes_back_as_a_patch_that_applies(harness, origin):
    (patch,) = (await finish(harness, "coder", checkout(), edit(), run_tests(), saying="FIXED")).files
    assert patch.name == "app.patch" and "return a + b" in (origin.applied(patch.data) / "calc.py").read_text()


async def test_the_repositorys_token_reaches_no_prompt_and_no_log(harness, origin, caplog):
    caplog.set_level(logging.DEBUG, "threadcrew")
    await finish(harness, "coder", checkout(), edit(), run_tests(), saying="FIXED")
    assert "private" in origin.requests
    assert TOKEN not in repr([each.prompt for each in harness.model.calls]) + caplog.text


async def test_the_command_that_a_checkout_suggests_shows_only_the_pull_requests_changes(harness):
    (report,) = await call(harness, "coder", checkout("pr/42"))
    suggested = re.search(r"git diff \S+", report)[0]
    (diff,) = await call(harness, "coder", tool("exec", command=f"cd app; {suggested}"))
    assert "SELECT * FROM users" in diff and "calc.py" not in diff


async def test_a_checkout_gives_commands_no_network(harness, origin):
    _, listed = await call(harness, "coder", checkout(), tool("exec", command=f"git ls-remote {origin.url()}"))
    assert "Exit code 128" in listed and "open" not in origin.requests


async def test_a_pull_request_that_was_only_read_makes_no_patch(harness):
    assert not (await finish(harness, "coder", checkout("pr/42"), saying="REVIEWED")).files


@pytest.mark.parametrize(
    ("bad_call", "cause"),
    [
        (tool("read", path="../x"), "outside"),
        (checkout("nope"), "main"),
        (tool("read", path="zeros"), "binary"),
        (tool("edit", path="a.txt", oldText="absent", newText=""), "not in"),
    ],
)
async def test_bad_input_gets_a_short_error_with_its_cause(harness, bad_call, cause):
    prepare = tool("exec", command="head -c 9 /dev/zero > zeros; echo text > a.txt")
    _, error = await call(harness, "coder", prepare, bad_call)
    assert cause in error and len(error) < 300
