"""Crashes, outages, and the places where Discord says no."""

import pytest

from tests.rig import PRIVATE_THREAD, YIELD, Fault, Gate, bits, carrying, spawn, steps


async def test_children_and_their_waiting_parent_resume_after_kill_9(crew):
    gate = Gate("RESULT-X")
    children = [spawn(f"job {n}", thread=True) for n in range(3)]
    await crew.start(main=steps([*children, YIELD], "SUMMARY"), coder=gate)
    crew.ask(crew.member, crew.general, "go")
    await crew.calls("coder", 3)
    await crew.crash()
    gate.open()
    await crew.start()
    await crew.once("SUMMARY", crew.general)
    assert crew.model.of("main")[-1].fresh.count("RESULT-X") == 3
    assert [len(crew.shown("RESULT", thread["id"])) for thread in crew.guild.threads] == [1, 1, 1]


@pytest.mark.parametrize("path", ["/channels", "/webhooks"])
async def test_a_crash_between_posting_and_recording_leaves_one_copy(crew, path):
    crew.rest.faults.append(fault := Fault(carrying("RESULT", path), "hang"))
    await crew.start(coder=steps("RESULT"))
    await crew.delegate("job", thread=True)
    await crew.until(lambda: fault.hits)
    await crew.crash()
    crew.rest.nonces.clear()  # the restart came after Discord forgot the nonce
    await crew.start()
    await crew.once("RESULT", crew.general)
    await crew.once("RESULT", await crew.thread())
    assert len(crew.model.prompts) == 1


async def test_a_result_outlasts_an_outage_and_a_restart(crew):
    crew.rest.faults.append(fault := Fault(carrying("RESULT"), "refuse", times=10_000))
    await crew.start(coder=steps("RESULT"))
    await crew.delegate("job")
    await crew.until(lambda: fault.hits >= 2)
    await crew.crash()
    crew.rest.faults.clear()
    await crew.start()
    await crew.once("RESULT", crew.general)
    assert len(crew.model.prompts) == 1


async def test_an_archived_thread_wakes_its_child_after_a_restart(crew):
    await crew.start(big=steps("FIRST", "SECOND"))
    await crew.delegate("job", thread=True, model="big")
    thread = await crew.thread()
    await crew.once("FIRST", crew.general)
    crew.update_thread(thread, archived=True)
    await crew.restart()
    crew.say(crew.member, thread, "carry on")
    await crew.once("SECOND", thread)


async def test_thread_spawns_from_a_thread_a_forum_and_a_private_thread(crew):
    public = crew.guild.add_thread(crew.general, "public", crew.member)
    post = crew.guild.add_thread(crew.forum, "question", crew.member)
    private = crew.guild.add_thread(crew.dev, "private", crew.member, type=PRIVATE_THREAD)
    crew.add_to_thread(private, crew.bot)
    await crew.start(coder=steps("RESULT"))
    for origin in (public, post, private):
        await crew.delegate("job", channel=origin, thread=True)
        await crew.sees("RESULT", origin)
    assert [thread["parent_id"] for thread in crew.guild.threads[3:]] == [crew.general, crew.forum]
    assert not crew.shown(channel=crew.dev)


async def test_without_webhooks_the_child_still_speaks_in_its_thread(crew):
    crew.role_of(crew.bot)["permissions"] = str(bits(["manage_threads"]))
    await crew.start(coder=steps("RESULT"))
    await crew.delegate("a very long task " * 20, thread=True)
    assert "coder" in (await crew.once("RESULT", await crew.thread())).text.lower()


async def test_sigterm_exits_cleanly_and_loses_nothing(crew):
    gate = Gate("RESULT")
    await crew.start(coder=gate)
    await crew.delegate("job")
    await crew.calls("coder")
    crew.process.terminate()
    await crew.until(lambda: crew.process.returncode is not None, what="the exit")
    assert crew.process.returncode == 0
    gate.open()
    await crew.restart()
    await crew.once("RESULT", crew.general)
