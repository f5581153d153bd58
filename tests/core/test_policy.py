import pytest

from tests.core.settings import CHANNEL, agent, settings
from threadcrew.config.sections.agents import Subagents
from threadcrew.config.sections.tools import ToolRules, Tools
from threadcrew.core.models import ToolSpec
from threadcrew.core.policy import offered
from threadcrew.core.records import Session
from threadcrew.core.tools import Tool

GROUPS = {"read": "fs", "exec": "runtime", "web_fetch": "web", "sessions_spawn": "sessions", "git__log": "mcp"}
NEW = Tool(ToolSpec("teleport", "", {}), None, "travel")
TOOLS = [Tool(ToolSpec(name, "", {}), None, group) for name, group in GROUPS.items()]


@pytest.mark.parametrize(
    ("shared", "own", "depth", "names"),
    [
        ({}, {}, 0, "read exec web_fetch sessions_spawn git__log"),
        ({}, {}, 2, "read exec web_fetch git__log"),
        ({"profile": "messaging"}, {}, 0, "web_fetch git__log"),
        ({"profile": "minimal", "alsoAllow": ["read"]}, {"alsoAllow": ["sessions_*"]}, 0, "read sessions_spawn"),
        (
            {"profile": "minimal"},
            {"profile": "full", "deny": ["group:runtime", "GIT__*"]},
            0,
            "read web_fetch sessions_spawn",
        ),
        ({"allow": ["group:fs", "exec"]}, {"allow": ["exec", "web_fetch"]}, 0, "exec"),
        ({"deny": ["exec"]}, {"allow": ["exec", "read"], "alsoAllow": ["exec"]}, 0, "read"),
        ({"subagents": {"tools": {"allow": ["read"]}}}, {}, 1, "read"),
        ({"subagents": {"tools": {"deny": ["*"]}}}, {"allow": ["exec"]}, 0, "exec"),
    ],
)
def test_profiles_allow_deny_and_depth(shared, own, depth, names):
    one = agent("one", tools=ToolRules(**own), subagents=Subagents(maxSpawnDepth=2))
    session = Session(key="k", agent="one", place=CHANNEL, depth=depth)
    assert list(offered(settings(one, tools=Tools(**shared)), one, session, TOOLS)) == names.split()


@pytest.mark.parametrize(("profile", "shown"), [("minimal", False), ("messaging", False), ("coding", True)])
def test_a_narrow_profile_offers_no_tool_of_a_new_group(profile, shown):
    one, session = agent("one"), Session(key="k", agent="one", place=CHANNEL)
    assert bool(offered(settings(one, tools=Tools(profile=profile)), one, session, [NEW])) is shown
