"""Holds: no limit is passed, whatever is in flight and however it ends."""

import asyncio
import random
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, FakeModel, ModelCall, spawn, tool, yield_turn
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import RunFailed, WriteFailed
from threadcrew.core.formatting import format_usd
from threadcrew.core.llm.models import CostQuote, Usage
from threadcrew.core.policy.kept_back import KeptBack
from threadcrew.core.status import Status

INPUT, OUTPUT = 3e-6, 15e-6  # dollars a token, as for a Sonnet


@dataclass
class Bill:
    """The provider's own record of one call."""

    hold: object = None
    request: int = 0
    member: str = ""
    input: int = 0
    output: int = 0

    def usage(self):
        return Usage(self.input, self.output, self.input * INPUT + self.output * OUTPUT)


class BillingModel(FakeModel):
    """A fake model that quotes a price, and bills for what it has written."""

    def __init__(self, harness, *, prompt=10_000, max_output=32_000):
        super().__init__()
        self.harness, self.prompt, self.max_output, self.bills = harness, prompt, max_output, []
        harness.model = self

    async def complete(self, agent, model, prompt, meter):
        bill, run = Bill(input=self.prompt), asyncio.current_task().get_name().removeprefix("run ")
        bill.hold = await meter.reserve(CostQuote(model.primary, bill.usage(), bill.usage, self.max_output, OUTPUT))
        bill.request, bill.member = self.harness.store.runs[run].request, self.harness.store.runs[run].member
        self.bills.append(bill)
        self.calls.append(call := ModelCall(run, agent.id, model.primary, prompt, bill, asyncio.Future()))
        try:
            return await call.reply
        except RunFailed:
            bill.input = bill.output = 0
            raise
        finally:
            bill.hold.settle(bill.usage())


def write(call, tokens):
    bill = call.meter
    bill.output = min(bill.output + tokens, bill.hold.cap)
    bill.hold.report_output(bill.output)


def query(harness, sql):
    return harness.store._db.execute(sql).fetchall()


@contextmanager
def no_writes(harness):
    def refuse():
        raise WriteFailed("database is locked")

    transaction, harness.store.transaction = harness.store.transaction, refuse
    yield
    harness.store.transaction = transaction


@pytest.mark.parametrize("max_output", [32_000, 128_000])
async def test_five_children_run_at_once_under_the_default_limits(harness, max_output):
    BillingModel(harness, max_output=max_output)
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", *(spawn() for _ in range(5)), yield_turn())
    caps = [call.meter.hold.cap for call in harness.open_calls("coder")]
    assert len(caps) == 5 and min(caps) > 4000


async def test_the_cap_is_what_is_left_until_that_is_under_256_tokens(harness):
    BillingModel(harness, prompt=1000)
    await harness.open(limits=Limits(usdPerRequest=0.018))
    await harness.say("@coder job")
    for cap, written in ((700, 500), (300, 0)):  # a quarter is kept back, for the second
        (call,) = harness.open_calls()
        assert call.meter.hold.cap in (cap - 1, cap)
        write(call, written)
        await harness.answer(call, tool(f"step{cap}"))
    assert harness.run(1).status is Status.LIMIT_REACHED and harness.posts("for one request is used up")


@pytest.mark.parametrize("text", ["@coder job", "hello"])
async def test_a_call_that_fits_once_another_has_settled_waits_and_says_so(harness, text):
    BillingModel(harness)
    await harness.open(limits=Limits(usdPerDay=0.1))
    await harness.say("@reviewer first", BOB, replace(CHANNEL, channel="31"))
    await harness.ask(text)
    for _ in range(3):
        await harness.pass_time(3)
    assert len(harness.open_calls()) == 1 and harness.posts("spending limit is near")
    await harness.answer("reviewer", "done")
    await harness.pass_time(10)
    assert not harness.posts("spending limit is near")
    await harness.answer(harness.open_calls()[0], "SECOND")
    assert harness.posts("SECOND") and not harness.posts("used up")


async def test_a_day_with_too_little_left_for_any_call_refuses_new_work_up_front(harness):
    BillingModel(harness, prompt=1000)
    await harness.open(limits=Limits(usdPerDay=0.02))
    await harness.say("@coder job")
    write(harness.open_calls()[0], 900)
    await harness.answer("coder", "done")
    assert "day's limit" in await harness.command("/subagents spawn coder more") and harness.run(2) is None


