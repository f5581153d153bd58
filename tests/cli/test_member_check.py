"""`doctor --member`, against the Discord stand-in."""

import re

import pytest


@pytest.fixture(autouse=True)
def discord_is_the_stand_in(crew, command, monkeypatch):
    monkeypatch.setenv("DISCORD_API_URL", crew.api_url)


async def explain(crew, command, member, channel):
    crew.write_config()
    code, report = await command("doctor", "--config", "threadcrew.json5", "--member", member, "--channel", channel)
    lines = (crew.home / "threadcrew.json5").read_text().splitlines()
    for number, name in re.findall(r"threadcrew\.json5:(\d+): \S*?([^.\s\]]+)$", report, re.M):
        assert f'"{name}":' in lines[int(number) - 1]
    return code, re.sub(r"\n +→ (\S+:\d+: )?", " → ", report)


async def test_it_explains_what_a_member_may_do_and_which_line_says_so(crew, command):
    role = crew.guild.add_role("helpers", [])
    member = crew.guild.add_user("helen", roles=[role])
    thread = crew.guild.add_thread(crew.dev, "side", member)
    crew.discord["guilds"][crew.guild.id]["channels"] = {
        "dev": {"roles": [role], "toolsBySender": {f"id:{member}": {"deny": ["write"]}}}
    }
    crew.agents["coder"]["sandbox"] = {"mode": "off"}
    crew.config |= {
        "bindings": [{"agentId": "coder", "match": {"peer": {"id": crew.dev}}}],
        "tools": {"approve": ["edit"]},
        "limits": {"stepsPerRun": 7},
        "tiers": [
            {"name": "staff", "users": [crew.moderator]},
            {"name": "helpers", "roles": [role], "agents": ["coder", "main"], "model": "rig/big"}
            | {"tools": {"deny": ["group:web"]}, "limits": {"usdPerDay": 3}},
        ],
    }
    await crew.start()
    await crew.command(crew.moderator, crew.general, "crew limit", name="usdPerRequest", value=1)
    code, report = await explain(crew, command, member, thread)
    channel = f"channels.discord.guilds.{crew.guild.id}.channels.dev"
    assert code == 0
    for line in (
        f"helen may use the bot in #side: a role of theirs is listed. → {channel}.roles",
        "helpers, by a role of theirs. → tiers[1].roles",
        "coder answers here, by a binding for this thread's channel. → bindings[0]",
        "may not use reviewer. → tiers[1].agents",
        "coder runs on rig/big. → tiers[1].model",
        f"write. → {channel}.toolsBySender.id:{member}.deny",
        "→ tiers[1].tools.deny",
        "waits for one: edit. → tools.approve",
        "outside a sandbox",
        "usdPerDay: 3, in a pool of the tier's own → tiers[1].limits.usdPerDay",
        "stepsPerRun: 7 → limits.stepsPerRun",
        "usdPerRequest: 1 → lowered by a moderator",
        "→ the defaults of limits",
    ):
        assert line in report


async def test_it_says_why_a_member_is_not_served_or_not_found(crew, command):
    crew.discord["guilds"][crew.guild.id]["channels"] = {"*": {}, crew.dev: {"enabled": False}}
    code, report = await explain(crew, command, crew.member, crew.dev)
    assert code == 0 and "may not use the bot" in report and f"{crew.dev}.enabled" in report and "Tools" not in report
    assert "any configured or priced model" in (await explain(crew, command, crew.member, crew.general))[1]
    code, report = await explain(crew, command, "12345", crew.general)
    assert code == 1 and "no member 12345" in report
