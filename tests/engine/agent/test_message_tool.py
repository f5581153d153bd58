"""The `message` tool takes what models really write, and its pages lose nothing."""

import re
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import BOB, MOD, tool
from threadcrew.config.sections.discord import Account
from threadcrew.core.surface import ChannelInfo, MessageHits

NEWS = replace(CHANNEL, channel="30", name="📢-release-news")


async def read(harness, **arguments):
    await harness.answer("main", tool("message", action="read", **arguments))
    return harness.results("main")[0]


async def open_with_news(harness, *texts):
    harness.surface.reader.keeps = True
    await harness.open()
    harness.surface.directory.known[NEWS.channel] = NEWS
    for text in texts:
        await harness.say(text, BOB, NEWS)
    await harness.ask("look")


async def test_a_channel_and_a_member_may_be_written_in_any_usual_form(harness):
    await open_with_news(harness, "THE-NEWS")
    for channel in (30, "#30", "<#30>", "channel:30", "#📢-release-news", "Release news"):
        assert "THE-NEWS" in await read(harness, channelId=channel)
    assert "THE-NEWS" in await read(harness, channel="discord", guildId=NEWS.guild, target="channel:30")
    assert "THE-NEWS" in await read(harness, channelId=30, authorId=f"user:{BOB.id}")
    assert await read(harness, channelId=30, authorId=f"<@{MOD.id}>") == "No messages."


async def test_pages_fit_the_cap_on_tool_output_so_that_none_loses_its_middle(harness):
    await open_with_news(harness, *(f"note-{number}. {'word ' * 100}" for number in range(60)))
    seen, before = [], None
    while before != []:
        page = await read(harness, channelId=30, limit=100, before=before and before[0])
        seen, before = re.findall(r"note-(\d+)", page) + seen, re.findall(r'before: "(\d+)"', page)
    assert seen == [str(number) for number in range(60)]


async def test_a_page_names_its_place(harness):
    await open_with_news(harness, "THE-NEWS")
    assert NEWS.name in await read(harness, channelId=30)


async def test_a_search_that_gives_up_says_how_to_go_on(harness):
    await open_with_news(harness, *(f"note-{number}." for number in range(110)))

    async def search(place, query):
        found = await harness.surface.reader.fetch_before(NEWS, query.before, 1000)
        following = query.skip + 25
        return MessageHits(
            [(NEWS, q) for q in found[query.skip : following]], following if following < len(found) else None
        )

    harness.surface.reader.search = search
    seen, before = [], None
    while before != []:
        await harness.answer(
            "main", tool("message", action="search", query="note", limit=200, before=before and before[0])
        )
        (page,) = harness.results("main")
        seen, before = re.findall(r"note-(\d+)", page) + seen, re.findall(r'before: "(\d+)"', page)
    assert seen == [str(number) for number in range(110)]


async def test_a_forum_lists_its_newest_served_posts_and_marks_the_cut(harness):
    rules = {"*": {"channels": {"*": {}, "150": {"enabled": False}}}}
    await harness.open(accounts={"default": Account(groupPolicy="open", guilds=rules)})
    harness.surface.reader.described[NEWS.channel] = ChannelInfo(forum=True)
    posts = (replace(THREAD, channel=str(key), name=f"post-{key}", parent=NEWS.channel) for key in range(100, 151))
    harness.surface.directory.known |= {place.channel: place for place in (NEWS, *posts)}
    await harness.ask("look")
    listed = await read(harness, channelId=30)
    assert re.findall(r"post-(\d+)", listed) == [str(key) for key in range(149, 100, -1)] and "[cut" in listed


async def test_a_search_says_how_many_channels_it_left_out(harness):
    async def search(place, query):
        return MessageHits([])

    harness.surface.reader.search = search
    harness.surface.directory.restrict(NEWS.channel, MOD.id)
    await open_with_news(harness)
    await harness.answer("main", tool("message", action="search", query="zebra"))
    assert harness.results("main") == ["No messages.\nNot searched: 1 channel whose messages may not be shown here."]


async def ask_about_hidden_news(harness, member, place):
    """Only the moderator can view the news."""

    async def search(place, query):
        return MessageHits([(NEWS, message) for message in harness.surface.reader.said[NEWS.channel]])

    harness.surface.reader.keeps, harness.surface.reader.search = True, search
    await harness.open()
    harness.surface.directory.restrict(NEWS.channel, MOD.id)
    await harness.say("THE-SECRET", MOD, NEWS)
    await harness.ask("look", member, place)


async def test_a_closed_place_is_refused_like_one_that_does_not_exist(harness):
    await ask_about_hidden_news(harness, MOD, CHANNEL)
    (refusal,) = {await read(harness, channelId=channel) for channel in (NEWS.channel, NEWS.name, "1", "no")}
    assert "SECRET" not in refusal


async def test_a_closed_place_can_be_read_from_inside(harness):
    await ask_about_hidden_news(harness, MOD, NEWS)
    assert "THE-SECRET" in await read(harness)


@pytest.mark.parametrize(
    "arguments", [{"action": "read", "channelId": NEWS.name}, {"action": "search", "query": "secret"}]
)
@pytest.mark.parametrize(("member", "can_view"), [(MOD, True), (BOB, False)])
async def test_a_dm_reaches_the_channels_that_its_member_can_view(harness, arguments, member, can_view):
    await ask_about_hidden_news(harness, member, DM)
    await harness.answer("main", tool("message", **arguments))
    assert ("THE-SECRET" in harness.results("main")[0]) == can_view
