"""The one rule for slots, money, disk and all else that is shared: it is never all one party's.

A party is whoever competes for it: a member, a webhook, a server. The last part is kept for others, and what is short
is taken from whoever holds most.
"""

from collections.abc import Mapping
from typing import TypeVar

Party = TypeVar("Party")

KEPT_FRACTION = 0.1
_MIN_SLOTS_TO_KEEP_ONE = 4


def get_open_part(capacity: float) -> float:
    """Return how much of an amount is open to anyone. The last tenth is kept."""
    return capacity * (1 - KEPT_FRACTION)


def may_take(amount: float, *, capacity: float, used: float, held: float) -> bool:
    """Whether a party that has `held` of what is `used` may take more.

    The kept part is only for those who hold little: up to half of it each.
    """
    kept = capacity * KEPT_FRACTION
    return used + amount <= capacity - (kept if held + amount > kept / 2 else 0)


def count_kept_from(held: float, *, capacity: float, used: float) -> float:
    """Return how much a party must leave. The last tenth is for those who hold less than a tenth, or nothing yet."""
    kept = capacity * KEPT_FRACTION
    return min(kept, max(0, capacity - used - (kept - held))) if held else 0


def may_take_slot(*, capacity: int, used: int, held: int, kept: int = 1) -> bool:
    """Whether a party that has `held` of the `used` slots may take another.

    Of four or more, the last `kept` are for a party that holds none.
    """
    return used < capacity - (kept if held and capacity >= _MIN_SLOTS_TO_KEEP_ONE else 0)


def rank_holders(held: Mapping[Party, float]) -> list[Party]:
    """List the parties in the order in which they give way: whoever holds most comes first."""
    return sorted(held, key=held.__getitem__, reverse=True)


def divide(capacity: int, wanted: Mapping[Party, int]) -> dict[Party, int]:
    """Divide an amount evenly. What one party does not want goes to the others."""
    shares: dict[Party, int] = {}
    for party in reversed(rank_holders(wanted)):
        shares[party] = min(wanted[party], capacity // (len(wanted) - len(shares)))
        capacity -= shares[party]
    return shares
