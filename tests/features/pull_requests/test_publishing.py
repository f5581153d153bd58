"""From a click to one pull request, with real git and a stand-in for GitHub."""

import asyncio
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.core.settings import CHANNEL, CI_HOOK, THREAD
from tests.engine.harness import ANN, BOB, MOD, OWNER, spawn, tool, yield_turn
from tests.engine.patches.coding import call, checkout, edit, finish, follow_up, posted, write
from tests.features.pull_requests.github import GitHub
from tests.runtimes.git_server import TOKEN, git
from threadcrew.config.sections.tools import Publish, Repo, Tools
from threadcrew.core.errors import RunFailed
from threadcrew.features.pull_requests import content, publishing
from threadcrew.features.pull_requests.publishing import PublishTasks
from threadcrew.features.pull_requests.tables import Publications
from threadcrew.features.webhooks.calls import HookCall
from threadcrew.features.webhooks.rules import start_run

LABEL, TITLE = "Open pull request", "FIXED the sum"
MAINTAINER = replace(BOB, roles=("77",))
SECRET, KEY = "sk-live-0123456789", "-----BEGIN KEY-----\nMC4CAQAwBQYDK2Vw\n-----END KEY-----"


@pytest.fixture
async def hub(tmp_path):
    async with GitHub(tmp_path / "served").serving() as server:
        yield server
        server.released.set()


async def start(harness, hub, **settings):
    repo = Repo(
        url=hub.url("private"), token=TOKEN, users=["*"], publish=Publish(token=TOKEN, roles=["77"], forge="github")
    )
    await harness.open(repos={"app": repo}, secrets=frozenset({SECRET, KEY, TOKEN, "production"}), **settings)


async def fixed(harness, hub, *changes, ref=None):
    await start(harness, hub)
    await harness.say("@coder fix add")
    return await finish(
        harness, "coder", checkout(ref), edit(), *changes, saying="FIXED the sum ``` @octocat closes #1"
    )


def button(post, label=LABEL):
    return next(each for row in post.buttons for each in row if each.label == label)


async def click(harness, post, outcome="🔀"):
    seen = len(harness.posts(outcome))
    assert "Pushing" in await harness.command(button(post), MAINTAINER)
    return (await posted(harness, outcome, seen + 1)).text


async def click_and_hold(harness, hub, post, what, *, after=False):
    hub.hold(what, after=after)
    hub.reached.clear()
    await harness.command(button(post), MAINTAINER)
    await hub.reached.wait()


async def retried_to_its_end(harness, publication):
    async with asyncio.timeout(30):
        while not harness.store[Publications][publication].outcome:
            await asyncio.sleep(0.01)
            await harness.pass_time(0)
    await harness.settle()


def push_as_a_person(hub, branch, files):
    git(hub.folder, "checkout", "-q", branch)
    hub.commit(files)
    git(hub.folder, "checkout", "-q", "main")


async def test_a_click_opens_a_draft_and_follow_ups_add_to_it_around_a_persons_commits(harness, hub):
    first = await fixed(harness, hub, write("MODE", "production\n"))
    for stranger in (ANN, MOD, OWNER):
        assert "repos.app.publish" in await harness.command(button(first), stranger)
    main = hub.commit({"LATER": "main has moved\n"})
    assert "/pull/1>" in await click(harness, first)
    (pull,), ((branch, commits),) = hub.pulls, hub.ours().items()
    assert (pull["draft"], pull["title"], pull["base"]["ref"], commits) == (True, TITLE, "main", [TITLE])
    assert pull["body"].startswith("````text\nFIXED the sum ``` @octocat closes #1\n````\n")
    assert first.files[0].data.endswith(git(hub.folder, "diff", f"main...{branch}").encode() + b"\n")
    assert "published already" in await harness.command(button(first), MAINTAINER)

    push_as_a_person(hub, branch, {"THEIRS": "kept\n"})
    await follow_up(harness, "FIXED", "add news")
    second = await finish(harness, "coder", write(".github/workflows/ci.yml"), saying="SECOND change")
    assert "changes CI workflows" in second.text and "Added a commit" in await click(harness, second)
    assert hub.ours() == {branch: [TITLE, "Add THEIRS", "SECOND change"]} and len(hub.pulls) == 1

    push_as_a_person(hub, branch, {"calc.py": "theirs\n"})
    await follow_up(harness, "SECOND")
    third = await finish(harness, "coder", edit("a + b", "b + a"), saying="THIRD")
    assert "conflicts with commits" in await click(harness, third, "❌")
    pull["state"] = "closed"
    assert "is closed" in await click(harness, third, "❌")
    assert hub.ours()[branch][-1] == "Add calc.py" and git(hub.folder, "rev-parse", "main") == main


