"""A checkout has the whole history, or says that it has not."""

import random

import pytest

from tests.engine.patches.coding import call, checkout
from tests.runtimes.git_server import git
from threadcrew.config.sections.agents import Sandbox
from threadcrew.config.sections.tools import Repo
from threadcrew.workdirs import git_remote


@pytest.mark.parametrize(("megabytes", "commits"), [(100, 5), (6, 2)])
async def test_the_history_is_whole_where_it_fits(harness, origin, monkeypatch, megabytes, commits):
    monkeypatch.setattr(git_remote, "FETCH_DEPTH", 2)
    for content in (random.Random(0).randbytes(2 * 2**20).hex(), "small", "smaller"):
        origin.commit({"data": content})
    sandbox = Sandbox(mode="off", diskMb=megabytes)
    await harness.open(repos={"app": Repo(url=origin.url())}, agents={"coder": {"sandbox": sandbox}})
    await harness.say("@coder who wrote the README?")
    (report,) = await call(harness, "coder", checkout())
    (work_tree,) = {path.parent for path in harness.home.rglob("app/calc.py")} - {origin.folder}
    assert git(work_tree, "rev-list", "--count", "HEAD") == str(commits)
    assert ("shallow" in report) == (commits == 2) and not list(harness.home.rglob(".app"))
