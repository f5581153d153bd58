"""A child's thread, from its opening to its end."""

import re

import pytest

from tests.rig import ANNOUNCEMENT, PRIVATE_THREAD, Fault, Gate, Stream, bits, spawn, steps


def echo(prompt):
    return "RE-" + re.findall(r"\b[A-Z]{4,}\b", prompt.fresh)[-1]


async def spawn_in_thread(crew, task, channel=None, **options):
    """Spawn a child with a thread, and return that thread."""
    count = len(crew.guild.threads)
    await crew.delegate(task, channel=channel, thread=True, **options)
    return (await crew.until(lambda: crew.guild.threads[count:], what=f"a thread for {task}"))[0]["id"]


def grant_invite_permissions(crew):
    """The permissions that the invite link asks for: Manage Threads is not among them."""
    crew.role_of(crew.bot)["permissions"] = str(bits(["manage_webhooks"]))


async def test_in_its_thread_a_child_hears_its_requester_and_whoever_addresses_it(crew):
    grant_invite_permissions(crew)
    crew.agents["coder"]["identity"] = {"name": "Cody", "avatar": "https://example.org/cody.png"}
    crew.discord["allowBots"] = True
    await crew.start(coder=echo)
    thread = await spawn_in_thread(crew, "FIRST")
    first = await crew.once("RE-FIRST", thread)
    assert first.author == "Cody" and crew.member in crew.thread_members(thread)
    assert next(call.body["avatar_url"] for call in crew.rest.calls if "thread_id" in call.query).endswith("cody.png")
    aside = crew.say(crew.other, thread, "BYSTANDER")
    crew.say(crew.member, thread, "ASIDE", reply_to=aside)
    crew.say(crew.member, thread, f"<@{crew.other}> ASIDE")
    for user, text, options in [
        (crew.member, "PLAIN", {}),
        (crew.other, "REPLY", {"reply_to": first}),
        (crew.other, f"<@{crew.bot}> MENTION", {}),
    ]:
        crew.say(user, thread, text, **options)
        await crew.once(f"RE-{text.split()[-1]}")
    assert len(crew.model.prompts) == len(crew.shown("RE-", thread)) == 4


async def test_a_thread_is_bound_as_soon_as_people_can_see_it(crew):
    question = crew.guild.add_thread(crew.forum, "question", crew.member)
    crew.rest.faults.append(Fault(lambda call: call.path.endswith("/threads"), "hang", times=3))
    await crew.start(coder=echo, reviewer=Gate("LATE"))
    for origin in (crew.general, question):
        thread = await spawn_in_thread(crew, "FIRST", origin)
        crew.say(crew.member, thread, "EAGER")
        await crew.sees("RE-EAGER", thread)
    thread = await spawn_in_thread(crew, "job", crew.dev, agent="reviewer")
    (call,) = await crew.calls("reviewer")
    crew.delete_thread(thread)
    await crew.until(lambda: call.aborted_at)


async def test_archiving_ends_nothing_and_leaves_no_card_running(crew):
    grant_invite_permissions(crew)
    question, gate = crew.guild.add_thread(crew.forum, "question", crew.member), Gate("NO_REPLY")
    await crew.start(
        coder=gate, main=steps(spawn("LAST", "reviewer", thread=True, cleanup="delete"), "OK"), reviewer=echo
    )
    post = await spawn_in_thread(crew, "job", question)
    await crew.quiet()
    crew.update_thread(post, archived=True)
    gate.open()
    await crew.sees("done", post)
    await crew.quiet()
    assert crew.state.channel(post)["thread_metadata"]["archived"] and not crew.shown("running")
    crew.scripts["coder"] = echo
    crew.say(crew.member, post, "AWAKE")
    await crew.once("RE-AWAKE", post)
    crew.ask(crew.member, crew.dev, "go")
    await crew.once("RE-LAST", crew.dev)
    tidied = crew.guild.threads[-1]
    assert tidied["thread_metadata"]["archived"] and crew.shown("RE-LAST", tidied["id"])


async def test_locking_or_deleting_a_thread_kills_its_run_also_while_the_bot_is_down(crew):
    grant_invite_permissions(crew)
    crew.subagents["maxChildrenPerAgent"] = 10
    await crew.start(coder=Gate("LATE"))
    locked, deleted, shut, gone, asleep = [await spawn_in_thread(crew, "job") for _ in range(5)]
    orphan = await spawn_in_thread(crew, "job", crew.dev)
    await crew.quiet()
    crew.update_thread(locked, locked=True)
    crew.delete_thread(deleted)
    crew.update_thread(orphan, archived=True)
    crew.delete_channel(crew.dev)
    await crew.until(lambda: len(crew.shown("Killed because")) == 3)
    assert crew.shown("Killed because", crew.guild.dm_with(crew.member))
    await crew.crash()
    crew.update_thread(shut, locked=True, archived=True)
    crew.delete_thread(gone)
    crew.update_thread(asleep, archived=True)
    await crew.start()
    await crew.until(lambda: len(crew.shown("Killed because")) == 5)
    await crew.quiet()
    assert [len(crew.shown(f"thread was {how}", crew.general)) for how in ("locked", "deleted")] == [2, 2]
    assert crew.query("SELECT number FROM runs WHERE status = 'running'") == [(5,)]


