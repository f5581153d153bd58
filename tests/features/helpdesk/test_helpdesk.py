from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, spawn, yield_turn
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Tier
from threadcrew.core.chat.incoming import ChatMessage, IncomingMessage
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.features.helpdesk import context
from threadcrew.features.helpdesk.tables import Tickets

POST = Place(account="default", channel="900", kind=PlaceKind.FORUM_POST, name="Help", guild="5", parent="40")
HELPER = Member(id="8", name="helper", roles=("77",))


@pytest.fixture
async def harness(harness):
    desk = {"helpdesk": {"escalateTo": "77"}, "requireMention": False}
    guild = {"users": [ANN.id, BOB.id, MOD.id], "channels": {"40": desk, CHANNEL.channel: desk}}
    await harness.open(accounts={"default": Account(guilds={"5": guild})})
    return harness


async def open_post(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    return await harness.answer("main", "FIRST")


async def is_answered(harness, member, place=POST, **fields):
    await harness.say("and now?", member, place, **fields)
    return bool(harness.open_calls() and await harness.answer("main", "MORE"))


async def press(harness, label, member):
    (button,) = (each for row in harness.posts("FIRST")[0].buttons for each in row if each.label == label)
    return await harness.command(harness.engine.commands.command_for_button(button.verb, button.target), member, POST)


@pytest.mark.parametrize("newcomer", [BOB, HELPER], ids=["served", "not served"])
async def test_it_answers_the_author_until_another_person_joins(harness, newcomer):
    assert "say so and do not guess" in (await open_post(harness)).text
    assert not harness.posts("📚")
    assert not await is_answered(harness, Member(id="9", name="hook", bot=True))
    assert await is_answered(harness, ANN)
    assert not await is_answered(harness, newcomer)
    await harness.restart()
    assert not await is_answered(harness, ANN)
    assert await is_answered(harness, ANN, mentions_bot=True)
    assert not await is_answered(harness, ANN, replace(POST, channel="800")), "a post from before the help desk"


def count_offers(harness):
    return sum(each.label == "Ask a human" for post in harness.posts("") for row in post.buttons for each in row)


@pytest.mark.parametrize("reply", ["FIRST", "NO_REPLY", ""])
async def test_a_post_is_offered_a_human_once_whatever_the_model_says(harness, reply):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    while harness.open_calls():
        await harness.answer("main", reply)
    assert count_offers(harness) == 1


async def test_each_post_is_offered_a_human_while_the_crew_is_paused(harness):
    await harness.command("/crew pause", MOD)
    for channel in ("900", "901"):
        await harness.say("It fails", ANN, replace(POST, channel=channel), opens_thread=True)
    await harness.say("Anyone?", ANN, POST)
    assert count_offers(harness) == 2


async def test_a_post_whose_turn_is_stopped_is_offered_a_human(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.command("/stop", ANN, POST)
    assert count_offers(harness) == 1


async def test_an_offer_of_a_human_gives_way_to_answers_near_a_rate_limit(harness):
    await harness.command("/crew pause", MOD)
    await harness.say("It fails", ANN, POST, opens_thread=True)
    assert [post.is_bulk for post in harness.posts("ask a person")] == [True]


async def test_stop_silences_it(harness):
    await open_post(harness)
    await harness.command("/stop", BOB, POST)
    assert await is_answered(harness, ANN)
    assert "only when it is mentioned" in await harness.command("/stop", ANN, POST)
    assert not await is_answered(harness, ANN)


async def test_each_button_works_once_and_not_for_bystanders(harness):
    await open_post(harness)
    assert all(["Only <@1>" in await press(harness, label, BOB) for label in ("Solved", "Ask a human")])
    await press(harness, "Ask a human", ANN)
    assert "already" in await press(harness, "Ask a human", MOD)
    assert [post.ping_role for post in harness.posts("<@&77>")] == ["77"]
    assert not await is_answered(harness, ANN)
    await press(harness, "Solved", HELPER)
    assert "already" in await press(harness, "Solved", ANN)
    assert len(harness.posts("marked this as solved")) == 1 and harness.surface.archived == [POST.channel]
    await harness.command("/crew forget")
    assert harness.store[Tickets].get(POST.channel) is None


async def test_in_a_plain_channel_a_reply_joins_a_post_and_a_later_message_opens_one(harness):
    asked = await harness.say("It fails")
    await harness.answer("main", "FIRST")
    assert await is_answered(harness, MOD, CHANNEL), "another member's own question"
    assert await is_answered(harness, ANN, CHANNEL)
    assert not await is_answered(harness, BOB, CHANNEL, reply_to=ChatMessage(id=asked, author=ANN.id, text="It fails"))
    assert not await is_answered(harness, ANN, CHANNEL)
    await harness.pass_time(3600)
    assert await is_answered(harness, ANN, CHANNEL)


async def test_in_a_plain_channel_a_helper_joins_the_latest_post_and_opens_none(harness):
    helper = replace(BOB, roles=HELPER.roles)
    assert await is_answered(harness, ANN, CHANNEL)
    assert not await is_answered(harness, helper, CHANNEL)
    assert not await is_answered(harness, ANN, CHANNEL)
    await harness.pass_time(3600)
    assert await is_answered(harness, helper, CHANNEL), "with no post under way, it is their own question"


async def test_a_call_that_a_new_config_starts_again_keeps_its_briefing(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.reconfigure(tiers=(Tier(name="all", model="p/cheap", models=["p/cheap"]),))
    (asked,) = harness.open_calls("main")
    assert asked.model == "p/cheap" and "do not guess" in asked.text


async def test_a_blocked_member_neither_opens_a_ticket_nor_silences_anothers(harness):
    await open_post(harness)
    await harness.command(f"/crew block {BOB.mention}", MOD)
    await harness.say("spam", BOB, POST)
    await harness.say("spam", BOB, replace(POST, channel="901"), opens_thread=True)
    assert harness.posts("has blocked you", "901") and harness.store[Tickets].get("901") is None
    assert await is_answered(harness, ANN)


async def test_the_bot_starts_without_the_account_of_an_unfinished_run(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.restart(accounts={"renamed": harness.settings.accounts["default"]})
    assert harness.posts("no longer in the config") and not harness.store.runs.live()


async def test_a_question_in_a_desks_channel_is_owed_a_word_after_a_long_downtime(harness):
    question = IncomingMessage(id="1", place=CHANNEL, member=ANN, text="It fails")
    assert harness.engine.is_plain_request(question)
    assert not harness.engine.is_plain_request(replace(question, mentions_others=True))
    assert not harness.engine.is_plain_request(replace(question, place=replace(CHANNEL, channel="11")))


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_post_whose_answer_had_the_buttons_gets_no_second_offer(harness, restarts):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.answer("main", spawn())
    await harness.answer("main", "FIRST")
    if restarts:
        await harness.restart()
    await harness.answer("coder", "RESULT")
    while harness.open_calls():
        await harness.answer("main", "NO_REPLY")
    assert count_offers(harness) == 1


async def test_a_post_is_offered_a_human_when_a_child_is_the_last_to_end(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.answer("main", spawn(), yield_turn())
    await harness.command("/stop", ANN, POST)
    assert count_offers(harness) == 1


async def test_a_post_that_is_deleted_while_it_is_answered_is_offered_no_human(harness):
    await harness.delete(await harness.say("spam"))
    assert not harness.open_calls() and count_offers(harness) == 0


async def test_a_question_that_is_too_old_to_answer_is_offered_a_human(harness):
    question = IncomingMessage(id="1", place=CHANNEL, member=ANN, text="It fails", mentions_bot=True)
    for _ in range(2):
        harness.engine.handle_unreadable(question, "TOO OLD")
    await harness.settle()
    assert len(harness.posts("TOO OLD")) == count_offers(harness) == 1


async def test_a_forum_post_that_starts_like_a_command_is_a_question(harness):
    text = "/new worlds are not generated"
    post = IncomingMessage(id=POST.channel, place=POST, member=ANN, text=text, opens_thread=True)
    await harness.engine.handle_message(post)
    await harness.settle()
    assert text in (await harness.answer("main", "FIRST")).text
    await harness.say("/new", ANN, POST)
    assert harness.posts("cleared the conversation")


async def test_a_banned_members_post_is_offered_no_human(harness):
    await harness.say("spam", ANN, POST, opens_thread=True)
    harness.engine.handle_member_banned(POST.account, POST.guild, ANN.id)
    await harness.settle()
    assert harness.posts("was banned") and count_offers(harness) == 0


async def test_a_post_from_a_downtime_is_one_request_and_is_searched_for_whole(harness, monkeypatch):
    queries, search = [], context.search_documents
    monkeypatch.setattr(context, "search_documents", lambda *a, **k: queries.append(a[2]) or search(*a, **k))
    for key, text in (("901", "THE-QUESTION"), ("902", "SLIP"), ("903", "ANYONE")):
        fields = {"opens_thread": key == "901", "was_missed": True}
        await harness.engine.handle_message(IncomingMessage(id=key, place=POST, member=ANN, text=text, **fields))
    await harness.delete("902")
    prompt = (await harness.answer("main", "FIRST")).text
    assert all("THE-QUESTION" in text and "ANYONE" in text for text in (prompt, queries[0]))
    assert "SLIP" not in prompt and not harness.open_calls() and count_offers(harness) == 1


async def test_an_edit_of_a_missed_message_reaches_the_turn_that_it_joined(harness):
    for key, text in (("901", "It fails"), ("902", "SLIP")):
        fields = {"opens_thread": key == "901", "was_missed": True}
        await harness.engine.handle_message(IncomingMessage(id=key, place=POST, member=ANN, text=text, **fields))
    await harness.settle()
    await harness.edit("902", "SLIP", ANN, POST)  # as when a link gets its preview
    assert len(harness.model.calls) == 1
    await harness.edit("902", "MENDED", ANN, POST)
    prompt = (await harness.answer("main", "FIRST")).text
    assert "MENDED" in prompt and "SLIP" not in prompt and not harness.open_calls()
