import asyncio
import json
import re
from dataclasses import replace

import pytest
from click.testing import CliRunner
from prometheus_client import generate_latest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, spawn, yield_turn
from threadcrew.cli import metrics
from threadcrew.cli.report import report as report_command
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.models import ModelChoice
from threadcrew.core.chat.incoming import Reaction
from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.chat.posts import Button
from threadcrew.core.errors import RunFailed
from threadcrew.store.quality import QualityFilter, QualityReports

POST = Place(account="default", channel="900", kind=PlaceKind.FORUM_POST, name="Help", guild="5", parent="40")


@pytest.fixture
async def harness(harness):
    channels = {"40": {"helpdesk": {"escalateTo": "77"}}, CHANNEL.channel: {}}
    await harness.open(accounts={"default": Account(guilds={"5": {"channels": channels}})})
    return harness


async def get_answer(harness, text="ANSWER"):
    await harness.ask("why?")
    await harness.answer("main", text)
    return harness.message_with(text)


def react(harness, member, message, emoji, added=True):
    harness.engine.handle_reaction(Reaction(message, member.id, emoji, added))


async def report(harness, **wanted):
    return await harness.store[QualityReports].build(QualityFilter(**wanted))


async def count_votes(harness):
    found = await report(harness)
    return found.up, found.down


@pytest.mark.parametrize("gap", ["restart", "reconnect"])
async def test_reactions_that_changed_during_a_gap_are_counted(harness, gap):
    answer = await get_answer(harness)
    react(harness, ANN, answer, "👎")
    await harness.pass_time(60)
    harness.surface.reactions[answer] = {"👍": [ANN.id, BOB.id], "🎉": [MOD.id]}
    await harness.restart() if gap == "restart" else harness.engine.handle_gap()
    await harness.settle()
    await harness.pass_time(60)
    assert await count_votes(harness) == (2, 0)


async def test_a_recount_does_not_bring_back_a_forgotten_members_vote(harness):
    answer = await get_answer(harness)
    harness.surface.reactions[answer] = {"👍": [BOB.id, MOD.id]}
    react(harness, BOB, answer, "👍")
    await harness.command("/crew forget", BOB)
    await harness.restart()
    await harness.pass_time(60)
    assert await count_votes(harness) == (1, 0)


async def test_a_member_has_one_vote_which_is_their_latest_reaction(harness):
    answer = await get_answer(harness)
    for emoji in ("👍", "👍", "👍🏽", "🎉"):
        react(harness, ANN, answer, emoji)
    react(harness, BOB, answer, "👍")
    assert await count_votes(harness) == (2, 0)
    react(harness, ANN, answer, "👎")
    assert await count_votes(harness) == (1, 1)
    react(harness, ANN, answer, "👎", added=False)
    assert await count_votes(harness) == (2, 0)
    assert len(harness.model.calls) == 1


async def test_clearing_reactions_withdraws_their_votes(harness):
    answer = await get_answer(harness)
    react(harness, ANN, answer, "👍")
    react(harness, BOB, answer, "👎")
    harness.engine.handle_reaction(Reaction(answer, emoji="👎"))
    assert await count_votes(harness) == (1, 0)
    harness.engine.handle_reaction(Reaction(answer))
    assert await count_votes(harness) == (0, 0)


async def test_of_all_the_messages_of_a_delegation_only_answers_take_votes(harness):
    question = await harness.ask("do it")
    await harness.answer("main", spawn("job"), yield_turn())
    for message in (question, *harness.surface.posts):
        react(harness, BOB, message, "👎")
    await harness.answer("coder", "RESULT")
    await harness.answer("main", "ANSWER")
    react(harness, BOB, harness.message_with("ANSWER"), "👍")
    assert (await count_votes(harness), (await report(harness)).answers) == ((1, 0), 1)


async def test_a_childs_result_takes_votes_in_its_agents_period(harness):
    await harness.command("/subagents spawn coder job")
    await harness.answer("coder", "RESULT")
    react(harness, BOB, harness.message_with("RESULT"), "👍")
    assert [(each.agent, each.answers, each.up) for each in (await report(harness)).periods] == [("coder", 1, 1)]


async def test_a_reaction_that_overtakes_the_posts_receipt_counts(harness):
    send = harness.surface.send

    async def send_and_react(envelope, post):
        sent = await send(envelope, post)
        react(harness, BOB, sent.message, "👍")
        return sent

    harness.surface.send = send_and_react
    await get_answer(harness)
    assert await count_votes(harness) == (1, 0)


async def test_a_blocked_member_has_no_vote(harness):
    answer = await get_answer(harness)
    await harness.command(f"/crew block <@{BOB.id}>", MOD)
    react(harness, BOB, answer, "👎")
    assert await count_votes(harness) == (0, 0)


async def test_a_forgotten_members_votes_go(harness):
    react(harness, BOB, await get_answer(harness), "👎")
    await harness.command("/crew forget", BOB)
    assert await count_votes(harness) == (0, 0)


