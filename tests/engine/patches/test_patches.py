"""Patches name where they come from, and checkouts stay within the asker's rights."""

from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, THREAD
from tests.engine.harness import ANN, BOB, spawn, tool, yield_turn
from tests.engine.patches.coding import call, checkout, edit, finish, follow_up, write
from tests.runtimes.git_server import git
from threadcrew.config.sections.tools import Repo
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.files import diffs
from threadcrew.core.status import Status
from threadcrew.engine.posts.result_files import collect_result_files


@pytest.fixture
async def fixed(harness, origin):
    """Run 1's result. Only Ann, and whoever has role 70, may read the repository."""
    await harness.open(repos={"app": Repo(url=origin.url(), users=[ANN.id], roles=["70"])})
    await harness.say("@coder fix it")
    return await finish(harness, "coder", checkout(), edit(), write("venv/bin/pytest"), saying="FIXED")


async def test_a_patch_names_its_run_its_base_and_what_it_replaces(harness, origin, fixed):
    base = git(origin.folder, "rev-parse", "main")
    assert fixed.files[0].data.startswith(f"Run: #1 coder\nBase commit: {base}\n\ndiff".encode())
    assert fixed.text.endswith(f"`app.patch` · run #1 · base commit `{base[:10]}`")
    await follow_up(harness, "FIXED")
    assert not (await finish(harness, "coder", saying="NOTHING-NEW")).files
    await follow_up(harness, "FIXED")
    second = await finish(harness, "coder", write("NEWS"), saying="AGAIN")
    assert "replaces the patch of run #1" in second.text and b"replaces the patch of run #1" in second.files[0].data
    assert git(origin.applied(second.files[0].data), "diff", "--cached", "--name-only").split() == ["NEWS", "calc.py"]


