"""What agents read of Discord itself: its permissions, its paging, its search and its threads."""

import re
from datetime import UTC, datetime, timedelta

from tests.rig import PRIVATE_THREAD, Gate, Tool, bits


async def start_reading(crew):
    """Returns a function that has the agent call `message` once for a member in a channel, and gives the result."""
    wanted = []
    await crew.start(main=lambda prompt: wanted.pop() if wanted else f"READ-{len(crew.model.prompts)}.")

    async def message(user, place, action="read", **arguments):
        wanted.append(Tool("message", {"action": action, **arguments}))
        count = len(crew.model.prompts) + 2
        crew.ask(user, place, "go")
        await crew.sees(f"READ-{count}.")
        return crew.model.prompts[-1].results[-1]

    return message


async def test_reading_pages_by_time_and_id_and_keeps_to_the_audience(crew):
    crew.limits["requestsPerMinute"] = 0
    guild, member, moderator = crew.guild, crew.member, crew.moderator
    for number in range(130):
        crew.say(crew.other, crew.dev, f"note-{number}.", ago=(130 - number) * 3600)
    logged = crew.say(crew.other, crew.dev, f"for <@{member}>", files={"crash.log": b"THE-TRACE"})
    adult = guild.add_channel("adult", nsfw=True)
    private = guild.add_thread(crew.general, "plans", moderator, type=PRIVATE_THREAD)
    crew.add_to_thread(private, crew.bot)
    for place in (crew.staff, adult, private):
        crew.say(moderator, place, "THE-SECRET")
    # The whole server lies behind one role.
    everyone = guild.roles[guild.id]
    everyone["permissions"] = str(int(everyone["permissions"]) & ~bits(["view_channel"]))
    verified, keyholder = guild.add_role("verified", ["view_channel"]), guild.add_role("keyholder", [])
    for user in (member, moderator):
        guild.members[user]["roles"].append(verified)
    guild.members[moderator]["roles"].append(keyholder)
    crew.overwrite(crew.staff, guild.id, deny=["view_channel"])
    for insider in (keyholder, crew.bot):
        crew.overwrite(crew.staff, insider, allow=["view_channel"])
    crew.discord |= {"dmPolicy": "open"}
    message = await start_reading(crew)

    since = (datetime.now(UTC) - timedelta(hours=120.5)).isoformat()
    page = await message(member, crew.general, channelId="#Dev", after=since, limit=110)
    assert re.findall(r"note-(\d+)", page) == [str(number) for number in range(10, 120)]
    rest = await message(member, crew.general, channelId=crew.dev, after=re.search(r'after: "(\d+)"', page)[1])
    assert rest.count("note-") == 10 and "for @member" in rest and "cut" not in rest
    in_milliseconds = int(datetime.fromisoformat(since).timestamp() * 1000)
    assert "note-10." in await message(member, crew.general, channelId=crew.dev, after=in_milliseconds, limit=1)
    link = f"https://discord.com/channels/{guild.id}/{crew.dev}/{logged.id}"
    assert link in rest and "THE-TRACE" in await message(member, crew.general, channelId=link)

    closed = {await message(moderator, crew.general, channelId=each) for each in (crew.staff, adult, private, "1")}
    assert len(closed) == 1 and "SECRET" not in closed.pop()
    assert "note-129" in await message(moderator, private, channelId="dev")
    assert "THE-SECRET" not in await message(member, guild.dm_with(member), channelId="staff")
    assert "THE-SECRET" in await message(moderator, guild.dm_with(moderator), "search", query="THE-SECRET")

    crew.forward(member, crew.general, logged)
    assert "member: [forwarded] for" in await message(member, crew.general)


async def test_search_waits_for_the_index_and_shows_only_what_all_here_can_read(crew):
    guild, member = crew.guild, crew.member
    post = guild.add_thread(crew.forum, "Storage", crew.other)
    crew.say(crew.other, post, "we chose sqlite in the FORUM")
    guild.channels[post]["thread_metadata"]["archived"] = True
    decided = crew.say(member, crew.general, "so sqlite it is, DECIDED")
    crew.say(member, crew.dev, "postgres is BURIED")
    crew.overwrite(crew.staff, guild.id, deny=["view_channel"])
    crew.overwrite(crew.staff, crew.bot, allow=["view_channel"])
    for number in range(110):
        crew.say(crew.moderator, crew.staff, "postgres SECRET" + " sqlite" * (number < 30))
    message = await start_reading(crew)

    guild.unindexed_searches = 1
    found = await message(member, crew.general, "search", query="sqlite")
    assert "FORUM" in found and f"/{crew.general}/{decided.id}" in found and "SECRET" not in found
    assert "FORUM" not in await message(member, crew.general, "search", query="sqlite", authorId=member)
    found = await message(member, crew.general, "search", query="postgres")
    assert "BURIED" in found and "SECRET" not in found
    found = await message(member, crew.general, "search", query="sqlite", channelId=crew.forum)
    assert "FORUM" in found and "DECIDED" not in found
    assert "we chose sqlite" in await message(member, crew.general, "search", query="we forum")  # four words apart

    guild.unindexed_searches, guild.index_retry_after = 1, 60
    found = await message(member, crew.general, "search", query="sqlite")
    assert "DECIDED" in found and "not indexed" in found


