"""Removing a place or a member, or pausing a channel or a webhook, stops that work and no other."""

from dataclasses import replace

import pytest
from pydantic import SecretStr

from tests.core.settings import CHANNEL, CI_HOOK
from tests.engine.harness import ANN, BOB, MOD
from threadcrew.core.chat.incoming import SpawnOptions
from threadcrew.core.chat.people import AUTOMATION_ID, Member, PlaceKind
from threadcrew.core.errors import Unavailable
from threadcrew.core.surface import Undeliverable
from threadcrew.engine.runs import spawn
from threadcrew.features import import_all_features

POST = replace(CHANNEL, channel="70", parent=CHANNEL.channel, kind=PlaceKind.FORUM_POST)
ELSEWHERE = replace(CHANNEL, channel="71")
REMOVALS = {
    "deleted": lambda engine: engine.handle_thread_lost(POST.channel, "deleted"),
    "locked": lambda engine: engine.handle_thread_lost(POST.channel, "locked"),
    "channel": lambda engine: engine.handle_channel_deleted(POST.guild, POST.parent),
    "banned": lambda engine: engine.handle_member_banned(POST.account, POST.guild, ANN.id),
}


async def start_work(harness):
    await harness.open()
    for text in ("spam", "more spam"):
        await harness.ask(text, ANN, POST)
    await harness.say("@coder spam", ANN, POST)
    await harness.say("@reviewer job", BOB, ELSEWHERE)


@pytest.mark.parametrize("how", REMOVALS)
async def test_a_removal_stops_its_turns_and_runs_and_no_others(harness, how):
    await start_work(harness)
    REMOVALS[how](harness.engine)
    await harness.settle()
    assert (
        [run.agent for run in harness.store.runs.live()]
        == [call.agent for call in harness.open_calls()]
        == ["reviewer"]
    )


@pytest.mark.parametrize(("how", "dms"), [("deleted", 0), ("channel", 1), ("locked", 1)])
async def test_a_lost_place_sends_one_notice_by_dm_and_a_deleted_thread_none(harness, how, dms):
    await start_work(harness)
    harness.surface.refusals[POST.channel] = Undeliverable("gone", gone=True)
    REMOVALS[how](harness.engine)
    await harness.settle()
    assert len(harness.posts("could not post this")) == dms


async def test_a_channels_pause_holds_for_its_threads_across_a_restart_until_it_is_resumed(harness):
    await start_work(harness)
    await harness.command(f"/crew pause <#{CHANNEL.channel}>", MOD, ELSEWHERE)
    assert [call.agent for call in harness.open_calls()] == ["reviewer"]
    await harness.restart()
    reply = await harness.command("/crew resume", MOD)
    assert f"Still paused: <#{CHANNEL.channel}>" in reply and "give its `channel`" in reply
    await harness.ask("again", ANN, POST)
    assert harness.posts("is paused in", POST.channel) and not harness.open_calls("main")
    await harness.command(f"/crew resume <#{CHANNEL.channel}>", MOD)
    await harness.ask("again", ANN, POST)
    assert harness.open_calls("main")


async def test_a_webhook_is_paused_by_its_name(harness):
    def call(name):
        with harness.store.transaction():
            sender = Member(id=AUTOMATION_ID, name=name, username=f"hook:{name}", bot=True)
            return spawn.spawn_unattended(harness.crew, CHANNEL, sender, SpawnOptions(task="job", agent="coder"))

    await harness.open(hooks=CI_HOOK.model_copy(update={"token": SecretStr("t" * 32)}))
    harness.crew.features = import_all_features()
    _, other = call("agent"), call("ci")
    assert "no webhook `agnet`" in await harness.command("/crew pause agnet", MOD)
    assert "Killed 1 run" in await harness.command("/crew pause hook: agent", MOD)
    assert [run.id for run in harness.store.runs.live()] == [other.id]
    with pytest.raises(Unavailable, match="paused this webhook"):
        call("agent")
    await harness.command("/crew resume agent", MOD)
    assert call("agent").status.live


@pytest.mark.parametrize("command", ["/crew pause", f"/crew block <@{ANN.id}>"])
async def test_a_pause_or_a_block_is_stored_though_a_feature_breaks(harness, caplog, command):
    await harness.open()
    harness.crew.features = (replace(import_all_features()[0], stop=lambda *_: 1 / 0),)
    assert "may go on" in await harness.command(command, MOD)
    await harness.ask("hello")
    assert not harness.open_calls()
    caplog.clear()


async def test_a_ban_that_two_accounts_report_keeps_its_notices(harness):
    await start_work(harness)
    for account in (POST.account, "second"):
        harness.engine.handle_member_banned(account, POST.guild, ANN.id)
    await harness.settle()
    assert harness.posts("was banned") and not harness.posts("dropped")


@pytest.mark.parametrize(("how", "place"), [("deleted", POST), ("channel", CHANNEL)])
async def test_a_pause_goes_with_its_place(harness, how, place):
    await harness.open()
    for each in (place, ELSEWHERE):
        await harness.command(f"/crew pause <#{each.channel}>", MOD)
    assert place.channel in harness.engine.channels_in_use(place.account, place.guild), "for a deletion in a downtime"
    REMOVALS["locked"](harness.engine)
    assert f"<#{place.channel}>" in await harness.command("/crew resume", MOD)
    REMOVALS[how](harness.engine)
    assert f"Still paused: <#{ELSEWHERE.channel}>." in await harness.command("/crew resume", MOD)


async def test_leaving_a_server_stops_only_that_accounts_work_there(harness):
    await start_work(harness)
    await harness.say("@coder job", BOB, replace(CHANNEL, channel="60", guild="6"))
    harness.engine.stop_outside_servers("second", {"6"})
    assert len(harness.store.runs.live()) == 5
    harness.engine.stop_outside_servers(POST.account, {"6"})
    await harness.settle()
    assert [run.guild for run in harness.store.runs.live()] == ["6"] and len(harness.open_calls()) == 1
