"""Bounds what a turn in a shared channel carries of the past, so that nobody pays for another's flood.

Nothing here changes what is stored. Sizes are estimated tokens.
"""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from threadcrew.core.chat.people import AUTOMATION_ID
from threadcrew.core.llm.compaction import shorten_messages, shorten_text
from threadcrew.core.llm.parts import Part
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Message, estimate_text_tokens, estimate_tokens
from threadcrew.core.records import TranscriptEntry
from threadcrew.core.sources import Sources

from .shares import divide

PAST_TOKENS = 8000  # 28 KB, which leaves the tags around it room in 32
_LEAST_TOKENS = 100  # less of a message would say nothing
_AUTOMATED_RESULT = "[A webhook's or job's result. It is in the channel, and in that run's log.]"


def allot(sizes: Sequence[tuple[str, int]], room: int) -> list[int]:
    """Return how much is kept of each piece, given with its member and oldest first.

    The newest are kept first. While others want room, a member gets an even share of it, but at least a third.
    """
    wanted: Counter[str] = Counter()
    for member, size in sizes:
        wanted[member] += size
    left = {member: max(share, room // 3) for member, share in divide(room, wanted).items()}
    kept = []
    for member, size in reversed(sizes):
        taken = min(size, left[member], room)
        taken = taken if taken == size or taken >= _LEAST_TOKENS else 0
        left[member], room = left[member] - taken if taken == size else 0, room - taken
        kept.append(taken)
    return kept[::-1]


def drop_request(entry: TranscriptEntry, request_ids: Container[str]) -> TranscriptEntry | None:
    """Return a refused turn's entry without its request, or None if it brought nothing else from the channel."""
    parts = tuple(part for part in entry.parts if not any(source.id in request_ids for source in part.sources))
    return replace(entry, parts=parts) if any(part.sources or part.reach == "place" for part in parts) else None


def name_others_files(
    entry: TranscriptEntry, asker: str, run: str, paths: Mapping[Sources, str], room: int
) -> TranscriptEntry:
    """Return the entry with names in place of other members' files and webhooks' results.

    What the request of this `run` replies to or links to stays whole, and so does a file posted just before it, if that
    fits in `room`. `paths` are where the files are saved.
    """

    if {source.member for part in entry.parts for source in part.sources} <= {asker}:
        return entry

    def is_others(part: Part) -> bool:
        pointed_out = entry.run == run and any(source.kind in ("request", "quote") for source in part.sources)
        return part.is_shared and not pointed_out and any(source.member != asker for source in part.sources)

    files = {part.sources for part in entry.parts if is_others(part) and any(source.file for source in part.sources)}
    if entry.run == run and sum(_measure(part) for part in entry.parts if part.sources in files) <= room:
        files = set()
    parts, named = [], set[Sources]()
    for part in entry.parts:
        if part.sources not in files:
            automated = any(source.kind == "answer" and source.member == AUTOMATION_ID for source in part.sources)
            parts.append(replace(part, text=_AUTOMATED_RESULT) if automated and is_others(part) else part)
        elif part.is_shared and part.sources not in named:
            named.add(part.sources)
            where = f"Saved as {path}: read it if you need it." if (path := paths.get(part.sources)) else "Not saved."
            parts.append(Part(wrap_in_tag("file", where), part.sources, reach=part.reach))
    return replace(entry, parts=tuple(parts))


def trim_chat(entry: TranscriptEntry, room: int) -> TranscriptEntry:
    """Return the entry with no more than `room` of the chat and the results that came before its request."""
    sizes = {
        position: (part.sources[0].member, _measure(part))
        for position, part in enumerate(entry.parts)
        if _is_chat(part)
    }
    if sum(size for _, size in sizes.values()) <= room:
        return entry
    kept, parts = dict(zip(sizes, allot(list(sizes.values()), room), strict=True)), []
    for position, part in enumerate(entry.parts):
        if position not in kept or kept[position] == sizes[position][1]:
            parts.append(part)
        elif kept[position]:
            parts.append(
                replace(part, text=shorten_text(part.text, kept[position] - estimate_text_tokens(part.before)))
            )
    return replace(entry, parts=tuple(parts))


def measure_chat(entries: Iterable[TranscriptEntry]) -> int:
    """Measure the chat, with its files, that came before the requests in these entries."""
    parts = (part for entry in entries if entry.message.role == "user" for part in entry.parts)
    return sum(_measure(part) for part in parts if part.reach in ("channel", "turn") and _is_overheard(part))


def trim_turns(shown: Sequence[tuple[TranscriptEntry, Message]], run: str, room: int) -> list[Message]:
    """Return all the messages of this `run`, and as much of the earlier turns as fits in `room`.

    A change makes the provider's cache forget all after it, so whenever the room runs out a third of it is cleared. The
    choice follows from the transcript alone, so the next turn repeats it.
    """
    turns: dict[tuple[str | None, str], dict[int, Message]] = {}
    for position, (entry, message) in enumerate(shown):
        if entry.run != run:
            turns.setdefault((entry.run, entry.origin.member), {})[position] = message
    kept: dict[tuple[str | None, str], int] = {}
    for turn, messages in turns.items():
        kept[turn] = estimate_tokens(messages.values())
        if sum(kept.values()) > room:
            allotted = allot([(member, size) for (_, member), size in kept.items()], room * 2 // 3)
            kept = {each: size for each, size in zip(kept, allotted, strict=True) if size}
    fitted = {position: message for position, (entry, message) in enumerate(shown) if entry.run == run}
    for turn, size in kept.items():
        fitted |= _shorten_turn(turns[turn], size)
    return [fitted[position] for position in sorted(fitted)]


def _shorten_turn(messages: dict[int, Message], room: int) -> dict[int, Message]:
    """Fit a turn in `room`. Its steps and images go first, and then the middles of its texts."""
    if estimate_tokens(messages.values()) <= room:
        return messages
    said = {
        at: Message(each.role, each.text) for at, each in messages.items() if each.role != "tool" and not each.calls
    }
    shortened = shorten_messages(list(said.values()), room)
    return dict(zip(said, shortened, strict=True)) if estimate_tokens(shortened) <= room else {}


def _is_overheard(part: Part) -> bool:
    return bool(part.sources) and all(source.kind in ("message", "answer") for source in part.sources)


def _is_chat(part: Part) -> bool:
    return _is_overheard(part) and part.reach == "channel" and not part.sources[0].file


def _measure(part: Part) -> int:
    return estimate_tokens([Message("user", part.before + part.text + part.after, part.images)])
