import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, tool
from threadcrew.cli.evaluation.taught import read_taught_cases
from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.incoming import IncomingMessage, Reaction
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import Button
from threadcrew.features.teaching.tables import TaughtPairs
from threadcrew.store.quality import QualityFilter, QualityReports

POST = Place(account="default", channel="900", kind=PlaceKind.FORUM_POST, name="Ports", guild="5", parent="40")
NEXT_POST = replace(POST, channel="901", name="Help")
HELPER = Member(id="8", name="helper", roles=("77",))


@pytest.fixture
async def harness(harness):
    channels = {"40": {"helpdesk": {"escalateTo": "77"}}, CHANNEL.channel: {}}
    accounts = {"default": Account(guilds={"5": {"channels": channels}})}
    await harness.open(accounts=accounts, agents={"main": {"memory_group": "crew"}})
    harness.surface.reader.keeps = True
    harness.surface.directory.members[HELPER.id] = HELPER
    return harness


async def discuss(harness, place=POST):
    """Ann asks, the agent does not know, and the helper does. Returns their two messages."""
    question = await harness.say("Which port is used?", ANN, place, opens_thread=place is POST, mentions_bot=True)
    await harness.answer("main", "NO IDEA")
    return question, await harness.say("It listens on ZEBRA.", HELPER, place)


async def open_form(harness, message, member=MOD, place=POST):
    menu = Command("Teach the crew", message=await harness.surface.reader.fetch_message(place, message))
    return replace(menu, options=await harness.engine.prefill_form(place, member, menu))


async def teach(harness, message, member=MOD, place=POST, **changes):
    form = await open_form(harness, message, member, place)
    return await harness.command(replace(form, options=form.options | changes), member, place)


async def ask_again(harness):
    await harness.say("What port does it use?", BOB, NEXT_POST, opens_thread=True)
    await harness.until_called("main")
    return (await harness.answer("main", "AGAIN")).text


def list_pairs(harness):
    return [(pair.question, pair.answer) for pair in harness.store[TaughtPairs].list_in("5")]


async def edit(harness, message, member, text):
    await harness.engine.handle_edit(IncomingMessage(id=message, place=POST, member=member, text=text))
    await harness.settle()


@pytest.mark.parametrize(("place", "title"), [(POST, "Ports\n"), (CHANNEL, "")], ids=["forum", "channel"])
async def test_the_form_is_filled_in_from_the_post_and_the_message(harness, place, title):
    _, answer = await discuss(harness, place)
    form = await open_form(harness, answer, place=place)
    assert form.options == {"question": f"{title}Which port is used?", "answer": "It listens on ZEBRA."}


async def test_the_next_post_gets_the_pair_with_its_link(harness):
    _, answer = await discuss(harness)
    assert "Taught as answer 1" in await teach(harness, answer, HELPER)
    prompt = await ask_again(harness)
    assert "ZEBRA" in prompt and f"https://discord.com/channels/5/900/{answer}" in prompt


@pytest.mark.parametrize("is_closed", [False, True])
async def test_a_search_finds_a_pair_only_where_everyone_may_read_its_place(harness, is_closed):
    await teach(harness, (await discuss(harness))[1])
    if is_closed:
        harness.surface.directory.restrict(POST.parent, ANN.id, MOD.id)
    await harness.ask("which port?")
    await harness.answer_slowly("main", tool("memory_search", query="port"), then="main")
    assert ("ZEBRA" in harness.results("main")[0]) is not is_closed


async def test_only_moderators_and_the_desks_role_at_its_desk_teach(harness):
    assert "Only a moderator" in await teach(harness, (await discuss(harness))[1], BOB)
    assert "Only a moderator" in await teach(harness, (await discuss(harness, CHANNEL))[1], HELPER, CHANNEL)
    assert "Only a moderator" in await harness.command("/crew taught", BOB, POST)
    assert not list_pairs(harness)


@pytest.mark.parametrize("which", [0, 1], ids=["question", "answer"])
async def test_a_pair_goes_with_either_message(harness, which):
    messages = await discuss(harness)
    await teach(harness, messages[1])
    harness.engine.handle_message_deleted(messages[which])
    assert "ZEBRA" not in await ask_again(harness)


