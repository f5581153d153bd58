"""Launch commands, and what a trial start reports."""

import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.acp.harnesses import KEY, Scripted
from threadcrew.acp import acp_client, acp_process
from threadcrew.acp.acp_process import launch_command
from threadcrew.acp.probe import probe_agent
from threadcrew.acp.runtime import AcpRuntime
from threadcrew.config.errors import ConfigError
from threadcrew.config.sections.agents import AcpLaunch
from threadcrew.config.sections.models import ModelChoice
from threadcrew.config.sections.services import Workers
from threadcrew.config.settings import Agent, Settings
from threadcrew.core.errors import RunFailed


def make_agent(**launch):
    model = ModelChoice(primary="none/none")
    return Agent(id="ext", name="ext", workspace=Path("/"), model=model, providers={}, acp=AcpLaunch(**launch))


@pytest.mark.parametrize(
    ("launch", "command"),
    [
        ({"agent": "Claude Code"}, ("claude-agent-acp",)),
        ({"agent": "qwen", "args": ["--model", "m"]}, ("qwen", "--acp", "--model", "m")),
        ({"agent": "another", "command": "mine", "args": ["acp"]}, ("mine", "acp")),
    ],
)
def test_an_external_agent_is_known_by_name_unless_a_command_is_given(launch, command):
    assert launch_command(AcpLaunch(**launch)) == command


def test_a_config_that_cannot_work_stops_the_start_and_says_what_would(tmp_path):
    def runtime(external, **rest):
        return AcpRuntime(Settings(home=tmp_path, agents={"ext": external}, default_agent="ext", accounts={}, **rest))

    with pytest.raises(ConfigError, match=r"clod.*claude, codex, gemini, opencode, qwen"):
        runtime(make_agent(agent="clod"))
    workers = Workers.model_validate({"temporal": {"address": "127.0.0.1:1"}})
    with pytest.raises(ConfigError, match=r"runtime\.acp\.cwd"):
        runtime(make_agent(agent="qwen"), workers=workers)
    runtime(make_agent(agent="qwen", cwd=tmp_path), workers=workers)


def test_without_the_extra_the_error_gives_the_install_command():
    script = """
import sys
sys.modules["acp"] = None
import threadcrew.acp.probe
from threadcrew.config.errors import ConfigError
try:
    import threadcrew.acp.runtime
except ConfigError as error:
    print(error)
"""
    assert "uv sync --extra acp" in subprocess.check_output([sys.executable, "-c", script], text=True)


async def test_a_probe_reports_what_the_external_agent_supports_despite_a_banner(tmp_path):
    able, forgetful = Scripted(tmp_path / "a", "banner"), Scripted(tmp_path / "b", "forgetful")
    assert (
        await probe_agent(make_agent(**able.launch)) == "scripted 1.0 speaks ACP 1, reloads sessions and takes images."
    )
    assert "cannot reload" in await probe_agent(make_agent(**forgetful.launch))
    assert not (able.running or forgetful.running or able.prompts)


@pytest.mark.parametrize(("quirk", "reason"), [("logged-out", "not logged in"), ("newer", "version 2")])
async def test_a_probe_names_why_an_external_agent_turns_it_away(tmp_path, quirk, reason):
    with pytest.raises(RunFailed, match=reason):
        await probe_agent(make_agent(**Scripted(tmp_path / "a", quirk).launch))


def with_key(scripted, variable):
    return make_agent(**scripted.launch | {"env": {variable: KEY}})


@pytest.mark.parametrize(("variable", "chosen"), [("OPENAI_API_KEY", "api-key"), ("GEMINI_API_KEY", "gemini-api-key")])
async def test_an_external_agent_that_asks_for_a_login_is_told_to_use_its_key(tmp_path, variable, chosen):
    methods = [f"auth:{name}" for name in ("chat-gpt", "gemini-api-key", "api-key")]
    scripted = Scripted(tmp_path / "a", "logged-out", *methods)
    await probe_agent(with_key(scripted, variable))
    assert scripted.got("authenticate") == [{"methodId": chosen}]


@pytest.mark.parametrize(
    ("method", "variable"),
    [("chat-gpt", "CHAT_GPT"), ("api-key:terminal", "OPENAI_API_KEY"), ("api-key", "OTHER")],
)
async def test_a_login_that_could_wait_for_a_person_is_never_started(tmp_path, method, variable):
    scripted = Scripted(tmp_path / "a", "logged-out", f"auth:{method}")
    with pytest.raises(RunFailed, match="not logged in"):
        await probe_agent(with_key(scripted, variable))
    assert not scripted.got("authenticate")


async def test_an_external_agent_that_is_logged_in_keeps_its_login(tmp_path):
    scripted = Scripted(tmp_path / "a", "auth:api-key")
    await probe_agent(with_key(scripted, "OPENAI_API_KEY"))
    assert not scripted.got("authenticate")


@pytest.mark.parametrize(("quirk", "detail"), [("bad-key", "Invalid key"), ("unchecked-key", "required")])
async def test_a_refused_key_is_named_as_the_cause(tmp_path, quirk, detail):
    scripted = Scripted(tmp_path / "a", "logged-out", quirk, "auth:api-key")
    with pytest.raises(RunFailed, match=rf"did not accept the key.*{detail}"):
        await probe_agent(with_key(scripted, "OPENAI_API_KEY"))


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ('echo "bad key $KEY" >&2; exit 3', r"exited with code 3\. bad key \$KEY$"),
        ("echo usage; exit 2", "not the Agent Client Protocol. The external agent exited with code 2. usage"),
        ("echo hello; sleep 600", "not the Agent Client Protocol. hello"),
        ("yes", "not the Agent Client Protocol"),
        ("cat /dev/zero", "not the Agent Client Protocol"),
        ("""read _; echo '{"jsonrpc": "2.0", "id": 0, "result": [1]}'; sleep 600""", "not the Agent Client Protocol"),
        ("""read _; echo '{"jsonrpc": "2.0", "id": 0, "error": 1}'; sleep 600""", "not the Agent Client Protocol"),
    ],
)
async def test_a_broken_external_agent_fails_with_the_reason_and_leaves_no_process(monkeypatch, script, reason):
    monkeypatch.setattr(acp_process, "STRAY_SECONDS", 10 if "exit" in script else 0.1)
    before = set(psutil.Process().children(recursive=True))
    with pytest.raises(RunFailed, match=reason):
        await probe_agent(make_agent(command="sh", args=["-c", script], env={"KEY": KEY}))
    assert set(psutil.Process().children(recursive=True)) <= before


async def test_an_external_agent_that_hangs_at_its_start_is_given_up(monkeypatch):
    monkeypatch.setattr(acp_client, "START_SECONDS", 0.1)
    with pytest.raises(RunFailed, match="did not answer"):
        await probe_agent(make_agent(command="sleep", args=["600"]))
