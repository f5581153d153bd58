"""The audience rule, against a count of every member that a small server could have."""

import random
from dataclasses import replace
from itertools import chain, combinations

import pytest

from tests.core.settings import DM
from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.policy.audience_rule import (
    ADMINISTRATOR,
    CONNECT,
    MANAGE_THREADS,
    READ_HISTORY,
    SEND,
    SEND_IN_THREADS,
    VIEW,
    Audience,
    Membership,
    Overwrite,
    Roster,
    find_deciding_members,
    find_most_open,
    may_show,
)

OPEN = Account(groupPolicy="open", dmPolicy="open")
EVERYONE, READ = "5", VIEW | READ_HISTORY
ROLES, NAMED = ("r1", "r2", "r3", "r4"), ("ann", "bob")
ROLE_SETS = list(chain.from_iterable(combinations(ROLES, size) for size in range(len(ROLES) + 1)))
OWNER = Member(id="owner", name="owner")
BITS = (VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS)


def has(audience, member, roles, bit):
    """One permission, decided by the first layer that speaks of it: written apart from the product's arithmetic."""
    held = [audience.roles[role] for role in (EVERYONE, *roles)]
    if member == audience.owner or any(granted & ADMINISTRATOR for granted in held):
        return True
    for overwrites, ids in (
        (audience.member_overwrites, [member]),
        (audience.role_overwrites, roles),
        (audience.role_overwrites, [EVERYONE]),
    ):
        layer = [overwrites[each] for each in ids if each in overwrites]
        if any((overwrite.allow | overwrite.deny) & bit for overwrite in layer):
            return any(overwrite.allow & bit for overwrite in layer)
    return any(granted & bit for granted in held)


def sees(audience, member, roles):
    admitted = (
        not audience.is_private_thread or member in audience.invited or has(audience, member, roles, MANAGE_THREADS)
    )
    return admitted and has(audience, member, roles, VIEW)


def reads(audience, member, roles):
    connects = not audience.voice or has(audience, member, roles, CONNECT)
    return connects and sees(audience, member, roles) and has(audience, member, roles, READ_HISTORY)


def some_bits(chance, likelihood):
    return sum(bit for bit in BITS if chance.random() < likelihood)


def some_overwrites(chance, ids):
    allowed = {each: some_bits(chance, 0.3) for each in ids if chance.random() < 0.3}
    return {each: Overwrite(allow, some_bits(chance, 0.3) & ~allow) for each, allow in allowed.items()}


def some_layout(chance):
    """Two places. Half are of one private category, as on real servers, where only a member's overwrite differs."""
    roles = {role: some_bits(chance, 0.4) | (ADMINISTRATOR if chance.random() < 0.05 else 0) for role in ROLES}
    roles[EVERYONE] = some_bits(chance, 0.7)
    source, target = some_place(chance, "1", roles), some_place(chance, "2", roles)
    if chance.random() < 0.5:
        synced = {EVERYONE: Overwrite(deny=VIEW), chance.choice(ROLES): Overwrite(allow=READ)}
        return replace(source, role_overwrites=synced), replace(target, role_overwrites=synced)
    return source, target


def some_place(chance, channel, roles):
    private = chance.random() < 0.25
    kind = PlaceKind.PRIVATE_THREAD if private else PlaceKind.CHANNEL
    return Audience(
        place=Place(account="default", channel=channel, guild=EVERYONE, kind=kind),
        owner=OWNER.id,
        roles=roles,
        role_overwrites=some_overwrites(chance, [EVERYONE, *ROLES]),
        member_overwrites=some_overwrites(chance, NAMED),
        voice=not private and chance.random() < 0.1,
        invited=frozenset(member for member in NAMED if private and chance.random() < 0.5),
        all_invited_known=True,
    )


def test_the_rule_agrees_with_a_check_of_every_member():
    chance, crossings = random.Random(15), 0
    for _ in range(3000):
        source, target = some_layout(chance)
        known = {member: chance.choice([None, *ROLE_SETS]) for member in NAMED if chance.random() < 0.3}
        members = [
            (member, held) for member in (*NAMED, "stranger") for held in ROLE_SETS if known.get(member, held) == held
        ]
        safe = all(reads(source, *member) for member in members if sees(target, *member))
        known = {member: None if held is None else Membership(held) for member, held in known.items()}
        assert may_show(OPEN, source, target, OWNER, known) == safe, (source, target, known)
        crossings += safe

        unsure = [replace(side, invited=frozenset(), all_invited_known=False) for side in (source, target)]
        assert safe or not may_show(OPEN, *unsure, OWNER, {}), "knowing less must never allow more"
        asker = Member(id="ann", name="ann", roles=chance.choice(ROLE_SETS))
        assert may_show(OPEN, source, Audience(place=DM), asker, {}) == reads(source, asker.id, asker.roles)
    assert 600 < crossings < 2400


