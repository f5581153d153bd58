"""A reply's tool calls: their order, their cap, their rows, and what a steer or a crash does to them."""

import asyncio
from collections import defaultdict

import pytest

from tests.engine.harness import MOD, OWNER, spawn, tool, yield_turn
from threadcrew.core.agent.loop import CALLS_AT_ONCE, MAX_CALLS
from threadcrew.core.agent.tools import ImageData, ToolArguments, ToolResult, define_tool
from threadcrew.core.chat.posts import Button, File
from threadcrew.core.errors import Suspended
from threadcrew.core.llm.transcript import Message
from threadcrew.core.status import Status
from threadcrew.engine.agent.tool_call import ActiveCall
from threadcrew.store.stored_files import MAX_INLINE_BYTES, list_content_files


class Named(ToolArguments):
    """A tool that the test works by hand."""

    name: str


class FakeTools:
    """`look` overlaps and `act` does not. Each call lasts until the test ends it."""

    def __init__(self, harness):
        self.harness, self.begun, self.keys, self.ends = harness, [], [], defaultdict(asyncio.Future)

    async def _call(self, ctx, args):
        if args.name.startswith("risky"):
            ctx.call.require_approval(args.name)
        self.begun.append(args.name)
        result = await asyncio.shield(self.ends[args.name])
        self.keys.append(ctx.call.key)
        return result

    def install(self):
        look = define_tool("look", Named, self._call, repeatable=True, overlaps=True)
        self.harness.crew.tools += [look, define_tool("act", Named, self._call)]

    async def end(self, *names, result=None):
        for name in names:
            self.ends[name].set_result(result or f"did {name}")
        await self.harness.settle()

    async def restart(self):
        await self.harness.close()
        await self.harness._start(before=self.install)


def look(name):
    return tool("look", name=name)


def act(name):
    return tool("act", name=name)


@pytest.fixture
async def fake_tools(harness):
    await harness.open()
    (fake_tools := FakeTools(harness)).install()
    await harness.say("@coder job")
    return fake_tools


async def test_neighbours_that_overlap_run_side_by_side_and_results_keep_their_order(harness, fake_tools):
    await harness.answer("coder", look("a"), look("b"), act("c"), act("d"), look("e"))
    assert fake_tools.begun == ["a", "b"]
    await fake_tools.end("b")
    assert fake_tools.begun == ["a", "b"]
    await fake_tools.end("a")
    assert fake_tools.begun == ["a", "b", "c"]
    await fake_tools.end("c", "d", "e")
    assert harness.results("coder") == ["did a", "did b", "did c", "did d", "did e"]
    assert fake_tools.keys == ["1.1", "1.0", "1.2", "1.3", "1.4"]


async def test_calls_past_the_cap_get_an_error_and_no_result_is_written_twice(harness, fake_tools):
    names = [str(number) for number in range(MAX_CALLS + 20)]
    await harness.answer("coder", *map(look, names))
    assert len(fake_tools.begun) == CALLS_AT_ONCE
    statements = []
    harness.store._db._connection.set_trace_callback(statements.append)
    await fake_tools.end(*names, result="x" * 1000)
    results = harness.results("coder")
    assert len(fake_tools.begun) == MAX_CALLS and results[:MAX_CALLS] == ["x" * 1000] * MAX_CALLS
    assert [f"can make {MAX_CALLS} tool calls" in result for result in results[MAX_CALLS:]] == [True] * 20
    assert sum(each.count("x" * 1000) for each in statements) == 2 * MAX_CALLS  # its row, then the transcript


@pytest.mark.parametrize(("verb", "begun"), [("steer", ["a"]), ("send", ["a", "b", "c"])])
async def test_a_steer_skips_the_calls_that_have_not_begun_and_a_send_does_not(harness, fake_tools, verb, begun):
    await harness.answer("coder", act("a"), act("b"), look("c"))
    await harness.command(f"/subagents {verb} 1 another way", MOD)
    await fake_tools.end("a", "b", "c")
    text = harness.open_calls("coder")[0].text
    assert fake_tools.begun == begun and "did a" in text and text.endswith("another way")
    assert text.count("Not run: new instructions") == 3 - len(begun)


async def test_a_steer_denies_an_open_approval_and_a_send_does_not(harness, fake_tools):
    await harness.command("/crew log <#10>", MOD)
    await harness.answer("coder", act("risky"))
    await harness.command("/subagents send 1 one more thing", MOD)
    assert harness.run(1).status is Status.WAITING
    await harness.command("/subagents steer 1 another way", MOD)
    assert harness.open_calls("coder")[0].text.endswith("another way") and not fake_tools.begun
    assert not harness.posts("Denied by mod")[0].buttons
    assert len(harness.posts(f"denied by <@{MOD.id}>")) == 1


