"""Buttons, forms, the context menu and `/crew`, as they travel through Discord."""

import asyncio
import os

from tests.rig import COMMAND, YIELD, Gate, Tool, spawn, steps


async def private_reply(crew, interaction):
    await crew.until(lambda: interaction.text)
    assert interaction.posts[0].ephemeral
    return interaction.text


async def test_a_cards_buttons_and_form_work_across_restarts(crew):
    gate = Gate("RESULT")
    await crew.start(coder=gate)
    await crew.delegate("THE-TASK")
    card = await crew.button("Steer")
    assert "moderator" in await private_reply(crew, await crew.click(crew.other, card, "Steer"))
    form = await crew.click(crew.member, card, "Steer")
    await crew.restart()
    await crew.submit(form, "STEERED")
    await crew.until(lambda: "STEERED" in crew.model.prompts[-1].said)
    log = await private_reply(crew, await crew.click(crew.member, card, "Log"))
    assert "THE-TASK" in log and "asked_by" not in log
    assert "Killed 1 run" in await private_reply(crew, await crew.menu(crew.moderator, card, "Kill this run"))
    notice = await crew.button("Continue")
    gate.open()
    await crew.click(crew.moderator, notice, "Continue")
    await crew.once("RESULT", crew.general)


async def test_a_question_is_answered_by_form_and_results_opens_what_the_answer_left_out(crew):
    question = Tool("ask_user", {"question": "WHICH?"})
    await crew.start(main=steps([spawn("job"), YIELD], "SUMMARY"), coder=steps(question, "FINDING"))
    crew.ask(crew.member, crew.general, "go")
    await crew.submit(await crew.click(crew.member, await crew.button("Answer"), "Answer"), "TABS")
    summary = await crew.once("SUMMARY")
    assert crew.model.of("coder")[-1].results == ["TABS"] and summary.notified == {crew.member}
    assert "FINDING" in await private_reply(crew, await crew.click(crew.other, summary, "Results"))


async def test_every_crew_command_takes_its_options(crew):
    await crew.start(coder=Gate("LATE"))

    async def moderate(path, **values):
        return (await crew.command(crew.moderator, crew.staff, path, **values)).text

    await moderate("crew log", channel=crew.dev)
    await crew.delegate("job")
    assert "Killed 1 run" in await moderate("subagents kill", member=crew.member)
    await crew.sees("Killed by", crew.dev)
    assert "0.5" in await moderate("crew limit", name="usdPerMemberPerDay", value=0.5)
    assert "of $0.50" in await moderate("crew usage", member=crew.member)
    await moderate("crew block", member=crew.member)
    assert "blocked" in (await crew.delegate("job")).text
    await moderate("crew unblock", member=crew.member)
    assert "Erased" in await moderate("crew forget", member=crew.member)
    assert "running" in (await crew.delegate("job")).text


async def test_chat_reaches_the_configured_model_and_leaves_the_running_bots_work_alone(crew):
    await crew.start(coder=Gate("LATE"), reviewer=steps("IN-THE-TERMINAL"))
    await crew.delegate("job")
    (call,) = await crew.calls("coder")
    chat = await asyncio.create_subprocess_exec(
        *COMMAND, "chat", "--config", "threadcrew.json5", cwd=crew.home,
        env={"PATH": os.environ["PATH"], "THREADCREW_HOME": str(crew.home / "data")},
        stdin=asyncio.subprocess.PIPE, stdout=asyncio.subprocess.PIPE,
    )  # fmt: skip
    output, _ = await asyncio.wait_for(chat.communicate(b"@reviewer look\n/subagents kill all\n"), 60)
    assert chat.returncode == 0 and b"IN-THE-TERMINAL" in output and not crew.shown("IN-THE-TERMINAL")
    assert "SOUL-reviewer" in crew.model.of("reviewer")[0].system and crew.model.of("coder") == [call] and call.open


async def test_a_boards_menu_leads_to_one_runs_buttons_and_kill_all_folds_it(crew):
    plan = Tool("update_plan", {"plan": [{"step": f"@everyone <@{crew.other}>", "status": "in_progress"}]})
    await crew.start(main=steps([spawn(f"job {n}") for n in range(4)], "STARTED"), coder=steps(plan, Gate("LATE")))
    crew.ask(crew.member, crew.general, "go")
    board = await crew.button("Kill all")
    await crew.until(lambda: "@everyone" in board.text)
    picked = await crew.select(crew.member, board, "#2")
    assert "job 1" in await private_reply(crew, picked)
    assert "Killed 1 run" in await private_reply(crew, await crew.click(crew.member, picked.posts[0], "Kill"))
    await crew.click(crew.member, board, "Kill all")
    await crew.until(lambda: "4 killed" in board.text)
    assert not (board.buttons or board.pinged)


async def test_a_question_from_the_menu_is_killed_and_erased_through_its_post(crew):
    await crew.start(main=Gate("NEVER"))
    report = crew.say(crew.other, crew.general, "a report")

    async def ask(words, count):
        await crew.submit(await crew.menu(crew.member, report, "Ask an agent"), words)
        call = (await crew.calls("main", count))[-1]
        await crew.quiet()
        return call, crew.shown(words)[0]

    call, post = await ask("KEPT-WORDS", 1)
    await crew.menu(crew.moderator, post, "Kill this run")
    await crew.until(lambda: call.aborted_at)
    call, post = await ask("PASTED-KEY", 2)
    crew.delete(post)
    await crew.sees("was deleted")
    await crew.quiet()
    stored = str([crew.query(f"SELECT * FROM {table}") for table in ("transcript", "runs")])
    assert "PASTED-KEY" not in stored and "KEPT-WORDS" in stored
