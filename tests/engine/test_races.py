"""Everything that can happen to runs, in every order, at depth 2 with one slot and a small budget.

A rule lets the event loop go round only a few times, or not at all, so that the next one meets work half done.
"""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.engine.office import ANN, BOB, MOD, Office, Wall, spawn, tool, yield_turn
from threadcrew.config.sections import Limits
from threadcrew.core.errors import RunFailed
from threadcrew.core.records import Kind
from threadcrew.core.status import Status
from threadcrew.core.surface import Sent, TryAgain
from threadcrew.engine.runs.questions import PATIENCE_SECONDS

PICK = st.integers(0, 20)
ROUNDS = st.sampled_from([None, None, 0, 1, 2, 3, 6])  # None: until all has happened
TIMEOUT = 60
LIMITS = Limits(requestsPerMinute=0, runsPerMember=0, callsPerRequest=7, usdPerDay=0.4, stalledTurnSeconds=0)


class FlakyWall(Wall):
    """Its next sends fail as `faults` lists: refused for now, or taken with the reply lost."""

    def __init__(self):
        super().__init__()
        self.faults = []

    async def send(self, envelope, post):
        fault = self.faults.pop() if self.faults else None
        await asyncio.sleep(0)
        if fault == "busy":
            raise TryAgain(fault, after=1)
        sent = await super().send(envelope, post)
        await asyncio.sleep(0)
        if fault == "lost":
            raise TryAgain(fault)
        return sent

    async def find(self, envelope):
        same = (envelope.channel, envelope.tried)
        return [Sent(where, message) for message, (where, post) in self.posts.items() if (where, post.text) == same]


class HastyOffice(Office):
    rounds = None

    async def settle(self):
        if self.rounds is None:
            return await super().settle()
        for _ in range(self.rounds):
            await asyncio.sleep(0)
        return None


def has_open_calls(machine):
    return machine.office.open_calls()


