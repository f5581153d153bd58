"""Votes and teaching on Discord's wire, and the reports that follow."""

import json
import re

from tests.rig.controls import TEXT_INPUT
from tests.rig.posts import walk


async def read_report(crew):
    return json.loads((await crew.cli("report", "--json", stdout_only=True))[1])


async def test_a_post_is_voted_down_taught_and_answered_the_next_time(crew):
    role = crew.guild.add_role("helpers", [])
    first, second = (crew.guild.add_thread(crew.forum, "Ports", who) for who in (crew.member, crew.other))
    crew.discord["guilds"][crew.guild.id]["channels"] = {crew.forum: {"helpdesk": {"escalateTo": role}}, "*": {}}
    await crew.start(main=lambda prompt: "FOUND" if "ZEBRA" in prompt.everything else "NO IDEA")
    crew.say(crew.member, first, "Which port is used?")
    answer = await crew.sees("NO IDEA", first)
    for user, emoji in ((crew.member, "👎"), (crew.other, "👍"), (crew.moderator, "👍"), (crew.bot, "👍")):
        crew.react(user, answer, emoji)
    crew.unreact(crew.other, answer, "👍")
    right = crew.say(crew.moderator, first, "It listens on ZEBRA.")
    opened = await crew.menu(crew.moderator, right, "Teach the crew")
    values = [field["value"] for field in walk(opened.modal["components"]) if field["type"] == TEXT_INPUT]
    assert values == ["Ports\nWhich port is used?", "It listens on ZEBRA."]
    report = await read_report(crew)
    assert (report["answers"], report["up"], report["down"], report["periods"][0]["model"]) == (1, 1, 1, "rig/main")
    assert [gap["link"] for gap in report["gaps"]] == [
        f"https://discord.com/channels/{crew.guild.id}/{first}/{answer.id}"
    ]

    await crew.submit(opened, *values)
    crew.say(crew.other, second, "What port does it use?")
    await crew.sees("FOUND", second)
    assert f"/{first}/{right.id}" in crew.model.prompts[-1].everything
    assert (await read_report(crew))["gaps"] == []

    crew.scripts["main"] = lambda prompt: "It is ZEBRA."
    code, output = await crew.cli("eval", "--taught", "--config", str(crew.home / "threadcrew.json5"))
    assert code == 1 and f"/{right.id} was found, and not cited" in output
    crew.scripts["main"] = lambda prompt: re.findall(r"https://discord\.com/channels/[\d/]+", prompt.everything)[0]
    code, output = await crew.cli("eval", "--taught", "--config", str(crew.home / "threadcrew.json5"))
    assert code == 0 and "pass  taught answer 1" in output
