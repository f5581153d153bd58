"""`doctor --live`, with each of its steps broken in turn."""

import re

import pytest
from discord.gateway import DiscordWebSocket

from tests.cli.test_doctor import doctor, findings_of  # noqa: F401
from tests.rig import Failure, Fault, Tool, bits, carrying, steps
from tests.rig.permissions import BOT
from threadcrew.cli.checks.live_steps import anonymize
from threadcrew.store.database import lock_home

FOR_GOOD = 10_000
STEPS = [
    "Token",
    "Gateway",
    "Commands",
    "Channel",
    "Post",
    "Edit",
    "History",
    "Upload",
    "Thread",
    "Webhook",
    "Clean-up",
]
OBEDIENT = steps(Tool("get_word"), lambda prompt: prompt.results[0])


@pytest.fixture
def live(crew, doctor, monkeypatch):  # noqa: F811
    monkeypatch.setattr(DiscordWebSocket, "DEFAULT_GATEWAY", DiscordWebSocket.DEFAULT_GATEWAY)
    crew.scripts.update(dict.fromkeys(("main", "coder", "reviewer", "big"), OBEDIENT))
    return lambda channel=crew.general: doctor("--live", "--channel", channel)


def step_names(output, level):
    return [finding.partition(":")[0] for finding in findings_of(output, level)]


def deny(permission):
    return lambda crew: crew.overwrite(crew.general, crew.bot, deny=[permission])


def fault(when, kind, **options):
    return lambda crew: crew.rest.faults.append(Fault(when, kind, FOR_GOOD, **options))


async def test_it_does_the_main_job_says_what_that_costs_and_leaves_nothing(crew, live):
    crew.agents["coder"]["model"] = {"primary": "rig/coder", "fallbacks": ["rig/big", "rig/main"]}
    crew.rest.rate_limited = True
    code, output = await live()
    passed = step_names(output, "ok")
    assert code == 0 and passed[: len(STEPS)] == STEPS, output
    assert sorted(passed[len(STEPS) :]) == [f"Model rig/{name}" for name in ("big", "coder", "main", "reviewer")]
    assert len(crew.model.prompts) == 8 and output.count("$0.04") == 4
    assert float(re.search(r"at most \$([\d.]+)", output.partition("Discord")[0])[1]) >= 8 * 0.02
    posted = list(crew.state.posts.values())
    assert {post.author for post in posted} == {"crew", "doctor"} and any(post.files for post in posted)
    assert not (crew.shown() or crew.state.webhooks or crew.database.exists())
    assert crew.guild.threads[0]["thread_metadata"]["archived"] and crew.rest.command(crew.bot, "subagents")
    assert not any(text in output for text in (crew.token, "rig-key", crew.general, crew.guild.name, str(crew.home)))


async def test_usage_counts_what_it_spent(live, command):
    await live()
    assert re.search(r"^doctor +\$0.1200 +6,600 +6$", (await command("usage"))[1], re.M)


@pytest.mark.parametrize(
    ("step", "breaking"),
    [
        ("Token", lambda crew: crew.discord.update(token="a-stale-token")),
        ("Gateway", lambda crew: setattr(crew.gateway, "down", FOR_GOOD)),
        ("Commands", fault(lambda call: call.path.endswith("/commands"), "refuse")),
        ("Channel", deny("view_channel")),
        ("Post", deny("send_messages")),
        ("Post", fault(carrying("doctor", "/channels"), "lose_reply")),
        ("Edit", fault(lambda call: call.method == "PATCH" and re.match(r"/channels/\d+/m", call.path), "refuse")),
        ("History", deny("read_message_history")),
        ("Upload", deny("attach_files")),
        ("Upload", fault(lambda call: call.files, "reject", code=400001)),
        ("Thread", deny("create_public_threads")),
        ("Thread", deny("send_messages_in_threads")),
        ("Thread", fault(lambda call: call.path.endswith("/threads"), "rate_limit", retry_after=240)),
        ("Webhook", deny("manage_webhooks")),
        ("Webhook", fault(carrying("", "/webhooks"), "rate_limit", retry_after=45)),
        ("Webhook", fault(carrying("", "/webhooks"), "lose_reply")),
    ],
)
async def test_a_broken_step_is_named_and_the_rest_is_still_tried_and_cleaned_up(crew, live, step, breaking):
    breaking(crew)
    code, output = await live()
    assert code == 1 and step_names(output, "error") == [step] and "→" in findings_of(output, "error")[0], output
    assert len(crew.model.prompts) == 6 and not (crew.shown() or crew.state.webhooks)