async def test_the_title_stands_beside_the_button_and_holds_none_of_the_members_words(harness, hub):
    result = await fixed(harness, hub)
    await click(harness, result)
    assert f"Title for `app.patch`: `{hub.pulls[0]['title']}`" in result.text
    assert "fix add" not in f"{hub.calls} {hub.ours()}"


async def test_a_patch_that_a_kill_held_back_takes_its_title_from_the_continued_run(harness, hub):
    await start(harness, hub)
    await harness.say("@coder fix add")
    await call(harness, "coder", checkout(), edit())
    await harness.command("/subagents send 1 check it")
    await harness.answer_slowly("coder", "OVERTAKEN", then="coder")
    await harness.command("/stop")
    await harness.command("/subagents retry 1")
    await click(harness, await finish(harness, "coder", saying=TITLE))
    assert hub.pulls[0]["title"] == TITLE


async def test_the_bots_summary_of_partial_work_is_no_title_or_commit_message(harness, hub):
    await start(harness, hub)
    await harness.say("@coder fix add")
    await call(harness, "coder", checkout(), edit())
    await harness.answer("coder", RunFailed("The model is away."))
    await click(harness, await posted(harness, "Tools called"))
    assert [hub.pulls[0]["title"]] == ["Changes by coder"] == next(iter(hub.ours().values()))


@pytest.mark.parametrize(
    ("result", "title"),
    [
        ("Done! I made `add` in calc.py add. The tests pass.", "I made add in calc.py add"),
        ("## Summary\n\n- **Round** totals, e.g. prices\n- More", "Round totals, e.g. prices"),
        ("<@12> <@&3> Thank @octocat in [the docs](https://x.test)", "Thank octocat in the docs"),
        ("Fixes #12 by adding", "Fixes issue 12 by adding"),
        ("```py\nreturn first + second\n```\nDone.", "Changes by coder"),
    ],
)
def test_a_title_is_the_results_first_sentence_in_plain_words(result, title):
    assert content.make_default_title(SimpleNamespace(result=result, has_answer=True, agent="coder")) == title


async def test_restarts_that_hide_the_answers_end_in_one_commit_one_pull_request_and_one_link(harness, hub):
    await click_and_hold(harness, hub, await fixed(harness, hub), "push", after=True)
    hub.hold("open", after=True)
    hub.reached.clear()
    await harness.restart()
    await hub.reached.wait()
    await harness.restart()
    await posted(harness, "Opened a draft")
    assert list(hub.ours().values()) == [[TITLE]] and len(hub.pulls) == len(harness.posts("🔀")) == 1


async def test_a_moderator_stops_what_is_not_pushed_and_lets_the_rest_finish(harness, hub):
    result = await fixed(harness, hub)
    stops = ("/subagents kill 1", "/subagents kill all", f"/crew block <@{ANN.id}>", "/crew pause")
    for count, stop in enumerate(stops, 1):
        await click_and_hold(harness, hub, result, "fetch")
        tasks = list(harness.crew.get_state(PublishTasks).values())
        await harness.command(stop, MOD)
        await asyncio.wait(tasks, timeout=30)
        assert len(harness.posts("Nothing was pushed")) == count and not harness.crew.get_state(PublishTasks)
    assert "paused" in await harness.command(button(result), MAINTAINER) and not hub.ours()
    await harness.command("/crew resume", MOD)
    await click_and_hold(harness, hub, result, "open")
    await harness.command("/crew pause", MOD)
    hub.released.set()
    await posted(harness, "Opened a draft")


