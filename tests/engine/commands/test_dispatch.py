"""Blocks, the rate and a pause, for every command in the registry."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.harness import ANN, MOD
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.commands import Command
from threadcrew.core.status import Status
from threadcrew.engine.commands.declaration import text_reply
from threadcrew.engine.commands.registry import get_registry
from threadcrew.features import import_all_features

RATE = 3
READS = {
    *("help", "agents", "crew usage", "crew export", "memory list", "schedule list"),
    *("subagents list", "subagents info", "subagents log", "log button", "results button", "expired button"),
    "run button",
}
STOPS = {"subagents kill", "Kill this run", "killall button", "stop"}
ALWAYS_OPEN = READS | STOPS | {"crew forget", "crew optout"}

restrictions = pytest.mark.parametrize("cause", ["blocked you", "requests a minute"])


async def restrict(harness, cause, member=ANN):
    if cause == "blocked you":
        await harness.command(f"/crew block <@{member.id}>", MOD)
    else:
        for _ in range(RATE):
            await harness.command("/unfocus", member)


async def try_every_command(harness, monkeypatch, member):
    """Return each command's reply, with a handler in its place that only says that it was reached."""
    harness.engine._use_features(import_all_features())
    declarations, replies = get_registry(harness.crew.features).declarations, {}

    def act(_):
        return text_reply("REACHED")

    async def view(ctx):
        return act(ctx)

    for name, declared in declarations.items():
        handler = view if declared.exempt == "read" and not declared.shows_without else act
        monkeypatch.setitem(declarations, name, replace(declared, handler=handler, stops=None))
        options = {declared.shows_without: "given"} if declared.shows_without else {}
        replies[name] = await harness.command(Command(name, options), member)
    return replies


@restrictions
async def test_a_restricted_member_can_only_read_stop_and_be_forgotten(harness, monkeypatch, cause):
    await harness.open(limits=Limits(requestsPerMinute=RATE))
    await restrict(harness, cause)
    replies = await try_every_command(harness, monkeypatch, ANN)
    assert {name for name, reply in replies.items() if reply == "REACHED"} == ALWAYS_OPEN
    assert {name for name, reply in replies.items() if cause not in reply} == ALWAYS_OPEN


@restrictions
async def test_a_moderator_can_always_stop_things(harness, monkeypatch, cause):
    await harness.open(limits=Limits(requestsPerMinute=RATE))
    await restrict(harness, cause, MOD)
    replies = await try_every_command(harness, monkeypatch, MOD)
    assert {replies[name] for name in (*STOPS, "crew pause", "crew block", "schedule pause")} == {"REACHED"}
    assert cause in replies["subagents spawn"]


async def test_commands_for_moderators_are_refused_to_members(harness, monkeypatch):
    await harness.open(limits=Limits(requestsPerMinute=0))
    replies = await try_every_command(harness, monkeypatch, ANN)
    refused = {name.removeprefix("crew ") for name, reply in replies.items() if "Only a moderator" in reply}
    assert refused == {"pause", "resume", "block", "blocked", "unblock", "limit", "log", "report"}


async def test_a_pause_leaves_open_only_the_commands_that_start_nothing(harness, monkeypatch):
    await harness.open(limits=Limits(requestsPerMinute=0))
    await harness.command("/crew pause", MOD)
    replies = await try_every_command(harness, monkeypatch, ANN)
    assert {name for name, reply in replies.items() if reply == "REACHED"} - ALWAYS_OPEN == {
        *("unfocus", "memory forget", "crew taught", "solved button", "human button"),
        *("schedule remove", "schedule pause", "schedule timezone"),
    }


@restrictions
async def test_no_form_opens_for_a_restricted_member(harness, cause):
    await harness.open(limits=Limits(requestsPerMinute=RATE))
    await restrict(harness, cause)
    declarations = get_registry(harness.crew.features).declarations
    for name in (name for name, declared in declarations.items() if declared.signature.form):
        assert cause in harness.engine.precheck_command(CHANNEL, ANN, Command(name)).post.text


async def test_opening_a_form_and_reading_in_private_do_not_count(harness):
    await harness.open(limits=Limits(requestsPerMinute=1))
    assert harness.engine.precheck_command(CHANNEL, ANN, Command("Ask an agent")) is None
    await harness.command("/help")
    assert "#1 coder" in await harness.command("/subagents spawn coder job")


@restrictions
async def test_no_typed_command_lets_a_restricted_member_flood_a_channel(harness, cause):
    await harness.open(limits=Limits(requestsPerMinute=RATE))
    await harness.command("/crew log", MOD)
    await restrict(harness, cause)
    before = len(harness.posts("", CHANNEL.channel))
    for path in [*harness.engine.commands.paths, "subagents nothing"] * 3:
        await harness.say(f"/{path}")
    notice, erased = harness.posts("", CHANNEL.channel)[before:]
    assert cause in notice.text and "Erased" in erased.text


async def test_past_the_rate_a_typed_command_still_reads_by_dm_and_stops_a_run(harness):
    await harness.open(limits=Limits(requestsPerMinute=1))
    await harness.say("@coder job")
    await harness.say("/subagents info 1")
    await harness.say("/subagents kill 1")
    assert harness.posts("Asked by") and not harness.posts("Asked by", CHANNEL.channel)
    assert harness.run(1).status is Status.KILLED


async def test_a_block_also_holds_for_a_schedule_that_is_changed_from_a_dm(harness):
    await harness.open()
    await harness.command('/schedule add "in 2 hours" stretch --remind')
    await restrict(harness, "blocked you")
    assert "blocked you" in await harness.command("/schedule pause 1", ANN, DM)


async def test_asking_again_and_again_to_be_forgotten_does_not_fill_the_log(harness):
    await harness.open()
    await harness.command("/crew log", MOD)
    await harness.say("@coder job")
    for _ in range(4):
        await harness.command("/crew forget")
    assert len(harness.posts("Erased", CHANNEL.channel)) == 1
