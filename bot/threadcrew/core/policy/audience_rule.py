"""The audience rule: whether words from one place may be shown in another.

Discord lists a server's members only to bots with a privileged intent. Without such a `Roster`, the rule speaks of
every set of roles that someone could hold, and of the few people whom a place names. Bots are no part of an audience.
"""

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, product
from typing import NamedTuple
from weakref import WeakKeyDictionary

from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind

from . import access

ADMINISTRATOR, VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS = 1 << 3, 1 << 10, 1 << 16, 1 << 20, 1 << 34
SEND, SEND_IN_THREADS = 1 << 11, 1 << 38
_ALL, _DECIDING = -1, VIEW | READ_HISTORY | CONNECT | MANAGE_THREADS
_ANYONE = ""  # stands for all whom neither place names


class Membership(NamedTuple):
    """What decides a member's permissions, besides who they are."""

    roles: tuple[str, ...]
    timed_out: bool = False


KnownMembers = Mapping[str, Membership | None]
"""The few members who have been looked up. None for a bot, or someone who has left."""


class Roster:
    """All the people in one server."""

    def __init__(self) -> None:
        self.members: dict[str, Membership] = {}
        self.counts: Counter[Membership] = Counter()  # thousands of members hold the same few sets of roles
        self.revision = object()  # another after each change

    def update(self, member: str, held: Membership | None) -> None:
        """Record a member's roles, or with None that they have left."""
        if held == self.members.get(member):
            return
        if earlier := self.members.pop(member, None):
            self.counts[earlier] -= 1
            if not self.counts[earlier]:
                del self.counts[earlier]
        if held:
            self.members[member] = held
            self.counts[held] += 1
        self.revision = object()


@dataclass(frozen=True, slots=True)
class Overwrite:
    """The permission bits that a channel allows and denies to one role or member."""

    allow: int = 0
    deny: int = 0

    def apply_to(self, granted: int) -> int:
        return granted & ~self.deny | self.allow


_NONE = Overwrite()


@dataclass(frozen=True, kw_only=True, eq=False)
class Audience:
    """What decides who sees a place. A thread has its channel's overwrites, and @everyone has its server's id.

    It remembers its comparisons, so a surface should hand out the same object until the permissions change.
    """

    place: Place
    owner: str = ""  # of the server
    roles: Mapping[str, int] = field(default_factory=dict)
    bot_roles: frozenset[str] = frozenset()  # which no person can hold
    role_overwrites: Mapping[str, Overwrite] = field(default_factory=dict)
    member_overwrites: Mapping[str, Overwrite] = field(default_factory=dict)
    age_restricted: bool = False
    voice: bool = False  # its chat takes Connect
    invited: frozenset[str] = frozenset()  # those known to be in a private thread
    all_invited_known: bool = False
    has_roster: bool = False  # the surface can list the server's members

    @property
    def is_private_thread(self) -> bool:
        return self.place.kind is PlaceKind.PRIVATE_THREAD

    @property
    def read_permissions(self) -> int:
        return VIEW | READ_HISTORY | (CONNECT if self.voice else 0)

    @cached_property
    def comparisons(self) -> "WeakKeyDictionary[Audience, _Comparison]":
        """What is known of this place as a target, by source."""
        return WeakKeyDictionary()

    @cached_property
    def openness(self) -> tuple[bool, bool, int]:
        """A rank among a server's channels, which is higher where more people can see it."""
        if is_public := self.may_be_visible_to(_ANYONE, ()):
            overwrites = (*self.role_overwrites.values(), *self.member_overwrites.values())
            reach = -sum(bool(overwrite.deny & VIEW) for overwrite in overwrites)
        else:
            reach = sum(self.may_be_visible_to(_ANYONE, (role,)) for role in self.roles if role not in self.bot_roles)
        return not self.age_restricted, is_public, reach

    def is_readable_by(self, member: Member) -> bool:
        return self.allows_reading(member.id, member.roles, timed_out=member.timed_out)

    def allows_reading(self, member: str, roles: Collection[str], *, timed_out: bool = False) -> bool:
        """Whether the member can certainly read the place, including its history."""
        invited = member in self.invited
        return self._has_permissions(self.read_permissions, member, roles, invited=invited, timed_out=timed_out)

    def may_be_visible_to(self, member: str, roles: Collection[str]) -> bool:
        """Whether the member might see the place. Unknown membership of a private thread counts as yes."""
        return self._has_permissions(VIEW, member, roles, invited=member in self.invited or not self.all_invited_known)

    def allows_writing(self, member: Member, *, is_locked: bool = False) -> bool:
        needed = (SEND_IN_THREADS if self.place.parent else SEND) | (MANAGE_THREADS if is_locked else 0)
        return not member.timed_out and self._has_permissions(needed, member.id, member.roles, invited=True)

    def _has_permissions(
        self, needed: int, member: str, roles: Collection[str], *, invited: bool, timed_out: bool = False
    ) -> bool:
        needed |= MANAGE_THREADS if self.is_private_thread and not invited else 0
        granted = self._compute_permissions(member, roles)
        if timed_out and granted != _ALL:
            granted &= VIEW | READ_HISTORY
        return granted & needed == needed

    def _compute_permissions(self, member: str, roles: Collection[str]) -> int:
        everyone = self.place.guild
        granted, allow, deny = self.roles.get(everyone, 0), 0, 0
        for role in roles:
            if role != everyone:
                overwrite = self.role_overwrites.get(role, _NONE)
                granted, allow, deny = granted | self.roles.get(role, 0), allow | overwrite.allow, deny | overwrite.deny
        if granted & ADMINISTRATOR or (member and member == self.owner):
            return _ALL
        granted = Overwrite(allow, deny).apply_to(self.role_overwrites.get(everyone, _NONE).apply_to(granted))
        return self.member_overwrites.get(member, _NONE).apply_to(granted)


