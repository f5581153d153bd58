"""Which messages the bot takes, and what the model learns of them."""

import re
import sqlite3
from contextlib import closing

import pytest

from tests.rig import PNG, Fault, Gate, steps

HOUR = 3600


def echo(prompt):
    """Answers with the last word in capitals that it was sent."""
    return "RE-" + re.findall(r"\b[A-Z]{4,}\b", prompt.fresh)[-1]


def answers(crew, channel=None):
    return [word for post in crew.shown("RE-", channel) for word in re.findall(r"RE-(\w+)", post.text)]


def two_accounts(crew):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
    return second


async def test_it_answers_those_who_address_it_and_nobody_else(crew):
    member, general, own_role = crew.member, crew.general, crew.role_of(crew.bot)["id"]
    helpers, stranger = crew.guild.add_role("helpers", []), crew.guild.add_user("stranger", bot=True)
    crew.guild.members[crew.bot]["roles"].append(helpers)
    await crew.start(main=echo, coder=echo)
    crew.say(member, general, "@everyone @here NOISE", mention_everyone=True)
    crew.say(member, general, f"<@&{helpers}> NOISE")
    crew.ask(member, general, "NOISE", type=18)  # "started a thread", whose content is the thread's name
    crew.ask(stranger, general, "NOISE")
    crew.say(member, general, "write to me@coder.example, `@coder` or https://a.example/@coder, @nobody NOISE")
    crew.ask(member, general, "PLAIN")
    crew.say(member, general, f"by <@!{crew.bot}> NICKNAME")
    crew.say(member, general, f"<@&{own_role}> ROLE")
    crew.say(member, general, f"<@&{own_role}> UNPINGED", mention_roles=[])
    await crew.sees("RE-UNPINGED")
    crew.say(crew.other, general, "REPLY", reply_to=crew.shown("RE-PLAIN")[0])
    unresolved = crew.state.add_post(general, crew.state.users[member], {"content": "UNRESOLVED"}, by_bot=False)
    unresolved.data |= {"type": 19, "message_reference": {"message_id": crew.shown()[0].id, "channel_id": general}}
    crew.rest.publish(unresolved)
    await crew.once("RE-UNRESOLVED")
    assert answers(crew) == ["PLAIN", "NICKNAME", "ROLE", "UNPINGED", "REPLY", "UNRESOLVED"]
    assert not crew.model.of("coder")


async def test_agents_are_called_by_name_alias_or_role_and_several_at_once(crew):
    crew.agents["reviewer"]["name"] = "Rita Lee"
    role = crew.guild.add_role("Coder", [], mentionable=False)
    await crew.start(coder=echo, reviewer=echo)
    crew.say(crew.member, crew.general, "@rita lee：NAME")
    crew.say(crew.member, crew.general, f"<@&{role}> ROLE", mention_roles=[])
    crew.say(crew.other, crew.general, "@CODER, @reviewer @coder BOTH")
    await crew.until(lambda: len(answers(crew)) == 4)
    await crew.quiet()
    assert sorted(answers(crew)) == ["BOTH", "BOTH", "NAME", "ROLE"]
    assert [len(crew.model.of(agent)) for agent in ("main", "coder", "reviewer")] == [0, 2, 2]


async def test_dms_follow_their_policy_and_open_channels_need_no_mention(crew):
    crew.discord["allowFrom"] = [crew.member]
    channels = {"*": {}, crew.dev: {"requireMention": False}, crew.forum: {"requireMention": False}}
    crew.discord["guilds"][crew.guild.id]["channels"] = channels
    post = crew.guild.add_thread(crew.forum, "a question", crew.other)
    await crew.start(main=echo)
    for user, word in ((crew.other, "STRANGER"), (crew.member, "LISTED"), (crew.guild.owner, "OWNER")):
        crew.say(user, crew.guild.dm_with(user), f"tell <@{crew.moderator}> {word}")
    crew.say(crew.other, crew.general, "CLOSED")
    crew.say(crew.other, crew.dev, "OPEN")
    crew.say(crew.other, post, "STARTER", id=post)
    sticker = {"id": "1", "name": "WAVE", "format_type": 1}
    crew.say(crew.member, crew.guild.dm_with(crew.member), "", sticker_items=[sticker])
    await crew.once("RE-WAVE")
    assert sorted(answers(crew)) == ["LISTED", "OPEN", "OWNER", "STARTER", "WAVE"]