class Races(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.office = HastyOffice(Path(self.folder.name))
        self.office.wall, self.errors = FlakyWall(), []
        self.runner.get_loop().set_exception_handler(lambda loop, context: self.errors.append(context))
        self.run(self.office.open(subagents={"maxSpawnDepth": 2}, max_concurrent_runs=1, limits=LIMITS))
        self.endings, self.silent, self.known = {}, {}, {}

    def run(self, action, rounds=None):
        self.office.rounds = rounds
        self.runner.run(action)

    def runs(self):
        runs = self.office.store.runs._all("")
        self.known |= {run.id: run for run in runs}
        return runs

    def call(self, pick):
        calls = self.office.open_calls()
        return calls[pick % len(calls)]

    def last_call(self, run):
        return [call for call in self.office.desk.calls if call.run == run.id][-1]

    def numbered(self, pick):
        runs = [run for run in self.runs() if run.number]
        return runs[pick % len(runs)].number if runs else 1

    @initialize()
    def work_begins(self):
        self.run(self.office.ask("go"))

    @rule(
        member=st.sampled_from([ANN, BOB]),
        text=st.sampled_from(["go", "@coder job", "/subagents spawn coder job"]),
        rounds=ROUNDS,
    )
    def a_member_asks(self, member, text, rounds):
        self.run(self.office.ask(text, member), rounds)

    @precondition(has_open_calls)
    @rule(pick=PICK, count=st.integers(0, 2), yields=st.booleans(), thread=st.booleans(), rounds=ROUNDS)
    def a_model_spawns_or_yields(self, pick, count, yields, thread, rounds):
        calls = [spawn(runTimeoutSeconds=TIMEOUT, thread=thread) for _ in range(count)]
        self.run(self.office.answer(self.call(pick), *calls, *[yield_turn()] * (yields or not count)), rounds)

    @precondition(has_open_calls)
    @rule(pick=PICK, rounds=ROUNDS)
    def a_model_asks(self, pick, rounds):
        self.run(self.office.answer(self.call(pick), tool("ask_user", question="Which?")), rounds)

    @precondition(has_open_calls)
    @rule(pick=PICK, silent=st.booleans(), rounds=ROUNDS)
    def a_model_finishes(self, pick, silent, rounds):
        call = self.call(pick)
        self.silent[call.run] = call if silent else None
        self.run(self.office.answer(call, "NO_REPLY" if silent else f"answer-{call.run}"), rounds)

    @precondition(has_open_calls)
    @rule(pick=PICK, rounds=ROUNDS)
    def a_model_fails(self, pick, rounds):
        self.run(self.office.answer(self.call(pick), RunFailed("It broke.")), rounds)

    @rule(pick=PICK, verb=st.sampled_from(["steer", "send"]), rounds=ROUNDS)
    def a_moderator_steers_or_answers(self, pick, verb, rounds):
        self.run(self.office.do(f"/subagents {verb} {self.numbered(pick)} think again", MOD), rounds)

    @rule(pick=PICK, rounds=ROUNDS)
    def a_moderator_kills(self, pick, rounds):
        self.run(self.office.do(f"/subagents kill {self.numbered(pick) if pick % 5 else 'all'}", MOD), rounds)

    @rule(rounds=ROUNDS)
    def a_member_is_forgotten(self, rounds):
        self.run(self.office.say("/crew forget", BOB), rounds)

    @rule(faults=st.lists(st.sampled_from(["busy", "lost"]), min_size=1, max_size=3))
    def posts_fail(self, faults):
        self.office.wall.faults = faults

    @rule(seconds=st.sampled_from([3, TIMEOUT + 1]), rounds=ROUNDS)
    def time_passes(self, seconds, rounds):
        self.run(self.office.pass_time(seconds), rounds)

    @rule(crash=st.booleans(), rounds=ROUNDS)
    def the_bot_restarts(self, crash, rounds):
        self.run(self.office.crash() if crash else self.office.restart(), rounds)

    @invariant()
    def an_ending_is_final_and_no_model_is_called_after_it(self):
        self.runs()
        for run in self.known.values():
            calls = sum(call.run == run.id for call in self.office.desk.calls)
            if run.id in self.endings or not run.status.live:
                assert self.endings.setdefault(run.id, (run.status, calls)) == (run.status, calls)

    @invariant()
    def no_limit_is_passed(self):
        store = self.office.store
        assert store._db.execute("SELECT total(usd) FROM spend").fetchone()[0] <= LIMITS.usd_per_day + 1e-9
        assert all(request.calls <= LIMITS.calls_per_request for request in store.requests._all(""))
        assert sum(run.status is Status.RUNNING and run.kind is not Kind.TURN for run in self.runs()) <= 1

    @precondition(lambda self: self.office.rounds is None and not self.office.crew.in_flight.lines)
    @invariant()
    def at_rest_exactly_the_running_runs_are_at_the_model(self):
        running = [run.id for run in self.runs() if run.status is Status.RUNNING]
        assert sorted(running) == sorted(call.run for call in self.office.open_calls())

    @precondition(lambda self: self.office.rounds is None)
    @invariant()
    def at_rest_the_slot_is_never_idle(self):
        children = [run for run in self.runs() if run.kind is not Kind.TURN]
        next_up = [
            run
            for run in children
            if run.status is Status.QUEUED and self.office.store.runs.live_in_session(run.session)[0] == run
        ]
        assert not next_up or any(run.status is Status.RUNNING for run in children)

    @invariant()
    def no_child_outlives_an_orchestrator(self):
        orphans = [run for run in self.runs() if run.status.live and run.parent]
        assert all(self.known[run.parent].status.live or self.known[run.parent].kind is Kind.TURN for run in orphans)

    def teardown(self):
        try:
            self.see_all_through()
            runs, store = {run.id: run for run in self.runs()}, self.office.store
            assert not [run for run in runs.values() if run.status.live or not run.told]
            assert self.office.crew.scheduler.idle and not store.ledger.abandoned() and not self.errors
            assert not store.posts.count_owed() and not store.questions.open()
            for run in runs.values():
                if run.kind is not Kind.TURN and (run.parent is None or run.parent in runs):
                    self.check_delivered_once(run, runs.get(run.parent))
        finally:
            self.run(self.office.close())
            self.runner.close()
            self.folder.cleanup()

    def see_all_through(self):
        for _ in range(100):
            self.run(self.office.settle())
            if calls := self.office.open_calls():
                self.run(self.office.answer(calls[0], f"answer-{calls[0].run}"))
            elif self.office.store.runs.live() or self.office.store.posts.count_owed():
                self.run(self.office.pass_time(PATIENCE_SECONDS if self.office.store.questions.open() else TIMEOUT))
            else:
                return

    def check_delivered_once(self, run, parent):
        handle = f"**#{run.number} coder**"
        cards = {envelope.message for envelope in self.office.store.posts._all("WHERE purpose IN ('card', 'question')")}
        texts = [
            post.text
            for shown, (where, post) in self.office.wall.posts.items()
            if where == run.asked_in and shown not in cards
        ]
        announced = [text for text in texts if handle in text.split("\n")[0] or f"\n- {handle}" in text]
        entries = self.office.store.transcript.last(parent.session, 999) if parent else []
        read = sum(f'run="#{run.number}"' in entry.message.text for entry in entries if entry.run == parent.id)
        if run.status in (Status.KILLED, Status.LIMIT_REACHED):
            assert len(announced) == ("Its parent" not in run.reason)
        elif parent and parent.kind is not Kind.TURN:
            answered = parent.result.startswith("answer-") and parent.status is Status.DONE
            assert not announced and (read == 1 if answered else run.result in parent.result)
        elif run.status is Status.DONE and not run.result and self.silent.get(run.id) is self.last_call(run):
            assert not announced
        elif parent and run.handed and parent.status is Status.DONE and parent.result:
            assert (read, len(announced), len(self.office.shown(parent.result))) == (1, 0, 1)
        else:
            assert len(announced) == 1


TestRaces = Races.TestCase
TestRaces.settings = settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    stateful_step_count=30,
    phases=[Phase.generate],
)
