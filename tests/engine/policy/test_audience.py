"""Words pass between places only by the audience rule, whichever way they travel."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.discord import Binding
from threadcrew.config.sections.tools import Tools
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.records import Request
from threadcrew.engine.policy import audience

STAFF = replace(CHANNEL, channel="20", name="staff")
PRIVATE = replace(THREAD, channel="21", kind=PlaceKind.PRIVATE_THREAD)


async def open_peers(harness, there, enabled=True):
    """The reviewer answers `there`, and has heard something."""
    binding = Binding(agentId="reviewer", match={"peer": {"id": there.channel}})
    await harness.open(bindings=(binding,), tools=Tools(agentToAgent={"enabled": enabled, "allow": ["*"]}))
    harness.surface.directory.restrict(STAFF.channel, MOD.id)
    await harness.ask("THEIR-TALK", MOD, there)
    await harness.answer("reviewer", "noted")
    return f"agent:reviewer:discord:channel:{there.channel}"


@pytest.mark.parametrize(
    ("there", "here", "asker", "enabled", "readable"),
    [
        (CHANNEL, STAFF, MOD, True, True),
        (CHANNEL, STAFF, MOD, False, False),
        (STAFF, CHANNEL, MOD, True, False),
        (STAFF, DM, MOD, True, True),
        (STAFF, DM, ANN, True, False),
    ],
)
async def test_a_peers_transcript_is_read_only_where_all_could_read_it(harness, there, here, asker, enabled, readable):
    key = await open_peers(harness, there, enabled)
    await harness.ask("what did they say?", asker, here)
    await harness.answer("main", tool("sessions_history", target=key), tool("sessions_list"))
    history, listing = harness.results("main")
    assert ("THEIR-TALK" in history) == ("reviewer" in listing) == readable


@pytest.mark.parametrize("here", [STAFF, DM])
async def test_nothing_is_sent_to_a_more_public_peer(harness, here):
    key = await open_peers(harness, CHANNEL)
    await harness.ask("pass it on", MOD, here)
    await harness.answer("main", tool("sessions_send", target=key, message="SECRET"))
    assert "Nothing was sent" in harness.results("main")[0]
    await harness.ask("any news?")
    assert "SECRET" not in harness.open_calls("reviewer")[0].text


async def test_what_a_child_hears_in_a_private_thread_stays_there(harness):
    await harness.open()
    harness.surface.directory.invited[PRIVATE.channel] = [ANN.id]
    await harness.ask("go")
    await harness.answer("main", spawn(taskName="pal"))
    await harness.command("/focus 1", ANN, PRIVATE)
    await harness.say("SECRET", ANN, PRIVATE)
    await harness.answer("coder", "FIRST")
    assert "SECRET" in (await harness.answer("coder", "SECOND")).text
    assert [where for where, post in harness.surface.posts.values() if "SECOND" in post.text] == [PRIVATE.channel]
    await harness.answer("main", tool("sessions_history", target="pal"))
    assert "only there" in harness.results("main")[0]


async def test_the_surface_is_asked_only_when_the_verdict_turns_on_it(harness):
    await harness.open()
    directory = harness.surface.directory
    directory.restrict(STAFF.channel, MOD.id)

    async def admitted(member, here, *sources):
        request = Request(place=here, member=member, created_at=harness.clock.now())
        return await audience.filter_admitted(harness.crew, request, None, sources)

    assert await admitted(MOD, CHANNEL, CHANNEL, THREAD, STAFF, DM) == {CHANNEL, THREAD}
    assert await admitted(ANN, PRIVATE, PRIVATE, CHANNEL) == {PRIVATE, CHANNEL}
    assert directory.lookups == 0

    directory.invited[PRIVATE.channel] = [MOD.id]
    assert await admitted(MOD, PRIVATE, STAFF) == {STAFF}
    directory.invited[PRIVATE.channel] = [MOD.id, BOB.id]
    assert await admitted(MOD, PRIVATE, STAFF) == set()
    del directory.members[BOB.id]
    assert await admitted(MOD, PRIVATE, STAFF) == {STAFF}
    assert await admitted(BOB, DM, CHANNEL) == set()


async def move_to_private_thread(harness):
    """Run 1 was asked for in the open and still works. A second run, with a secret, waits behind it."""
    await harness.open()
    harness.surface.directory.invited[PRIVATE.channel] = [ANN.id]
    await harness.command("/subagents spawn coder job")
    await harness.command("/focus 1", ANN, PRIVATE)
    await harness.say("SECRET", ANN, PRIVATE)


async def test_the_log_of_a_public_run_does_not_show_the_private_thread_that_it_moved_to(harness):
    await move_to_private_thread(harness)
    assert "SECRET" not in await harness.command("/subagents log 1", MOD)
    harness.surface.directory.invited[PRIVATE.channel].append(MOD.id)
    assert "SECRET" in await harness.command("/subagents log 1", MOD)


async def test_what_a_stopped_private_run_left_unread_does_not_reach_a_public_one(harness):
    await move_to_private_thread(harness)
    await harness.command("/subagents kill 1", ANN, PRIVATE)
    await harness.command("/subagents steer 1 HURRY")
    heard = (await harness.answer("coder", "FIRST")).text
    assert "HURRY" in heard and "SECRET" not in heard
    await harness.command("/subagents retry 1", ANN, PRIVATE)
    assert "SECRET" in harness.open_calls("coder")[0].text


async def test_words_from_a_private_thread_are_not_sent_to_a_live_child_that_answers_in_public(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", spawn(agent="reviewer", mode="session"), yield_turn())
    await harness.answer("reviewer", "REVIEW")
    await harness.answer("coder", "RESULT")
    await harness.command("/subagents send 2 look again")
    harness.surface.directory.invited[PRIVATE.channel] = [ANN.id]
    await harness.command("/focus 1", ANN, PRIVATE)
    await harness.say("SECRET", ANN, PRIVATE)
    await harness.answer("coder", tool("sessions_send", target=harness.run(2).session, message="SECRET"))
    await harness.answer("reviewer", "AGAIN")
    assert "Nothing was sent" in harness.results("coder")[0]
    assert not [call for call in harness.model.calls if call.agent == "reviewer" and "SECRET" in call.text]