async def test_a_change_of_model_or_persona_begins_a_period(harness, tmp_path):
    react(harness, ANN, await get_answer(harness, "ONE"), "👍")
    await get_answer(harness, "TWO")
    main = replace(harness.settings.agents["main"], model=ModelChoice(primary="p/new"), workspace=tmp_path / "main")
    await harness.reconfigure(agents=harness.settings.agents | {"main": main})
    react(harness, ANN, await get_answer(harness, "THREE"), "👎")
    main.workspace.mkdir()
    (main.workspace / "SOUL.md").write_text("Be curt.")
    await get_answer(harness, "FOUR")
    periods = [(each.model, each.answers, each.up, len(each.gaps)) for each in (await report(harness)).periods]
    assert periods == [("p/main", 2, 1, 0), ("p/new", 1, 0, 1), ("p/new", 1, 0, 0)]


async def test_a_tiers_model_has_periods_of_its_own(harness):
    for model in ("p/cheap", "p/cheap", "p/cheaper"):
        await harness.reconfigure(tiers=(Tier(name="members", users=[BOB.id], model=model),))
        for member in (ANN, BOB):
            await harness.ask("why?", member)
            await harness.answer("main", "ANSWER")
    periods = [(each.model, each.answers) for each in (await report(harness)).periods]
    assert periods == [("p/main", 3), ("p/cheap", 2), ("p/cheaper", 1)]


@pytest.mark.parametrize("reply", ["NO_REPLY", RunFailed("down")], ids=["silent", "failed"])
async def test_a_post_is_a_gap_once_it_is_left_with_no_answer(harness, reply):
    opening = await harness.say("It fails", ANN, POST, opens_thread=True)
    assert not (await report(harness)).gaps
    await harness.answer("main", reply)
    found = await report(harness)
    assert [(gap.reason, gap.link) for gap in found.gaps] == [
        ("no answer", f"https://discord.com/channels/5/900/{opening}")
    ]
    assert (found.answers, found.periods[0].gaps) == (0, found.gaps)