async def test_a_kills_notice_shows_what_the_ledger_does(harness):
    BillingModel(harness)
    await harness.open()
    await harness.say("@coder job")
    write(harness.open_calls()[0], 20_000)
    await harness.command("/subagents kill 1", MOD)
    ((usd, calls, model, channel),) = query(harness, "SELECT usd, calls, model, channel FROM spend")
    assert (usd, calls, model, channel) == (pytest.approx(0.33), 1, "p/coder", CHANNEL.channel)
    assert format_usd(usd) in harness.posts("Killed by")[0].text


async def test_a_call_whose_write_fails_is_recorded_once_later(harness):
    provider = BillingModel(harness)
    await harness.open()
    await harness.say("@coder job")
    with no_writes(harness):
        await harness.answer("coder", "RESULT")
    assert query(harness, "SELECT count(*) FROM holds") == [(1,)]
    await harness.pass_time(6)
    assert query(harness, "SELECT sum(calls) FROM spend") == [(len(provider.bills),)] == [(1,)] and harness.posts(
        "RESULT"
    )


@pytest.mark.parametrize("seed", range(8))
async def test_no_order_of_events_passes_a_limit_or_leaks_a_hold(harness, seed):
    chance = random.Random(seed)
    provider = BillingModel(harness, prompt=chance.choice([500, 10_000]), max_output=chance.choice([500, 4096, 32_000]))
    limits = Limits(
        usdPerRequest=chance.choice([0.1, 0.4]),
        usdPerMemberPerDay=chance.choice([0.3, 0.8]),
        usdPerDay=chance.choice([0.5, 1.2]),
        tokensPerRequest=chance.choice([30_000, 10**6]),
        callsPerRequest=chance.choice([3, 8]),
        stepsPerRun=chance.choice([4, 50]),
        requestsPerMinute=0,
    )
    await harness.open(limits=limits)
    for step in range(70):
        roll, call = chance.random(), chance.choice(harness.open_calls() or [None])
        if roll < 0.2 or call is None:
            place = replace(CHANNEL, channel=str(100 + step))
            await harness.ask(chance.choice(["go", "@coder job"]), chance.choice([ANN, BOB]), place)
        elif roll < 0.25:
            write(call, chance.choice([0, 1000, 10**6]))
            await harness.crash()
        elif roll < 0.28:
            await harness.command("/subagents kill all --scope server", MOD)
        elif roll < 0.33 and not call.meter.output:
            await harness.answer(call, RunFailed("Refused."))
        else:
            write(call, chance.choice([50, 1000, 10**6]))
            if roll < 0.4:
                with no_writes(harness):
                    await harness.answer(call, "late")
                await harness.pass_time(6)
            elif roll > 0.55:
                children = [spawn(f"job {step} {n}") for n in range(4)]
                await harness.answer(
                    call, *chance.choice([["done"], ["more", tool(f"t{step}")], [*children, yield_turn()]])
                )
    while calls := harness.open_calls():
        await harness.answer(calls[0], "done")

    def billed(**whose):
        mine = (bill for bill in provider.bills if all(getattr(bill, key) == value for key, value in whose.items()))
        return [bill.usage() for bill in mine if bill.input]

    def usd(usages):
        return round(sum(usage.usd for usage in usages), 9)

    ((recorded, calls),) = query(harness, "SELECT round(total(usd), 9), total(calls) FROM spend")
    assert usd(billed()) <= recorded <= limits.usd_per_day and calls == len(billed())
    assert all(usd(billed(member=member.id)) <= limits.usd_per_member_per_day for member in (ANN, BOB))
    for usages in (billed(request=request) for request in {bill.request for bill in provider.bills}):
        assert usd(usages) <= limits.usd_per_request and len(usages) <= limits.calls_per_request
        assert sum(usage.input_tokens + usage.output_tokens for usage in usages) <= limits.tokens_per_request
    assert not (query(harness, "SELECT * FROM holds") or harness.store.runs.live() or harness.crew.in_flight.queues)
    assert not harness.crew.get_state(KeptBack).costs
    assert all(
        run.progress.steps - run.progress.uncounted_steps <= limits.steps_per_run
        for run in (harness.store.runs[call.run] for call in provider.calls)
    )
