"""Old outputs shrink to a line, and come back."""

import re
from dataclasses import replace

import pytest

from tests.engine.office import ANN, BOB, tool
from tests.engine.policy.test_permits import reply_to
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import ToolRules
from threadcrew.core.tools import Arguments, define

UNLIMITED = Limits(requestsPerMinute=0, usdPerMemberPerDay=0)


class Dump(Arguments):
    name: str


def output(name):
    return f"OUTPUT-{name}.\n" + "line\n" * 2000


async def dump(caller, given):
    return output(given.name)


async def open_with(office, **rules):
    await office.open(limits=UNLIMITED)
    agents = {name: replace(each, tools=ToolRules(**rules)) for name, each in office.settings.agents.items()}
    await office.restart(agents=agents)
    office.crew.tools.append(define("dump", Dump, dump))


def ids(call):
    return re.findall(r"read_output with id (\d+)", call.text)


async def after_a_turn(office):
    await office.ask("look")
    await office.answer("main", tool("dump", name="a"))
    await office.answer("main", "seen")
    await office.ask("and then?")
    return office.open_calls("main")[0]


async def test_an_agent_without_file_tools_gets_an_output_back_after_a_restart_and_the_log_keeps_it(office):
    await open_with(office, allow=["dump"])
    await office.say("@coder job")
    for number in range(14):
        await office.answer("coder", tool("dump", name=number))
    (before,) = office.open_calls()
    assert office.desk.calls[0].tools == {"dump"} and before.tools == {"dump", "read_output"}
    assert "OUTPUT-0." not in before.text and "OUTPUT-10." in before.text
    await office.crash()
    after = await office.answer("coder", tool("read_output", id=ids(before)[0]))
    assert after.prompt.messages == before.prompt.messages and office.results("coder") == [output(0)]
    assert "OUTPUT-1." in await office.do("/subagents log 1 100 tools")


async def test_a_follow_up_starts_without_the_outputs_and_keeps_that_prefix(office):
    await open_with(office)
    await office.say("@coder job")
    await office.answer("coder", tool("dump", name="a"))
    await office.answer("coder", "RESULT")
    await reply_to(office, "RESULT", ANN)
    first = await office.answer("coder", tool("dump", name="b"))
    (second,) = office.open_calls()
    assert "OUTPUT-a" not in first.text and len(ids(first)) == 1 and "OUTPUT-b" in second.text
    assert second.prompt.messages[:-2] == first.prompt.messages and second.prompt.tools == first.prompt.tools


@pytest.mark.parametrize("deny", ["read_output", "read*"])
async def test_outputs_stay_whole_where_the_way_back_is_denied(office, deny):
    await open_with(office, deny=[deny])
    call = await after_a_turn(office)
    assert "OUTPUT-a" in call.text and "read_output" not in call.tools


async def test_only_the_sessions_own_outputs_come_back_and_a_fork_has_its_own(office):
    await open_with(office)
    (parents,) = ids(await after_a_turn(office))
    await office.answer("main", *(tool("read_output", id=each) for each in (int(parents) - 1, 10**6, 10**30)))
    assert all('"error"' in result for result in office.results("main"))
    await office.answer("main", "ok")
    await office.do("/subagents spawn coder job --context fork", BOB)
    assert "OUTPUT-a" in (await office.answer("coder", "RESULT")).text
    await reply_to(office, "RESULT", BOB)
    (own,) = ids(office.open_calls("coder")[0])
    await office.answer("coder", tool("read_output", id=parents), tool("read_output", id=own))
    refused, given = office.results("coder")
    assert "no output" in refused and given == output("a")


async def test_a_loop_is_found_across_a_batch(office):
    await open_with(office)
    await office.say("@coder job")
    for name in [*range(11), *["same"] * 5]:
        last = await office.answer("coder", tool("dump", name=name))
    assert ids(last) and office.shown("in a loop") and not office.open_calls()


async def test_shrunk_outputs_put_off_a_compaction_but_do_not_pile_up_for_ever(office):
    office.desk.window = 12_000
    await open_with(office, allow=["dump"])
    for turn in range(50):
        await office.ask("look")
        if not office.open_calls()[0].tools:
            break
        await office.answer("main", tool("dump", name=turn))
        if not office.open_calls()[0].tools:
            break
        await office.answer("main", "seen")
    assert 20 < turn < 40 and "notes" in office.open_calls()[0].prompt.system


@pytest.mark.parametrize("opens_files", [True, False])
async def test_a_cut_output_names_its_file_only_to_an_agent_that_can_open_it(office, opens_files):
    await open_with(office, allow=["dump", "read"] if opens_files else ["dump"])
    await office.ask("look")
    await office.answer("main", tool("dump", name="long " * 4000))
    (result,) = office.results("main")
    assert ("The whole output is in" if opens_files else "ask for less") in result