async def test_what_changes_between_the_click_and_the_push_is_heeded(harness, hub, monkeypatch):
    result = await fixed(harness, hub)
    secrets, repos = harness.settings.secrets, harness.settings.repos
    for secret in (TITLE, "closes #1"):  # in the title, and in the description
        await harness.reconfigure(secrets=secrets | {secret})
        assert "title or description holds" in await click(harness, result, "❌")
    await harness.reconfigure(secrets=secrets)

    with monkeypatch.context() as patch:
        patch.setattr(publishing, "MAX_ATTEMPTS", 1)
        await click_and_hold(harness, hub, result, "fetch")
        await harness.restart()
        await posted(harness, "was interrupted")

    await click_and_hold(harness, hub, result, "fetch")
    await harness.reconfigure(repos={"app": repos["app"].model_copy(update={"publish": None})})
    hub.released.set()
    await posted(harness, "no longer allows it")
    await harness.reconfigure(repos=repos)

    hub.released.clear()
    await click_and_hold(harness, hub, result, "fetch")
    ((key, task),) = harness.crew.get_state(PublishTasks).items()
    harness.crew.get_state(PublishTasks)[key] = (
        asyncio.Future()
    )  # the stored stop must be enough, with no task cancelled
    await harness.command("/subagents kill 1", MOD)
    hub.released.set()
    await task
    assert len(harness.posts("Nothing was pushed")) == 5 and not hub.ours()


async def test_blocking_the_approver_stops_what_is_not_pushed(harness, hub):
    await click_and_hold(harness, hub, await fixed(harness, hub), "fetch")
    await harness.command(f"/crew block <@{MAINTAINER.id}>", MOD)
    (outcome,) = harness.posts("Publishing was stopped")
    assert f"blocked <@{MAINTAINER.id}>" in outcome.text and not hub.ours()


async def test_a_reload_that_adds_publish_loads_the_feature_and_a_restart_finishes_its_work_without_it(harness, hub):
    await harness.open(repos={"app": Repo(url=hub.url("private"), token=TOKEN, users=["*"])})
    assert "pull_requests" not in [feature.name for feature in harness.crew.features]
    plain = harness.settings.repos
    publish = Publish(token=TOKEN, roles=["77"], forge="github")
    await harness.reconfigure(repos={"app": plain["app"].model_copy(update={"publish": publish})})
    await harness.say("@coder fix add")
    await click_and_hold(harness, hub, await finish(harness, "coder", checkout(), edit(), saying="FIXED"), "fetch")
    await harness.restart(repos=plain)
    assert "no longer allows it" in (await posted(harness, "Publishing failed")).text and not hub.ours()


async def test_a_start_deletes_the_clone_of_a_crashed_publication_that_does_not_go_on(harness, hub, monkeypatch):
    await click_and_hold(harness, hub, await fixed(harness, hub), "push")
    (clone,) = harness.home.glob("work/.publishing/*")
    with monkeypatch.context() as patch:  # a killed process tidies nothing up
        patch.setattr("threadcrew.features.pull_requests.git.delete_trees", lambda folder: None)
        await harness.close()
    assert clone.exists()
    await harness.restart(repos={})
    await posted(harness, "Publishing failed")
    assert not clone.exists()


async def test_forgetting_a_member_stops_their_patch_and_says_so(harness, hub):
    result = await fixed(harness, hub)
    await click_and_hold(harness, hub, result, "fetch")
    forgetting = asyncio.create_task(harness.command("/crew forget"))
    await posted(harness, "is being erased")
    await forgetting
    assert not hub.ours() and not harness.store[Publications].get(1)
    assert "no longer kept" in await harness.command(button(result), MAINTAINER)


@pytest.mark.parametrize(
    ("changes", "ref", "cause"),
    [
        ([write("blob.bin", f"\0\1{SECRET}\0")], None, "holds one of the bot's secrets"),
        ([write("key.pem", KEY.replace("\n", "\r\n"))], None, "holds one of the bot's secrets"),
        ([], "pr/42", "base commit is not on the branch `main`"),
    ],
)
async def test_a_secret_or_commits_that_nobody_was_shown_are_not_pushed(harness, hub, changes, ref, cause):
    outcome = await click(harness, await fixed(harness, hub, *changes, ref=ref), "❌")
    assert cause in outcome and SECRET not in outcome and not hub.ours()


