"""Everything that can happen to runs, in every order, at depth 2 with one slot and a small budget.

An event lets the event loop go round only a few times, or not at all, so that the next one meets work half done.
Threads keep in step with the loop and ids come from the seed, so a seed is the same history on any machine.
"""

import asyncio
import logging
import random
import uuid
from concurrent.futures import wait

import pytest

from tests.engine.clock import WatchedThreads
from tests.engine.harness import ANN, BOB, MOD, FakeSurface, Harness, spawn, tool, yield_turn
from threadcrew.config.sections.limits import Limits
from threadcrew.core.errors import RunFailed
from threadcrew.core.llm.parts import join_parts
from threadcrew.core.records import RunKind
from threadcrew.core.status import Status
from threadcrew.core.surface import SentMessage, TryAgain
from threadcrew.engine.runs.questions import ANSWER_TIMEOUT_SECONDS

ROUNDS = (None, None, 0, 1, 2, 3, 6)  # None: until all has happened
TIMEOUT = 60
LIMITS = Limits(requestsPerMinute=0, runsPerMember=0, callsPerRequest=7, usdPerDay=0.4, stalledTurnSeconds=0)


class FlakySurface(FakeSurface):
    """Its next sends fail as `faults` lists: refused for now, or taken with the reply lost."""

    def __init__(self):
        super().__init__()
        self.faults, self.unacknowledged = [], set()

    async def send(self, envelope, post):
        fault = self.faults.pop() if self.faults else None
        await asyncio.sleep(0)
        if fault == "busy":
            raise TryAgain(fault, after=1)
        sent = await super().send(envelope, post)
        self.unacknowledged.add(sent.message)
        await asyncio.sleep(0)
        if fault == "lost":
            raise TryAgain(fault)
        self.unacknowledged.remove(sent.message)
        return sent

    async def find(self, envelope):
        same = (envelope.channel, envelope.attempted_text)
        found = [
            SentMessage(where, message) for message, (where, post) in self.posts.items() if (where, post.text) == same
        ]
        self.unacknowledged -= {sent.message for sent in found}
        return found


class ThreadsInStep(WatchedThreads):
    def submit(self, *arguments, **options):
        wait([job := super().submit(*arguments, **options)])
        return job


class SteppedHarness(Harness):
    """A harness whose `settle` runs the event loop for only `rounds` rounds."""

    rounds = None

    def __init__(self, home):
        super().__init__(home)
        self.surface, self._threads = FlakySurface(), ThreadsInStep()

    def _watch_database(self, background):
        async def in_step(statement, values=()):
            return self.store._db.execute(statement, values).fetchall()

        background.execute_fetchall = in_step

    async def settle(self):
        if self.rounds is None:
            return await super().settle()
        for _ in range(self.rounds):
            await asyncio.sleep(0)
        return None


@pytest.fixture
async def harness(tmp_path, caplog):
    harness, errors = SteppedHarness(tmp_path), []
    asyncio.get_running_loop().set_exception_handler(lambda loop, context: errors.append(context))
    await harness.open(subagents={"maxSpawnDepth": 2}, max_concurrent_runs=1, limits=LIMITS)
    yield harness
    await harness.close()
    assert not errors
    assert not [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR]