async def test_a_post_that_is_escalated_during_a_silent_turn_counts_under_its_model(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.command(Button("", "human", POST.channel), ANN, POST)
    await harness.answer("main", "NO_REPLY")
    assert [(period.model, period.escalated) for period in (await report(harness)).periods] == [("p/main", 1)]


@pytest.mark.parametrize("is_escalated", [True, False])
@pytest.mark.parametrize("what", ["post", "forum", "post during a downtime"])
async def test_a_deleted_post_is_no_gap_and_still_counts(harness, what, is_escalated):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.answer("main", "ANSWER")
    react(harness, ANN, harness.message_with("ANSWER"), "👎")
    if is_escalated:
        await harness.command(Button("", "human", POST.channel), ANN, POST)
    if what == "post":
        harness.engine.handle_thread_lost(POST.channel, "deleted")
    elif what == "forum":
        harness.engine.handle_channel_deleted(POST.guild, POST.parent)
    else:
        await harness.delete(POST.channel, heard=False)
        await harness.restart()
        await harness.pass_time(60)
    found = await report(harness)
    assert (found.gaps, found.down, found.escalated) == ([], 1, is_escalated)


async def test_a_report_can_read_only_the_newest_gaps(harness):
    for number in range(3):
        await harness.say("It fails", ANN, replace(POST, channel=f"90{number}"), opens_thread=True)
        await harness.answer("main", "NO_REPLY")
        await harness.pass_time(60)
        react(harness, BOB, await get_answer(harness, f"ANSWER-{number}"), "👎")
        await harness.pass_time(60)
    gaps = (await report(harness)).gaps
    assert [gap.reason for gap in gaps] == ["voted down", "no answer"] * 3
    for limit in range(1, 7):
        assert (await harness.store[QualityReports].build(QualityFilter(), limit)).gaps == gaps[:limit]


async def test_a_post_that_was_voted_down_and_escalated_is_one_gap(harness):
    await harness.say("It fails", ANN, POST, opens_thread=True)
    await harness.answer("main", "ANSWER")
    react(harness, ANN, harness.message_with("ANSWER"), "👎")
    for verb in ("human", "solved"):
        await harness.command(Button("", verb, POST.channel), ANN, POST)
    assert "1 answer · 👍 0 · 👎 1 · 1 solved · 1 escalated · 1 gap" in await harness.command("/crew report", MOD)


async def test_the_id_beside_a_gap_opens_the_log_of_that_answer_however_much_came_after(harness):
    react(harness, ANN, await get_answer(harness, "WRONG"), "👎")
    await get_answer(harness, "LATER")
    await harness.say("@coder job")
    (run_id,) = re.findall(r"voted down `(\w+)`", await harness.command("/crew report", MOD))
    log = await harness.command(f"/subagents log {run_id} 2", MOD)
    assert "why?" in log and "WRONG" in log and "LATER" not in log


async def test_a_report_covers_its_days_and_its_server_and_is_for_moderators(harness):
    await get_answer(harness)
    await harness.pass_time(3 * 86400)
    assert "1 answer " in await harness.command("/crew report", MOD)
    assert "0 answers" in await harness.command("/crew report --days 2", MOD)
    assert (await report(harness, guild="6")).answers == (await report(harness, until="2001-01-01")).answers == 0
    assert "Only a moderator" in await harness.command("/crew report", ANN)


@pytest.mark.parametrize(("days", "heading"), [(1, "**今天**"), (7, "**最近 7 天**")])
async def test_the_reports_heading_is_translated(harness, days, heading):
    await harness.reconfigure(locale="zh-TW")
    assert (await harness.command(f"/crew report --days {days}", MOD)).startswith(heading)


async def make_history(harness):
    """Make counts that differ from their neighbours', and return the links of the gaps, the newest first."""
    answers = [await get_answer(harness, f"ANSWER {number}") for number in range(5)]
    for answer in answers[:4]:
        react(harness, ANN, answer, "👍")
    for member, answer in ((ANN, answers[4]), (BOB, answers[4]), (BOB, answers[3])):
        await harness.pass_time(1)
        react(harness, member, answer, "👎")
    await harness.pass_time(1)
    await harness.say("It fails", BOB, POST, opens_thread=True)
    await harness.answer("main", "TRY THIS")
    await harness.command(Button("", "solved", POST.channel), BOB, POST)
    return [f"https://discord.com/channels/5/{CHANNEL.channel}/{answer}" for answer in answers[3:]]


async def test_the_command_line_prints_the_counts_and_each_gaps_link(harness):
    async def run(*arguments):
        environment = {"THREADCREW_HOME": str(harness.home)}
        return (await asyncio.to_thread(CliRunner().invoke, report_command, arguments, env=environment)).output

    links = await make_history(harness)
    header, period, total, _, _, *gaps = (line.split() for line in (await run()).splitlines())
    assert header[-6:] == ["ANSWERS", "UP", "DOWN", "SOLVED", "ESCALATED", "GAPS"]
    assert total == ["total", "6", "4", "3", "1", "0", "2"]
    assert (period[:2], period[-6:]) == (["main", "p/main"], total[1:])
    assert [(gap[:2], gap[-1]) for gap in gaps] == [(["voted", "down"], link) for link in links]
    found = json.loads(await run("--json"))
    assert [found[name] for name in ("answers", "up", "down", "solved", "escalated")] == [6, 4, 3, 1, 0]
    assert [gap["link"] for gap in found["gaps"]] == links


async def test_the_metrics_have_the_reports_counts(harness):
    await make_history(harness)
    scrape = metrics._Collector(
        harness.engine, {}, None, await metrics._count_quality(harness.engine), metrics.LoopLag()
    )
    lines = {line.removeprefix("threadcrew_") for line in generate_latest(scrape).decode().splitlines()}
    votes = {'votes{vote="up"} 4.0', 'votes{vote="down"} 3.0'}
    assert lines >= {"answers 6.0", *votes, "solved 1.0", "escalated 0.0", "gaps 2.0"}


async def test_a_gap_just_before_a_recount_is_covered_by_it(harness):
    await harness.pass_time(5)
    answer = await get_answer(harness)
    await harness.pass_time(5)
    harness.surface.reactions[answer] = {"👍": [BOB.id]}
    harness.engine.handle_gap()
    await harness.pass_time(60)
    assert await count_votes(harness) == (1, 0)


@pytest.mark.parametrize("gone", ["answer", "channel"])
async def test_a_deleted_answer_keeps_its_votes_and_is_no_gap(harness, gone):
    answer = await get_answer(harness)
    react(harness, BOB, answer, "👎")
    assert (await report(harness)).gaps
    if gone == "answer":
        await harness.delete(answer)
    else:
        harness.engine.handle_channel_deleted(CHANNEL.guild, CHANNEL.channel)
    assert await count_votes(harness) == (0, 1) and not (await report(harness)).gaps


async def test_a_block_withdraws_the_members_votes(harness):
    answer = await get_answer(harness)
    react(harness, ANN, answer, "👍")
    react(harness, BOB, answer, "👎")
    await harness.command(f"/crew block {BOB.mention}", MOD)
    assert await count_votes(harness) == (1, 0) and not (await report(harness)).gaps


async def test_a_threaded_result_takes_one_vote_in_its_thread_or_its_channel(harness):
    await harness.command("/subagents spawn coder job --thread")
    await harness.answer("coder", "RESULT")
    react(harness, ANN, harness.message_with("🧵"), "👎")
    for message in [message for message, (_, post) in harness.surface.posts.items() if "RESULT" in post.text]:
        react(harness, BOB, message, "👍")
    assert await count_votes(harness) == (1, 1)
