"""Where a text that is not in a file comes closest to being there."""

import heapq
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import islice

from threadcrew.core.formatting import truncate

# Both texts are a model's to choose, so every step is bounded.
_LINES_SEARCHED = 200_000
_LINES_SHOWN = 30
_WIDTH = 300
_COMPARED = 600
_CANDIDATES = 8


def nearest(text: str, wanted: str) -> str:
    """The most similar lines, numbered as `read` shows them; nothing if none is similar."""
    lines = text.replace("\r\n", "\n").split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]
    sought = [line.strip()[:_WIDTH] for line in wanted.strip().split("\n", _LINES_SHOWN)[:_LINES_SHOWN]]
    bare, target = [line.strip()[:_WIDTH] for line in lines], "\n".join(sought)[:_COMPARED]

    def likeness(start: int) -> float:
        window = "\n".join(bare[start : start + len(sought)])[:_COMPARED]
        blocks = SequenceMatcher(None, target, window, autojunk=False).get_matching_blocks()
        # Runs of one or two characters often match by chance. Of two that hold as much, the shorter is nearer.
        matched = sum(block.size if block.size > 2 else block.size / 4 for block in blocks)
        return matched / (len(target) + len(window) / 100 + 1)

    score, start = max(((likeness(start), start) for start in set(_starts(bare, sought))), default=(0, 0))
    if score < 0.4:
        return ""
    shown = enumerate(lines[start : start + len(sought)], start + 1)
    return "\n".join(f"{number}\t{truncate(line, _WIDTH)}" for number, line in shown)


def _starts(lines: list[str], sought: list[str]) -> Iterator[int]:
    """Where most whole lines agree, and where most pieces of the longest line are."""
    places = {line: place for place, line in enumerate(sought) if line}
    votes: Counter[int] = Counter()
    for index, line in enumerate(lines):
        if line in places:
            votes[max(index - places[line], 0)] += len(line)
    yield from (start for start, _ in votes.most_common(_CANDIDATES))
    longest = max(sought, key=len)
    pieces = list(islice((longest[at : at + 3] for at in range(0, len(longest), len(longest) // 24 + 1)), 24))
    ranked = heapq.nlargest(_CANDIDATES, range(len(lines)), key=lambda at: sum(map(lines[at].__contains__, pieces)))
    yield from (max(index - sought.index(longest), 0) for index in ranked)