class Races:
    def __init__(self, harness, seed):
        self.harness, self.random = harness, random.Random(seed)
        self.endings, self.silent, self.known = {}, {}, {}
        self.has_forgotten = False

    async def unfold(self, length):
        """Each history has some kinds of event many times and others never, so that long chains of one kind occur."""
        events = [getattr(self, name) for name in vars(Races) if name.startswith(("a_", "the_"))]
        weights = {event: self.random.choice([0, 1, 1, 4]) for event in events}
        weights[self.a_member_asks] += 1
        weights[self.a_model_spawns_or_yields] += 2
        await self.harness.ask("go")
        for _ in range(length):
            possible = [event for event in events if self.harness.open_calls() or "a_model" not in event.__name__]
            (event,) = self.random.choices(possible, [weights[event] for event in possible])
            self.harness.rounds = self.random.choice(ROUNDS)
            print(event.__name__, self.harness.rounds)
            await event()
            self.check_endings_are_final_and_no_model_is_called_after_one()
            self.check_no_limit_is_passed()
            self.check_no_child_outlives_an_orchestrator()
            if self.harness.rounds is None:
                self.check_exactly_the_running_runs_are_at_the_model()
                self.check_the_slot_is_not_idle()

    def runs(self):
        runs = self.harness.store.runs._all("")
        self.known |= {run.id: run for run in runs}
        return runs

    def either(self, *choices):
        return self.random.choice(choices or (False, True))

    def any_call(self):
        return self.random.choice(self.harness.open_calls())

    def any_number(self):
        return self.random.choice([run.number for run in self.runs() if run.number] or [1])

    def last_call(self, run):
        return [call for call in self.harness.model.calls if call.run == run.id][-1]

    async def a_member_asks(self):
        await self.harness.ask(self.either("go", "@coder job", "/subagents spawn coder job"), self.either(ANN, BOB))

    async def a_model_spawns_or_yields(self):
        calls = [spawn(runTimeoutSeconds=TIMEOUT, thread=self.either()) for _ in range(self.either(0, 1, 2))]
        await self.harness.answer(self.any_call(), *calls, *[yield_turn()] * (self.either() or not calls))

    async def a_model_asks(self):
        await self.harness.answer(self.any_call(), tool("ask_user", question="Which?"))

    async def a_model_finishes(self):
        call, silent = self.any_call(), self.either()
        self.silent[call.run] = call if silent else None
        await self.harness.answer(call, "NO_REPLY" if silent else f"answer-{call.run}")

    async def a_model_fails(self):
        await self.harness.answer(self.any_call(), RunFailed("It broke."))

    async def a_moderator_steers_or_answers(self):
        await self.harness.command(f"/subagents {self.either('steer', 'send')} {self.any_number()} think again", MOD)

    async def a_moderator_kills(self):
        await self.harness.command(f"/subagents kill {self.any_number() if self.random.random() < 0.8 else 'all'}", MOD)

    async def a_member_is_forgotten(self):
        self.has_forgotten = True
        await self.harness.say("/crew forget", BOB)

    async def the_next_posts_fail(self):
        self.harness.surface.faults = self.random.choices(["busy", "lost"], k=self.either(1, 2, 3))
        await self.harness.settle()

    async def the_time_passes(self):
        await self.harness.pass_time(self.either(3, TIMEOUT + 1))

    async def the_bot_restarts(self):
        await self.either(self.harness.crash, self.harness.restart)()

    def check_endings_are_final_and_no_model_is_called_after_one(self):
        self.runs()
        for run in self.known.values():
            calls = sum(call.run == run.id for call in self.harness.model.calls)
            if run.id in self.endings or not run.status.live:
                assert self.endings.setdefault(run.id, (run.status, calls)) == (run.status, calls)

    def check_no_limit_is_passed(self):
        store = self.harness.store
        assert store._db.execute("SELECT total(usd) FROM spend").fetchone()[0] <= LIMITS.usd_per_day + 1e-9
        assert all(request.calls <= LIMITS.calls_per_request for request in store.requests._all(""))
        callers = [self.known[call.run] for call in self.harness.open_calls() if call.run in self.known]
        assert sum(run.status.live and run.kind is not RunKind.TURN for run in callers) <= 1

    def check_no_child_outlives_an_orchestrator(self):
        orphans = [run for run in self.runs() if run.status.live and run.parent]
        assert all(self.known[run.parent].status.live or self.known[run.parent].kind is RunKind.TURN for run in orphans)

    def check_exactly_the_running_runs_are_at_the_model(self):
        if not self.harness.crew.in_flight.queues:
            running = [run.id for run in self.runs() if run.status is Status.RUNNING]
            assert sorted(running) == sorted(call.run for call in self.harness.open_calls())

    def check_the_slot_is_not_idle(self):
        children = [run for run in self.runs() if run.kind is not RunKind.TURN]
        next_up = [
            run
            for run in children
            if run.status is Status.QUEUED and self.harness.store.runs.live_in_session(run.session)[0] == run
        ]
        assert not next_up or any(run.status is Status.RUNNING for run in children)

    async def see_all_through(self):
        harness, self.harness.rounds = self.harness, None
        for _ in range(100):
            await harness.settle()
            if calls := harness.open_calls():
                await harness.answer(calls[0], f"answer-{calls[0].run}")
            elif harness.store.runs.live() or harness.store.posts.count_pending():
                await harness.pass_time(ANSWER_TIMEOUT_SECONDS if harness.store.questions.all_open() else TIMEOUT)
            else:
                return

    def check_delivered_once(self, run, parent):
        handle = f"**#{run.number} coder**"
        cards = {
            envelope.message for envelope in self.harness.store.posts._all("WHERE purpose IN ('card', 'question')")
        }
        # A forget erases the words by which a post of unknown fate would be found.
        strays = self.harness.surface.unacknowledged if self.has_forgotten else set()
        texts = [
            post.text
            for shown, (where, post) in self.harness.surface.posts.items()
            if where == run.asked_in and shown not in cards | strays
        ]
        announced = [text for text in texts if handle in text.split("\n")[0] or f"\n- {handle}" in text]
        entries = self.harness.store.transcript.latest(parent.session, 999) if parent else []
        read = sum(f'run="#{run.number}"' in join_parts(entry.parts) for entry in entries if entry.run == parent.id)
        if run.status in (Status.KILLED, Status.LIMIT_REACHED):
            assert len(announced) == ("The run that started it" not in run.reason)
        elif parent and parent.kind is not RunKind.TURN:
            answered = parent.result.startswith("answer-") and (parent.status is Status.DONE or read)  # a write-up
            assert not announced and (read == 1 if answered else run.result in parent.result)
        elif run.status is Status.DONE and not run.result and self.silent.get(run.id) is self.last_call(run):
            assert not announced
        elif parent and run.read_by_parent and parent.status is Status.DONE and parent.result:
            assert (read, len(announced), len(self.harness.posts(parent.result))) == (1, 0, 1)
        else:
            assert len(announced) == 1


@pytest.mark.parametrize("seed", range(30))
async def test_after_any_history_every_run_has_ended_and_is_told_once(harness, monkeypatch, seed):
    ids = random.Random(seed)
    monkeypatch.setattr(uuid, "uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4))
    races = Races(harness, seed)
    await races.unfold(30)
    await races.see_all_through()
    runs, store = {run.id: run for run in races.runs()}, harness.store
    assert not [run for run in runs.values() if run.status.live or not run.reported_by]
    assert harness.crew.scheduler.is_idle and not store.ledger.all_holds()
    assert not store.posts.count_pending() and not store.questions.all_open()
    for run in runs.values():
        if run.kind is not RunKind.TURN and (run.parent is None or run.parent in runs):
            races.check_delivered_once(run, runs.get(run.parent))
