import pytest

from tests.core.settings import CHANNEL
from threadcrew.core.agent.tools import Tool
from threadcrew.core.chat.people import Member
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.policy.permit import build_permit
from threadcrew.core.records import Session

TOOLS = [Tool(ToolSpec(name, "", {}), None, group) for name, group in (("read", "fs"), ("exec", "runtime"))]
GUILD = f"channels.discord.guilds.{CHANNEL.guild}"
PLACES = [
    "tools",
    "tools.subagents.tools",
    "tools.toolsBySender.*",
    "agents.entries.main.tools",
    "agents.entries.main.tools.toolsBySender.*",
    f"{GUILD}.tools",
    f"{GUILD}.toolsBySender.*",
    f"{GUILD}.channels.{CHANNEL.channel}.tools",
    f"{GUILD}.channels.{CHANNEL.channel}.toolsBySender.*",
]


@pytest.mark.parametrize("key", PLACES)
def test_an_empty_allow_gives_only_what_also_allow_adds(config_folder, key):
    def offered(rules):
        settings = config_folder.settings(config_folder.nested(key, rules))
        session = Session(key="k", agent="main", place=CHANNEL, depth=1)
        return list(
            build_permit(settings, CHANNEL, Member(id="7", name="Ann")).filter_tools(
                settings.agents["main"], session, TOOLS
            )
        )

    assert offered({}) == ["read", "exec"]
    assert offered({"allow": []}) == []
    assert offered({"allow": [], "alsoAllow": ["read"]}) == ["read"]


def test_a_rule_may_name_an_mcp_servers_tool(config_folder):
    config = {"mcp": {"servers": {"ref": {"command": "server"}}}, "tools": {"deny": ["ref__get-env"]}}
    assert list(config_folder.settings(config).tools.deny) == ["ref__get-env"]
