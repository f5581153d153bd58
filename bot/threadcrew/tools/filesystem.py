"""The tools that read, write, edit, attach and search files."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import PurePosixPath

from pydantic import Field

from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, ToolResult, define_tool
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery
from threadcrew.core.formatting import truncate

from .paging import LineRange, cut_page, page_bytes, show_file

DEFAULT_RESULTS = 100
MAX_PATTERN = 2000
MAX_CONTEXT = 50  # lines

# Both texts are a model's to choose, so every step is bounded.
_LINES_SEARCHED = 200_000
_LINES_SHOWN = 30
_LINE_CHARACTERS = 300
_CHARACTERS_COMPARED = 600
_CANDIDATES = 8


class Read(ToolArguments):
    """Read a text, PDF, Office or image file, or list a directory. workspace/ is your read-only workspace."""

    path: str
    offset: int | None = Field(None, description="First line, from 1")
    limit: int | None = Field(None, description="Most lines")
    column: int | None = None


class Write(ToolArguments):
    """Create or replace a file in your working directory."""

    path: str
    content: str


class Edit(ToolArguments):
    """Replace oldText, which must occur exactly once in the file, with newText."""

    path: str
    old_text: str
    new_text: str


class Attach(ToolArguments):
    """Send a file from your working directory with your reply."""

    path: str


async def read_file(ctx: ToolContext, args: Read) -> str | ToolResult:
    found, size = await ctx.workdir.look(args.path), page_bytes(ctx)
    if isinstance(found, list):
        names = "\n".join(found)
        return cut_page(names, size, args.offset, args.limit) if names else f"{args.path} is an empty directory."

    def cut(text: str, limit: int | None) -> str:
        return cut_page(text, size, args.offset, limit, column=args.column, numbered=True)

    return await show_file(ctx, args.path, found, LineRange(cut, args.offset, args.limit))


async def write_file(ctx: ToolContext, args: Write) -> str:
    data = args.content.encode(errors="replace")
    await ctx.workdir.write(args.path, data)
    return f"Wrote {len(data)} bytes to {args.path}."


async def edit_file(ctx: ToolContext, args: Edit) -> str:
    """Replace one occurrence of a text in a file.

    It works on bytes, so that the rest of the file stays as it was, whatever its encoding.
    """
    if not args.old_text:
        raise Refusal("oldText is empty. To create or replace a whole file, use write.")
    data = await _read_text_file(ctx, args.path)
    old, new = args.old_text.encode(errors="replace"), args.new_text.encode(errors="replace")
    # `read` shows CRLF as LF, so that is what a model quotes.
    if b"\r\n" in data and (old not in data or data.count(b"\r\n") == data.count(b"\n")):
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    start = data.find(old)
    if start < 0:
        near = await asyncio.to_thread(_find_similar_lines, data.decode("utf-8-sig", "replace"), args.old_text)
        advice = f"Copy it exactly, without line numbers. The nearest match:\n{near}"
        raise Refusal(f"oldText is not in {args.path}. {advice if near else 'Read the file and copy it exactly.'}")
    line = data.count(b"\n", 0, start) + 1
    if (again := data.find(old, start + 1)) >= 0:
        other = data.count(b"\n", 0, again) + 1
        raise Refusal(f"oldText occurs more than once in {args.path} (lines {line}, {other}). Include more around it.")
    await ctx.workdir.write(args.path, data[:start] + new + data[start + len(old) :])
    return f"Edited {args.path} at line {line}."


async def attach_file(ctx: ToolContext, args: Attach) -> ToolResult:
    name, data = PurePosixPath(args.path).name, await ctx.workdir.read(args.path)
    return ToolResult(
        f"{name} ({len(data)} bytes) will be sent with your reply.", files=(File(name, data, origin=args.path),)
    )


async def _read_text_file(ctx: ToolContext, path: str) -> bytes:
    data = await ctx.workdir.read(path)
    if b"\0" in data:
        raise Refusal(
            f"{path} is binary or UTF-16, not UTF-8 text ({len(data)} bytes). Convert or inspect it with exec."
        )
    return data


def file_tools() -> list[Tool]:
    lean_read, for_children = LeanForm({"path": "", "offset": ""}, "Read a file."), partial(LeanForm, roles=("child",))
    define_change = partial(define_tool, group="fs", only_confirms=True)
    return [
        define_tool("read", Read, read_file, group="fs", repeatable=True, overlaps=True, lean=lean_read),
        define_change("write", Write, write_file, repeatable=True, lean=for_children({"path": "", "content": ""})),
        define_change("edit", Edit, edit_file, lean=for_children({"path": "", "oldText": "", "newText": ""})),
        define_change("attach", Attach, attach_file, repeatable=True, lean=for_children({"path": ""})),
    ]


class Grep(ToolArguments):
    """Search files' lines by regular expression. Skips what .gitignore names."""

    pattern: str
    path: str | None = None
    glob: str | None = None
    ignore_case: bool | None = None
    context: int | None = Field(None, description="Lines around")
    offset: int | None = None
    limit: int | None = None


