"""Cuts a document into passages, at its headings and paragraphs. Joined again, they are the document."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from threadcrew.core.formatting import to_one_line

PASSAGE_BYTES = 800
_LONGEST_LINE = 4000  # in characters; a longer one is broken, so that reading by lines can reach all of it
_HASHES = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_PART = re.compile(r"\[((?:Page|Slide) \d+|Sheet [^\]]+)\]\n")  # as the reader of PDFs and Office files marks them
_UNDERLINE = re.compile(r"([=~^\"*+#-])\1{2,}\s*")
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,}(?!~*\s*$))")
_FRONT_MATTER = re.compile(r"---\n(?:.*\n){0,30}?title:[ \t]*[\"']?(.*?)[\"']?\n")
_DECORATION = re.compile(r"<[^<>]*>|\{#[^{}]*\}|(?<=\])\([^()]*\)|[\\\[\]¶]|\s#+\s*$")
_BREAKS = (re.compile(r".*(?:[.!?]\s|[。！？])", re.S), re.compile(r".*\s", re.S))


@dataclass(frozen=True)
class Passage:
    line: int  # where it starts, from 1
    heading: str  # with the headings above it
    text: str


def passages(text: str) -> Iterator[Passage]:
    line = 1
    for heading, section in _sections(text):
        for piece in _pieces(section):
            yield Passage(line, heading, piece)
            line += piece.count("\n")


def _sections(text: str) -> Iterator[tuple[str, str]]:
    lines = [
        f"{line[start : start + _LONGEST_LINE]}\n"
        for line in text.removesuffix("\n").split("\n")
        for start in range(0, len(line) or 1, _LONGEST_LINE)
    ]
    trail = {0: front[1]} if (front := _FRONT_MATTER.match(text)) else {}
    start = body = 0
    for number, size, level, title in _headings(lines):
        if "".join(lines[body:number]).strip("\n =-~#*"):  # a heading with nothing under it stays with the next
            yield _joined(trail), "".join(lines[start:number])
            start = number
        trail = {above: name for above, name in trail.items() if above < level} | {level: title}
        body = number + size
    yield _joined(trail), "".join(lines[start:])


def _headings(lines: list[str]) -> Iterator[tuple[int, int, int, str]]:
    """Markdown's and reStructuredText's: the line of each, how many lines it takes, its level and its title."""
    fence = ""
    underlines: list[str] = []  # their levels are the order in which they first appear
    for number, line in enumerate(lines):
        above = lines[number - 1] if number else ""
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opened := _FENCE.match(line):
            fence = opened[1]
        elif part := _PART.fullmatch(line):
            yield number, 1, 0, part[1]
        elif hashes := _HASHES.match(line):
            yield number, 1, len(hashes[1]), hashes[2]
        elif _UNDERLINE.fullmatch(line) and above[:1].strip() and not _HASHES.match(above):
            before = lines[number - 2] if number > 1 else ""
            if not before.strip() or (before == line and len(line) >= len(above)):
                underlines += [] if line[0] in underlines else [line[0]]
                yield number - 1, 2, underlines.index(line[0]) + 1, above


def _joined(trail: dict[int, str]) -> str:
    titles = (to_one_line(_DECORATION.sub("", title[:400]), 80) for title in trail.values())
    return " > ".join(dict.fromkeys(filter(None, titles)))


def _pieces(section: str) -> Iterator[str]:
    start = 0
    while start < len(section):
        window = section[start : start + PASSAGE_BYTES].encode()[:PASSAGE_BYTES].decode(errors="ignore")
        if start + len(window) < len(section):
            window = window[: _best_end(window)]
        yield window
        start += len(window)


def _best_end(window: str) -> int:
    """After a paragraph, else a line, a sentence or a word, so long as that leaves a passage of some size."""
    least = len(window) // 3
    for mark in ("\n\n", "\n"):
        if (found := window.rfind(mark, least)) >= 0:
            return found + len(mark)
    return next((match.end() for pattern in _BREAKS if (match := pattern.match(window, least))), len(window))
