"""One message shows a request's runs: their tree, plans and steps, and what can be done to them."""

import asyncio
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, spawn, tool, yield_turn
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Repo
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.policy.access import CHECKOUT_MEMO_PREFIX
from threadcrew.core.records import InboxItem
from threadcrew.core.sources import Selection
from threadcrew.engine.privacy.words import delete_words
from threadcrew.engine.text.activity import describe_call


def plan(**steps):
    return tool("update_plan", plan=[{"step": step, "status": status} for step, status in steps.items()])


async def read_board(harness, number=1):
    for _ in range(2):
        await harness.pass_time(2)
    return harness.surface.posts[harness.store.posts[harness.run(number).card].message][1]


def list_labels(post):
    return [button.label for row in post.buttons for button in row]


async def start_many(harness, count, **options):
    await harness.open(subagents={"maxChildrenPerAgent": 20, "maxSpawnDepth": 2}, limits=Limits(runsPerMember=0))
    await harness.ask("go")
    await harness.answer(
        "main", spawn("lead", "reviewer"), *(spawn("x" * 200, **options) for _ in range(4)), yield_turn()
    )
    await harness.answer("reviewer", *(spawn("y_" * 99, **options) for _ in range(count - 5)), yield_turn())


async def test_descendants_follow_their_parent_on_one_board_and_count_in_its_total(harness):
    await harness.open(subagents={"maxSpawnDepth": 2})
    await harness.ask("go")
    await harness.answer("main", spawn("FIRST"), spawn("SECOND", "reviewer"), yield_turn())
    await harness.answer("coder", spawn("INNER", "reviewer"), yield_turn())
    await harness.answer(harness.open_calls("reviewer")[-1], tool("find", pattern="*.py"))
    board = await read_board(harness)
    assert harness.posts() == [board]
    assert board.text.index("FIRST") < board.text.index("└ ▶️ **#3 reviewer**") < board.text.index("SECOND")
    assert "waits for the runs that it started" in board.text and "$0.04 in all" in board.text
    assert list_labels(board)[3:6] == ["Kill #3", "Steer #3", "Log #3"]


async def test_each_thread_opens_from_a_line_of_its_own_and_the_board_links_to_it(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn("ONE", thread=True), spawn("TWO", thread=True), yield_turn())
    board = await read_board(harness)
    assert [post.text for post in harness.posts() if post != board] == ["**#1 coder** ONE", "**#2 coder** TWO"]
    assert all(f"<#{harness.store.sessions[harness.run(n).session].thread}>" in board.text for n in (1, 2))
    await harness.answer("coder", "RESULT")
    await harness.pass_time(2)
    assert harness.posts("✅ **#1 coder** ONE · done")


async def test_a_plan_and_the_call_beside_it_show_after_one_model_call_and_a_restart(harness):
    await harness.open()
    await harness.say("@coder job")
    await harness.answer("coder", tool("read", path="a.py"), plan(Look="completed", Mend="in_progress", Test="pending"))
    assert len(harness.model.calls) == 2
    assert "-# ✓ Look\n-# ▸ Mend\n-# ○ Test\n-# 🔧 reading a.py" in (await read_board(harness)).text
    await harness.restart()
    assert "▸ Mend" in (await read_board(harness)).text


async def test_a_long_plan_shows_the_steps_around_the_present_one(harness):
    await harness.open()
    await harness.say("@coder job")
    statuses = ["completed"] * 20 + ["in_progress"] + ["pending"] * 29
    await harness.answer("coder", plan(**{f"step {n} {'*' * 200}": status for n, status in enumerate(statuses)}))
    text = (await read_board(harness)).text
    assert "▸ step 20" in text and "20/50" in text and text.count("step ") == 5


async def test_plan_text_is_no_mention_and_holds_no_secret(harness):
    await harness.open(secrets=frozenset({"open-sesame"}))
    await harness.say("@coder job")
    await harness.answer("coder", plan(**{"tell <@2>\n# open-sesame": "pending"}))
    board = await read_board(harness)
    assert "○ tell \\<@2> # \\[secret]" in board.text and board.ping is None


async def test_only_a_child_on_a_capable_model_is_offered_a_plan(harness):
    await harness.open()
    await harness.ask("hello")
    await harness.say("@coder job", BOB)
    harness.model.lean = True
    await harness.say("@reviewer job", BOB)
    assert [call.agent for call in harness.open_calls() if "update_plan" in call.tools] == ["coder"]


async def test_erasing_a_task_takes_the_plan_and_the_step_and_the_threads_anchor(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn("WORDS", thread=True), yield_turn())
    await harness.answer("coder", plan(WORDS="pending"), tool("read", path="WORDS"))
    assert (await read_board(harness)).text.count("WORDS") == 3
    delete_words(harness.crew, Selection.of_id(harness.run(1).parent))
    await read_board(harness)
    assert not harness.posts("WORDS") and "WORDS" not in repr([harness.run(1), harness.store.posts._all("")])


@pytest.mark.parametrize("thread", [False, True])
async def test_25_runs_fit_one_message_with_a_menu(harness, thread):
    await start_many(harness, 25, thread=thread)
    for call in harness.open_calls("coder"):
        await harness.answer(call, plan(**{"Reading " * 20: "in_progress"}))
    board = await read_board(harness)
    assert len(board.text) <= 2000 and len(board.text.splitlines()) <= 35 and "0/1 Reading" in board.text
    assert all(f"**#{number} " in board.text for number in range(1, 26))
    assert list_labels(board) == ["Kill all"] and len(board.menu) == 25


async def test_the_menu_shows_one_run_in_full(harness):
    await start_many(harness, 6)
    await harness.answer("coder", plan(Look="completed", Mend="in_progress"))
    option = next(each for each in (await read_board(harness)).menu if each.label == "#2 coder")
    assert "✓ Look" in await harness.command(option, BOB)