async def test_changes_that_are_undone_send_no_patch_until_they_are_made_again(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.say("@coder fix it")
    await call(harness, "coder", checkout(), edit())
    await harness.command("/subagents send 1 undo that")
    await harness.answer_slowly("coder", "OVERTAKEN", then="coder")
    assert not (await finish(harness, "coder", edit("a + b", "a - b"), saying="UNDONE")).files
    await follow_up(harness, "UNDONE")
    assert b"a + b" in (await finish(harness, "coder", edit(), saying="REDONE")).files[0].data


async def test_a_patch_that_a_kill_held_back_comes_when_the_run_is_continued(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.say("@coder fix it")
    await call(harness, "coder", checkout(), edit())
    await harness.command("/subagents send 1 check it")
    await harness.answer_slowly("coder", "OVERTAKEN", then="coder")
    await harness.command("/stop")
    await harness.command("/subagents retry 1")
    assert [file.name for file in (await finish(harness, "coder", saying="CHECKED")).files] == ["app.patch"]


async def test_a_patch_is_sent_however_many_files_were_attached(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.say("@coder fix it")
    shots = [
        each for name in "0123456789" for each in (tool("write", path=name, content=name), tool("attach", path=name))
    ]
    await finish(harness, "coder", checkout(), edit(), *shots, saying="FIXED")
    assert [file.name for file in collect_result_files(harness.crew, harness.run(1))] == [*"0123456789", "app.patch"]


async def test_a_runs_result_is_checked_out_at_its_own_base_and_only_additions_make_a_new_patch(harness, origin, fixed):
    origin.commit({"calc.py": "moved on\n"})
    await harness.say("@reviewer check run 1", replace(BOB, roles=("70",)))
    report, source, none = await call(
        harness, "reviewer", checkout("run/1"), tool("read", path="app/calc.py"), checkout("run/9")
    )
    assert "calc.py | " in report and "a + b" in source and "no run #9" in none
    assert not (await finish(harness, "reviewer", tool("write", path="scratch.py", content="x"), saying="GOOD")).files
    await harness.say("@reviewer add a test to run 1")
    more = await finish(harness, "reviewer", checkout("run/1"), write("test_calc.py"), saying="TESTED")
    assert (
        b"a + b" in (patch := more.files[0].data)
        and b"test_calc.py" in patch
        and "replaces the patch of run #1" in more.text
    )


@pytest.mark.parametrize(("more", "sent"), [((), []), ((write("test_calc.py"),), ["app.patch"])])
async def test_a_patch_that_a_reviewer_applies_by_hand_is_not_its_own(harness, origin, more, sent):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.ask("fix and review")
    await harness.answer("main", spawn(), yield_turn())
    await call(harness, "coder", checkout(), edit())
    await harness.answer_slowly("coder", "FIXED", then="main")
    await harness.answer_slowly("main", spawn("check", "reviewer", files=["app.patch"]), yield_turn(), then="reviewer")
    await call(harness, "reviewer", checkout(), edit(), *more)
    await harness.answer_slowly("reviewer", "GOOD", then="main")
    assert [file.name for file in harness.store.files.of_result(harness.run(2).session, harness.run(2).id)] == sent


async def test_a_limited_repository_is_closed_by_name_url_run_and_session(harness, origin, fixed):
    await harness.say("@reviewer look", BOB)
    tries = checkout(), checkout(repo=origin.url().upper().removesuffix(".GIT")), checkout("run/1")
    assert all("repos.app.roles" in result for result in await call(harness, "reviewer", *tries))
    await follow_up(harness, "FIXED", member=BOB)
    assert harness.posts("repos.app.roles") and not harness.open_calls("coder")


async def test_a_checkout_is_closed_once_its_repository_has_left_the_config(harness, fixed):
    await follow_up(harness, "FIXED")
    await harness.reconfigure(repos={"renamed": harness.settings.repos["app"]})
    assert harness.run(2).status is Status.FAILED
    await follow_up(harness, "FIXED", member=BOB)
    assert len(harness.posts("no longer in `repos`")) == 2 and not harness.open_calls("coder")


async def test_the_next_asker_in_a_channel_reaches_no_checkout_of_the_last(harness, fixed):
    await harness.ask("look")
    await finish(harness, "main", checkout(), saying="SEEN")
    await harness.ask("show me calc.py", BOB)
    assert "does not exist" in (await call(harness, "main", tool("read", path="app/calc.py")))[0]


async def test_a_result_from_a_private_thread_stays_there(harness, origin):
    private = replace(THREAD, kind=PlaceKind.PRIVATE_THREAD)
    await harness.open(repos={"app": Repo(url=origin.url())})
    harness.surface.directory.invited[private.channel] = [ANN.id]
    await harness.say("@coder fix it")
    await finish(harness, "coder", checkout(), saying="LOOKED")
    session = harness.store.sessions[harness.run(1).session]
    await follow_up(harness, "LOOKED")
    await finish(harness, "coder", edit(), saying="FIXED")
    with harness.store.transaction():
        harness.store.sessions.update(session, confined_to=private.channel)
    await harness.say("@reviewer check run 2", place=CHANNEL)
    assert "no run #2" in (await call(harness, "reviewer", checkout("run/2")))[0]


def test_workflows_are_found_under_either_name_and_never_in_a_files_content():
    diff = (
        b"diff --git a/.github/workflows/ci.yml b/ci.yml\n+diff --git a/.drone.yml b/.drone.yml\n"
        b'diff --git "a/.gitea/workflows/\\303.yml" "b/.gitea/workflows/\\303.yml"\n'
        b"diff --git a/.github/README.md b/.github/README.md\ndiff --git a/docs/Jenkinsfile.md b/docs/Jenkinsfile.md\n"
    )
    assert diffs.find_workflow_files(diff) == [".gitea/workflows/\\303.yml", ".github/workflows/ci.yml"]


async def test_a_lead_that_writes_to_an_ended_child_is_told_a_way_on_that_a_model_can_take(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.ask("fix it")
    await harness.answer("main", spawn(), spawn(agent="reviewer"), yield_turn())
    await harness.answer("reviewer", "NO-PATCH")
    await call(harness, "coder", checkout(), edit())
    await harness.answer_slowly("coder", "FIXED", then="main")
    await harness.answer("main", *(tool("sessions_send", target=each, message="more") for each in "12"))
    with_patch, without = harness.results("main")[-2:]
    assert "Spawn a new child, and have it check out run/1." in with_patch and "Spawn a new child." in without
    assert "Reply to its result" in await harness.command("/subagents send 1 more")


async def hold_back_patch(harness):
    """Kill the run after its patch was made, and before that was posted."""
    await call(harness, "coder", checkout(), edit(), tool("attach", path="app/README"))
    await harness.command("/subagents send last check it")
    await harness.answer_slowly("coder", "OVERTAKEN", then="coder")
    await harness.command("/stop")


async def test_a_held_back_patch_does_not_come_from_a_directory_that_has_been_closed(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    harness.surface.reader.keeps = True
    await harness.say("PRIVATE", BOB, news := replace(CHANNEL, channel="30", name="news"))
    await harness.say("@coder fix it")
    await call(harness, "coder", tool("message", action="read", channelId=news.channel))
    await hold_back_patch(harness)
    harness.surface.directory.restrict(news.channel, BOB.id)
    await harness.command("/subagents retry 1")
    assert not (await finish(harness, "coder", saying="CLOSED")).files and harness.posts("may not be shown here")


async def test_held_back_files_come_once_with_the_answer_to_a_reply(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.say("@coder look")
    await finish(harness, "coder", saying="LOOKED")
    await follow_up(harness, "LOOKED")
    await hold_back_patch(harness)
    for answer in ("CHECKED", "AGAIN"):
        await follow_up(harness, "LOOKED")
        await finish(harness, "coder", saying=answer)
    assert [file.name for post in harness.posts() for file in post.files] == ["README", "app.patch"]