async def test_other_bots_get_five_turns_until_a_person_speaks(crew):
    crew.discord["allowBots"] = "mentions"
    crew.discord["guilds"][crew.guild.id]["requireMention"] = False
    relay = crew.guild.add_user("relay", bot=True)
    await crew.start(main=echo)
    crew.say(relay, crew.general, "UNADDRESSED")
    for _ in range(7):
        crew.ask(relay, crew.general, "PING")
    await crew.quiet()
    assert answers(crew) == ["PING"] * 5
    crew.say(crew.member, crew.general, "PERSON")
    crew.ask(relay, crew.general, "ALERT", embeds=[{"title": "disk at 99%", "description": "@coder"}])
    await crew.once("RE-ALERT")
    assert "disk at 99%" in crew.model.prompts[-1].fresh and not crew.model.of("coder")


async def test_of_several_accounts_each_answers_its_own_and_one_takes_the_rest(crew):
    crew.discord["allowBots"] = True
    crew.discord["guilds"][crew.guild.id]["requireMention"] = False
    second = two_accounts(crew)
    await crew.start(main=echo, coder=echo)

    async def answered_by(word):
        await crew.sees(f"RE-{word}")
        await crew.quiet()
        return sorted(post.author for post in crew.shown(f"RE-{word}"))

    crew.ask(crew.member, crew.general, "FIRST")
    assert await answered_by("FIRST") == ["crew"]
    crew.ask(crew.member, crew.general, f"<@{second}> BOTH")
    assert await answered_by("BOTH") == ["crew", "second"]
    pinging = [crew.state.users[crew.bot], crew.state.users[second]]
    crew.say(crew.member, crew.general, f"<@{second}> CHECK", reply_to=crew.shown("RE-FIRST")[0], mentions=pinging)
    assert await answered_by("CHECK") == ["second"]
    crew.say(crew.member, crew.general, "REPLY", reply_to=crew.shown("RE-CHECK")[0])
    assert await answered_by("REPLY") == ["second"]
    for text in ("ANYONE", "@coder TASK"):
        crew.say(crew.member, crew.general, text)
        assert len(await answered_by(text.split()[-1])) == 1
    assert len(crew.model.prompts) == 7  # and neither has answered the other
    assert crew.rest.command(second, "subagents")


async def test_a_typed_command_that_two_accounts_hear_is_answered_once(crew):
    two_accounts(crew)
    await crew.start(coder=Gate("LATE"))
    await crew.delegate("job", channel=crew.dev)
    crew.say(crew.moderator, crew.general, "/subagents list --scope server")
    await crew.sees("coder", crew.guild.dm_with(crew.moderator))
    await crew.quiet()
    assert len(crew.shown(channel=crew.general)) == 1


async def test_the_model_gets_the_speaker_what_is_quoted_and_the_history_once(crew):
    crew.discord["historyLimit"] = 3
    member, other, general = crew.member, crew.other, crew.general
    weather = crew.guild.add_user("weather", bot=True)
    for number in range(4):
        crew.say(other, general, f"earlier {number}")
    crew.say(weather, general, "rain at noon", type=20)
    for _ in range(8):
        crew.say(crew.bot, general, "an old card")
    await crew.start(main=echo)

    async def prompt_for(word):
        await crew.sees(f"RE-{word}")
        return crew.model.prompts[-1].fresh

    crew.ask(member, general, f"ask <@{other}> FIRST")
    fresh = await prompt_for("FIRST")
    assert re.findall(r"earlier \d|rain at noon|old card", fresh) == ["earlier 2", "earlier 3", "rain at noon"]
    assert "member:" in fresh and f"<@{other}> is other" in fresh
    embed = {"title": "build 7", "fields": [{"name": "state", "value": "red"}]}
    panel = [{"type": 17, "components": [{"type": 10, "content": "deploy is stuck"}]}]
    report = crew.say(weather, crew.dev, "", embeds=[embed], components=panel, files={"build.log": b"exit 3"})
    crew.ask(member, general, "SECOND", reply_to=crew.forward(other, general, report))
    fresh = await prompt_for("SECOND")
    assert all(part in fresh for part in ("build 7", "state: red", "deploy is stuck", "exit 3"))
    assert "earlier" not in fresh and "FIRST" not in fresh
    thread = crew.guild.add_thread(general, "about it", other, id=(topic := crew.say(other, general, "the topic")).id)
    link = {"message_id": topic.id, "channel_id": general}
    crew.say(other, thread, "", type=21, message_reference=link, referenced_message=topic.data)
    crew.ask(member, thread, "THIRD")
    assert "the topic" in await prompt_for("THIRD")