def test_with_a_roster_the_rule_agrees_with_a_check_of_its_members_and_a_newcomer():
    chance, crossings = random.Random(16), 0
    for _ in range(500):
        (source, target), roster, people = some_layout(chance), Roster(), {"newcomer": ()}
        for member in chance.choices([*NAMED, "cy", "di", "owner"], k=6):
            people[member] = held = chance.choice([None, *ROLE_SETS])
            roster.update(member, None if held is None else Membership(held))
            present = [person for person in people.items() if person[1] is not None]
            safe = all(reads(source, *person) for person in present if sees(target, *person))
            assert may_show(OPEN, source, target, OWNER, roster) == safe, (source, target, people)
            crossings += safe
    assert 600 < crossings < 2700


def channel(id, guild=EVERYONE, everyone=READ, only=None, **fields):
    overwrites = {guild: Overwrite(deny=VIEW), only: Overwrite(allow=VIEW)} if only else {}
    roles = {guild: everyone, "verified": READ, "mod": MANAGE_THREADS}
    place = Place(account="default", channel=id, guild=guild)
    return Audience(place=place, roles=roles, role_overwrites=overwrites, **fields)


GENERAL, STAFF, ADULT = channel("1"), channel("2", only="mod"), channel("3", age_restricted=True)
MOD = Member(id="3", name="mod", roles=("mod", "verified"))


@pytest.mark.parametrize(
    ("source", "target", "allowed"),
    [
        (STAFF, GENERAL, False),
        (GENERAL, STAFF, True),
        (STAFF, STAFF, True),
        (channel("1", everyone=0), channel("2", everyone=0), True),
        (channel("1", only="verified"), channel("2", only="verified"), True),
        (ADULT, GENERAL, False),
        (GENERAL, ADULT, True),
        (ADULT, channel("4", age_restricted=True), True),
        (ADULT, Audience(place=DM), False),
        (STAFF, Audience(place=DM), True),
        (Audience(place=DM), STAFF, False),
        (Audience(place=DM), Audience(place=replace(DM, channel="99")), False),
        (Audience(place=DM), Audience(place=DM), True),
        (channel("7", guild="6"), GENERAL, False),
    ],
)
def test_what_a_moderator_gets(source, target, allowed):
    assert may_show(OPEN, source, target, MOD, {}) == allowed


def test_a_place_that_the_config_does_not_serve_stays_closed():
    account = Account(guilds={EVERYONE: {"channels": {"2": {}}}})
    assert not may_show(account, GENERAL, STAFF, MOD, {})
    assert may_show(account, STAFF, STAFF, MOD, {})


def test_a_guests_roles_are_worth_asking_for_only_when_they_decide():
    lounge = channel("4", only="mod", member_overwrites={"guest": Overwrite(allow=VIEW)})
    assert find_deciding_members(STAFF, lounge, {}) == {"guest"}
    assert (
        find_deciding_members(STAFF, GENERAL, {})
        == find_deciding_members(STAFF, lounge, {"guest": Membership(())})
        == set()
    )
    assert may_show(OPEN, STAFF, lounge, MOD, {"guest": Membership(("mod",))})


def test_a_bots_role_is_no_part_of_the_audience():
    lounge = replace(STAFF, place=replace(STAFF.place, channel="4"))
    lounge = replace(lounge, role_overwrites={**STAFF.role_overwrites, "verified": Overwrite(allow=VIEW)})
    assert not may_show(OPEN, STAFF, lounge, MOD, {})
    assert may_show(OPEN, replace(STAFF, bot_roles=frozenset({"verified"})), lounge, MOD, {})


@pytest.mark.parametrize(("granted", "readable"), [(MANAGE_THREADS, False), (ADMINISTRATOR, True)])
def test_a_timeout_takes_away_manage_threads_from_all_but_administrators(granted, readable):
    place = replace(GENERAL.place, channel="8", kind=PlaceKind.PRIVATE_THREAD, parent="1")
    thread = Audience(place=place, roles={EVERYONE: READ, "mod": granted})
    assert may_show(OPEN, thread, Audience(place=DM), MOD, {})
    assert may_show(OPEN, thread, Audience(place=DM), replace(MOD, timed_out=True), {}) == readable


def test_the_most_open_channel_is_the_one_that_most_can_see():
    gated = replace(GENERAL, role_overwrites={**STAFF.role_overwrites, "verified": Overwrite(allow=VIEW)})
    twin = channel("9")
    assert find_most_open([STAFF, ADULT, GENERAL, twin], "2") is GENERAL
    assert find_most_open([GENERAL, twin], "9") is twin
    assert find_most_open([STAFF, gated], "2") is gated


@pytest.mark.parametrize(("granted", "in_channel", "in_thread"), [(SEND, True, False), (SEND_IN_THREADS, False, True)])
def test_a_channel_and_its_threads_each_take_their_own_permission_to_write(granted, in_channel, in_thread):
    parent = channel("1", everyone=READ | granted)
    thread = replace(parent, place=replace(parent.place, channel="2", kind=PlaceKind.THREAD, parent="1"))
    assert (parent.allows_writing(MOD), thread.allows_writing(MOD)) == (in_channel, in_thread)