async def test_what_was_owed_to_a_lost_thread_goes_to_the_channel_it_came_from(crew):
    long = "LONG " + "word " * 100 + "END"
    await crew.start(coder=steps("FIRST", Gate("LATE")), reviewer=steps(long))
    thread = await spawn_in_thread(crew, "job")
    await crew.once("FIRST", thread)
    crew.say(crew.member, thread, "more")
    await crew.calls("coder", 2)
    crew.delete_thread(thread)
    await crew.once("thread was deleted", crew.general)
    crew.rest.faults.append(stuck := Fault(lambda call: "END" in call.text, "unavailable", times=1000))
    thread = await spawn_in_thread(crew, "job", crew.dev, agent="reviewer")
    await crew.until(lambda: stuck.hits)
    crew.delete_thread(thread)
    crew.rest.faults.clear()
    await crew.once(long, crew.dev)


async def test_a_forum_post_keeps_the_tags_that_the_bot_may_set(crew):
    grant_invite_permissions(crew)
    forum = crew.guild.add_forum("bugs", ("crash", "urgent"), require_tag=True)
    crash, urgent = crew.guild.tag(forum, "crash"), crew.guild.tag(forum, "urgent")
    crew.state.channel(forum)["available_tags"][1]["moderated"] = True
    tagged = crew.guild.add_thread(forum, "tagged", crew.member, applied_tags=[crash, urgent])
    bare = crew.guild.add_thread(forum, "from before tags were required", crew.member)
    await crew.start(coder=echo)
    post = await spawn_in_thread(crew, "TAGGED", tagged)
    assert (await crew.once("RE-TAGGED", post)).author == "coder" and post in (await crew.sees("RE-", tagged)).text
    assert crew.state.channel(post)["applied_tags"] == [crash]
    await crew.delegate("BARE", channel=bare, thread=True)
    await crew.once("RE-BARE", bare)
    assert crew.shown("tag is required", bare) and len(crew.guild.threads) == 3


async def test_where_there_can_be_no_thread_the_child_runs_in_place_and_says_so(crew):
    news = crew.guild.add_channel("news", ANNOUNCEMENT)
    private = crew.guild.add_thread(crew.general, "private", crew.member, type=PRIVATE_THREAD)
    crew.add_to_thread(private, crew.bot)
    public = crew.guild.add_thread(crew.staff, "public", crew.member)
    crew.overwrite(crew.dev, crew.bot, deny=["create_public_threads"])
    crew.overwrite(crew.staff, crew.bot, deny=["send_messages"])
    crew.discord["allowFrom"] = [crew.member]
    await crew.start(coder=steps("RESULT"))
    for place in (private, public, crew.dev, crew.guild.dm_with(crew.member)):
        await crew.delegate("job", channel=place, thread=True)
        await crew.once("RESULT", place)
        assert len(crew.shown("without a thread", place)) == 1
    assert len(crew.guild.threads) == 2 and not (crew.shown(channel=crew.general) or crew.shown("running"))
    await crew.once("RESULT", await spawn_in_thread(crew, "job", news))


async def test_the_child_is_named_whatever_becomes_of_webhooks(crew):
    crew.agents["reviewer"]["name"] = "Discord Clyde"
    stream = Stream("STREAMED")
    await crew.start(coder=lambda prompt: stream if "SLOWLY" in prompt.fresh else echo(prompt), reviewer=echo)
    forbidden = await crew.once("RE-NAME", await spawn_in_thread(crew, "NAME", agent="reviewer"))
    assert forbidden.author == "crew" and "Discord Clyde" in forbidden.text
    thread = await spawn_in_thread(crew, "FIRST")
    await crew.once("RE-FIRST", thread)
    crew.delete_webhooks(crew.general)
    crew.say(crew.member, thread, "DELETED")
    assert (await crew.once("RE-DELETED")).author == "coder"
    (webhook,) = crew.state.webhooks.values()
    webhook["channel_id"] = crew.dev
    crew.say(crew.member, thread, "MOVED")
    assert (await crew.once("RE-MOVED")).author == "coder"
    crew.say(crew.member, thread, "SLOWLY")
    await crew.sees("STREAMED", thread)
    crew.delete_webhooks(crew.general)
    stream.end(" TO THE END")
    assert (await crew.once("STREAMED TO THE END", thread)).author == "coder"
    for number in range(15):
        crew.state.webhooks[str(number)] = {"id": str(number), "channel_id": crew.staff, "application_id": None}
    crowded = await crew.once("RE-FULL", await spawn_in_thread(crew, "FULL", crew.staff))
    assert crowded.author == "crew" and "coder" in crowded.text and "no webhook" in crew.log


@pytest.mark.parametrize("is_down", [False, True])
async def test_kicking_the_bot_stops_its_work(crew, is_down):
    await crew.start(main=Gate("LATE"))
    crew.ask(crew.member, crew.general, "question")
    (call,) = await crew.calls("main", 1)
    if is_down:
        await crew.crash()
        del crew.guild.members[crew.bot]
        await crew.start()
    else:
        crew.gateway.dispatch("GUILD_DELETE", {"id": crew.guild.id})
    await crew.until(lambda: crew.query("SELECT 1 FROM runs WHERE reason LIKE '%was removed from its server%'"))
    await crew.until(lambda: not call.open)


async def test_a_ban_and_a_forums_pause_stop_that_work(crew):
    forum = crew.guild.add_forum("help")
    post = crew.guild.add_thread(forum, "question", crew.member)
    await crew.start(main=Gate("LATE"))
    crew.ask(crew.other, crew.general, "spam")
    crew.ask(crew.member, post, "question")
    await crew.calls("main", 2)
    crew.ban(crew.other)
    await crew.sees("was banned", crew.general)
    await crew.command(crew.moderator, crew.staff, "crew pause", channel=forum)
    await crew.sees("who paused the crew here", post)
