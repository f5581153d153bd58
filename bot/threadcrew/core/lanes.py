"""A number of slots, and a queue for them in which members take turns."""


class Lane:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # if it is lowered, those who have a slot keep it
        self._taken = 0
        self._queues: dict[str, dict[str, None]] = {}  # dicts keep order and remove in constant time
        self._last_served = ""

    def __bool__(self) -> bool:
        """Whether anything is queued."""
        return bool(self._queues)

    def join(self, member: str, ticket: str) -> None:
        self._queues.setdefault(member, {})[ticket] = None

    def leave(self, member: str, ticket: str) -> None:
        queue = self._queues[member]
        del queue[ticket]
        if not queue:
            del self._queues[member]

    def take(self) -> str | None:
        """The ticket that gets a slot now, if one is free. `release` gives the slot back."""
        if self._taken >= self.capacity or not self._queues:
            return None
        self._rotate()
        member, queue = next(iter(self._queues.items()))
        ticket = next(iter(queue))
        self.leave(member, ticket)
        self._taken, self._last_served = self._taken + 1, member
        return ticket

    def release(self) -> None:
        self._taken -= 1

    def position(self, member: str, ticket: str) -> int:
        """Counted from 1, if nobody else joins."""
        rounds = list(self._queues[member]).index(ticket)
        members = sorted(self._queues, key=lambda other: other == self._last_served)
        place = members.index(member)
        return 1 + sum(min(len(self._queues[other]), rounds + (index < place)) for index, other in enumerate(members))

    def _rotate(self) -> None:
        # Done only now, so that whoever has arrived since goes ahead of the member served last.
        if self._last_served in self._queues:
            self._queues[self._last_served] = self._queues.pop(self._last_served)
