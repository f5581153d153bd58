"""Limits how many processes run at once, and lets members take turns."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .workdir import SlotUser


class Slots:
    """A semaphore that is fair among members.

    The last free slot is kept for a member who holds none, so nobody can hold them all.
    """

    def __init__(self, capacity: int) -> None:
        self.free = capacity
        self._held: Counter[str] = Counter()
        self._queues: dict[str, list[asyncio.Event]] = {}  # whoever was served last stands last

    @property
    def is_open_to_all(self) -> bool:
        """Whether a command would start at once, whoever's it is."""
        return self.free > bool(self._held)

    @asynccontextmanager
    async def acquire(self, asker: SlotUser) -> AsyncIterator[None]:
        """Hold a slot for the length of the block, waiting for one if need be."""
        member, turn = asker.member, asyncio.Event()
        self._queues.setdefault(member, []).append(turn)
        try:
            self._grant_slots()
            if not turn.is_set():
                asker.show_waiting(True)
                try:
                    await turn.wait()
                finally:
                    asker.show_waiting(False)
            yield
        finally:
            if turn.is_set():
                self.free += 1
                self._held -= Counter([member])
            else:
                self._queues[member].remove(turn)
                if not self._queues[member]:
                    del self._queues[member]
            self._grant_slots()

    def _grant_slots(self) -> None:
        while self.free and self._queues:
            member = min(self._queues, key=self._held.__getitem__)
            if self.free == 1 and self._held[member]:
                return
            turn, *rest = self._queues.pop(member)
            if rest:
                self._queues[member] = rest
            self.free -= 1
            self._held[member] += 1
            turn.set()
