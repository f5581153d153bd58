"""A reply's tool calls: their order, their cap, their rows, and what a steer or a crash does to them."""

import asyncio
from collections import defaultdict

import pytest

from tests.engine.office import MOD, OWNER, spawn, tool, yield_turn
from threadcrew.core.errors import Suspended
from threadcrew.core.loop import CALLS_AT_ONCE, MAX_CALLS
from threadcrew.core.posts import Button, File
from threadcrew.core.status import Status
from threadcrew.core.tools import Arguments, Picture, Result, define
from threadcrew.store.files import MAX_INLINE_BYTES, stored_files


class Named(Arguments):
    """A tool that the test works by hand."""

    name: str


class Bench:
    """`look` overlaps and `act` does not. Each call lasts until the test ends it."""

    def __init__(self, office):
        self.office, self.begun, self.keys, self.ends = office, [], [], defaultdict(asyncio.Future)

    async def _call(self, caller, given):
        if given.name.startswith("risky"):
            caller.approve(given.name)
        self.begun.append(given.name)
        result = await asyncio.shield(self.ends[given.name])
        self.keys.append(caller.call_key)
        return result

    def install(self):
        look = define("look", Named, self._call, repeatable=True, overlaps=True)
        self.office.crew.tools += [look, define("act", Named, self._call)]

    async def end(self, *names, result=None):
        for name in names:
            self.ends[name].set_result(result or f"did {name}")
        await self.office.settle()

    async def restart(self):
        await self.office.close()
        await self.office._start(before=self.install)


def look(name):
    return tool("look", name=name)


def act(name):
    return tool("act", name=name)


@pytest.fixture
async def bench(office):
    await office.open()
    (bench := Bench(office)).install()
    await office.say("@coder job")
    return bench


async def test_neighbours_that_overlap_run_side_by_side_and_results_keep_their_order(office, bench):
    await office.answer("coder", look("a"), look("b"), act("c"), act("d"), look("e"))
    assert bench.begun == ["a", "b"]
    await bench.end("b")
    assert bench.begun == ["a", "b"]
    await bench.end("a")
    assert bench.begun == ["a", "b", "c"]
    await bench.end("c", "d", "e")
    assert office.results("coder") == ["did a", "did b", "did c", "did d", "did e"]
    assert bench.keys == ["1.1", "1.0", "1.2", "1.3", "1.4"]


async def test_calls_past_the_cap_get_an_error_and_no_result_is_written_twice(office, bench):
    names = [str(number) for number in range(MAX_CALLS + 20)]
    await office.answer("coder", *map(look, names))
    assert len(bench.begun) == CALLS_AT_ONCE
    statements = []
    office.store._db._connection.set_trace_callback(statements.append)
    await bench.end(*names, result="x" * 1000)
    results = office.results("coder")
    assert len(bench.begun) == MAX_CALLS and results[:MAX_CALLS] == ["x" * 1000] * MAX_CALLS
    assert [f"can make {MAX_CALLS} tool calls" in result for result in results[MAX_CALLS:]] == [True] * 20
    assert sum(each.count("x" * 1000) for each in statements) == 2 * MAX_CALLS  # its row, then the transcript


@pytest.mark.parametrize(("verb", "begun"), [("steer", ["a"]), ("send", ["a", "b", "c"])])
async def test_a_steer_skips_the_calls_that_have_not_begun_and_a_send_does_not(office, bench, verb, begun):
    await office.answer("coder", act("a"), act("b"), look("c"))
    await office.do(f"/subagents {verb} 1 another way", MOD)
    await bench.end("a", "b", "c")
    text = office.open_calls("coder")[0].text
    assert bench.begun == begun and "did a" in text and text.endswith("another way")
    assert text.count("Not run: new instructions") == 3 - len(begun)


async def test_a_steer_that_comes_after_a_yield_is_read_at_once(office):
    await office.open(subagents={"maxSpawnDepth": 2})
    (bench := Bench(office)).install()
    await office.say("@coder job")
    await office.answer("coder", spawn(agent="reviewer"), yield_turn(), act("a"))
    await office.do("/subagents steer 1 another way")
    await bench.end("a")
    assert "another way" in office.open_calls("coder")[0].text


async def test_after_a_restart_each_call_goes_on_from_its_own_state(office, bench):
    await office.answer("coder", look("a"), look("b"), act("c"), act("d"))
    await bench.end("b")
    await bench.restart()
    await bench.end("a")
    await bench.restart()
    await bench.end("d")
    first, second, third, fourth = office.results("coder")
    assert bench.begun == ["a", "b", "a", "c", "d"]
    assert (first, second, fourth) == ("did a", "did b", "did d") and "outcome is unknown" in third


async def test_calls_side_by_side_ask_for_their_approvals_one_at_a_time(office, bench):
    await office.answer("coder", look("risky 1"), look("risky 2"))
    await bench.end("risky 1", "risky 2")
    for verdict in ("once", "deny"):
        (question,) = office.store.questions.open()
        await office.do(Button("", "approve", str(question.id), verdict), OWNER)
    allowed, denied = office.results("coder")
    assert allowed == "did risky 1" and "it was denied" in denied and "risky 2" not in bench.begun


async def test_a_kill_ends_every_call_under_way(office, bench):
    await office.answer("coder", look("a"), look("b"))
    await office.do("/subagents kill 1")
    await bench.end("a", "b")
    assert office.run(1).status is Status.KILLED and not bench.keys and office.crew.scheduler.idle


async def test_a_result_carries_images_to_the_model_and_files_to_people(office, bench):
    big = bytes(MAX_INLINE_BYTES + 1)
    office.desk.takes_images = True
    await office.answer("coder", look("a"))
    await bench.end("a", result=Result("here", (Picture("image/png", big),), (File("out.bin", big + b"!"),)))
    call = await office.answer("coder", "DONE")
    assert [image.data for image in call.prompt.messages[-1].images] == [big]
    assert [(file.name, file.data) for file in office.shown("DONE")[0].files] == [("out.bin", big + b"!")]
    assert len(stored_files(office.home)) == 2
    await office.do("/crew forget")
    assert not stored_files(office.home)


async def test_more_files_than_a_result_can_carry_are_an_error(office, bench):
    await office.answer("coder", act("a"))
    await bench.end("a", result=Result("here", files=tuple(File(f"{number}.txt", b"x") for number in range(11))))
    assert "can carry 10 files" in office.results("coder")[0]


async def test_a_second_tool_of_a_name_does_not_replace_the_first(office, bench, caplog):
    office.crew.tools.append(define("agents_list", Named, bench._call))
    await office.ask("go", MOD)
    await office.answer("main", tool("agents_list"))
    assert "reviewer" in office.results("main")[0] and "agents_list" in caplog.text


async def test_what_outlives_a_wait_cannot_write_to_the_run_that_has_woken(office, bench):
    callers = []

    async def asks(caller, given):
        callers.append(caller)
        return caller.ask("Which?")

    office.crew.tools.append(define("asks", Named, asks))
    await office.say("@reviewer job")
    await office.answer("reviewer", tool("asks", name="a"))
    await office.do("/subagents send 2 THIS")
    before, after = callers
    with after.owning() as run:
        assert run.status is Status.RUNNING
    with pytest.raises(Suspended), before.owning():
        pass