async def test_a_forges_refusal_is_shown_without_the_token_and_its_trouble_is_outlasted(harness, hub, monkeypatch):
    monkeypatch.setattr(publishing, "RETRY_SECONDS", (0,))
    result = await fixed(harness, hub)
    hub.failures += [(403, f"{TOKEN} may not"), (502, "Bad gateway")]
    outcome = await click(harness, result, "❌")
    assert "*** may not" in outcome and "The commit is on" in outcome
    await harness.command(button(result), MAINTAINER)
    await retried_to_its_end(harness, 2)
    assert list(hub.ours().values()) == [[TITLE]] and len(hub.pulls) == 1


async def test_a_push_that_loses_a_race_for_the_branch_is_made_again_on_top(harness, hub, monkeypatch):
    monkeypatch.setattr(publishing, "RETRY_SECONDS", (0,))
    await click_and_hold(harness, hub, await fixed(harness, hub), "push")
    git(hub.folder, "branch", branch := harness.store[Publications][1].branch)
    push_as_a_person(hub, branch, {"THEIRS": "kept\n"})
    hub.released.set()
    await retried_to_its_end(harness, 1)
    assert hub.ours() == {branch: ["Add THEIRS", TITLE]} and harness.posts("Opened a draft")


async def test_no_other_approval_stands_in_for_that_of_the_publish_tool(harness, hub):
    await start(harness, hub, tools=Tools(approve=["publish"]))
    await harness.say("@coder fix add")
    await call(harness, "coder", checkout(), edit())
    await harness.answer("coder", tool("publish", title="--force $(id)\nFix", body="Why"))
    await harness.command(button(await posted(harness, "wants to do this"), "Allow for this run"), OWNER)
    asked = await posted(harness, "wants to publish")
    assert b"a + b" in asked.files[0].data and "repos.app.publish" in await harness.command(button(asked), OWNER)
    await harness.command(button(asked, "Deny"), MAINTAINER)
    await harness.until_called("coder")
    assert "already answered" in await harness.command(button(asked), MAINTAINER)
    assert "it was denied" in harness.results("coder")[0] and not hub.ours()

    assert "secrets" in (await call(harness, "coder", tool("publish", title="Fix", body=SECRET)))[0]
    await harness.answer("coder", tool("publish", title="--force $(id)\nFix", body="Why"))
    await harness.command(button(await posted(harness, "wants to publish", 2)), MAINTAINER)
    await harness.until_called("coder")
    assert "/pull/1" in harness.results("coder")[0] and list(hub.ours().values()) == [["--force $(id) Fix"]]
    done = await finish(harness, "coder", saying="DONE")
    assert not done.buttons and not done.files and "/pull/1>" in done.text


async def test_a_run_publishes_twice_and_its_result_carries_only_what_was_denied(harness, hub):
    await start(harness, hub)
    await harness.say("@coder fix add")
    steps = [([checkout(), edit()], LABEL), ([write("NEWS")], LABEL), ([write("X")], "Deny")]
    for count, (changes, label) in enumerate(steps, 1):
        await harness.answer("coder", *changes, tool("publish", title=f"Step {count}"))
        await harness.command(button(await posted(harness, "wants to publish", count), label), MAINTAINER)
        await harness.until_called("coder")
    done = await finish(harness, "coder", saying="DONE")
    assert list(hub.ours().values()) == [["Step 1", "Step 2"]] and b"b/X" in done.files[0].data and button(done)


async def test_a_lead_publishes_its_childs_patch_and_the_tool_is_offered_only_with_publish(harness, hub):
    await start(harness, hub)
    await harness.ask("fix it")
    await harness.answer("main", spawn(), yield_turn())
    await call(harness, "coder", checkout(), edit())
    await harness.answer_slowly("coder", "FIXED", then="main")
    await harness.answer("main", tool("publish", title="Fix add"))
    await harness.command(button(await posted(harness, "wants to publish")), MAINTAINER)
    await harness.until_called("main")
    assert not (await finish(harness, "main", saying="FINAL")).files and hub.pulls[0]["title"] == "Fix add"

    await harness.restart(repos={"app": Repo(url=hub.url())})
    await harness.say("@coder fix it")
    assert "publish" not in harness.open_calls("coder")[0].tools
    assert not (await finish(harness, "coder", checkout(), edit(), saying="AGAIN")).buttons


