from dataclasses import replace

import pytest

from tests.core.settings import ANN, CHANNEL, DM, THREAD, agent, settings
from threadcrew.config.sections.agents import AcpLaunch, Subagents
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits, Tier
from threadcrew.config.sections.models import ModelChoice, Provider
from threadcrew.config.sections.tools import ToolRules, Tools
from threadcrew.core.agent.tools import Tool
from threadcrew.core.errors import Forbidden
from threadcrew.core.llm.models import ToolSpec
from threadcrew.core.policy.permit import build_permit, filter_agent_tools
from threadcrew.core.records import Session
from threadcrew.providers.model_client import ModelClient

GROUPS = {"read": "fs", "exec": "runtime", "web_fetch": "web", "sessions_spawn": "sessions", "git__log": "mcp"}
NEW = Tool(ToolSpec("teleport", "", {}), None, "travel")
TOOLS = [Tool(ToolSpec(name, "", {}), None, group) for name, group in GROUPS.items()]

BOB = replace(ANN, id="2", username="Bob", roles=())
MAIN = agent("main", subagents=Subagents(allowAgents=["*"], maxSpawnDepth=2))
CREW = (MAIN, agent("coder"), agent("external", acp=AcpLaunch(command="x")))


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
    assert list(filter_agent_tools(settings(one, tools=Tools(**shared)), one, session, TOOLS)) == names.split()


@pytest.mark.parametrize(("profile", "shown"), [("minimal", False), ("messaging", False), ("coding", True)])
def test_a_narrow_profile_offers_no_tool_of_a_new_group(profile, shown):
    one, session = agent("one"), Session(key="k", agent="one", place=CHANNEL)
    assert bool(filter_agent_tools(settings(one, tools=Tools(profile=profile)), one, session, [NEW])) is shown


def permit_for(member=ANN, place=CHANNEL, lowered=None, agents=CREW, account=None, **fields):
    accounts = {"default": account or Account(groupPolicy="open", dmPolicy="open")}
    return build_permit(settings(*agents, accounts=accounts, **fields), place, member, lowered)


def tools_of(allowed, one=MAIN):
    return " ".join(allowed.filter_tools(one, Session(key="k", agent=one.id, place=CHANNEL), TOOLS))


@pytest.mark.parametrize(
    ("member", "place", "name"),
    [
        (ANN, CHANNEL, "staff"),
        (replace(ANN, roles=()), DM, "rest"),
        (BOB, DM, "bob"),
        (replace(BOB, id="3"), CHANNEL, "rest"),
    ],
)
def test_the_first_tier_that_matches_applies(member, place, name):
    tiers = (
        Tier(name="nobody", users=[]),
        Tier(name="staff", roles=[71]),
        Tier(name="bob", users=[2], roles=[71]),
        Tier(name="rest"),
    )
    assert permit_for(member, place, tiers=tiers).tier.name == name


def test_a_tiers_limits_replace_the_shared_ones_and_moderators_lower_both():
    tiers = (Tier(name="rich", users=[1], limits=Limits(usdPerDay=0, stepsPerRun=90)), Tier(name="rest"))
    fields = {"tiers": tiers, "limits": Limits(usdPerRequest=7), "lowered": {"steps_per_run": 60}}
    rich, rest = permit_for(ANN, **fields), permit_for(BOB, **fields)
    assert (rich.pool, rich.limits) == ("rich", Limits(usdPerRequest=7, usdPerDay=0, stepsPerRun=60))
    assert (rest.pool, rest.limits) == ("", Limits(usdPerRequest=7))


@pytest.mark.parametrize(
    ("tier", "names"),
    [
        ({}, "main coder external"),
        ({"agents": ["c*"]}, "coder"),
        ({"agents": []}, ""),
        ({"tools": {"deny": ["exec"]}}, "main coder"),
        ({"tools": {"deny": ["exec"]}, "agents": ["*"]}, "main coder"),
        ({"tools": {"deny": ["exec"]}, "agents": ["main", "external"]}, "main external"),
    ],
)
def test_a_tier_narrows_agents_and_must_name_an_external_one_if_it_narrows_tools(tier, names):
    assert [each.id for each in permit_for(tiers=(Tier(name="t", **tier),)).allowed_agents()] == names.split()


