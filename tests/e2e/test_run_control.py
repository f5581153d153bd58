"""Yield, nesting, steering, killing, moderators and budgets."""

import itertools
import json
import re

from tests.rig import YIELD, Failure, Gate, Tool, spawn, steps


async def test_yield_wakes_the_parent_once_with_every_outcome(crew):
    gate = Gate("RESULT-A")
    children = [spawn("one"), spawn("two", "reviewer")]
    await crew.start(main=steps(children, YIELD, "SUMMARY"), coder=gate, reviewer=steps("RESULT-B"))
    crew.ask(crew.member, crew.general, "go")
    await crew.calls("main", 2)
    await crew.quiet()
    assert len(crew.model.of("main")) == 2
    gate.open()
    await crew.once("SUMMARY", crew.general)
    (woken,) = crew.model.of("main")[2:]
    assert "RESULT-A" in woken.fresh and "RESULT-B" in woken.fresh
    assert not crew.shown("RESULT-")


async def test_a_silent_parent_cannot_lose_a_result(crew):
    await crew.start(main=steps([spawn("one"), YIELD], "NO_REPLY"), coder=steps("RESULT"))
    crew.ask(crew.member, crew.general, "go")
    await crew.once("RESULT", crew.general)
    assert not crew.shown("NO_REPLY")


async def test_an_orchestrator_finishes_on_one_slot_and_workers_cannot_spawn(crew):
    crew.subagents |= {"maxSpawnDepth": 2, "maxConcurrent": 1}
    workers = [spawn("a", "reviewer"), spawn("b", "reviewer"), YIELD]
    await crew.start(coder=steps(workers, "COMBINED"), reviewer=steps("PART-X"))
    await crew.delegate("orchestrate")
    await crew.once("COMBINED", crew.general)
    assert crew.model.of("coder")[-1].fresh.count("PART-X") == 2 and not crew.shown("PART-X")
    assert "sessions_spawn" not in crew.model.of("reviewer")[0].tools


async def test_a_sixth_child_is_refused_and_the_overflow_waits(crew):
    crew.subagents["maxConcurrent"] = 2
    gate = Gate("RESULT-X")
    await crew.start(main=steps([spawn(f"job {n}") for n in range(6)], "STARTED"), coder=gate)
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("STARTED")
    statuses = sorted(json.loads(result)["status"] for result in crew.model.of("main")[1].results)
    assert statuses == ["accepted"] * 5 + ["forbidden"]
    await crew.calls("coder", 2)
    await crew.quiet()
    assert len(crew.model.of("coder")) == 2
    assert "queued" in (await crew.command(crew.member, crew.general, "subagents list")).text.lower()
    gate.open()

    def announced():
        return sum(post.text.count("RESULT-X") for post in crew.shown())

    await crew.until(lambda: announced() >= 5)
    await crew.quiet()
    assert announced() == 5


async def test_steer_cuts_the_call_and_send_waits_for_it(crew):
    gate = Gate(lambda prompt: "FINAL" if "SENT" in prompt.said else "draft")
    await crew.start(coder=gate)
    await crew.delegate("job", name="sorter")
    await crew.calls("coder")
    await crew.command(crew.member, crew.general, "subagents steer", target="sorter", message="STEERED")
    first, second = await crew.calls("coder", 2)
    await crew.until(lambda: first.aborted_at)
    assert "STEERED" in second.said
    await crew.command(crew.member, crew.general, "subagents send", target="#1", message="SENT")
    await crew.quiet()
    assert second.open
    gate.open()
    await crew.once("FINAL", crew.general)


async def test_sessions_send_is_one_way(crew):
    gate = Gate(lambda prompt: "HEARD" if "NUDGE" in prompt.said else "draft")
    send = Tool("sessions_send", {"target": "sorter", "message": "NUDGE"})
    await crew.start(main=steps(spawn("job", taskName="sorter"), send, "PASSED-ON"), coder=gate)
    crew.ask(crew.member, crew.general, "go")
    await crew.sees("PASSED-ON")
    gate.open()
    await crew.once("HEARD", crew.general)


async def test_list_info_log_and_autocomplete_show_the_run(crew):
    await crew.start(coder=steps(Tool("read", {"path": "notes.txt"}), "RESULT"))
    await crew.delegate("the job", name="sorter")
    await crew.sees("RESULT")
    listing = await crew.command(crew.member, crew.general, "subagents list")
    assert "sorter" in listing.text and "done" in listing.text.lower() and listing.posts[0].ephemeral
    assert "agent:coder:subagent:" in (await crew.command(crew.member, crew.general, "subagents info", target="1")).text
    log = await crew.command(crew.member, crew.general, "subagents log", target="last", tools=True)
    assert "RESULT" in log.text and "notes.txt" in log.text
    assert (await crew.slash(crew.member, crew.general, "subagents info", focused="target", target="sor")).choices
    choices = (await crew.slash(crew.member, crew.general, "subagents spawn", focused="agent", agent="co")).choices
    assert "coder" in [choice["value"] for choice in choices]


