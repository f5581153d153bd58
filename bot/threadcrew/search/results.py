"""What a search gives: as many distinct passages as fit, each under its source."""

from collections.abc import Iterable
from dataclasses import dataclass

RESULT_BYTES = 8000
MAX_RESULTS = 30
INCOMPLETE = "The documents are still being indexed, so this search is incomplete. Try again in a minute."
_NOTHING = "Nothing matches any of these words."
_ALIKE = 0.8  # the share of their words that two passages have in common


@dataclass(frozen=True)
class Hit:
    path: str
    first: int  # line
    last: int
    heading: str
    url: str
    text: str

    def __str__(self) -> str:
        source = " | ".join(filter(None, (f"{self.path}:{self.first}-{self.last}", self.heading, self.url)))
        return f"[{source}]\n{self.text}"


@dataclass(frozen=True)
class Found:
    hits: list[Hit]
    complete: bool = True

    def shown(self, before: Iterable[str] = ()) -> str:
        parts = [*before, *map(str, self.hits)] or [_NOTHING]
        return "\n\n".join(parts if self.complete else [INCOMPLETE, *parts])


def result_bytes(max_text_bytes: int) -> int:
    """The size of a search's result, for a model that can be shown so much of one text."""
    return min(RESULT_BYTES, max_text_bytes // 2)


def chosen(hits: Iterable[Hit], count: int | None, room: int = RESULT_BYTES) -> list[Hit]:
    """The best `count`, or else what fits in `room` bytes. Near copies, as in versioned docs, come last."""
    distinct: list[tuple[Hit, set[str]]] = []
    alike, seen = [], set()
    for hit in hits:
        words = hit.text.split()
        if not words or (same := " ".join(words)) in seen:
            continue
        seen.add(same)
        own = set(words)
        if any(len(own & other) > _ALIKE * len(own | other) for _, other in distinct):
            alike.append(hit)
        else:
            distinct.append((hit, own))
        if len(distinct) == MAX_RESULTS:
            break
    ordered = [*(hit for hit, _ in distinct), *alike][: count or MAX_RESULTS]
    if count:
        return ordered
    room -= len(INCOMPLETE)
    fitting = []
    for hit in ordered:
        if (size := len(str(hit).encode()) + 2) <= room:
            fitting.append(hit)
            room -= size
    return fitting
