"""The audience rule: whether words from one place may be shown in another.

Discord lists a server's members only to bots with a privileged intent, and tomorrow's members to nobody. So the rule
speaks of every set of roles that someone could hold, and of the few people whom a place names.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

from threadcrew.config.sections.discord import Account

from . import access
from .people import NOBODY, Member, Place, PlaceKind

ADMINISTRATOR, VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS = 1 << 3, 1 << 10, 1 << 16, 1 << 20, 1 << 34
SEND, SEND_IN_THREADS = 1 << 11, 1 << 38
_ALL = -1
_ANYONE = ""  # stands for all whom neither place names

Roles = Mapping[str, Collection[str] | None]
"""The roles that members are known to hold. None for someone who has left."""


@dataclass(frozen=True, slots=True)
class Overwrite:
    allow: int = 0
    deny: int = 0

    def over(self, granted: int) -> int:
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
    def private(self) -> bool:
        return self.place.kind is PlaceKind.PRIVATE_THREAD

    @property
    def to_read(self) -> int:
        return VIEW | READ_HISTORY | (CONNECT if self.voice else 0)

    def lets_read(self, member: str, roles: Collection[str]) -> bool:
        """Surely, and its history too."""
        return self._grants(self.to_read, member, roles, invited=member in self.invited)

    def may_show_to(self, member: str, roles: Collection[str]) -> bool:
        return self._grants(VIEW, member, roles, invited=member in self.invited or not self.all_invited_known)

    def lets_write(self, member: Member) -> bool:
        needed = SEND_IN_THREADS if self.place.parent else SEND
        return not member.timed_out and self._grants(needed, member.id, member.roles, invited=True)

    def _grants(self, needed: int, member: str, roles: Collection[str], *, invited: bool) -> bool:
        needed |= MANAGE_THREADS if self.private and not invited else 0
        return self._permissions(member, roles) & needed == needed

    def _permissions(self, member: str, roles: Collection[str]) -> int:
        everyone = self.place.guild
        granted, allow, deny = self.roles.get(everyone, 0), 0, 0
        for role in roles:
            if role != everyone:
                overwrite = self.role_overwrites.get(role, _NONE)
                granted, allow, deny = granted | self.roles.get(role, 0), allow | overwrite.allow, deny | overwrite.deny
        if granted & ADMINISTRATOR or (member and member == self.owner):
            return _ALL
        granted = Overwrite(allow, deny).over(self.role_overwrites.get(everyone, _NONE).over(granted))
        return self.member_overwrites.get(member, _NONE).over(granted)


def may_cross(account: Account, source: Audience, target: Audience, asker: Member, known: Roles) -> bool:
    """Whether words from `source` may enter a run in `target`. `asker` has the roles of the source's server."""
    there, here = source.place, target.place
    if access.grant(account, there, asker) is None:
        return False
    if there.kind is PlaceKind.DM:
        return there.channel == here.channel
    if asker.id != NOBODY and not source.lets_read(asker.id, asker.roles):
        return False
    if there.channel == here.channel:
        return True
    if source.age_restricted and not target.age_restricted:
        return False  # in a DM too, since Discord does not tell a member's age
    if here.kind is PlaceKind.DM:
        return True
    return is_as_open(source, target, known)


def is_as_open(source: Audience, target: Audience, known: Roles) -> bool:
    """Whether everyone who can see `target` can read `source`."""
    return source.place.guild == target.place.guild and not any(True for _ in _outsiders(source, target, known))


def worth_asking(source: Audience, target: Audience, known: Roles) -> set[str]:
    """The members whose roles alone stand between these places. Empty if no answer could open the way."""
    outsiders = set(_outsiders(source, target, known))
    return set() if _ANYONE in outsiders or not outsiders.isdisjoint(known) else outsiders


def _outsiders(source: Audience, target: Audience, known: Roles) -> Iterator[str]:
    """Those who may see the target and not be able to read the source."""
    worst, verdicts = set(_worst_role_sets(source, target)), dict[object, bool]()

    def is_outside(member: str, role_sets: Iterable[Collection[str]]) -> bool:
        return any(target.may_show_to(member, roles) and not source.lets_read(member, roles) for roles in role_sets)

    named = {*source.member_overwrites, *target.member_overwrites, *target.invited} - {source.owner}
    for member in (_ANYONE, *named):
        if member in known:
            outside = (roles := known[member]) is not None and is_outside(member, [roles])
        else:
            # A channel can name a thousand members, nearly all in the same way.
            standing = tuple((side.member_overwrites.get(member), member in side.invited) for side in (source, target))
            if standing not in verdicts:
                verdicts[standing] = is_outside(member, worst)
            outside = verdicts[standing]
        if outside:
            yield member


def _worst_role_sets(source: Audience, target: Audience) -> Iterator[frozenset[str]]:
    """If any set of roles opens the target and not the source, one of these few does.

    Someone lacks a permission in the source because it is denied or because no role grants it, and has one in the
    target because a role allows it or because none denies it. Each choice of causes rules some roles out. Holding all
    the others keeps those causes in force, so that one set stands for all the smaller ones.
    """
    ordinary = [role for role, granted in source.roles.items() if not granted & ADMINISTRATOR]
    lackable = _bits(source.to_read | (MANAGE_THREADS if source.private else 0))
    undenied = (0, VIEW, MANAGE_THREADS, VIEW | MANAGE_THREADS) if target.private else (0, VIEW)
    for lacking, ungranted, spared in product(lackable, (False, True), undenied):
        yield frozenset(
            role
            for role in ordinary
            if not source.role_overwrites.get(role, _NONE).allow & lacking
            if not (ungranted and source.roles[role] & lacking)
            if not target.role_overwrites.get(role, _NONE).deny & spared
        )


def _bits(permissions: int) -> list[int]:
    return [bit for bit in (VIEW, READ_HISTORY, CONNECT, MANAGE_THREADS) if permissions & bit]