async def test_a_thread_is_described_with_its_tags_and_opening_message(crew):
    guild = crew.guild
    forum = guild.add_forum("help", ("windows",))
    guild.channels[forum]["topic"] = "Say your version"
    post = guild.add_thread(forum, "Can't log in", crew.other, applied_tags=[guild.tag(forum, "windows")])
    crew.say(crew.other, post, "THE-QUESTION", id=post, files={"crash.log": b"THE-TRACE"})
    starter = crew.say(crew.bot, crew.general, "THE-STARTER", ago=90 * 86400)
    thread = guild.add_thread(crew.general, "about it", crew.other, id=starter.id)
    for number in range(25):
        crew.say(crew.other, post, f"reply {number}")
    await crew.start(coder=lambda _: "OK")
    crew.say(crew.member, post, "@coder solve this")
    said = (await crew.calls("coder"))[0].said
    assert all(part in said for part in ("#help", "Say your", "Can't log in", "windows", "THE-QUESTION", "THE-TRACE"))
    crew.say(crew.member, thread, "@coder why?")
    assert "THE-STARTER" in (await crew.calls("coder", 2))[1].said


async def test_an_edit_the_menu_and_a_file_option_work_without_the_message_content_intent(crew):
    crew.application.message_content = False
    member, general, gate = crew.member, crew.general, Gate("ANSWERED")
    await crew.start(main=gate, coder=lambda _: "CODED", reviewer=lambda _: "REVIEWED")
    post = crew.say(member, general, "sort in Go")
    crew.edit(post, f"<@{crew.bot}> sort in Go")
    await crew.calls("main")
    crew.edit(post, f"<@{crew.bot}> sort in Rust")
    assert "sort in Rust" in (await crew.calls("main", 2))[1].said
    gate.open()
    await crew.once("ANSWERED")

    report = crew.say(crew.other, general, "THE-REPORT", files={"crash.log": b"THE-TRACE"})
    asked = await crew.submit(await crew.menu(member, report, "Ask an agent"), "@coder what broke?")
    said = (await crew.calls("coder"))[0].said
    assert all(part in said for part in ("what broke?", "THE-REPORT", "THE-TRACE"))
    assert "what broke?" in asked.text and report.id in asked.text
    await crew.once("CODED")

    await crew.slash(member, general, "subagents spawn", agent="reviewer", task="check", file={"a.py": b"THE-CODE"})
    assert "THE-CODE" in (await crew.calls("reviewer"))[0].said


async def test_with_the_members_intent_the_real_members_decide_as_they_come_and_go(crew):
    crew.application.server_members = True
    guild, muted, staff = crew.guild, crew.guild.add_role("muted", []), crew.guild.add_role("staff", [])
    guild.add_user("a muted bot", (muted, staff), bot=True)
    guild.join(crew.member, (staff,))
    crew.overwrite(crew.dev, muted, deny=["view_channel"])
    crew.overwrite(crew.staff, guild.id, deny=["view_channel"])
    for allowed in (staff, crew.bot):
        crew.overwrite(crew.staff, allowed, allow=["view_channel"])
    crew.say(crew.other, crew.dev, "we chose POSTGRES")
    message = await start_reading(crew)

    async def is_read():
        return "POSTGRES" in await message(crew.member, crew.staff, channelId=crew.dev)

    assert await is_read()
    guild.join(crew.other, (muted, staff))
    crew.gateway.dispatch("GUILD_MEMBER_UPDATE", {"guild_id": guild.id, **guild.members[crew.other]})
    assert not await is_read()
    crew.leave(crew.other)
    assert await is_read()


async def test_a_verdict_leaves_out_other_bots_and_follows_a_change_of_permissions(crew):
    music = crew.guild.add_role("music", [], managed=True, tags={"bot_id": "1"})
    crew.overwrite(crew.dev, music, deny=["view_channel"])
    crew.overwrite(crew.dev, crew.guild.add_user("logger", bot=True), deny=["view_channel"])
    crew.say(crew.other, crew.dev, "we chose POSTGRES")
    message = await start_reading(crew)
    assert "POSTGRES" in await message(crew.member, crew.general, channelId=crew.dev)
    crew.overwrite(crew.dev, crew.other, deny=["view_channel"])
    assert "POSTGRES" not in await message(crew.member, crew.general, channelId=crew.dev)
