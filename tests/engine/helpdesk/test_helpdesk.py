from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.office import ANN, BOB, MOD
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Tier
from threadcrew.core.incoming import Quote
from threadcrew.core.people import Member, Place, PlaceKind

POST = Place(account="default", channel="900", kind=PlaceKind.FORUM_POST, name="Help", guild="5", parent="40")
HELPER = Member(id="8", name="helper", roles=("77",))


@pytest.fixture
async def office(office):
    desk = {"helpdesk": {"escalateTo": "77"}, "requireMention": False}
    guild = {"users": [ANN.id, BOB.id, MOD.id], "channels": {"40": desk, CHANNEL.channel: desk}}
    await office.open(accounts={"default": Account(guilds={"5": guild})})
    return office


async def open_post(office):
    await office.say("It fails", ANN, POST, opens_thread=True)
    return await office.answer("main", "FIRST")


async def is_answered(office, member, place=POST, **fields):
    await office.say("and now?", member, place, **fields)
    return bool(office.open_calls() and await office.answer("main", "MORE"))


async def press(office, label, member):
    (button,) = (each for row in office.shown("FIRST")[0].buttons for each in row if each.label == label)
    return await office.do(office.engine.commands.pressed(button.verb, button.target), member, POST)


@pytest.mark.parametrize("newcomer", [BOB, HELPER], ids=["served", "not served"])
async def test_it_answers_the_author_until_another_person_joins(office, newcomer):
    assert "say so and do not guess" in (await open_post(office)).text
    assert office.shown("FIRST\n-# 📚 The documents have nothing on this.")
    assert not await is_answered(office, Member(id="9", name="hook", bot=True))
    assert await is_answered(office, ANN)
    assert not await is_answered(office, newcomer)
    await office.restart()
    assert not await is_answered(office, ANN)
    assert await is_answered(office, ANN, mentions_bot=True)
    assert not await is_answered(office, ANN, replace(POST, channel="800")), "a post from before the help desk"


async def test_stop_silences_it(office):
    await open_post(office)
    await office.do("/stop", BOB, POST)
    assert await is_answered(office, ANN)
    assert "only when it is mentioned" in await office.do("/stop", ANN, POST)
    assert not await is_answered(office, ANN)


async def test_each_button_works_once_and_not_for_bystanders(office):
    await open_post(office)
    assert all(["Only <@1>" in await press(office, label, BOB) for label in ("Solved", "Ask a human")])
    await press(office, "Ask a human", ANN)
    assert "already" in await press(office, "Ask a human", MOD)
    assert [post.ping_role for post in office.shown("<@&77>")] == ["77"]
    assert not await is_answered(office, ANN)
    await press(office, "Solved", HELPER)
    assert "already" in await press(office, "Solved", ANN)
    assert len(office.shown("marked this as solved")) == 1 and office.wall.archived == [POST.channel]
    await office.do("/crew forget")
    assert office.store.tickets.get(POST.channel) is None


async def test_in_a_plain_channel_a_reply_joins_a_post_and_a_later_message_opens_one(office):
    asked = await office.say("It fails")
    await office.answer("main", "FIRST")
    assert await is_answered(office, MOD, CHANNEL), "another member's own question"
    assert await is_answered(office, ANN, CHANNEL)
    assert not await is_answered(office, BOB, CHANNEL, reply_to=Quote(id=asked, author=ANN.id, text="It fails"))
    assert not await is_answered(office, ANN, CHANNEL)
    await office.pass_time(3600)
    assert await is_answered(office, ANN, CHANNEL)


async def test_in_a_plain_channel_a_helper_joins_the_latest_post_and_opens_none(office):
    helper = replace(BOB, roles=HELPER.roles)
    assert await is_answered(office, ANN, CHANNEL)
    assert not await is_answered(office, helper, CHANNEL)
    assert not await is_answered(office, ANN, CHANNEL)
    await office.pass_time(3600)
    assert await is_answered(office, helper, CHANNEL), "with no post under way, it is their own question"


async def test_a_call_that_a_new_config_starts_again_keeps_its_briefing(office):
    await office.say("It fails", ANN, POST, opens_thread=True)
    await office.reconfigure(tiers=(Tier(name="all", model="p/cheap", models=["p/cheap"]),))
    (asked,) = office.open_calls("main")
    assert asked.model == "p/cheap" and "do not guess" in asked.text