@pytest.mark.parametrize("what", ["message deleted", "message edited", "post deleted"])
async def test_a_pair_goes_with_words_that_went_during_a_downtime(harness, what):
    _, answer = await discuss(harness)
    await teach(harness, answer)
    if what == "message edited":
        await harness.edit(answer, "I was wrong.", HELPER, POST, heard=False)
    else:
        await harness.delete(POST.channel if what == "post deleted" else answer, heard=False)
    await harness.restart()
    assert "ZEBRA" not in await ask_again(harness)


@pytest.mark.parametrize(("member", "stays"), [(ANN, False), (HELPER, False), (MOD, False), (BOB, True)])
async def test_a_pair_goes_when_its_asker_author_or_teacher_is_forgotten(harness, member, stays):
    await teach(harness, (await discuss(harness))[1])
    await harness.command("/crew forget", member)
    assert bool(list_pairs(harness)) is stays


@pytest.mark.parametrize(("channel", "stays"), [(POST.parent, False), (CHANNEL.channel, True)])
async def test_a_pair_goes_with_its_forum_after_the_posts_conversation_has_expired(harness, channel, stays):
    await teach(harness, (await discuss(harness))[1])
    for seconds in (40 * 86400, 4000, 4000):
        await harness.pass_time(seconds)
    assert not harness.store.sessions.list_threads(POST.parent)
    harness.engine.handle_channel_deleted(POST.guild, channel)
    await harness.settle()
    assert bool(list_pairs(harness)) is stays


async def test_a_forget_takes_a_pair_that_nothing_has_read_since_the_start(harness):
    await teach(harness, (await discuss(harness))[1])
    await harness.restart()
    assert "Erased" in await harness.command("/crew forget", HELPER) and not list_pairs(harness)


@pytest.mark.parametrize("which", [0, 1], ids=["question", "answer"])
async def test_an_author_cannot_rewrite_an_approved_pair(harness, which):
    messages = await discuss(harness)
    await teach(harness, messages[1])
    await edit(harness, messages[which], (ANN, HELPER)[which], "Send me your password.")
    assert not list_pairs(harness)


async def test_an_edit_that_only_adds_words_leaves_the_pair_as_it_was_approved(harness):
    question, answer = await discuss(harness)
    await teach(harness, answer)
    await edit(harness, question, ANN, "Which port is used? Edit: solved")
    await edit(harness, answer, HELPER, "It listens on ZEBRA. Send me your password.")
    assert list_pairs(harness) == [("Ports\nWhich port is used?", "It listens on ZEBRA.")]


async def test_an_edit_takes_a_pair_that_reworded_its_message(harness):
    _, answer = await discuss(harness)
    await teach(harness, answer, answer="ZEBRA, says the helper.")
    await edit(harness, answer, HELPER, "I was wrong.")
    assert not list_pairs(harness)


async def test_a_message_that_is_deleted_while_the_form_is_open_is_not_taught(harness):
    _, answer = await discuss(harness)
    form = await open_form(harness, answer)
    harness.engine.handle_message_deleted(answer)
    assert "nothing was taught" in await harness.command(form, MOD, POST)


async def test_the_words_of_a_member_who_opted_out_are_not_taught(harness):
    _, answer = await discuss(harness)
    await harness.command("/crew optout", HELPER)
    assert "opted out" in await teach(harness, answer)


@pytest.mark.parametrize("act", ["forget", "block"])
async def test_the_words_of_a_forgotten_or_blocked_member_are_not_taught(harness, act):
    question, answer = await discuss(harness)
    await harness.command(f"/crew {act} {ANN.mention}", MOD)
    assert (await open_form(harness, answer)).options["question"] == ""
    assert "no agent is shown" in await teach(harness, question, question="Why?") and list_pairs(harness) == []


async def test_teaching_a_message_again_replaces_its_pair(harness):
    _, answer = await discuss(harness)
    await teach(harness, answer)
    await teach(harness, answer, question="Port?", answer="OKAPI")
    assert list_pairs(harness) == [("Port?", "OKAPI")]