async def test_what_cannot_be_cleaned_up_is_named_and_the_bots_own_webhook_stays(crew, live):
    crew.role_of(crew.bot)["permissions"] = str(bits([*BOT, "manage_threads"]))
    crew.rest.faults.append(
        Fault(lambda call: call.method == "DELETE" and re.fullmatch(r"/webhooks/\d+", call.path), "refuse")
    )
    (failure,) = findings_of((await live())[1], "error")
    assert failure.startswith("Clean-up: could not remove the webhook")
    assert (await live())[0] == 0 and len(crew.state.webhooks) == 1 and not crew.guild.threads


async def test_each_model_that_fails_is_named_with_its_cause_and_no_secret(crew, live):
    crew.agents["coder"]["model"] = {"primary": "rig/coder", "fallbacks": ["rig/big"]}
    crew.scripts["main"] = steps(Failure(401, "Incorrect key rig-key for ann@example.com in org-Ab12"))
    crew.scripts["coder"] = steps("I would rather not.")
    crew.scripts["reviewer"] = steps(Tool("get_word"), Failure(402, "Insufficient credits"))
    code, output = await live()
    coder, main, reviewer = sorted(findings_of(output, "error"))
    assert code == 1 and "no call of the tool" in coder and "key" in main and "credit" in reviewer
    assert "Model rig/big" in step_names(output, "ok") and not re.search("rig-key|ann@|Ab12", output)


def test_a_failed_connection_is_named_without_its_host():
    said = "ClientConnectorError: Cannot connect to host llm.corp.example:443 [Connect call failed ('10.1.2.3', 443)]"
    assert anonymize(said) == "ClientConnectorError: Cannot connect to host … [Connect call failed ('…', 443)]"


async def test_it_keeps_to_the_operators_limit_for_a_request(crew, live):
    crew.limits["usdPerRequest"] = 0.03
    crew.config["tools"] = {"allow": []}  # or the first prompt alone might cost that
    _, output = await live()
    assert "at most $0.09" in output and len(crew.model.prompts) == 3 and output.count("used up") == 3


async def test_it_does_nothing_beside_a_running_bot_or_without_a_text_channel(crew, live, doctor):  # noqa: F811
    with lock_home(crew.home / "data"):
        code, output = await live()
    assert code == 1 and "already running" in output
    for options in (
        ["--live"],
        ["--channel", "1"],
        ["--live", "--channel", "general"],
        ["--live", "--offline", "--channel", "1"],
    ):
        assert (await doctor(*options))[0] == 2
    assert not (crew.rest.calls or crew.model.prompts)
    assert step_names((await live(crew.forum))[1], "error") == ["Channel"] and not crew.state.posts


async def test_of_several_accounts_those_that_can_view_the_channel_use_it(crew, live):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
    crew.discord["guilds"][crew.guild.id]["channels"] = {"dev": {}}
    crew.overwrite(crew.general, second, deny=["view_channel"])
    code, output = await live()
    assert code == 0 and [step_names(output, "ok").count(step) for step in ("Commands", "Post")] == [2, 1], output
    assert "does not let the bot serve" in findings_of(output, "warning")[0]


async def test_a_model_is_sent_its_agents_tools_and_real_cap_and_a_refused_tool_is_named(crew, live):
    def picky(prompt):
        return Failure(400, "Invalid schema for function 'cron'") if "cron" in prompt.tools else OBEDIENT(prompt)

    crew.agents["coder"]["tools"] = {"deny": ["exec"]}
    crew.agents["main"]["params"] = {"maxTokens": 10_000}
    crew.scripts["reviewer"] = picky
    code, output = await live()
    main, coder = crew.model.of("main")[0], crew.model.of("coder")[0]
    assert main.tools >= {"sessions_spawn", "read_output", "exec"} and main.tools - coder.tools == {"exec"}
    assert main.body["max_tokens"] == 10_000
    assert code == 0 and "rig/reviewer refuses the tool cron" in findings_of(output, "warning")[-1], output
