"""The pieces that a stored message is made of, each with the sources of its words."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Literal

from threadcrew.core.immutable import immutable
from threadcrew.core.sources import BOT, Selection, Source, Sources

from .prompt_tags import escape_tags, format_opening_tag
from .transcript import Image

# Who is shown a part again: nobody after its own turn, the same asker, or all who ask in the channel. `place` is as
# `channel`, and outlasts a compaction.
Reach = Literal["turn", "asker", "channel", "place"]
DELETED, EDITED = "[deleted]", "[edited]"


@immutable()
class Part:
    """A piece of a message. It goes when any of its sources does, and is shown only where all of them may be."""

    text: str
    sources: Sources
    before: str = ""  # a frame, such as its author's name, which goes with it and which an edit keeps
    after: str = ""
    end: str = "\n\n"  # what separates it from the next
    reach: Reach = "asker"
    verbatim: bool = False  # `text` is a message's, so an edit replaces it
    images: tuple[Image, ...] = ()

    @property
    def is_shared(self) -> bool:
        return self.reach in ("channel", "place")

    def to_mark(self, text: str) -> "Part":
        """Return the bot's note that stands in its place. A part with no text, such as an image, needs none."""
        return Part(text if self.text or self.before else "", BOT, end=self.end, reach=self.reach)


Parts = tuple[Part, ...]


def join_parts(parts: Sequence[Part]) -> str:
    """Return the text of all the parts. It asks nobody's rights: `engine.policy.views` does."""
    pieces = [
        piece for part in parts if part.text or part.before for piece in (part.before, part.text, part.after, part.end)
    ]
    return "".join(pieces[:-1])


def list_sources(parts: Iterable[Part]) -> list[Source]:
    return [source for part in parts for source in part.sources]


def make_tagged_part(
    tag: str, text: str, sources: Sources, *, reach: Reach = "asker", verbatim: bool = False, **attributes: object
) -> Part:
    """Return a part whose frame is a `<crew:tag>` element."""
    before, after = f"{format_opening_tag(tag, **attributes)}\n", f"\n</crew:{tag}>"
    return Part(escape_tags(text), sources, before, after, reach=reach, verbatim=verbatim)


def wrap_parts(tag: str, lines: Iterable[Part], reach: Reach = "asker", **attributes: object) -> list[Part]:
    """Put parts in a `<crew:tag>` element, one on each line. Their text must be escaped already."""
    opening = Part(format_opening_tag(tag, **attributes), BOT, end="\n", reach=reach)
    return [
        opening,
        *(replace(line, end="\n", reach=reach) for line in lines),
        Part(f"</crew:{tag}>", BOT, reach=reach),
    ]


def indent_lines(text: str) -> str:
    """Indent a message's further lines, so that none can pass for another person's message."""
    return "\n  ".join(text.splitlines())


def erase_parts(parts: Iterable[Part], selection: Selection) -> Parts:
    """Return the parts with a mark, or for an edit the new text, in place of those that are selected."""

    def erase(part: Part) -> Part:
        if (text := selection.new_text) is None or not part.verbatim:
            return part.to_mark(DELETED if text is None else EDITED)
        if (kind := part.sources[0].kind) == "request":
            text = selection.new_task
        return replace(part, text=escape_tags(indent_lines(text) if kind == "message" else text))

    return tuple(erase(part) if selection.matches_any(part.sources) else part for part in parts)