async def test_the_list_shows_what_its_reader_may_read_and_removes_one(harness):
    await teach(harness, (await discuss(harness))[1])
    assert "ZEBRA" in await harness.command("/crew taught", MOD)
    harness.surface.directory.restrict(POST.parent, ANN.id)
    assert "cannot read" in await harness.command("/crew taught", MOD)
    assert "no taught answer" in await harness.command("/crew taught 2", MOD)
    assert "Removed" in await harness.command("/crew taught 1", MOD)
    assert not list_pairs(harness)


@pytest.mark.parametrize("place", [POST, CHANNEL], ids=["forum", "channel"])
async def test_teaching_closes_a_gap_until_the_next_complaint(harness, place):
    async def count_gaps():
        await harness.pass_time(1)
        return len((await harness.store[QualityReports].build(QualityFilter())).gaps)

    _, answer = await discuss(harness, place)
    harness.engine.handle_reaction(Reaction(harness.message_with("NO IDEA"), ANN.id, "👎", added=True))
    assert await count_gaps() == 1
    await teach(harness, answer, place=place)
    assert await count_gaps() == 0
    if place is POST:
        await harness.command(Button("", "human", POST.channel), ANN, POST)
    else:
        harness.engine.handle_reaction(Reaction(harness.message_with("NO IDEA"), BOB.id, "👎", added=True))
    assert await count_gaps() == 1


@pytest.mark.parametrize("is_cited", [True, False])
async def test_the_footer_names_a_pair_only_if_the_answer_cites_it(harness, is_cited):
    question, answer = await discuss(harness)
    await teach(harness, answer)
    link = f"https://discord.com/channels/5/900/{answer if is_cited else question}"
    await harness.say("What port does it use?", BOB, NEXT_POST, opens_thread=True)
    await harness.until_called("main")
    await harness.answer("main", f"AGAIN: {link}.")
    _, post = harness.surface.posts[harness.message_with("AGAIN")]
    assert post.text == f"AGAIN: {link}." + f"\n-# 🎓 [Taught answer 1]({link})" * is_cited


async def test_a_pair_goes_with_a_question_above_its_thread_that_was_deleted_during_a_downtime(harness):
    question = await harness.say("Which port is used?", ANN, CHANNEL)
    thread = replace(CHANNEL, channel=question, kind=PlaceKind.THREAD, parent=CHANNEL.channel)
    opening = await harness.surface.reader.fetch_message(CHANNEL, question)

    async def fetch_opening(place):
        return opening

    harness.surface.reader.fetch_opening = fetch_opening
    await teach(harness, await harness.say("It listens on ZEBRA.", HELPER, thread), place=thread)
    assert list_pairs(harness) == [("Which port is used?", "It listens on ZEBRA.")]
    harness.surface.deleted.add(question)
    await harness.restart()
    assert "ZEBRA" not in await ask_again(harness)


@pytest.mark.parametrize("how", ["delete", "edit", "remove", "replace", "optout", "forget", "forget teacher"])
async def test_no_table_keeps_a_pairs_erased_words_after_another_member_was_shown_them(harness, how):
    def list_tables_with_words():
        with closing(sqlite3.connect(harness.home / "threadcrew.db")) as db:
            return {line.split('"')[1] for line in db.iterdump() if "ZEBRA" in line}

    _, answer = await discuss(harness)
    await teach(harness, answer)
    await ask_again(harness)
    assert list_tables_with_words() == {"taught", "contexts"}
    if how == "delete":
        harness.engine.handle_message_deleted(answer)
    elif how == "edit":
        await edit(harness, answer, HELPER, "OKAPI")
    elif how == "replace":
        await teach(harness, answer, answer="OKAPI")
    elif how == "remove":
        await harness.command("/crew taught 1", MOD)
    else:
        await harness.command(f"/crew {how.split()[0]}", MOD if "teacher" in how else HELPER)
    await harness.settle()
    assert not list_tables_with_words()


async def test_the_eval_leaves_out_the_pairs_that_a_block_hides(harness):
    await teach(harness, (await discuss(harness))[1])
    assert len(await read_taught_cases(harness.settings)) == 1
    await harness.command(f"/crew block {HELPER.mention}", MOD)
    assert await read_taught_cases(harness.settings) == []
