"""Old outputs shrink to a line, and come back."""

import re
from dataclasses import replace

import pytest

from tests.engine.harness import ANN, tool
from tests.engine.policy.test_permissions import reply_to
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import ToolRules
from threadcrew.core.agent.tools import ToolArguments, define_tool

UNLIMITED = Limits(requestsPerMinute=0, usdPerMemberPerDay=0)


class Dump(ToolArguments):
    name: str


def output(name):
    return f"OUTPUT-{name}.\n" + "line\n" * 2000


async def dump(ctx, args):
    return output(args.name)


async def open_with(harness, **rules):
    await harness.open(limits=UNLIMITED)
    agents = {name: replace(each, tools=ToolRules(**rules)) for name, each in harness.settings.agents.items()}
    await harness.restart(agents=agents)
    harness.crew.tools.append(define_tool("dump", Dump, dump))


def ids(call):
    return re.findall(r"read_output with id (\d+)", call.text)


async def after_a_turn(harness):
    await harness.ask("look")
    await harness.answer("main", tool("dump", name="a"))
    await harness.answer("main", "seen")
    await harness.ask("and then?")
    return harness.open_calls("main")[0]


async def test_an_agent_without_file_tools_gets_an_output_back_after_a_restart_and_the_log_keeps_it(harness):
    await open_with(harness, allow=["dump"])
    await harness.say("@coder job")
    for number in range(14):
        await harness.answer("coder", tool("dump", name=number))
    (before,) = harness.open_calls()
    assert harness.model.calls[0].tools == {"dump"} and before.tools == {"dump", "read_output"}
    assert "OUTPUT-0." not in before.text and "OUTPUT-10." in before.text
    await harness.crash()
    after = await harness.answer("coder", tool("read_output", id=ids(before)[0]))
    assert after.prompt.messages == before.prompt.messages and harness.results("coder") == [output(0)]
    assert "OUTPUT-1." in await harness.command("/subagents log 1 100 tools")


async def test_a_follow_up_starts_without_the_outputs_and_keeps_that_prefix(harness):
    await open_with(harness)
    await harness.say("@coder job")
    await harness.answer("coder", tool("dump", name="a"))
    await harness.answer("coder", "RESULT")
    await reply_to(harness, "RESULT", ANN)
    first = await harness.answer("coder", tool("dump", name="b"))
    (second,) = harness.open_calls()
    assert "OUTPUT-a" not in first.text and len(ids(first)) == 1 and "OUTPUT-b" in second.text
    assert second.prompt.messages[:-2] == first.prompt.messages and second.prompt.tools == first.prompt.tools


@pytest.mark.parametrize("deny", ["read_output", "read*"])
async def test_outputs_stay_whole_where_the_way_back_is_denied(harness, deny):
    await open_with(harness, deny=[deny])
    call = await after_a_turn(harness)
    assert "OUTPUT-a" in call.text and "read_output" not in call.tools


async def test_only_the_sessions_own_outputs_come_back_and_a_fork_has_its_own(harness):
    await open_with(harness)
    (parents,) = ids(await after_a_turn(harness))
    await harness.answer("main", *(tool("read_output", id=each) for each in (int(parents) - 1, 10**6, 10**30)))
    assert all('"error"' in result for result in harness.results("main"))
    await harness.answer("main", "ok")
    await harness.command("/subagents spawn coder job --context fork")
    assert "OUTPUT-a" in (await harness.answer("coder", "RESULT")).text
    await reply_to(harness, "RESULT", ANN)
    (own,) = ids(harness.open_calls("coder")[0])
    await harness.answer("coder", tool("read_output", id=parents), tool("read_output", id=own))
    refused, args = harness.results("coder")
    assert "no output" in refused and args == output("a")


async def test_a_loop_is_found_across_a_batch(harness):
    await open_with(harness)
    await harness.say("@coder job")
    for name in [*range(11), *["same"] * 5]:
        last = await harness.answer("coder", tool("dump", name=name))
    assert ids(last) and harness.posts("in a loop") and not harness.open_calls()


async def test_shrunk_outputs_put_off_a_compaction_but_do_not_pile_up_for_ever(harness):
    harness.model.window = 12_000
    await open_with(harness, allow=["dump"])
    for turn in range(50):
        await harness.ask("look")
        if not harness.open_calls()[0].tools:
            break
        await harness.answer("main", tool("dump", name=turn))
        if not harness.open_calls()[0].tools:
            break
        await harness.answer("main", "seen")
    assert 20 < turn < 40 and "notes" in harness.open_calls()[0].prompt.system


@pytest.mark.parametrize("opens_files", [True, False])
async def test_a_cut_output_names_its_file_only_to_an_agent_that_can_open_it(harness, opens_files):
    await open_with(harness, allow=["dump", "read"] if opens_files else ["dump"])
    await harness.ask("look")
    await harness.answer("main", tool("dump", name="long " * 4000))
    (result,) = harness.results("main")
    assert ("The whole output is in" if opens_files else "ask for less") in result


@pytest.mark.parametrize(("limit", "is_recalled"), [({"stepsPerRun": 30}, True), ({"tokensPerRequest": 40_000}, False)])
async def test_a_write_up_is_given_the_hidden_outputs_at_its_end_if_the_budget_has_room(harness, limit, is_recalled):
    await open_with(harness)
    await harness.reconfigure(limits=Limits(usdPerMemberPerDay=0, **limit))
    harness.crew.tools.append(define_tool("dump", Dump, dump))
    await harness.say("@coder job")
    while not (call := harness.open_calls()[0]).prompt.text_only:
        await harness.answer(call, tool("dump", name=str(len(harness.model.calls))))
    *earlier, request = call.prompt.messages
    assert ids(call) and "OUTPUT-1." not in "".join(message.text for message in earlier)
    assert ("OUTPUT-1." in request.text) == is_recalled
