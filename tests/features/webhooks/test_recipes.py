"""The manual's recipes, as they are printed there, on the real process."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import json5
import pytest

from tests.rig import Tool, steps
from tests.rig.hooks import SECRET, Hooks

MANUAL = (Path(__file__).parents[3] / "docs/automation.md").read_text()


def follow_recipes(crew):
    for recipe in re.findall(r"```json5\n(.*?)```", MANUAL, re.S):
        filled = recipe.replace("123456789012345678", crew.general).replace("${BUILDS_SECRET}", SECRET)
        crew.config |= json5.loads(f"{{{filled}}}")
    (digest,) = crew.config["schedules"]
    digest["cron"] = digest["cron"].replace("9", str((datetime.now(UTC).hour + 12) % 24))  # not due during the test
    hooks = Hooks()
    crew.config["hooks"] |= {key: hooks.config[key] for key in ("port", "token")}
    return hooks


async def test_the_digest_the_failed_build_and_a_reminder_across_a_crash(crew):
    hooks = follow_recipes(crew)
    crew.overwrite(crew.staff, crew.bot, deny=["send_messages"])
    crew.say(crew.other, crew.dev, "We ship on Friday.")
    read = Tool("message", {"action": "read", "channelId": "dev"})
    await crew.start(main=steps(read, "DIGEST"), reviewer=steps("CAUSE"))
    await crew.until(lambda: crew.query("SELECT id FROM schedules WHERE guild != ''"))
    assert "runs now" in (await crew.command(crew.moderator, crew.general, "schedule run", id="digest")).text
    await crew.once("DIGEST", crew.general)
    assert "We ship on Friday." in crew.model.of("main")[-1].everything

    failed = {"state": "failure", "context": "tests", "sha": "abc123", "repository": {"full_name": "team/app"}}
    first = await hooks.deliver("builds", "status", failed, delivery="1")
    assert not (await crew.once("CAUSE", crew.general)).pinged
    assert "The check tests failed on abc123 of team/app" in crew.model.of("reviewer")[0].said

    for mute in (crew.forum, crew.staff):
        status, answer = await hooks.agent(message="x", to=f"channel:{mute}")
        assert status == 403 and "cannot post" in answer["error"]

    await crew.command(crew.member, crew.dev, "schedule add", task="NEVER", when="in 1 hour")
    await crew.click(crew.member, confirmation := await crew.button("Cancel"), "Cancel")
    assert "is cancelled" in confirmation.text and not confirmation.buttons

    await crew.command(crew.member, crew.dev, "schedule add", task="@everyone TEA", when="in 1 second", remind=True)
    await crew.restart()
    assert await hooks.deliver("builds", "status", failed, delivery="1") == first
    reminder = await crew.once("-# Reminder", crew.dev)
    assert list(reminder.notified) == [crew.member] and len(crew.model.of("reviewer")) == 1

    run = {"name": "", "conclusion": "failure", "head_sha": "def456", "html_url": "https://example.com/runs/7"}
    await hooks.deliver("builds", "workflow_run", {"workflow": {"name": "CI"}, "workflow_run": run}, delivery="2")
    _, prompt = await crew.calls("reviewer", 2)
    assert "CI failed on def456: <crew:data>https://example.com/runs/7" in prompt.said


@pytest.mark.gitea
@pytest.mark.parametrize("content_type", ["json", "form"])
async def test_a_real_gitea_reports_a_failed_build(crew, gitea, content_type):
    hooks = follow_recipes(crew)
    await crew.start(reviewer=steps(Tool("read", {"path": "payload.json"}), "CAUSE"))
    for secret in ("not-the-secret", SECRET):
        config = {"url": f"{hooks.url}/builds", "content_type": content_type, "secret": secret}
        await gitea.api("POST", "hooks", type="gitea", active=True, events=["status"], config=config)
    sha = (await gitea.api("GET", "branches/main"))["commit"]["id"]
    for state in ("success", "failure"):
        await gitea.api("POST", f"statuses/{sha}", state=state, context="tests", description="2 + 3 is not -1.")
    await crew.once("CAUSE", crew.general)
    first, second = crew.model.of("reviewer")
    assert f"The check tests failed on {sha} of maintainer/app: <crew:data>2 + 3 is not -1." in first.said
    assert json.dumps(gitea.url) in "".join(second.results)
