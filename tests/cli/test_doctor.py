import contextlib
import re
import socket
import sqlite3
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.rig import VOICE
from tests.rig.routes import accounts
from tests.rig.routes.table import ROUTES


@pytest.fixture
def doctor(crew, command, monkeypatch):
    monkeypatch.setenv("DISCORD_API_URL", crew.api_url)
    crew.config["agents"]["defaults"]["sandbox"] = {"mode": "off"}

    async def examine(*options):
        crew.write_config()
        return await command("doctor", "--config", "threadcrew.json5", *options)

    return examine


@pytest.fixture
def dead_address():
    """A loopback port that is ours, and takes no connection."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def findings_of(output, level):
    """The findings of a level, each with its remedy."""
    lines = output.replace("\n" + " " * 11, " ").splitlines()
    return [line.split(maxsplit=1)[1] for line in lines if line.startswith(f"  {level} ")]


async def test_a_sound_set_up_passes_and_nothing_is_spent_or_changed(crew, doctor):
    crew.config["moderation"] = {"logChannel": crew.staff}
    code, output = await doctor()
    assert code == 0 and output.endswith("0 errors, 0 warnings.\n"), output
    assert "every permission in 4 channels" in output and "log channel, #staff" in output
    assert not crew.model.prompts and {call.method for call in crew.rest.calls} == {"GET"}
    assert not (crew.home / "data").exists()


async def test_overwrites_count_and_a_private_channel_matters_only_if_listed(crew, doctor):
    crew.overwrite(crew.dev, crew.bot, deny=["read_message_history"])
    crew.overwrite(crew.staff, crew.guild.id, deny=["view_channel"])
    code, output = await doctor()
    (lack,) = findings_of(output, "error")
    assert code == 1 and "Read Message History in #dev" in lack and "second copy" in lack and "Edit Channel" in lack

    crew.discord["guilds"][crew.guild.id]["channels"] = {"General": {}, crew.staff: {}, "staff": {}}
    by_id, by_name = findings_of(output := (await doctor())[1], "error")
    assert "exists, but the bot lacks View Channel" in by_id and "allow the bot View Channel" in by_name
    assert "no such channel" not in output

    off = {"enabled": False}
    crew.discord["guilds"][crew.guild.id]["channels"] = {"General": {}, crew.staff: off, "staff": off}
    assert (await doctor())[0] == 0


async def test_a_listed_voice_channel_needs_connect(crew, doctor):
    lounge = crew.guild.add_channel("lounge", VOICE)
    crew.discord["guilds"][crew.guild.id]["channels"] = {"lounge": {}}
    assert (await doctor())[0] == 0
    crew.overwrite(lounge, crew.bot, deny=["connect"])
    (lack,) = findings_of((await doctor())[1], "error")
    assert "lacks Connect in #lounge" in lack


async def test_places_in_the_config_that_do_not_exist_are_named(crew, doctor):
    thread = crew.guild.add_thread(crew.general, "talk", crew.member)
    crew.discord["guilds"] = {"test-server": {"channels": {"genral": {}, "17": {}, thread: {}, "*": {}}}, "18": {}}
    crew.config["moderation"] = {"logChannel": "19"}
    crew.config["bindings"] = [{"agentId": "coder", "match": {"peer": {"id": peer}}} for peer in ("20", thread)]
    crew.add_guild("Elsewhere")
    code, output = await doctor()
    errors, (warning,) = findings_of(output, "error"), findings_of(output, "warning")
    assert code == 1 and "channel 20" in warning and "Elsewhere is not served" in output
    assert all(name in text for name, text in zip(('"genral"', '"17"', '"18"', "channel 19"), errors, strict=True))


async def test_a_log_channel_that_takes_no_posts_is_an_error(crew, doctor):
    crew.discord["guilds"][crew.guild.id]["channels"] = {"general": {}}
    crew.config["moderation"] = {"logChannel": crew.staff}
    crew.overwrite(crew.staff, crew.guild.id, deny=["send_messages"])
    (lack,) = findings_of((await doctor())[1], "error")
    assert "logChannel" in lack and "Send Messages in #staff" in lack


async def test_the_applications_settings_are_checked(crew, doctor, monkeypatch):
    def diverted(rest, call):
        return accounts.application(rest, call) | {"interactions_endpoint_url": "https://example.com"}

    routes = [(*route, diverted if handler is accounts.application else handler) for *route, handler in ROUTES]
    monkeypatch.setattr("tests.rig.rest.ROUTES", routes)
    crew.application.message_content = False
    code, output = await doctor()
    assert code == 1 and "Interactions Endpoint URL" in findings_of(output, "error")[0]
    assert "Switch on Message Content Intent" in findings_of(output, "warning")[0]


async def test_one_failure_hides_no_other_and_shows_no_secret(crew, doctor, dead_address):
    crew.discord["token"] = "a-stale-token"
    crew.config["models"]["providers"]["rig"]["baseUrl"] = f"http://{dead_address}/rig-key"
    crew.agents["reviewer"]["runtime"] = {"type": "acp", "acp": {"command": str(crew.home / "absent")}}
    crew.config["mcp"] = {"servers": {"docs": {"command": sys.executable, "args": ["-c", ""]}}}
    crew.config["workers"] = {"temporal": {"address": dead_address, "waitSeconds": 1}}
    (crew.workspace("coder") / "SOUL.md").write_bytes("café".encode("cp1252"))
    crew.database.parent.mkdir()
    with contextlib.closing(sqlite3.connect(crew.database)) as db:
        db.execute("PRAGMA user_version = 999")
    code, output = await doctor()
    causes = ("not UTF-8", "refuses the token", "cannot be reached", "Temporal", "docs", "reviewer", "newer")
    assert all(cause in text and "→" in text for cause, text in zip(causes, findings_of(output, "error"), strict=True))
    assert code == 1 and "a-stale-token" not in output and "rig-key" not in output
    assert f"{dead_address}: Connection refused" in output


async def test_each_agents_own_key_is_tried_and_models_are_looked_up(crew, doctor):
    async def listing(request):
        if request.headers["Authorization"] != "Bearer rig-key":
            return web.json_response({"error": "wrong key"}, status=401)
        return web.json_response({"data": [{"id": name} for name in ("main", "coder", "reviewr")]})

    app = web.Application()
    app.router.add_get("/v1/models", listing)
    (crew.home / "coder/agent").mkdir()
    (crew.home / "coder/agent/auth-profiles.json").write_text('{profiles: {a: {provider: "rig", key: "revoked"}}}')
    provider = crew.config["models"]["providers"]["rig"]
    del provider["models"][0]["cost"]
    async with TestServer(app) as server:
        provider["baseUrl"] = str(server.make_url("/v1"))
        _, output = await doctor()
    (refusal,), (unpriced, unlisted) = findings_of(output, "error"), findings_of(output, "warning")
    assert "rig (for coder)" in refusal and "refuses the key" in refusal
    assert "rig/main has no price" in unpriced and 'Did you mean "reviewr"?' in unlisted


@pytest.mark.mcp
async def test_an_mcp_server_that_works_has_its_tools_counted(crew, doctor, monkeypatch):
    monkeypatch.setattr("threadcrew.tools.mcp.WAIT_SECONDS", 60)
    crew.config["mcp"] = {"servers": {"docs": {"command": "mcp-server-everything"}}}
    code, output = await doctor()
    assert code == 0 and re.search(r"MCP server docs has \d+ tools", output)


async def test_offline_needs_no_secrets_and_lists_the_notes(crew, doctor):
    del crew.discord["token"]
    crew.discord["allowFrom"] = ["alice"]
    code, output = await doctor("--offline")
    assert code == 0 and not crew.rest.calls
    assert (
        '"alice" is not an id' in findings_of(output, "warning")[0]
        and "DISCORD_BOT_TOKEN" in findings_of(output, "note")[0]
    )

    code, output = await doctor()
    (missing,) = findings_of(output, "error")
    assert code == 1 and "DISCORD_BOT_TOKEN" in missing and "rig/main has a price" in output


async def test_offline_names_the_unset_variable_of_a_required_secret(crew, doctor):
    crew.config["repos"] = {"shop": {"url": "https://example.com/a/shop.git", "publish": {"token": "${SHOP_TOKEN}"}}}
    code, output = await doctor("--offline")
    assert code == 0 and "repos.shop.publish.token: ${SHOP_TOKEN} is not set" in findings_of(output, "note")[0]
    code, output = await doctor()
    assert code == 1 and "${SHOP_TOKEN} is not set" in findings_of(output, "error")[0]


@pytest.mark.parametrize(("role", "says"), [("ROLE_ID", '"ROLE_ID" is not an id'), ("17", "has no role 17")])
async def test_a_help_desk_that_would_call_nobody_is_a_warning(crew, doctor, role, says):
    crew.discord["guilds"][crew.guild.id]["channels"] = {crew.forum: {"helpdesk": {"escalateTo": role}}}
    assert says in " ".join(findings_of((await doctor())[1], "warning"))


async def test_a_schema_from_another_version_is_noted(crew, command, doctor):
    await command("init")
    assert "schema" not in " ".join(findings_of((await doctor())[1], "note"))
    (crew.home / "data/threadcrew.schema.json").write_text("{}")
    assert "schema.json is another version's" in " ".join(findings_of((await doctor())[1], "note"))


async def test_a_tier_that_names_no_real_role_or_leaves_an_agent_no_model_is_a_warning(crew, doctor):
    crew.config["tiers"] = [
        {"name": "staff", "roles": ["21"]},
        {"name": "cheap", "users": ["1"], "model": "rig/main", "models": []},
        {"name": "members", "agents": ["main", "coder"], "models": ["rig/main"]},
    ]
    _, output = await doctor()
    models, role = findings_of(output, "warning")
    assert "tier members: Its models leave out those of coder," in models and "staff names the role 21" in role


async def test_it_says_when_no_agent_can_search_the_web(crew, doctor):
    assert "No agent can search the web: their models" in (await doctor())[1]
    crew.config["tools"] = {"web": {"search": {"provider": "searxng", "baseUrl": crew.model_url}}}
    assert "search the web" not in (await doctor())[1]
    crew.config["tools"]["deny"] = ["group:web"]
    assert "No agent can search the web: the config" in (await doctor())[1]


async def test_openclaw_keys_that_change_behaviour_lead_and_the_rest_share_a_line(crew, doctor):
    crew.config |= {"meta": {"lastTouchedVersion": "1"}, "gateway": {"port": 1}, "browser": {"enabled": False}}
    crew.config["agents"]["defaults"]["heartbeat"] = {"every": "1h"}
    crew.discord["proxy"] = "http://127.0.0.1:1"
    _, output = await doctor("--offline")
    (folded,) = (line for line in findings_of(output, "note") if "meta" in line)
    assert "gateway" in folded and "browser" in folded and "heartbeat" not in folded
    assert output.index("discord.proxy") < output.index("No agent wakes by itself") < output.index(folded)
    assert "You can remove it" not in output


async def test_keys_with_the_same_note_share_a_finding(crew, doctor):
    crew.config["channels"] |= {"telegram": {}, "slack": {}}
    assert "channels.telegram, channels.slack: Only Discord is served." in (await doctor("--offline"))[1]