def may_show(account: Account, source: Audience, target: Audience, asker: Member, known: KnownMembers | Roster) -> bool:
    """Whether words from `source` may enter a run in `target`. `asker` has the roles of the source's server."""
    there, here = source.place, target.place
    if access.find_grant(account, there, asker) is None:
        return False
    if there.kind is PlaceKind.DM:
        return there.channel == here.channel
    if asker.id != AUTOMATION_ID and not source.is_readable_by(asker):
        return False
    if there.channel == here.channel:
        return True
    if source.age_restricted and not target.age_restricted:
        return False  # in a DM too, since Discord does not tell a member's age
    if here.kind is PlaceKind.DM:
        return True
    return is_at_least_as_public(source, target, known)


def is_at_least_as_public(source: Audience, target: Audience, known: KnownMembers | Roster) -> bool:
    """Whether everyone who can see `target` can read `source`."""
    if source.place.guild != target.place.guild:
        return False
    if isinstance(known, Roster):
        return _compare(source, target).holds_for(known, source, target)
    return not _find_outsiders(source, target, known)


def find_deciding_members(source: Audience, target: Audience, known: KnownMembers) -> set[str]:
    """Return the members whose unknown roles alone decide the verdict. Empty if no roles could make it yes."""
    outsiders = _find_outsiders(source, target, known)
    return set() if _ANYONE in outsiders or not outsiders.isdisjoint(known) else outsiders


def find_most_open(channels: Iterable[Audience], preferred: str) -> Audience | None:
    """Return the channel that the most people can see. Among equals, that is the one whose id is `preferred`."""
    return max(channels, key=lambda each: (each.openness, each.place.channel == preferred), default=None)


def _find_outsiders(source: Audience, target: Audience, known: KnownMembers) -> set[str]:
    """Return the members who may see the target and may be unable to read the source."""
    certain = {member for member, held in known.items() if held and _is_outside(source, target, member, held)}
    return certain | _compare(source, target).possible_outsiders.difference(known)


def _is_outside(source: Audience, target: Audience, member: str, held: Membership) -> bool:
    # A timeout ends, so it hides no place from a member.
    return target.may_be_visible_to(member, held.roles) and not source.allows_reading(
        member, held.roles, timed_out=held.timed_out
    )