async def test_attachments_are_read_or_named_as_skipped(crew):
    crew.config["models"]["providers"]["rig"]["models"][0]["input"] = ["text", "image"]
    crew.config["models"]["providers"]["rig"]["models"][1]["input"] = ["text"]
    await crew.start(main=steps("SEEN"), coder=steps("RESULT"))
    files = {"message.txt": "\ufeffa long paste".encode(), "shot.png": PNG, "blob.bin": bytes(99), "gone.txt": b"x"}
    asked = crew.ask(crew.member, crew.general, "", files=files | {"film.mp4": bytes(11 << 20)})
    del crew.rest.uploads[asked.data["attachments"][3]["id"]]
    crew.say(crew.other, crew.dev, "@coder", files={"shot.png": PNG})
    (seeing,), (blind,) = await crew.calls("main"), await crew.calls("coder")
    assert "a long paste" in seeing.fresh and len(seeing.images) == 1
    for name in ("blob.bin", "gone.txt", "film.mp4"):
        assert re.search(rf'name="{name}">\n[^<]*[Ss]kipped', seeing.fresh)
    assert not blind.images and re.search(r'name="shot.png">\n[^<]*skipped', blind.fresh)


async def test_without_the_content_intent_mentions_work_and_the_rest_is_explained(crew):
    crew.application.message_content = False
    await crew.start(main=echo, coder=echo)
    crew.say(crew.moderator, crew.general, "@coder UNSEEN")
    crew.ask(crew.member, crew.general, "@coder MENTIONED")
    await crew.delegate("THREADED", thread=True)
    thread = await crew.thread()
    await crew.once("RE-THREADED", thread)
    crew.say(crew.other, crew.general, f"<@&{crew.role_of(crew.bot)['id']}> ROLE")
    crew.say(crew.member, thread, "PLAIN")
    await crew.sees("Message Content", crew.general)
    await crew.sees("Message Content", thread)
    crew.ask(crew.member, thread, "AGAIN")
    await crew.once("RE-AGAIN", thread)
    assert len(crew.model.prompts) == 3 and len(crew.shown("Message Content")) == 2


