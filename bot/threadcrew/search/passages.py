"""Cuts a document into passages, and reads its title and front matter."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from threadcrew.core.formatting import to_one_line

PASSAGE_BYTES = 800
MAX_PASSAGE_BYTES = 2 * PASSAGE_BYTES  # to finish a code block
_TITLE_WITHIN = 4000  # characters
_MAX_LINE_CHARACTERS = 4000  # in characters; a longer one is broken, so that reading by lines can reach all of it
_HASHES = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_PART = re.compile(r"\[((?:Page|Slide) \d+|Sheet [^\]]+)\]\n")  # as the reader of PDFs and Office files marks them
_UNDERLINE = re.compile(r"([=~^\"*+#-])\1{2,}\s*")
_FENCE = re.compile(r"\s*(`{3,}(?!.*`)|~{3,}(?!~*\s*$))")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n((?:.*\n){0,100}?)---[ \t]*\n")
_FIELD = re.compile(r"""^(title|slug|id):[ \t]*(?:"(.*)"|'(.*)'|(.*))""", re.M)
_DECORATION = re.compile(r"<[^<>]*>|\{#[^{}]*\}|(?<=\])\([^()]*\)|[\\\[\]¶]|\s#+\s*$")
_BREAKS = tuple(  # the best first
    re.compile(pattern)
    for pattern in (
        r"\n\n(?=\S)",  # a paragraph, unless indented code follows
        r"(?:[.!?。！？|]|```)\n(?!\n?[ \t])|\n(?=[-*+|] |\d+\. )",  # a line that ends a sentence, a row or an item
        r"\n\n",
        r"[.!?]\s|[。！？]",
        r"\n",
        r"\s",
    )
)


@dataclass(frozen=True)
class Passage:
    """A piece of a document: the unit that a search finds."""

    line: int  # where it starts, from 1
    heading: str  # with the headings above it
    text: str


def split_passages(text: str) -> Iterator[Passage]:
    """Cut a document into passages at its headings and paragraphs. Joined again, they are the document."""
    line = 1
    for heading, section in _split_sections(text):
        for piece in _split_section(section):
            yield Passage(line, heading, piece)
            line += piece.count("\n")


def _split_sections(text: str) -> Iterator[tuple[str, str]]:
    lines = [
        f"{line[start : start + _MAX_LINE_CHARACTERS]}\n"
        for line in text.removesuffix("\n").split("\n")
        for start in range(0, len(line) or 1, _MAX_LINE_CHARACTERS)
    ]
    trail = {0: title} if (title := read_front_matter(text).get("title")) else {}
    start = body = 0
    for number, size, level, title in _find_headings(lines):
        if "".join(lines[body:number]).strip("\n =-~#*"):  # a heading with nothing under it stays with the next
            yield _heading_path(trail), "".join(lines[start:number])
            start = number
        trail = {above: name for above, name in trail.items() if above < level} | {level: title}
        body = number + size
    yield _heading_path(trail), "".join(lines[start:])


def _find_headings(lines: list[str]) -> Iterator[tuple[int, int, int, str]]:
    """Yield each Markdown or reStructuredText heading: its line, how many lines it takes, its level and its title."""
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


def _heading_path(trail: dict[int, str]) -> str:
    titles = (to_one_line(_DECORATION.sub("", title[:400]), 80) for title in trail.values())
    return " > ".join(dict.fromkeys(filter(None, titles)))


def _split_section(section: str) -> Iterator[str]:
    blocks, start = list(_find_code_blocks(section)), 0
    while start < len(section):
        end = start + len(section[start : start + PASSAGE_BYTES].encode()[:PASSAGE_BYTES].decode(errors="ignore"))
        if end < len(section):
            end = _choose_end(section, blocks, start, end)
        yield section[start:end]
        start = end


def _choose_end(section: str, blocks: list[tuple[int, int]], start: int, limit: int) -> int:
    """Return where a passage ends: at the best break before `limit`, or past it at the end of a code block."""

    def find_block(position: int) -> tuple[int, int] | None:
        before = bisect_left(blocks, (position, 0))
        return blocks[before - 1] if before and position < blocks[before - 1][1] else None

    if block := find_block(limit):
        if block[1] - start <= MAX_PASSAGE_BYTES and len(section[start : block[1]].encode()) <= MAX_PASSAGE_BYTES:
            return block[1]
        if block[0] > start:
            return block[0]
    least = start + (limit - start) // 3
    for pattern in _BREAKS:
        ends = [match.end() for match in pattern.finditer(section, least, limit + 1) if match.end() <= limit]
        if ends := [end for end in ends if not find_block(end)]:
            return ends[-1]
    return section.rfind("\n", least, limit) + 1 or limit


def _find_code_blocks(section: str) -> Iterator[tuple[int, int]]:
    """Yield where each fenced block starts and ends."""
    fence, start, position = "", 0, 0
    for line in section.split("\n"):
        end = min(position + len(line) + 1, len(section))
        if fence and line.strip().startswith(fence):
            fence = ""
            yield start, end
        elif not fence and (opened := _FENCE.match(line)):
            fence, start = opened[1], position
        position = end


def read_front_matter(text: str) -> dict[str, str]:
    """Return the `title`, `slug` and `id` in a document's front matter."""
    front = _FRONT_MATTER.match(text)
    fields = _FIELD.findall(front[1]) if front else []
    return {key: (double or single or plain.partition(" #")[0]).strip() for key, double, single, plain in fields}


def find_title(text: str) -> str:
    """Return the title in a document's front matter, or else the heading that it opens with, or else ""."""
    if title := read_front_matter(text).get("title"):
        return _heading_path({0: title})
    lines = _FRONT_MATTER.sub("", text[:_TITLE_WITHIN], count=1).splitlines(keepends=True)
    _, _, level, title = next(_find_headings(lines), (0, 0, 0, ""))
    return _heading_path({0: title}) if level == 1 else ""
