import shutil
import subprocess

import pytest
from click.testing import CliRunner

from threadcrew.cli.init import init
from threadcrew.config.load.loader import load_config
from threadcrew.config.personas import read_persona


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    home = tmp_path / '100% "my" home'
    monkeypatch.setenv("THREADCREW_HOME", str(home))
    return home


def run_init(*arguments):
    return CliRunner().invoke(init, arguments, catch_exceptions=False)


def crew_in(home):
    agents = load_config(None, {"THREADCREW_HOME": str(home)}, need_token=False, need_model=False).settings.agents
    return [(a.id, a.aliases, a.description, a.subagents, read_persona(a)) for a in agents.values()]


def test_it_spells_out_the_built_in_crew_in_a_private_home(home):
    built_in = crew_in(home)
    assert run_init().exit_code == 0
    assert (home / "threadcrew.json5").exists() and crew_in(home) == built_in
    assert home.stat().st_mode & 0o777 == 0o700 and not (home / "threadcrew.service").exists()


def test_it_never_overwrites_or_hides_a_file(home):
    workspace = home / "agents/coder/workspace"
    workspace.mkdir(parents=True)
    (workspace / "agents.md").write_text("mine")
    run_init("--systemd")
    assert crew_in(home)[1][-1] == "mine" and home.stat().st_mode & 0o777 == 0o700
    files = [path for path in home.rglob("*") if path.is_file()]
    for path in files:
        path.write_text("edited")
    result = run_init("--systemd")
    assert result.exit_code == 0 and "Wrote" not in result.output
    assert {path.read_text() for path in files} == {"edited"}


def test_an_existing_configs_agents_get_no_personas(home):
    home.mkdir()
    (home / "threadcrew.json5").write_text("{agents: {list: [{id: 'main'}]}}")
    assert run_init().exit_code == 0 and not (home / "agents").exists()


def test_the_unit_names_this_home_and_backs_off(home):
    run_init("--systemd")
    unit = (home / "threadcrew.service").read_text()
    assert f'Environment="THREADCREW_HOME={home.parent}/100%% \\"my\\" home"' in unit
    assert f"WorkingDirectory={home.parent}\n" in unit and "RestartSteps=" in unit and "RestartMaxDelaySec=" in unit


def test_the_unit_has_the_absolute_folders_of_the_operators_path(home, monkeypatch):
    monkeypatch.setenv("PATH", "/opt/my tools/100%:.:/usr/bin::/usr/bin")
    run_init("--systemd")
    assert 'Environment="PATH=/opt/my tools/100%%:/usr/bin"\n' in (home / "threadcrew.service").read_text()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(home):
    run_init("--systemd")
    unit = shutil.copy(home / "threadcrew.service", home.parent)
    verdict = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verdict.returncode == 0, verdict.stderr


def test_a_home_that_cannot_be_written_is_named(home):
    home.write_text("a file")
    result = run_init()
    assert result.exit_code == 1 and f"Cannot write {home}" in result.output


def test_it_asks_for_a_token_only_while_there_is_none(home, monkeypatch):
    monkeypatch.delenv("DISCORD_BOT_TOKEN", raising=False)
    assert "Put DISCORD_BOT_TOKEN" in run_init().output
    (home.parent / ".env").write_text("DISCORD_BOT_TOKEN=the-token")
    assert "Put DISCORD_BOT_TOKEN" not in run_init().output
