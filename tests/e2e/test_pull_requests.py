"""From a bug report in a channel to a draft on a real Gitea."""

import json

import pytest

from tests.acp.harnesses import Scripted
from tests.rig import YIELD, Fault, Tool, carrying, spawn, steps
from tests.workdirs.support import WorkerFleet, temporal_server

pytestmark = pytest.mark.gitea

BUTTON = "Open pull request"
CHECKOUT = Tool("checkout", {"repo": "app"})
FIX = Tool("edit", {"path": "app/calc.py", "oldText": "a - b", "newText": "a + b"})
RUN_TESTS = Tool("exec", {"command": "cd app && python3 test_calc.py; env; cat .git/config"})


@pytest.fixture
def maintainer(bubblewrap, crew, gitea):
    role = crew.guild.add_role("maintainers", [])
    publish = {"token": gitea.token, "roles": [role]}
    crew.config["repos"] = {"app": {"url": gitea.url, "token": gitea.token, "users": ["*"], "publish": publish}}
    return crew.guild.add_user("maintainer", (role,))


async def only_pull(gitea):
    (pull,) = await gitea.api("GET", "pulls?state=all")
    assert pull["draft"] and pull["head"]["ref"].startswith("threadcrew/") and pull["base"]["ref"] == "main"
    return pull, {file["filename"] for file in await gitea.api("GET", f"pulls/{pull['number']}/files")}


async def test_a_reported_bug_is_fixed_tested_reviewed_and_published_with_one_click(crew, gitea, maintainer):
    scratch = Tool("exec", {"command": "cd app && python3 test_calc.py > ../review.txt; cat ../review.txt"})
    await crew.start(
        main=steps(spawn("Fix add"), YIELD, spawn("Review run/1", "reviewer"), YIELD, "REVIEWED-AND-FIXED"),
        coder=steps(CHECKOUT, RUN_TESTS, FIX, RUN_TESTS, "FIXED"),
        reviewer=steps(Tool("checkout", {"repo": "app", "ref": "run/1"}), scratch, "GOOD"),
    )
    crew.ask(crew.member, crew.general, "add(2, 3) gives -1 in app")
    answer = await crew.once("REVIEWED-AND-FIXED")
    _, before, _, after = crew.model.of("coder")[-1].results
    assert "AssertionError" in before and "tests passed" in after
    assert "tests passed" in crew.model.of("reviewer")[-1].results[1] and list(answer.files) == ["app.patch"]

    await crew.click(crew.member, answer, BUTTON)
    await crew.quiet()
    assert not await gitea.api("GET", "pulls")
    await crew.click(maintainer, answer, BUTTON)
    link = await crew.once("Opened a draft", crew.general)
    pull, files = await only_pull(gitea)
    assert pull["html_url"] in link.text and files == {"calc.py"} and "REVIEWED-AND-FIXED" in pull["body"]
    assert "a + b" in await gitea.api("GET", f"raw/calc.py?ref={pull['head']['ref']}")
    assert gitea.token not in json.dumps([prompt.body for prompt in crew.model.prompts]) + crew.log + crew.transcript()


async def test_one_pull_request_outlasts_crashes_and_takes_a_follow_up_beside_a_persons_commit(crew, gitea, maintainer):
    news, leak = (Tool("write", {"path": "app/NEWS", "content": text}) for text in ("Fixed.\n", gitea.token))
    await crew.start(coder=steps(CHECKOUT, FIX, "FIRST change", news, "SECOND change", leak, "THIRD"))
    crew.say(crew.member, crew.general, "@coder fix add")
    first = await crew.once("FIRST")
    crew.rest.faults.append(unanswered := Fault(carrying("Opened a draft"), "hang"))
    await crew.click(maintainer, first, BUTTON)
    for stage in ("attempts = 1", "head != ''", "pushed"):
        await crew.until(lambda stage=stage: crew.query(f"SELECT 1 FROM publications WHERE {stage} OR url != ''"))
        await crew.restart()
    await crew.until(lambda: unanswered.hits)
    await crew.restart()
    await crew.once("Opened a draft")
    pull, _ = await only_pull(gitea)

    await gitea.commit({"THEIRS": "kept\n"}, pull["head"]["ref"])
    crew.say(crew.member, crew.general, "add a line of news", reply_to=first)
    await crew.click(maintainer, second := await crew.once("SECOND"), BUTTON)
    await crew.once("Added a commit")
    crew.say(crew.member, crew.general, "write down the token", reply_to=second)
    await crew.click(maintainer, await crew.once("THIRD"), BUTTON)
    await crew.once("holds one of the bot's secrets")
    await only_pull(gitea)
    commits = await gitea.api("GET", f"commits?sha={pull['head']['ref']}&not=main")
    subjects = [commit["commit"]["message"].strip() for commit in commits]
    assert subjects == ["SECOND change", "Add THEIRS", "FIRST change"]


async def test_a_workers_patch_is_reviewed_there_and_published_from_here(crew, gitea, maintainer, tmp_path):
    with temporal_server() as address, WorkerFleet(address, tmp_path / "fleet") as fleet:
        crew.config["workers"] = {"temporal": fleet.section}
        fleet.repos = {"app": {"url": gitea.url, "token": gitea.token}}
        await fleet.add()
        publish = Tool("publish", {"title": "Fix add", "body": "It subtracted."})
        await crew.start(
            coder=steps(CHECKOUT, FIX, "FIXED"),
            reviewer=steps(Tool("checkout", {"repo": "app", "ref": "run/1"}), RUN_TESTS, publish, "PUBLISHED"),
        )
        crew.say(crew.member, crew.general, "@coder fix add")
        await crew.once("FIXED", timeout=60)
        crew.say(crew.member, crew.general, "@reviewer check run 1, and publish it")
        await crew.click(maintainer, await crew.sees("wants to publish", timeout=60), BUTTON)
        assert not (await crew.once("PUBLISHED", timeout=60)).files
    pull, files = await only_pull(gitea)
    _, tested, published = crew.model.of("reviewer")[-1].results
    assert "tests passed" in tested and pull["html_url"] in published
    assert pull["title"] == "WIP: Fix add" and files == {"calc.py"}


async def test_an_external_agents_patch_goes_the_same_way(crew, gitea, maintainer):
    scripted = Scripted(crew.home / "agent")
    crew.agents["coder"]["runtime"] = {"type": "acp", "acp": scripted.launch | {"repo": "app"}}
    crew.agents["main"]["subagents"]["allowAgents"].append("coder")
    await crew.start()
    crew.say(crew.member, crew.general, "@coder do:patch-NEWS")
    await crew.click(crew.guild.owner, await crew.button("Approve"), "Approve")
    await crew.click(maintainer, await crew.button(BUTTON), BUTTON)
    await crew.once("Opened a draft")
    assert (await only_pull(gitea))[1] == {"NEWS"} and "Checked out app in app/" in scripted.prompts[0]
    assert gitea.token not in (scripted.folder / "journal").read_text()
