"""The `message` tool takes what models really write, and its pages lose nothing."""

import re
from dataclasses import replace

from tests.core.settings import CHANNEL, THREAD
from tests.engine.office import BOB, MOD, tool
from threadcrew.config.sections.discord import Account
from threadcrew.core.reader import About, Hits

NEWS = replace(CHANNEL, channel="30", name="📢-release-news")


async def read(office, **arguments):
    await office.answer("main", tool("message", action="read", **arguments))
    return office.results("main")[0]


async def open_with_news(office, *texts):
    office.wall.reader.keeps = True
    await office.open()
    office.wall.directory.known[NEWS.channel] = NEWS
    for text in texts:
        await office.say(text, BOB, NEWS)
    await office.ask("look")


async def test_a_channel_and_a_member_may_be_written_in_any_usual_form(office):
    await open_with_news(office, "THE-NEWS")
    for channel in (30, "#30", "<#30>", "channel:30", "#📢-release-news", "Release news"):
        assert "THE-NEWS" in await read(office, channelId=channel)
    assert "THE-NEWS" in await read(office, channel="discord", guildId=NEWS.guild, target="channel:30")
    assert "THE-NEWS" in await read(office, channelId=30, authorId=f"user:{BOB.id}")
    assert await read(office, channelId=30, authorId=f"<@{MOD.id}>") == "No messages."


async def test_pages_fit_the_cap_on_tool_output_so_that_none_loses_its_middle(office):
    await open_with_news(office, *(f"note-{number}. {'word ' * 100}" for number in range(60)))
    seen, before = [], None
    while before != []:
        page = await read(office, channelId=30, limit=100, before=before and before[0])
        seen, before = re.findall(r"note-(\d+)", page) + seen, re.findall(r'before: "(\d+)"', page)
    assert seen == [str(number) for number in range(60)]


async def test_a_page_names_its_place(office):
    await open_with_news(office, "THE-NEWS")
    assert NEWS.name in await read(office, channelId=30)


async def test_a_search_that_gives_up_says_how_to_go_on(office):
    await open_with_news(office, *(f"note-{number}." for number in range(110)))

    async def search(place, query):
        found = await office.wall.reader.before(NEWS, query.before, 1000)
        following = query.skip + 25
        return Hits([(NEWS, q) for q in found[query.skip : following]], following if following < len(found) else None)

    office.wall.reader.search = search
    seen, before = [], None
    while before != []:
        await office.answer(
            "main", tool("message", action="search", query="note", limit=200, before=before and before[0])
        )
        (page,) = office.results("main")
        seen, before = re.findall(r"note-(\d+)", page) + seen, re.findall(r'before: "(\d+)"', page)
    assert seen == [str(number) for number in range(110)]


async def test_a_forum_lists_its_newest_served_posts_and_marks_the_cut(office):
    rules = {"*": {"channels": {"*": {}, "150": {"enabled": False}}}}
    await office.open(accounts={"default": Account(groupPolicy="open", guilds=rules)})
    office.wall.reader.described[NEWS.channel] = About(forum=True)
    posts = (replace(THREAD, channel=str(key), name=f"post-{key}", parent=NEWS.channel) for key in range(100, 151))
    office.wall.directory.known |= {place.channel: place for place in (NEWS, *posts)}
    await office.ask("look")
    listed = await read(office, channelId=30)
    assert re.findall(r"post-(\d+)", listed) == [str(key) for key in range(149, 100, -1)] and "[cut" in listed
