"""Slots: nobody holds them all, and whoever waits is served in turn."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, USAGE
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.people import Member
from threadcrew.core.llm.models import Usage
from threadcrew.core.policy.lane import Holder, Lane
from threadcrew.core.policy.spending import Payer
from threadcrew.core.status import Status


def drain(lane):
    """Serve the tickets one by one. Each starts with its holder's name."""
    while lane:
        yield (ticket := lane.take_next())
        lane.release(Holder(ticket[0]))


def channel(number, **fields):
    return replace(CHANNEL, channel=str(100 + number), **fields)


def members_at_work(harness):
    return [harness.store.runs[call.run].member for call in harness.open_calls()]


def test_a_newcomer_goes_before_the_member_who_was_just_served():
    lane = Lane(1)
    for ticket in ("a1", "a2", "a3"):
        lane.join(Holder("a"), ticket)
    assert (lane.take_next(), lane.take_next()) == ("a1", None)
    lane.join(Holder("b"), "b1")
    lane.join(Holder("b"), "b2")
    lane.release(Holder("a"))
    assert list(drain(lane)) == ["b1", "a2", "b2", "a3"]


@given(st.lists(st.sampled_from("abc"), min_size=1))
def test_the_position_shown_is_the_order_served(members):
    lane, tickets = Lane(1), [f"{member}{number}" for number, member in enumerate(members)]
    for ticket in tickets:
        lane.join(Holder(ticket[0]), ticket)
    tickets.remove(first := lane.take_next())
    positions = {ticket: lane.position(Holder(ticket[0]), ticket) for ticket in tickets}
    lane.release(Holder(first[0]))
    assert positions == {ticket: place for place, ticket in enumerate(drain(lane), 1)}


async def test_the_last_slot_is_kept_for_a_member_who_holds_none_and_the_rest_wait(harness):
    await harness.open(max_concurrent_turns=4)
    for number in range(5):
        await harness.ask("hard", ANN, channel(number))
    await harness.ask("hello", BOB)
    assert members_at_work(harness) == [ANN.id] * 3 + [BOB.id]
    while calls := harness.open_calls():
        await harness.answer(calls[0], "ANSWER")
    assert len(harness.posts("ANSWER")) == 6


async def test_a_slot_is_kept_for_another_server_and_one_more_for_another_member(harness):
    harness.surface.directory.known["99"] = elsewhere = channel(99, guild="6")
    await harness.open(max_concurrent_turns=4)
    for number, member in enumerate([ANN, ANN, ANN, MOD, Member(id="9", name="raider")]):
        await harness.ask("hard", member, channel(number))
    await harness.ask("hello", BOB, elsewhere)
    assert members_at_work(harness) == [ANN.id, ANN.id, MOD.id, BOB.id]


@pytest.mark.parametrize("held_by_ann", [1, 2])
async def test_a_raids_many_accounts_leave_a_slot_for_the_members_of_a_busy_server(harness, held_by_ann):
    harness.surface.directory.known["99"] = channel(99, guild="6")
    await harness.open(max_concurrent_turns=4)
    for number in range(held_by_ann):
        await harness.ask("hard", ANN, channel(number))
    for number in range(10, 14):
        await harness.ask("hard", Member(id=str(number), name="raider"), channel(number, guild="6"))
    for member in (BOB, MOD):
        await harness.ask("hello", member)
        await harness.answer(harness.open_calls()[-1], "ANSWER")
    assert [post.text for post in harness.posts("ANSWER")] == ["ANSWER"] * 2
    assert members_at_work(harness) == [ANN.id] * held_by_ann + ["10", "11"][: 3 - held_by_ann]


async def test_work_that_waits_for_budget_holds_no_slot_and_takes_one_again(harness):
    await harness.open(max_concurrent_turns=2, limits=Limits(usdPerMemberPerDay=0.03))
    await harness.ask("first", ANN, channel(1))
    await harness.ask("waits for the first's hold", ANN, channel(2))
    await harness.ask("hello", BOB)
    assert members_at_work(harness) == [ANN.id, BOB.id]
    await harness.reconfigure(limits=Limits())
    assert len(harness.open_calls()) == 2 and len(harness.store.ledger.all_holds()) == 2
    await harness.answer(harness.open_calls()[1], "done")
    assert members_at_work(harness) == [ANN.id, ANN.id]