async def test_a_steer_that_comes_after_a_yield_is_read_at_once(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    (fake_tools := FakeTools(harness)).install()
    await harness.say("@coder job")
    await harness.answer("coder", spawn(agent="reviewer"), yield_turn(), act("a"))
    await harness.command("/subagents steer 1 another way")
    await fake_tools.end("a")
    assert "another way" in harness.open_calls("coder")[0].text


async def test_after_a_restart_each_call_goes_on_from_its_own_state(harness, fake_tools):
    await harness.answer("coder", look("a"), look("b"), act("c"), act("d"))
    await fake_tools.end("b")
    await fake_tools.restart()
    await fake_tools.end("a")
    await fake_tools.restart()
    await fake_tools.end("d")
    first, second, third, fourth = harness.results("coder")
    assert fake_tools.begun == ["a", "b", "a", "c", "d"]
    assert (first, second, fourth) == ("did a", "did b", "did d") and "outcome is unknown" in third


async def test_calls_side_by_side_ask_for_their_approvals_one_at_a_time(harness, fake_tools):
    await harness.answer("coder", look("risky 1"), look("risky 2"))
    await fake_tools.end("risky 1", "risky 2")
    for verdict in ("once", "deny"):
        (question,) = harness.store.questions.all_open()
        await harness.command(Button("", "approve", str(question.id), verdict), OWNER)
    allowed, denied = harness.results("coder")
    assert allowed == "did risky 1" and "it was denied" in denied and "risky 2" not in fake_tools.begun


async def test_a_kill_ends_every_call_under_way(harness, fake_tools):
    await harness.answer("coder", look("a"), look("b"))
    await harness.command("/subagents kill 1")
    await fake_tools.end("a", "b")
    assert harness.run(1).status is Status.KILLED and not fake_tools.keys and harness.crew.scheduler.is_idle


async def test_a_result_carries_images_to_the_model_and_files_to_people(harness, fake_tools):
    big = bytes(MAX_INLINE_BYTES + 1)
    harness.model.takes_images = True
    await harness.answer("coder", look("a"))
    await fake_tools.end("a", result=ToolResult("here", (ImageData("image/png", big),), (File("out.bin", big + b"!"),)))
    call = await harness.answer("coder", "DONE")
    assert [image.data for image in call.prompt.messages[-1].images] == [big]
    assert [(file.name, file.data) for file in harness.posts("DONE")[0].files] == [("out.bin", big + b"!")]
    assert len(list_content_files(harness.home)) == 2
    await harness.command("/crew forget")
    assert not list_content_files(harness.home)


async def test_more_files_than_a_result_can_carry_are_an_error(harness, fake_tools):
    await harness.answer("coder", act("a"))
    await fake_tools.end(
        "a", result=ToolResult("here", files=tuple(File(f"{number}.txt", b"x") for number in range(11)))
    )
    assert "can carry 10 files" in harness.results("coder")[0]


async def test_a_second_tool_of_a_name_does_not_replace_the_first(harness, fake_tools, caplog):
    harness.crew.tools.append(define_tool("agents_list", Named, fake_tools._call))
    await harness.ask("go", MOD)
    await harness.answer("main", tool("agents_list"))
    assert "reviewer" in harness.results("main")[0] and "agents_list" in caplog.text


async def test_what_outlives_a_wait_cannot_write_to_the_run_that_has_woken(harness, fake_tools):
    callers = []

    async def asks(ctx, args):
        callers.append(ctx)
        return ctx.call.ask("Which?")

    harness.crew.tools.append(define_tool("asks", Named, asks))
    await harness.say("@reviewer job")
    await harness.answer("reviewer", tool("asks", name="a"))
    await harness.command("/subagents send 2 THIS")
    before, after = callers
    with after.transaction_if_running() as run:
        assert run.status is Status.RUNNING
    with pytest.raises(Suspended), before.transaction_if_running():
        pass


async def test_the_calls_of_many_children_begin_one_in_each_round_of_the_event_loop(harness, monkeypatch):
    await harness.open()
    begun_before, seen = [], []
    begin = ActiveCall._begin

    def note(call, *arguments, **options):
        seen.append(len(begun_before))
        asyncio.get_running_loop().call_soon(begun_before.append, call)
        begin(call, *arguments, **options)

    monkeypatch.setattr(ActiveCall, "_begin", note)
    for _ in range(3):
        await harness.say("@coder job")
    for call in harness.open_calls():
        call.reply.set_result(Message("assistant", calls=(tool("read", path="notes.txt"),)))
    await harness.settle()
    assert seen == [0, 1, 2]