def _compare(source: Audience, target: Audience) -> "_Comparison":
    if (found := target.comparisons.get(source)) is None:
        found = target.comparisons[source] = _Comparison(source, target)
    return found


class _Comparison:
    """What has been worked out about one source and one target. It refers to neither, so that it goes with either."""

    __slots__ = ("_roster_revision", "_roster_verdict", "possible_outsiders")

    def __init__(self, source: Audience, target: Audience) -> None:
        self.possible_outsiders = frozenset(_find_possible_outsiders(source, target))
        self._roster_revision: object = None
        self._roster_verdict = False

    def holds_for(self, roster: Roster, source: Audience, target: Audience) -> bool:
        """Whether all who see the target can read the source, of these members and a newcomer with no roles."""
        if self._roster_revision is not roster.revision:
            named = {each: roster.members[each] for each in _list_named(source, target) if each in roster.members}
            by_name = Counter(named.values())
            others = ((_ANYONE, held) for held, count in roster.counts.items() if count > by_name[held])
            people = chain([(_ANYONE, Membership(()))], named.items(), others)
            self._roster_verdict = not any(_is_outside(source, target, *person) for person in people)
            self._roster_revision = roster.revision
        return self._roster_verdict


def _list_named(source: Audience, target: Audience) -> set[str]:
    """List the members whose rights in either place do not follow from their roles alone."""
    return {*source.member_overwrites, *target.member_overwrites, *source.invited, *target.invited, source.owner} - {""}


def _find_possible_outsiders(source: Audience, target: Audience) -> Iterator[str]:
    """Yield the members who, with some set of roles, would see the target and be unable to read the source."""
    worst, verdicts = [Membership(roles) for roles in set(_worst_role_sets(source, target))], dict[object, bool]()
    for member in (_ANYONE, *_list_named(source, target) - {source.owner}):
        # A channel can name a thousand members, nearly all in the same way.
        profile = tuple((side.member_overwrites.get(member), member in side.invited) for side in (source, target))
        if profile not in verdicts:
            verdicts[profile] = any(_is_outside(source, target, member, held) for held in worst)
        if verdicts[profile]:
            yield member


def _worst_role_sets(source: Audience, target: Audience) -> Iterator[tuple[str, ...]]:
    """Yield the few sets of roles that need checking. If any set of roles opens the target and not the source, one of
    these few does.

    Someone lacks a permission in the source because their own overwrite denies it, a role's does, or no role grants
    it. They have one in the target because a role allows it or because none denies it. Each choice of causes rules some
    roles out. Holding all the others keeps those causes in force, so that one set stands for all the smaller ones.
    """
    ordinary = _list_distinct_roles(source, source.role_overwrites.keys() | target.role_overwrites.keys())
    lackable = _split_bits(source.read_permissions | (MANAGE_THREADS if source.is_private_thread else 0))
    undenied = (0, VIEW, MANAGE_THREADS, VIEW | MANAGE_THREADS) if target.is_private_thread else (0, VIEW)
    causes = [(0, False), *product(lackable, (False, True))]  # a member's own deny rules out no role
    for (lacking, ungranted), spared in product(causes, undenied):
        yield tuple(
            role
            for role in ordinary
            if not source.role_overwrites.get(role, _NONE).allow & lacking
            if not (ungranted and source.roles[role] & lacking)
            if not target.role_overwrites.get(role, _NONE).deny & spared
        )


def _list_distinct_roles(server: Audience, overwritten: Container[str]) -> list[str]:
    """List the roles that an ordinary person could hold. Of those with no overwrite, one stands for all its like."""
    distinct = {
        role if role in overwritten else granted & _DECIDING: role
        for role, granted in server.roles.items()
        if not (granted & ADMINISTRATOR or role in server.bot_roles or role == server.place.guild)
    }
    return list(distinct.values())


def _split_bits(permissions: int) -> list[int]:
    return [bit for bit in (VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS) if permissions & bit]