async def test_kill_all_ends_this_requests_runs_for_whoever_may_and_the_board_folds(harness):
    await start_many(harness, 6)
    await harness.say("@coder another request")
    ((kill_all,),) = (await read_board(harness)).buttons
    assert "moderator" in await harness.command(kill_all, BOB) and harness.run(6).status.live
    await harness.command(kill_all)
    board = await read_board(harness)
    assert board.text.splitlines()[0] == "⏹️ **6 runs** · 6 killed" and len(board.text.splitlines()) == 2
    assert not board.buttons and harness.run(7).status.live


async def test_a_step_names_nothing_once_its_model_has_read_a_private_memory(harness):
    await harness.open(agents={name: {"memory_group": "crew"} for name in ("main", "coder")})
    await harness.command("/memory add my codeword is PRIVATE")
    await harness.say("@coder find my codeword")
    await harness.answer_slowly("coder", tool("memory_search", query="codeword"), then="coder")
    assert "PRIVATE" in harness.open_calls("coder")[0].text
    await harness.answer("coder", tool("read", path="PRIVATE"))
    text = (await read_board(harness)).text
    assert "reading a file" in text and "PRIVATE" not in text


@pytest.mark.parametrize(("users", "shown"), [(None, "reading app/calc.py"), ([ANN.id], "reading a file")])
async def test_a_step_names_a_repositorys_files_only_if_everyone_may_check_it_out(harness, users, shown):
    await harness.open(repos={"app": Repo(url="https://a.invalid", users=users)})
    await harness.say("@coder job")
    with harness.store.transaction():
        harness.store.sessions.update(
            harness.store.sessions[harness.run(1).session], memo={f"{CHECKOUT_MEMO_PREFIX}app": ""}
        )
    await harness.restart()
    await harness.answer("coder", tool("read", path="app/calc.py"))
    assert shown in (await read_board(harness)).text


async def test_a_run_that_has_moved_to_a_private_thread_shows_neither_plan_nor_step(harness):
    await harness.open()
    await harness.say("@coder job")
    private = replace(CHANNEL, channel="77", parent=CHANNEL.channel, kind=PlaceKind.PRIVATE_THREAD)
    await harness.command("/focus 1", place=private)
    assert harness.store.sessions[harness.run(1).session].thread_is_private
    await harness.answer("coder", plan(PRIVATE="pending"), tool("read", path="PRIVATE"))
    text = (await read_board(harness)).text
    assert "PRIVATE" not in text and "<#77>" not in text


@pytest.mark.parametrize(
    ("name", "arguments", "shown"),
    [
        ("exec", {"command": "python3 -m pytest -q"}, "running python3 -m pytest"),
        ("exec", {"command": "cd app && git log -S 'pw' -- src/a.py | head -5"}, "running git log src/a.py, head"),
        ("exec", {"command": "git -C app blame x.c"}, "running git blame x.c"),
        ("exec", {"command": 'KEY=pw curl -u me:pw -H "X: pw; pw" https://x.org/pw.js'}, "running curl"),
        ("exec", {"command": "sshpass -p pw ssh host # pw; pw"}, "running sshpass"),
        ("exec", {"command": "python3 - <<EOF\npw\nEOF"}, "running python3"),
        ("exec", {"command": "echo 'pw\npw"}, "running echo"),
        ("exec", {"command": 5}, "running a command"),
        ("web_fetch", {"url": "https://me:pw@x.org/pw?key=pw"}, "reading x.org"),
        ("web_fetch", {"url": "http://["}, "reading a web page"),
        ("checkout", {"repo": "https://me:pw@x.org/team/app.git"}, "checking out app"),
        ("grep", {"pattern": "open-sesame|sk-a1B2c3D4e5F6g7H8i9"}, "searching files for [secret]|sk-…"),
        ("write", {"path": "a.py", "content": "pw"}, "writing a.py"),
        ("tracker__find", {"query": "pw"}, "using tracker__find"),
    ],
)
def test_a_step_names_its_subject_and_no_secret(name, arguments, shown):
    assert describe_call(name, arguments, {"open-sesame"}) == shown


async def test_a_board_whose_edit_hangs_does_not_delay_the_result(harness):
    await harness.open()
    await harness.say("@coder job")
    await read_board(harness)
    hanging = []
    harness.surface.edit = lambda envelope, post: hanging.append(post) or asyncio.Event().wait()
    await harness.answer("coder", plan(look="in_progress"))
    await read_board(harness)
    await harness.answer("coder", "RESULT")
    assert hanging and harness.posts("RESULT")


async def test_a_plan_is_written_for_the_channel_and_shows_as_an_answer_would(harness):
    await harness.open(agents={name: {"memory_group": "crew"} for name in ("main", "coder")})
    await harness.command("/memory add my codeword is PRIVATE")
    await harness.say("@coder find my codeword")
    await harness.answer_slowly("coder", tool("memory_search", query="codeword"), then="coder")
    await harness.answer("coder", plan(REPORT="in_progress"))
    assert "REPORT" in (await read_board(harness)).text


async def test_an_answer_that_a_message_overtakes_says_that_its_files_are_yet_to_come(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn(thread=True))
    await harness.answer_slowly(
        "coder", tool("write", path="a.py", content="x"), tool("attach", path="a.py"), then="coder"
    )
    run = harness.run(1)
    with harness.store.transaction():
        harness.store.inbox.add(InboxItem(session=run.session, run=run.id, parts=()))
    await harness.answer("coder", "a.py is attached")
    (post,) = harness.posts("a.py is attached")
    assert "overtaken" in post.text and not post.files