async def test_what_was_missed_is_answered_once_in_order_and_with_the_askers_roles(crew):
    trusted = crew.guild.add_role("trusted", [])
    member, leaver = crew.guild.add_user("ada", (trusted,)), crew.guild.add_user("leaver", (trusted,))
    crew.discord["guilds"][crew.guild.id]["roles"] = [trusted]
    thread, dm = crew.guild.add_thread(crew.dev, "side", member), crew.guild.dm_with(crew.guild.owner)
    closed = crew.guild.add_thread(crew.forum, "solved", member)
    await crew.start(main=echo)
    crew.ask(member, closed, "SERVED")
    crew.ask(member, crew.general, "SERVED", ago=3 * HOUR)
    crew.ask(member, thread, "SERVED")
    crew.say(crew.guild.owner, dm, "SERVED")
    await crew.until(lambda: len(answers(crew)) == 4)
    await crew.quiet()
    await crew.crash()
    crew.ask(member, crew.general, "STALE", ago=2 * HOUR)
    first = crew.ask(member, crew.general, "FIRST", ago=HOUR - 60)
    for _ in range(120):
        crew.say(crew.other, crew.general, "chatter")
    crew.ask(crew.other, crew.general, "OUTSIDER")
    crew.ask(leaver, crew.general, "LEFT")
    crew.leave(leaver)
    crew.delete(crew.ask(member, crew.general, "DELETED"))
    crew.ask(member, crew.general, "SECOND")
    crew.ask(member, thread, "THREAD")
    crew.ask(member, closed, "CLOSED")
    crew.update_thread(closed, archived=True)
    crew.say(crew.guild.owner, dm, "DIRECT")
    await crew.start()
    crew.ask(member, crew.general, "LIVE")
    await crew.until(lambda: {"THREAD", "CLOSED", "DIRECT", "LIVE"} <= set(answers(crew)))
    crew.rest.publish(first)
    crew.edit(first, f"<@{crew.bot}> EDITED")
    await crew.quiet()
    await crew.restart()
    await crew.quiet()
    assert answers(crew, crew.general) == ["SERVED", "FIRST", "SECOND", "LIVE"]
    assert len(answers(crew)) == 10


async def test_a_first_mention_in_a_channel_is_caught_up_on_and_costs_few_calls(crew):
    closed, quiet = crew.guild.add_channel("closed"), crew.guild.add_channel("quiet")
    thread = crew.guild.add_thread(crew.dev, "side", crew.member)
    crew.discord["guilds"][crew.guild.id]["channels"] = {"*": {}, closed: {"enabled": False}}
    crew.ask(crew.member, quiet, "EARLY")
    crew.ask(crew.member, crew.general, "EARLY")
    await crew.start(main=echo)
    await crew.quiet()
    await crew.crash()
    crew.say(crew.other, crew.general, "chatter")
    for channel in (closed, crew.general, thread):
        crew.ask(crew.member, channel, "FIRST")
    await crew.start()
    await crew.until(lambda: answers(crew, crew.general) and answers(crew, thread))
    await crew.quiet()
    assert answers(crew) == ["FIRST"] * 2
    needless = (f"{closed}/messages", f"{quiet}/messages", f"members/{crew.other}")
    assert not [call.path for call in crew.rest.calls if call.path.endswith(needless)]


async def test_a_served_channel_does_not_wait_for_the_search_for_first_mentions(crew):
    chatty = [crew.guild.add_channel(f"chat-{number}") for number in range(10)]
    server = crew.add_guild("second")
    asker, served = server.add_user("asker"), server.add_channel("served")
    crew.discord["guilds"][server.id] = {}
    await crew.start(main=echo)
    crew.ask(asker, served, "BEFORE")
    await crew.once("RE-BEFORE", served)
    await crew.crash()
    for channel in chatty:
        crew.say(crew.other, channel, "chatter")
    crew.ask(asker, served, "MISSED")
    histories = tuple(f"{channel}/messages" for channel in chatty)
    crew.rest.faults.append(slow := Fault(lambda call: call.path.endswith(histories), "delay", times=100))
    await crew.start()
    await crew.sees("RE-MISSED")
    slow.released.set()
    assert "cannot catch up" not in crew.log


async def test_whoever_asked_early_in_a_long_downtime_is_told_once_to_ask_again(crew):
    await crew.start(main=echo)
    crew.ask(crew.member, crew.general, "SERVED", ago=9 * HOUR)
    await crew.until(lambda: answers(crew))
    await crew.quiet()
    await crew.crash()
    crew.ask(crew.member, crew.general, "OLD", ago=7 * HOUR)
    asked = crew.say(crew.member, crew.general, "@coder OLD", ago=6 * HOUR)
    crew.say(crew.other, crew.general, "chatter", ago=5 * HOUR)
    for _ in range(2):
        with closing(sqlite3.connect(crew.database)) as db, db:
            db.execute("UPDATE heartbeat SET at = at - ?", (8 * HOUR,))
        await crew.start()
        await crew.sees("ask again")
        await crew.quiet()
        await crew.crash()
    (notice,) = crew.shown("ask again")
    assert notice.data["message_reference"]["message_id"] == asked.id and answers(crew) == ["SERVED"]