def test_an_agent_is_within_reach_only_down_a_line_of_allowlists():
    def spawning(name, other, depth):
        return agent(name, subagents=Subagents(allowAgents=[other], maxSpawnDepth=depth))

    permit_for(agents=(spawning("a", "b", 2), spawning("b", "c", 2), agent("c"))).require_reachable("c", 2)
    for deepest, depth in ((2, 1), (1, 2)):
        with pytest.raises(Forbidden, match="Choose from: a, b"):
            permit_for(agents=(spawning("a", "b", 2), spawning("b", "c", deepest), agent("c"))).require_reachable(
                "c", depth
            )


@pytest.mark.parametrize(
    ("tier", "listed", "kept", "chosen", "names"),
    [
        ({}, None, "gone/x p/spare", False, "p/spare"),
        ({}, None, "gone/x", True, "p/m"),
        ({}, ["other"], "p/strong p/m", True, "p/m"),
        ({"model": "p/cheap"}, None, "", False, "p/cheap"),
        ({"model": "p/cheap"}, None, "p/m p/spare", False, "p/cheap"),
        ({"model": "p/cheap"}, None, "p/strong p/m", True, "p/cheap"),
        ({"model": "p/cheap"}, ["m"], "p/m", True, "p/cheap"),
        ({"model": "p/cheap", "models": ["strong"]}, None, "p/strong p/m", True, "p/strong"),
        ({"model": "p/cheap", "models": []}, None, "p/strong", True, "p/cheap"),
        ({"models": ["str*"]}, ["m"], "p/strong p/m", True, "p/strong"),
    ],
)
def test_a_sessions_model_is_what_is_left_of_it_for_this_member(tier, listed, kept, chosen, names):
    model = ModelChoice(primary=kept.split()[0], fallbacks=kept.split()[1:]) if kept else None
    session = Session(key="k", agent="main", place=CHANNEL, depth=1, model=model, model_chosen=chosen)
    allowed = permit_for(tiers=(Tier(name="t", **tier),), limits=Limits(models=listed))
    assert list(allowed.choose_model(MAIN, session).names) == names.split()


@pytest.mark.parametrize("chosen", [True, False])
@pytest.mark.parametrize(("listed", "primary"), [(["m", "strong"], "p/strong"), (["m"], "p/m")])
async def test_a_session_keeps_its_model_only_while_the_config_has_it(listed, primary, chosen):
    provider = Provider(baseUrl="http://p.invalid", models=[{"id": name} for name in listed])
    main, client = replace(MAIN, providers={"p": provider}), ModelClient()
    model = ModelChoice(primary="p/strong")
    session = Session(key="k", agent="main", place=CHANNEL, depth=1, model=model, model_chosen=chosen)
    assert build_permit(settings(main), CHANNEL, ANN, catalog=client).choose_model(main, session).primary == primary
    await client.close()


def test_a_tiers_own_model_alone_can_be_asked_for_by_name_whatever_the_shared_list():
    allowed = permit_for(tiers=(Tier(name="t", model="p/cheap"),), limits=Limits(models=["p/m"]))
    assert allowed.model_patterns == ("p/cheap",)


def test_an_agent_whose_model_the_tier_lacks_is_refused_with_the_choices():
    with pytest.raises(Forbidden, match="It may use: `p/cheap`"):
        permit_for(tiers=(Tier(name="t", models=["p/cheap"]),)).choose_model(
            MAIN, Session(key="k", agent="main", place=DM)
        )


@pytest.mark.parametrize(
    ("member", "place", "names"),
    [
        (BOB, THREAD, "exec"),
        (ANN, THREAD, "read"),
        (ANN, replace(CHANNEL, channel="20", name=""), "web_fetch"),
        (BOB, replace(CHANNEL, channel="20", name=""), "git__log"),
    ],
)
def test_the_nearest_rule_of_a_place_narrows_tools(member, place, names):
    channel = {"tools": {"allow": ["read"]}, "toolsBySender": {"username:bob": {"allow": ["exec"]}}}
    guild = {"tools": {"allow": ["git__*"]}, "toolsBySender": {"1": {"allow": ["web_fetch"]}}}
    account = Account(guilds={"5": {**guild, "channels": {"10": channel, "*": {}}}})
    assert tools_of(permit_for(member, place, account=account)) == names


def test_senders_and_tiers_only_take_tools_away():
    own = replace(MAIN, tools_by_sender={"2": ToolRules(deny=["read"])})
    tools = Tools(deny=["exec"], toolsBySender={"*": {"deny": ["group:web"]}})
    tiers = (Tier(name="t", tools={"allow": ["exec", "read", "web_fetch"]}),)
    assert [tools_of(permit_for(member, tools=tools, tiers=tiers), own) for member in (ANN, BOB)] == [
        "read",
        "web_fetch",
    ]
