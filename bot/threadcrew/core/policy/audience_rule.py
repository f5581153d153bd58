"""The audience rule: whether words from one place may be shown in another.

Discord lists a server's members only to bots with a privileged intent, and tomorrow's members to nobody. So the rule
speaks of every set of roles that someone could hold, and of the few people whom a place names.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind

from . import access

ADMINISTRATOR, VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS = 1 << 3, 1 << 10, 1 << 16, 1 << 20, 1 << 34
SEND, SEND_IN_THREADS = 1 << 11, 1 << 38
_ALL = -1
_ANYONE = ""  # stands for all whom neither place names

Roles = Mapping[str, Collection[str] | None]
"""The roles that members are known to hold. None for someone who has left."""


@dataclass(frozen=True, slots=True)
class Overwrite:
    """The permission bits that a channel allows and denies to one role or member."""

    allow: int = 0
    deny: int = 0

    def apply_to(self, granted: int) -> int:
        return granted & ~self.deny | self.allow


_NONE = Overwrite()


@dataclass(frozen=True, slots=True, kw_only=True)
class Audience:
    """What decides who sees a place. A thread has its channel's overwrites, and @everyone has its server's id."""

    place: Place
    owner: str = ""  # of the server
    roles: Mapping[str, int] = field(default_factory=dict)
    role_overwrites: Mapping[str, Overwrite] = field(default_factory=dict)
    member_overwrites: Mapping[str, Overwrite] = field(default_factory=dict)
    age_restricted: bool = False
    voice: bool = False  # its chat takes Connect
    invited: frozenset[str] = frozenset()  # those known to be in a private thread
    all_invited_known: bool = False

    @property
    def is_private_thread(self) -> bool:
        return self.place.kind is PlaceKind.PRIVATE_THREAD

    @property
    def read_permissions(self) -> int:
        return VIEW | READ_HISTORY | (CONNECT if self.voice else 0)

    def allows_reading(self, member: str, roles: Collection[str]) -> bool:
        """Whether the member can certainly read the place, including its history."""
        return self._has_permissions(self.read_permissions, member, roles, invited=member in self.invited)

    def may_be_visible_to(self, member: str, roles: Collection[str]) -> bool:
        """Whether the member might see the place. Unknown membership of a private thread counts as yes."""
        return self._has_permissions(VIEW, member, roles, invited=member in self.invited or not self.all_invited_known)

    def allows_writing(self, member: Member) -> bool:
        needed = SEND_IN_THREADS if self.place.parent else SEND
        return not member.timed_out and self._has_permissions(needed, member.id, member.roles, invited=True)

    def _has_permissions(self, needed: int, member: str, roles: Collection[str], *, invited: bool) -> bool:
        needed |= MANAGE_THREADS if self.is_private_thread and not invited else 0
        return self._compute_permissions(member, roles) & needed == needed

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


def may_show(account: Account, source: Audience, target: Audience, asker: Member, known: Roles) -> bool:
    """Whether words from `source` may enter a run in `target`. `asker` has the roles of the source's server."""
    there, here = source.place, target.place
    if access.find_grant(account, there, asker) is None:
        return False
    if there.kind is PlaceKind.DM:
        return there.channel == here.channel
    if asker.id != AUTOMATION_ID and not source.allows_reading(asker.id, asker.roles):
        return False
    if there.channel == here.channel:
        return True
    if source.age_restricted and not target.age_restricted:
        return False  # in a DM too, since Discord does not tell a member's age
    if here.kind is PlaceKind.DM:
        return True
    return is_at_least_as_public(source, target, known)


def is_at_least_as_public(source: Audience, target: Audience, known: Roles) -> bool:
    """Whether everyone who can see `target` can read `source`."""
    return source.place.guild == target.place.guild and not any(True for _ in _find_outsiders(source, target, known))


def find_deciding_members(source: Audience, target: Audience, known: Roles) -> set[str]:
    """Return the members whose unknown roles alone decide the verdict. Empty if no roles could make it yes."""
    outsiders = set(_find_outsiders(source, target, known))
    return set() if _ANYONE in outsiders or not outsiders.isdisjoint(known) else outsiders


def _find_outsiders(source: Audience, target: Audience, known: Roles) -> Iterator[str]:
    """Yield the members who may see the target and may be unable to read the source."""
    worst, verdicts = set(_worst_role_sets(source, target)), dict[object, bool]()

    def is_outside(member: str, role_sets: Iterable[Collection[str]]) -> bool:
        return any(
            target.may_be_visible_to(member, roles) and not source.allows_reading(member, roles) for roles in role_sets
        )

    named = {*source.member_overwrites, *target.member_overwrites, *target.invited} - {source.owner}
    for member in (_ANYONE, *named):
        if member in known:
            outside = (roles := known[member]) is not None and is_outside(member, [roles])
        else:
            # A channel can name a thousand members, nearly all in the same way.
            profile = tuple((side.member_overwrites.get(member), member in side.invited) for side in (source, target))
            if profile not in verdicts:
                verdicts[profile] = is_outside(member, worst)
            outside = verdicts[profile]
        if outside:
            yield member


def _worst_role_sets(source: Audience, target: Audience) -> Iterator[frozenset[str]]:
    """Yield the few sets of roles that need checking. If any set of roles opens the target and not the source, one of
    these few does.

    Someone lacks a permission in the source because it is denied or because no role grants it, and has one in the
    target because a role allows it or because none denies it. Each choice of causes rules some roles out. Holding all
    the others keeps those causes in force, so that one set stands for all the smaller ones.
    """
    ordinary = [role for role, granted in source.roles.items() if not granted & ADMINISTRATOR]
    lackable = _split_bits(source.read_permissions | (MANAGE_THREADS if source.is_private_thread else 0))
    undenied = (0, VIEW, MANAGE_THREADS, VIEW | MANAGE_THREADS) if target.is_private_thread else (0, VIEW)
    for lacking, ungranted, spared in product(lackable, (False, True), undenied):
        yield frozenset(
            role
            for role in ordinary
            if not source.role_overwrites.get(role, _NONE).allow & lacking
            if not (ungranted and source.roles[role] & lacking)
            if not target.role_overwrites.get(role, _NONE).deny & spared
        )


def _split_bits(permissions: int) -> list[int]:
    return [bit for bit in (VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS) if permissions & bit]
