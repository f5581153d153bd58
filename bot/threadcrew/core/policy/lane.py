"""A number of slots, and a queue for them that no member, webhook or server can keep to itself."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import shares

_KEPT_SLOTS = 2  # one for a member, and one for a server
_SAFE_SHARE = 1 / 8  # of the slots: never taken back, as that wastes a model call, and ordinary members hold so many


class Holder(NamedTuple):
    """Whom a slot counts for."""

    party: str  # see `Member.party`
    guild: str = ""


class Lane:
    """Gives each free slot to the server, and then the party, that holds fewest. Equals take turns.

    Where several servers are served, the last two slots are kept for parties that hold none, and no server gets both.
    """

    def __init__(self, capacity: int, list_servers: Callable[[], Iterable[str]] = tuple) -> None:
        self.capacity = capacity  # if it is lowered, those who have a slot keep it
        self._list_servers = list_servers
        self._by_party: Counter[str] = Counter()
        self._by_server: Counter[str] = Counter()
        self._queues: dict[Holder, dict[str, None]] = {}  # dicts keep order and remove in constant time
        self._in_kept_slots: set[Holder] = set()
        self._last_served: Holder | None = None

    def __bool__(self) -> bool:
        """Whether anything is queued."""
        return bool(self._queues)

    def join(self, holder: Holder, ticket: str, *, first: bool = False) -> None:
        """Queue a ticket behind the holder's others, or ahead of them."""
        if first:
            self._queues[holder] = {ticket: None} | self._queues.get(holder, {})
        else:
            self._queues.setdefault(holder, {})[ticket] = None

    def leave(self, holder: Holder, ticket: str) -> None:
        """Take a ticket out of the queue, if it is there."""
        queue = self._queues.get(holder, {})
        queue.pop(ticket, None)
        if not queue:
            self._queues.pop(holder, None)

    def take_next(self) -> str | None:
        """Give a slot to the next ticket that may have one, and return it. `release` gives the slot back."""
        used = self._by_server.total()
        if used >= self.capacity or not self._queues:
            return None
        self._rotate()
        servers = self._list_some_servers() if used >= self.capacity - _KEPT_SLOTS else set()
        allowed = (holder for holder in self._queues if self._may_take(holder, used, servers))
        holder = min(allowed, key=lambda it: (self._by_server[it.guild], self._by_party[it.party]), default=None)
        if holder is None:
            return None
        ticket = next(iter(self._queues[holder]))
        self.leave(holder, ticket)
        self._by_party[holder.party] += 1
        self._by_server[holder.guild] += 1
        if len(servers) > 1:
            self._in_kept_slots.add(holder)
        self._last_served = holder
        return ticket

    def release(self, holder: Holder) -> None:
        for counts, key in ((self._by_party, holder.party), (self._by_server, holder.guild)):
            counts[key] -= 1
            if counts[key] <= 0:
                del counts[key]
        self._in_kept_slots.discard(holder)

    def is_kept_from(self, holder: Holder) -> bool:
        """Whether the party holds slots already, and may not have another now."""
        used = self._by_server.total()
        return bool(self._by_party[holder.party]) and not self._may_take(holder, used, self._list_some_servers())

    def find_who_gives_way(self) -> str | None:
        """Return the party with most slots, if it has more than its share, and a party that has none is queued."""
        if self._by_party and not all(self._by_party[holder.party] for holder in self._queues):
            most = shares.rank_holders(self._by_party)[0]
            return most if self._by_party[most] > max(1, self.capacity * _SAFE_SHARE) else None
        return None

    def position(self, holder: Holder, ticket: str) -> int:
        """Return the ticket's place in the queue, counted from 1, if all take turns and nobody else joins."""
        rounds = list(self._queues[holder]).index(ticket)
        holders = sorted(self._queues, key=lambda other: other == self._last_served)
        place = holders.index(holder)
        return 1 + sum(min(len(self._queues[other]), rounds + (index < place)) for index, other in enumerate(holders))

    def _may_take(self, holder: Holder, used: int, servers: set[str]) -> bool:
        if self._by_party[holder.party]:
            kept = _KEPT_SLOTS if len(servers) > 1 else 1
        elif len(servers) > 1 and self._by_server[holder.guild]:
            # A raid always has another account that holds none.
            has_kept_slot = any(other.guild == holder.guild for other in self._in_kept_slots)
            kept = int(has_kept_slot or not servers <= self._by_server.keys())
        else:
            kept = 0
        return shares.may_take_slot(capacity=self.capacity, used=used, held=kept, kept=kept)

    def _list_some_servers(self) -> set[str]:
        """List enough of the servers to tell whether there are several, and whether one holds no slot."""
        seen: set[str] = set()
        for guild in self._list_servers():
            seen.add(guild)
            if len(seen) > 1 and not seen <= self._by_server.keys():
                break
        return seen

    def _rotate(self) -> None:
        # Done only now, so that whoever has arrived since goes ahead of the one served last.
        if self._last_served in self._queues:
            self._queues[self._last_served] = self._queues.pop(self._last_served)