async def test_a_new_run_on_the_bots_own_pull_request_adds_to_it(harness, hub):
    await click(harness, await fixed(harness, hub))
    (branch,) = hub.ours()
    git(hub.folder, "update-ref", "refs/pull/1/head", branch)
    await harness.say("@coder add news")
    await click(harness, await finish(harness, "coder", checkout("pr/1"), write("NEWS"), saying="ADDED the news"))
    assert hub.ours() == {branch: [TITLE, "ADDED the news"]} and len(hub.pulls) == 1


async def test_forgetting_whoever_asked_to_publish_takes_their_request_and_leaves_the_patch(harness, hub):
    await fixed(harness, hub)
    await harness.say("@reviewer publish run 1", BOB)
    await harness.answer("reviewer", checkout("run/1"), tool("publish", title="BOBS-WORDS"))
    await harness.command(button(await posted(harness, "wants to publish"), "Deny"), BOB)
    await harness.command("/crew forget", BOB)
    assert harness.store.patches.get(1) and not harness.store[Publications].get(1)


async def test_deleting_the_request_stops_what_its_run_waits_to_publish(harness, hub):
    await start(harness, hub)
    request = await harness.say("@coder fix add")
    await harness.answer("coder", checkout(), edit(), tool("publish", title="Fix add"))
    asked = await posted(harness, "wants to publish")
    await click_and_hold(harness, hub, asked, "fetch")
    harness.engine.handle_message_deleted(request)
    assert "Nothing was pushed" in (await posted(harness, "Publishing was stopped")).text and not hub.ours()


async def test_a_webhooks_pull_request_names_no_member_and_tells_its_approver(harness, hub):
    await start(harness, hub, hooks=CI_HOOK)
    await start_run(harness.crew, HookCall(hook="ci", key="", channel=CHANNEL.channel, agent="coder", task="fix add"))
    await harness.settle()
    await call(harness, "coder", checkout(), edit())
    await harness.answer("coder", tool("publish", title="Fix add"))
    await harness.command(button(await posted(harness, "for *automation*, wants to publish")), MAINTAINER)
    assert (await posted(harness, "Opened a draft")).ping == MAINTAINER.id and not harness.posts("<@0>")


async def test_the_outcome_of_a_resumed_publication_is_all_in_the_servers_language(harness, hub):
    await start(harness, hub, hooks=CI_HOOK)
    await start_run(harness.crew, HookCall(hook="ci", key="", channel=CHANNEL.channel, agent="coder", task="fix add"))
    await harness.settle()
    await click_and_hold(harness, hub, await finish(harness, "coder", checkout(), edit(), saying="FIXED"), "fetch")
    await harness.restart(locale="zh-TW", repos={})
    assert (await posted(harness, "❌")).text.endswith("*自動化*")


async def test_withdrawing_the_tool_closes_its_approval(harness, hub):
    await start(harness, hub)
    await harness.say("@coder fix add")
    await call(harness, "coder", checkout(), edit())
    await harness.answer("coder", tool("publish", title="Fix"))
    asked = await posted(harness, "wants to publish")
    await harness.reconfigure(tools=Tools(deny=["publish"]))
    assert harness.posts("no longer allows this tool")
    assert "Pushing" not in await harness.command(button(asked), MAINTAINER)


async def test_a_publication_keeps_no_name_of_its_thread(harness, hub):
    await harness.command(button(await fixed(harness, hub)), MAINTAINER, THREAD)
    await posted(harness, "🔀", 1)
    assert harness.store[Publications][1].place == replace(THREAD, name="")


async def test_an_erased_patch_is_reported_after_a_failed_write(harness, hub):
    await click_and_hold(harness, hub, await fixed(harness, hub), "fetch")
    harness.store._db.execute("DELETE FROM publications")
    failed = harness.fail_commit("INSERT INTO posts", "has been erased")
    hub.released.set()
    async with asyncio.timeout(30):
        await failed.wait()
    await harness.pass_time(5)
    assert len(harness.posts("has been erased")) == 1
