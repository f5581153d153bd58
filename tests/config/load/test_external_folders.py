"""No external agent starts where another agent can write."""

import pytest


def config(mine, theirs, other=None, **launch):
    runtime = {"type": "acp", "acp": {"agent": "codex", **({"cwd": str(mine)} if mine else {}), **launch}}
    agents = [{"id": "main", "cwd": str(theirs), **(other or {})}, {"id": "ext", "runtime": runtime}]
    return {"agents": {"list": agents}}


@pytest.mark.parametrize(("mine", "theirs"), [("a", "a"), ("a/b", "a"), ("a", "a/b"), ("link", "a")])
@pytest.mark.parametrize("other", [{}, {"runtime": {"type": "acp", "acp": {"agent": "claude"}}}])
def test_an_external_agent_keeps_out_of_a_folder_that_overlaps_anothers(config_folder, tmp_path, mine, theirs, other):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    loaded = config_folder.load(config(tmp_path / mine, tmp_path / theirs, other))
    agent = loaded.settings.agents["ext"]
    assert (agent.cwd, agent.acp.cwd) == (None, None) and agent.shared_folder.resolve() == (tmp_path / mine).resolve()
    assert any("with main" in note.message for note in loaded.notes)


def test_an_external_agent_does_not_start_in_the_default_cwd_of_all_agents(config_folder, tmp_path):
    written = config(None, tmp_path / "a")
    written["agents"]["defaults"] = {"cwd": written["agents"]["list"][0].pop("cwd")}
    agents = config_folder.settings(written).agents
    assert (agents["main"].cwd, agents["ext"].cwd) == (tmp_path / "a", None)


def test_an_external_agent_keeps_a_folder_of_its_own(config_folder, tmp_path):
    agent = config_folder.settings(config(tmp_path / "app-2", tmp_path / "app")).agents["ext"]
    assert (agent.acp.cwd, agent.shared_folder) == (tmp_path / "app-2", None)


def test_a_config_that_leaves_an_external_agent_no_safe_folder_is_refused(config_folder, tmp_path):
    shared, workers = tmp_path / "a", {"workers": {"temporal": {"address": "127.0.0.1:1"}}}
    assert "narrower cwd" in config_folder.error(config(None, config_folder.home))
    assert "narrower cwd" in config_folder.error(config(None, shared, env={"HOME": str(shared / "user")}))
    assert "runtime.acp.cwd" in config_folder.error(config(shared, shared) | workers)