async def test_no_gap_in_the_gateway_or_outage_of_history_loses_a_mention(crew):
    await crew.start(main=echo)

    def unheard(word):
        body = {"content": f"<@{crew.bot}> {word}"}
        crew.state.add_post(crew.general, crew.state.users[crew.member], body, by_bot=False)

    crew.ask(crew.member, crew.general, "SERVED")
    await crew.once("RE-SERVED")
    crew.gateway.dispatch("GUILD_DELETE", {"id": crew.guild.id, "unavailable": True})
    unheard("OUTAGE")
    crew.gateway.dispatch("GUILD_CREATE", crew.guild.as_created(crew.bot))
    await crew.once("RE-OUTAGE")
    await crew.crash()
    unheard("MISSED")
    crew.rest.faults.append(Fault(lambda call: "after" in call.query, "unavailable", times=1000))
    await crew.start()
    crew.ask(crew.member, crew.general, "LIVE")
    await crew.sees("RE-LIVE")
    crew.rest.faults.clear()
    await crew.once("RE-MISSED")
    assert answers(crew) == ["SERVED", "OUTAGE", "LIVE", "MISSED"]


@pytest.mark.parametrize("unread", ["history", "message"])
async def test_a_crash_loses_no_message_that_others_have_gone_ahead_of(crew, unread):
    await crew.start(main=echo)
    crew.ask(crew.member, crew.general, "SERVED")
    await crew.once("RE-SERVED")
    if unread == "history":
        await crew.crash()
        crew.ask(crew.member, crew.general, "MISSED")
        crew.rest.faults.append(Fault(lambda call: "after" in call.query, "unavailable", times=1000))
        await crew.start()
    else:
        earlier = crew.say(crew.member, crew.general, "earlier")
        crew.rest.faults.append(Fault(lambda call: call.path.endswith(earlier.id), "unavailable", times=1000))
        crew.ask(
            crew.member,
            crew.general,
            "MISSED",
            type=19,
            message_reference={"message_id": earlier.id, "channel_id": crew.general},
        )
    crew.say(crew.member, crew.general, "chatter")
    crew.ask(crew.member, crew.general, "LIVE")
    await crew.once("RE-LIVE")
    await crew.crash()
    crew.rest.faults.clear()
    await crew.start()
    await crew.once("RE-MISSED")
    assert answers(crew) == ["SERVED", "LIVE", "MISSED"]


async def test_a_file_whose_address_has_expired_is_fetched_again(crew):
    gate = Gate("FIRST")
    await crew.start(main=steps(gate, "SECOND"))
    crew.ask(crew.member, crew.general, "wait")
    await crew.calls("main")
    crew.ask(crew.member, crew.general, "read these", files={"a.txt": b"APPLE", "b.txt": b"PEARS"})
    await crew.quiet()
    crew.rest.expire_attachments()
    gate.open()
    await crew.sees("SECOND")
    assert re.findall("APPLE|PEARS", crew.model.prompts[-1].fresh) == ["APPLE", "PEARS"]


async def test_a_bot_with_few_logins_left_waits_before_it_uses_one(crew):
    crew.application.logins_left, crew.application.logins_reset_seconds = 101, 0.5
    await crew.start()
    assert "only 101 of today's 1000 logins" in crew.log


async def test_with_no_guilds_a_server_is_served_only_if_the_owner_manages_it(crew):
    del crew.discord["guilds"]
    lobbies = {}
    for name, permissions in (("VISITED", []), ("MANAGED", ["manage_guild"])):
        server = crew.add_guild(name)
        server.join(crew.guild.owner, (server.add_role("role", permissions),))
        lobbies[name] = server.add_user("stranger"), server.add_channel("lobby")
    await crew.start(main=lambda prompt: "ANSWER")
    for name, (stranger, lobby) in lobbies.items():
        crew.ask(stranger, lobby, name)
    await crew.once("ANSWER", lobbies["MANAGED"][1])
    assert len(crew.model.prompts) == 1
