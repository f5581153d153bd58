from dataclasses import replace

import pytest

from tests.core.settings import ANN, CHANNEL, DM, THREAD
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.tools import Repo
from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.policy.access import Grant, find_grant, may_read_repo


def in_guild(**rule):
    return {"guilds": {"5": rule}}


@pytest.mark.parametrize(
    ("account", "place", "allowed"),
    [
        ({}, CHANNEL, False),
        ({}, replace(CHANNEL, with_owner=True), True),
        ({"guilds": {"6": {}}}, replace(CHANNEL, with_owner=True), False),
        ({"guilds": {"my-team": {}}}, CHANNEL, True),
        ({"guilds": {"6": {}}}, replace(CHANNEL, guild_name="6"), False),
        ({"guilds": {"*": {}}}, CHANNEL, True),
        ({"groupPolicy": "open"}, CHANNEL, True),
        ({"groupPolicy": "disabled", **in_guild()}, CHANNEL, False),
        (in_guild(channels={"20": {}}), CHANNEL, False),
        (in_guild(channels={"10": {}}), THREAD, True),
        (in_guild(channels={"#Dev-Talk": {}}), THREAD, True),
        (in_guild(channels={"side": {}}), THREAD, False),
        (in_guild(channels={"*": {}, "10": {"enabled": False}}), THREAD, False),
        (in_guild(users=["2"]), CHANNEL, False),
        (in_guild(users=["2"], roles=["71"]), CHANNEL, True),
        (in_guild(users=["1"], channels={"10": {"users": ["2"]}}), CHANNEL, False),
        (in_guild(roles=["71"], channels={"10": {"users": ["2"]}}), CHANNEL, False),
        (in_guild(users=["2"], channels={"10": {"roles": ["71"]}}), CHANNEL, True),
        ({}, DM, False),
        ({"allowFrom": ["1"]}, DM, True),
        ({"dmPolicy": "open"}, DM, True),
        ({"dmPolicy": "disabled", "allowFrom": ["1"]}, DM, False),
    ],
)
def test_who_is_let_in(account, place, allowed):
    assert (find_grant(Account(**account), place, ANN) is not None) == allowed


def test_the_owner_may_dm_unless_dms_are_off():
    owner = replace(ANN, owner=True)
    assert find_grant(Account(), DM, owner) == Grant(require_mention=False)
    assert find_grant(Account(dmPolicy="disabled"), DM, owner) is None


def test_a_channels_settings_override_its_servers_and_reach_its_threads():
    account = Account(**in_guild(channels={"10": {"requireMention": False, "systemPrompt": "Be brief."}, "*": {}}))
    assert find_grant(account, THREAD, ANN) == Grant(require_mention=False, system_prompt="Be brief.")
    assert find_grant(account, replace(CHANNEL, channel="20", name="other"), ANN) == Grant(require_mention=True)


@pytest.mark.parametrize(
    ("keys", "member", "allowed"),
    [
        ({}, {}, False),
        ({"token": None}, {}, True),
        ({"users": ["*"]}, {}, True),
        ({}, {"owner": True}, True),
        ({}, {"moderator": True}, True),
        ({}, {"id": AUTOMATION_ID}, True),
        ({"publish": {"token": "t", "roles": ["71"]}}, {}, True),
        ({"publish": {"token": "t"}}, {}, False),
        ({"users": ["2"]}, {"moderator": True}, False),
    ],
)
def test_a_repository_with_a_token_is_for_the_staff_unless_it_lists_others(keys, member, allowed):
    repo = Repo(**{"url": "https://forge.test/a/b", "token": "t"} | keys)
    assert may_read_repo(repo, CHANNEL, replace(ANN, **member)) == allowed
