"""Faults that people who run chat agents know well."""

from tests.rig import YIELD, Fault, Gate, Stream, carrying, spawn, steps


async def test_a_parent_wakes_for_a_threaded_child_through_a_reconnect_which_doubles_no_answer(crew):
    gate = Gate("RESULT")
    await crew.start(main=steps([spawn("job", thread=True, mode="session"), YIELD], "SUMMARY", "AFTER"), coder=gate)
    crew.ask(crew.member, crew.general, "go")
    await crew.calls("coder")
    await crew.gateway.drop()
    gate.open()
    await crew.once("SUMMARY", crew.general)
    await crew.gateway.drop()
    crew.ask(crew.member, crew.general, "more")
    await crew.once("AFTER")
    assert len(crew.model.of("main")) == 3 and len(crew.shown("RESULT")) == 1


async def test_a_second_account_keeps_its_agent_and_its_name_through_commands_and_a_restart(crew):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
    crew.config["bindings"] = [{"agentId": "reviewer", "match": {"channel": "discord", "accountId": "second"}}]
    gate = Gate("RESULT")
    await crew.start(reviewer=steps(spawn("job", thread=True), "STARTED"), coder=steps(gate, "MORE"))
    crew.say(crew.member, crew.general, f"<@{second}> go")
    await crew.once("STARTED")
    await crew.restart()
    gate.open()
    await crew.once("RESULT", crew.general)
    crew.say(crew.member, await crew.thread(), "more")
    await crew.once("MORE")
    crew.say(crew.member, crew.general, f"<@{second}> /agents")
    await crew.sees("bot account")
    assert {post.data.get("application_id") or post.data["author"]["id"] for post in crew.shown()} == {second}
    assert not crew.model.of("main")


async def test_stop_after_a_restart_ends_the_turn_its_child_the_draft_and_the_typing(crew):
    def typing():
        return [call for call in crew.rest.calls if call.path.endswith("/typing")]

    crew.rest.faults.append(Fault(lambda call: call.path.endswith("/typing"), "hang", times=100))
    await crew.start(main=steps(spawn("job"), Stream("HALF")), coder=Gate("LATE"))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("HALF")
    await crew.restart()
    await crew.until(lambda: sum(prompt.open for prompt in crew.model.prompts) == len(typing()) == 2)
    await crew.command(crew.member, crew.general, "stop")
    await crew.until(lambda: not any(prompt.open for prompt in crew.model.prompts))
    await crew.quiet()
    assert len(crew.shown("Killed by")) == 1 and not (crew.shown("▍") or crew.shown("running"))
    assert len(typing()) == 2


async def test_a_streamed_answer_of_several_messages_arrives_once_though_replies_are_lost(crew):
    stream = Stream("PART-0 " + "word " * 300)
    await crew.start(main=steps(stream))
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("PART-0")
    crew.rest.faults += [Fault(carrying("PART-1"), "drop"), Fault(lambda call: call.method == "DELETE", "lose_reply")]
    stream.end("\n\nPART-1 " + "word " * 300)
    await crew.once("PART-1")
    assert [post.text.split()[0] for post in crew.shown()] == ["PART-0", "PART-1"]
