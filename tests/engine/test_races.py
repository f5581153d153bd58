"""Spawn, finish, fail, time out, steer, yield, kill and restart in every order, at depth 2 with one slot."""

import asyncio
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.engine.office import ANN, BOB, MOD, Office, spawn, yield_turn
from threadcrew.config.sections import Limits
from threadcrew.core.errors import RunFailed
from threadcrew.core.records import Kind
from threadcrew.core.status import Status
from threadcrew.core.transcript import Message

PICK = st.integers(0, 20)
TIMEOUT = 60


def has_open_calls(machine):
    return machine.office.open_calls()


class Races(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder, self.runner = tempfile.TemporaryDirectory(), asyncio.Runner()
        self.office, self.run = Office(Path(self.folder.name)), self.runner.run
        limits = Limits(requestsPerMinute=0, runsPerMember=0)
        self.run(self.office.open(subagents={"maxSpawnDepth": 2}, max_concurrent_runs=1, limits=limits))
        self.endings, self.silent = {}, {}

    def runs(self):
        return self.office.store.runs._all("")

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

    @rule(member=st.sampled_from([ANN, BOB]), text=st.sampled_from(["go", "@coder job", "/subagents spawn coder job"]))
    def a_member_asks(self, member, text):
        self.run(self.office.ask(text, member))

    @precondition(has_open_calls)
    @rule(pick=PICK, count=st.integers(1, 2), yields=st.booleans(), thread=st.booleans())
    def a_model_spawns(self, pick, count, yields, thread):
        calls = [spawn(runTimeoutSeconds=TIMEOUT, thread=thread) for _ in range(count)] + [yield_turn()] * yields
        self.run(self.office.answer(self.call(pick), *calls))

    @precondition(has_open_calls)
    @rule(pick=PICK)
    def a_model_yields(self, pick):
        self.run(self.office.answer(self.call(pick), yield_turn()))

    @precondition(has_open_calls)
    @rule(pick=PICK, silent=st.booleans())
    def a_model_finishes(self, pick, silent):
        call = self.call(pick)
        self.silent[call.run] = call if silent else None
        self.run(self.office.answer(call, "NO_REPLY" if silent else f"answer-{call.run}"))

    @precondition(has_open_calls)
    @rule(pick=PICK)
    def a_model_fails(self, pick):
        self.run(self.office.answer(self.call(pick), RunFailed("It broke.")))

    @precondition(has_open_calls)
    @rule(pick=PICK)
    def a_kill_overtakes_an_answer_that_has_just_arrived(self, pick):
        async def race(call):
            call.reply.set_result(Message("assistant", f"answer-{call.run}"))
            await self.office.do("/subagents kill all", MOD)

        self.run(race(self.call(pick)))

    @rule(pick=PICK, verb=st.sampled_from(["steer", "send"]))
    def a_moderator_steers(self, pick, verb):
        self.run(self.office.do(f"/subagents {verb} {self.numbered(pick)} think again", MOD))

    @rule(pick=PICK)
    def a_moderator_kills(self, pick):
        self.run(self.office.do(f"/subagents kill {self.numbered(pick)}", MOD))

    @rule()
    def time_runs_out(self):
        self.run(self.office.pass_time(TIMEOUT + 1))

    @rule()
    def the_bot_restarts(self):
        self.run(self.office.restart())

    @invariant()
    def an_ending_is_final_and_no_model_is_called_after_it(self):
        for run in self.runs():
            calls = sum(call.run == run.id for call in self.office.desk.calls)
            if run.id in self.endings or not run.status.live:
                assert self.endings.setdefault(run.id, (run.status, calls)) == (run.status, calls)

    @invariant()
    def exactly_the_running_runs_are_at_the_model(self):
        running = [run.id for run in self.runs() if run.status is Status.RUNNING]
        assert sorted(running) == sorted(call.run for call in self.office.open_calls())

    @invariant()
    def the_slot_is_never_shared_and_never_idle(self):
        children = [run for run in self.runs() if run.kind is not Kind.TURN]
        running = sum(run.status is Status.RUNNING for run in children)
        next_up = [
            run
            for run in children
            if run.status is Status.QUEUED and self.office.store.runs.live_in_session(run.session)[0] == run
        ]
        assert running == 1 or (running == 0 and not next_up)

    @invariant()
    def no_child_outlives_an_orchestrator(self):
        runs = {run.id: run for run in self.runs()}
        orphans = [run for run in runs.values() if run.status.live and run.parent and not runs[run.parent].status.live]
        assert all(runs[run.parent].kind is Kind.TURN for run in orphans)

    def teardown(self):
        try:
            while calls := self.office.open_calls():
                self.run(self.office.answer(calls[0], f"answer-{calls[0].run}"))
            self.run(self.office.pass_time(TIMEOUT))
            runs = {run.id: run for run in self.runs()}
            assert not [run for run in runs.values() if run.status.live] and self.office.crew.scheduler.idle
            for run in runs.values():
                if run.kind is not Kind.TURN:
                    self.check_delivered_once(run, runs.get(run.parent))
        finally:
            self.run(self.office.close())
            self.runner.close()
            self.folder.cleanup()

    def check_delivered_once(self, run, parent):
        handle = f"**#{run.number} coder**"
        cards = {envelope.message for envelope in self.office.store.posts._all("WHERE purpose = 'card'")}
        texts = [
            post.text
            for shown, (where, post) in self.office.wall.posts.items()
            if where == run.asked_in and shown not in cards
        ]
        announced = [text for text in texts if handle in text.split("\n")[0] or f"\n- {handle}" in text]
        entries = self.office.store.transcript.last(parent.session, 999) if parent else []
        read = sum(f'run="#{run.number}"' in entry.message.text for entry in entries if entry.run == parent.id)
        if run.status is Status.KILLED:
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
    derandomize=True, deadline=None, database=None, max_examples=60, stateful_step_count=30, phases=[Phase.generate]
)