class Find(ToolArguments):
    """List files by glob. Skips what .gitignore names."""

    pattern: str = Field(description="*.py, src/**/*.ts")
    path: str | None = None
    offset: int | None = None
    limit: int | None = None


async def grep_files(ctx: ToolContext, args: Grep) -> str:
    context = min(max(args.context or 0, 0), MAX_CONTEXT)
    return await _search(ctx, args, args.glob or "", args.pattern, ignore_case=bool(args.ignore_case), context=context)


async def find_files(ctx: ToolContext, args: Find) -> str:
    return await _search(ctx, args, args.pattern, None)


async def _search(
    ctx: ToolContext, args: Grep | Find, glob: str, pattern: str | None, *, ignore_case: bool = False, context: int = 0
) -> str:
    if max(len(glob), len(pattern or ""), len(args.path or "")) > MAX_PATTERN:
        raise Refusal(f"A pattern, glob or path may have at most {MAX_PATTERN} characters.")
    offset, limit = max(args.offset or 1, 1), args.limit if args.limit and args.limit > 0 else DEFAULT_RESULTS
    search = FileQuery(args.path or ".", glob.strip(), pattern, ignore_case, offset, limit, page_bytes(ctx), context)
    return await ctx.workdir.search(search)


def search_tools() -> list[Tool]:
    lean = LeanForm({"pattern": ""}, roles=())
    return [
        define_tool("grep", Grep, grep_files, group="fs", repeatable=True, overlaps=True, lean=lean),
        define_tool("find", Find, find_files, group="fs", repeatable=True, overlaps=True, lean=lean),
    ]


def _find_similar_lines(text: str, wanted: str) -> str:
    """Return the lines that are most like `wanted`, numbered as `read` shows them, or "" if none is similar."""
    from difflib import SequenceMatcher

    lines = text.replace("\r\n", "\n").split("\n", _LINES_SEARCHED)[:_LINES_SEARCHED]
    sought = [line.strip()[:_LINE_CHARACTERS] for line in wanted.strip().split("\n", _LINES_SHOWN)[:_LINES_SHOWN]]
    bare, target = [line.strip()[:_LINE_CHARACTERS] for line in lines], "\n".join(sought)[:_CHARACTERS_COMPARED]

    def likeness(start: int) -> float:
        window = "\n".join(bare[start : start + len(sought)])[:_CHARACTERS_COMPARED]
        blocks = SequenceMatcher(None, target, window, autojunk=False).get_matching_blocks()
        # Runs of one or two characters often match by chance. Of two that hold as much, the shorter is nearer.
        matched = sum(block.size if block.size > 2 else block.size / 4 for block in blocks)
        return matched / (len(target) + len(window) / 100 + 1)

    score, start = max(((likeness(start), start) for start in set(_candidate_starts(bare, sought))), default=(0, 0))
    if score < 0.4:
        return ""
    shown = enumerate(lines[start : start + len(sought)], start + 1)
    return "\n".join(f"{number}\t{truncate(line, _LINE_CHARACTERS)}" for number, line in shown)


def _candidate_starts(lines: list[str], sought: list[str]) -> Iterator[int]:
    """Yield where a match may start: where most whole lines agree, and where most pieces of the longest line are."""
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