@pytest.mark.parametrize("limit", ["maxRunSeconds", "stalledTurnSeconds"])
@pytest.mark.parametrize("crashes", [False, True])
async def test_a_runs_clock_stands_still_while_it_waits_for_budget(harness, limit, crashes):
    await harness.open(limits=Limits(usdPerMemberPerDay=0.03, **{limit: 100}))
    with harness.store.transaction():
        harness.store.ledger.add_hold(1, Payer("5", ANN.id, "", ""), "p/main", USAGE, Usage())
    await harness.ask("waits for that hold")
    (run,) = harness.store.runs.live()
    for _ in range(30):
        await harness.pass_time(10)
    assert not harness.model.calls and harness.store.runs[run.id].status is Status.RUNNING
    if crashes:
        await harness.crash()
    else:
        with harness.store.transaction():
            harness.store.ledger.settle_hold(1, "", Usage())
    for _ in range(8):
        await harness.pass_time(10)
    assert harness.open_calls()
    for _ in range(8):
        await harness.pass_time(10)
    assert harness.store.runs[run.id].status is Status.TIMED_OUT


@pytest.mark.parametrize("has_process", [False, True])
async def test_a_run_that_waits_for_budget_keeps_its_slot_only_for_a_live_process(harness, monkeypatch, has_process):
    await harness.open(max_concurrent_turns=2, limits=Limits(usdPerMemberPerDay=0.03))
    monkeypatch.setattr(harness.crew.scheduler, "_get_lane", lambda run: harness.crew.scheduler._external)
    harness.crew.scheduler._external.capacity = 2
    monkeypatch.setattr(type(harness.crew.runtime_for(None)), "has_process", lambda self, run: has_process)
    await harness.ask("first", ANN, channel(1))
    await harness.ask("waits for the first's hold", ANN, channel(2))
    await harness.ask("hello", BOB)
    assert (BOB.id in members_at_work(harness)) is not has_process


async def test_a_turn_that_is_kept_from_the_last_slot_does_not_hold_up_its_channel(harness):
    await harness.open(max_concurrent_turns=4)
    for number in range(3):
        await harness.ask("hard", ANN, channel(number))
    await harness.ask("one more", ANN)
    await harness.ask("hello", BOB)
    assert members_at_work(harness) == [ANN.id] * 3 + [BOB.id]
    while calls := harness.open_calls():
        await harness.answer(calls[0], "ANSWER")
    assert len(harness.posts("ANSWER")) == 5 and harness.crew.scheduler.is_idle


async def fill_slots(harness, members):
    await harness.open(max_concurrent_turns=len(members))
    for number, member in enumerate(members):
        await harness.ask("hard", member, channel(number))


@pytest.mark.parametrize("is_first_held_back", [False, True])
async def test_whoever_holds_most_gives_way_when_no_turn_ends_and_loses_no_request(harness, is_first_held_back):
    await fill_slots(harness, [ANN, ANN, ANN, MOD])
    if is_first_held_back:
        await harness.ask("one more", ANN, channel(9))
        await harness.pass_time(60)
    await harness.ask("hello", BOB)
    await harness.pass_time(5)
    assert members_at_work(harness) == [ANN.id, ANN.id, MOD.id, BOB.id]
    while calls := harness.open_calls():
        await harness.answer(calls[0], "ANSWER")
    assert len(harness.posts("ANSWER")) == 5 + is_first_held_back and harness.crew.scheduler.is_idle


async def test_a_slot_is_taken_back_for_a_member_although_one_is_free_for_another_server(harness):
    harness.surface.directory.known["99"] = channel(99, guild="6")
    await fill_slots(harness, [ANN, ANN, MOD, BOB])
    assert BOB.id not in members_at_work(harness)
    await harness.pass_time(5)
    assert members_at_work(harness) == [ANN.id, MOD.id, BOB.id]


@pytest.mark.parametrize(("holders", "waits"), [([ANN, MOD], BOB), ([ANN, ANN, ANN, MOD], MOD)])
async def test_no_slot_is_taken_from_a_member_with_one_or_for_a_member_with_one(harness, holders, waits):
    await fill_slots(harness, holders)
    await harness.ask("hello", waits)
    await harness.pass_time(60)
    assert harness.open_calls() == harness.model.calls and len(harness.model.calls) == len(holders)


@pytest.mark.parametrize(("held", "cancelled"), [(2, 0), (3, 1)])
async def test_a_busy_server_cancels_no_call_of_a_member_who_holds_only_an_eighth(harness, held, cancelled):
    await fill_slots(harness, [ANN] * held + [Member(id=str(900 + n), name="cat") for n in range(16 - held)])
    await harness.ask("hello", BOB)
    await harness.pass_time(60)
    assert members_at_work(harness).count(ANN.id) == held - cancelled


async def test_no_slot_is_taken_back_while_the_queue_moves(harness):
    await fill_slots(harness, [ANN, ANN, ANN, MOD])
    await harness.ask("hello", BOB)
    await harness.ask("hello", Member(id="9", name="cat"), channel(9))
    await harness.pass_time(4)
    await harness.answer(harness.open_calls()[-1], "ANSWER")
    await harness.pass_time(4)
    assert members_at_work(harness) == [ANN.id] * 3 + [BOB.id]