async def test_a_moderator_kills_a_whole_tree_from_another_channel_and_a_member_cannot(crew):
    crew.subagents["maxSpawnDepth"] = 2
    await crew.start(
        coder=steps([spawn("a", "reviewer"), spawn("b", "reviewer"), YIELD], "LATE"), reviewer=Gate("LATE")
    )
    await crew.delegate("orchestrate", name="runaway")
    workers = await crew.calls("reviewer", 2)
    refusal = await crew.command(crew.other, crew.general, "subagents kill", target="runaway")
    await crew.quiet()
    assert refusal.posts[0].ephemeral and all(worker.open for worker in workers)
    assert "runaway" in (await crew.command(crew.moderator, crew.staff, "subagents list", scope="server")).text
    killed = await crew.command(crew.moderator, crew.staff, "subagents kill", target="runaway", scope="server")
    await crew.until(lambda: all(worker.aborted_at for worker in workers))
    assert re.search(r"(?<![#\w.])3\b", killed.text)  # the count, not a digit of an id or a run's number
    await crew.notice("killed", crew.general)
    await crew.restart()
    await crew.quiet()
    assert len(crew.model.prompts) == 3 and not crew.shown("LATE")


async def test_the_kill_button_checks_who_presses_it(crew):
    await crew.start(coder=Gate("LATE"))
    await crew.delegate("job", thread=True)
    (call,), card = await crew.calls("coder"), await crew.button("Kill")
    await crew.click(crew.other, card, "Kill")
    await crew.quiet()
    assert call.open
    await crew.click(crew.moderator, card, "Kill")
    await crew.until(lambda: call.aborted_at and "killed" in card.text.lower())


async def test_a_timeout_stops_the_call_and_says_so(crew):
    await crew.start(coder=Gate("LATE"), main=steps("WARM"))
    crew.ask(crew.member, crew.dev, "hello")  # the first model call loads code, which must not use the run's time up
    await crew.sees("WARM")
    await crew.delegate("job", timeout=1)
    await crew.notice("timed out", crew.general)
    await crew.until(lambda: all(call.aborted_at for call in crew.model.of("coder")))  # a busy machine may make none


async def test_a_budget_stops_a_parent_that_respawns_for_ever(crew):
    crew.limits["usdPerRequest"] = 0.19
    jobs = itertools.count()
    await crew.start(main=lambda _: [spawn(f"job {next(jobs)}"), YIELD], coder=steps("again"))
    crew.ask(crew.member, crew.general, "go")
    await crew.notice("limit", crew.general)
    await crew.quiet()
    assert 5 <= len(crew.model.prompts) <= 10  # a call costs $0.02


async def test_pause_stops_work_and_outlasts_a_restart(crew):
    await crew.start(coder=Gate("LATE"), main=steps("ANSWER"))
    await crew.delegate("job")
    (call,) = await crew.calls("coder")
    await crew.command(crew.moderator, crew.staff, "crew pause")
    await crew.until(lambda: call.aborted_at)
    await crew.restart()
    crew.ask(crew.member, crew.dev, "hello")
    await crew.quiet()
    assert len(crew.model.prompts) == 1
    await crew.command(crew.moderator, crew.staff, "crew resume")
    crew.ask(crew.member, crew.general, "hello")
    await crew.sees("ANSWER", crew.general)


async def test_the_allowlist_covers_every_way_in(crew):
    crew.discord["guilds"][crew.guild.id]["users"] = [crew.member]
    await crew.start(coder=steps("RESULT"))
    await crew.delegate("job", thread=True)
    thread = await crew.thread()
    await crew.sees("RESULT", thread)
    crew.ask(crew.other, crew.general, "hello")
    crew.ask(crew.other, thread, "hello")
    crew.say(crew.other, crew.general, "@coder job")
    crew.say(crew.other, crew.guild.dm_with(crew.other), "hello")
    await crew.delegate("job", user=crew.other)
    await crew.quiet()
    assert len(crew.model.prompts) == 1


async def test_a_provider_refusal_fails_the_run_without_showing_its_body(crew):
    await crew.start(coder=steps(Failure(401, "account SECRET-ACCOUNT has no credit")))
    await crew.delegate("job")
    await crew.notice("failed", crew.general)
    assert not crew.shown("SECRET-ACCOUNT")
