"""Whose moderators may read a repository that has a token and lists nobody."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import MOD, OWNER, tool
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.tools import Repo
from threadcrew.workdirs.local import LocalWorkdir

ELSEWHERE = replace(CHANNEL, channel="60", guild="6")
REPOS = {"app": Repo(url="https://forge.test/a/app", token="t")}


@pytest.fixture(autouse=True)
def forge(monkeypatch):
    async def checkout(self, repo, ref, start=None):
        return "CHECKED-OUT"

    monkeypatch.setattr(LocalWorkdir, "checkout", checkout)


def serving(*guilds):
    return {"default": Account(guilds={guild: {} for guild in guilds})}


async def check_out(harness, member, *guilds):
    await harness.open(repos=REPOS, accounts=serving(*guilds))
    harness.surface.directory.note_place(ELSEWHERE)
    await harness.ask("look", member)
    await harness.answer_slowly("main", tool("checkout", repo="app"), then="main")
    return harness.results("main")[-1]


@pytest.mark.parametrize(
    ("member", "others", "result"),
    [(MOD, (), "CHECKED-OUT"), (MOD, ("6",), "may not read"), (OWNER, ("6",), "CHECKED")],
)
async def test_moderators_may_check_out_only_while_no_other_server_is_served(harness, member, others, result):
    assert result in await check_out(harness, member, CHANNEL.guild, *others)


async def test_a_second_server_hides_a_moderators_checkout_in_a_channel(harness):
    await check_out(harness, MOD, CHANNEL.guild)
    await harness.answer("main", "ok")
    await harness.reconfigure(accounts=serving(CHANNEL.guild, "6"))
    await harness.ask("again", MOD)
    assert "CHECKED-OUT" not in harness.open_calls("main")[0].text
    await harness.answer_slowly("main", tool("read", path="app/calc.py"), then="main")
    assert "may not be shown here" in harness.results("main")[-1]


async def test_a_second_server_stops_a_moderators_run_that_holds_a_checkout(harness):
    await harness.open(repos=REPOS, accounts=serving(CHANNEL.guild))
    harness.surface.directory.note_place(ELSEWHERE)
    await harness.say("@coder job", MOD)
    await harness.answer_slowly("coder", tool("checkout", repo="app"), then="coder")
    await harness.reconfigure(accounts=serving(CHANNEL.guild, "6"))
    assert harness.posts("may not read app") and not harness.open_calls("coder")
