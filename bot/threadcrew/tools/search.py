"""The tools that find files, and lines in them."""

from pydantic import Field

from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery

from .paging import page_bytes

RESULTS = 100
MAX_PATTERN = 2000


class Grep(ToolArguments):
    """Search files' lines by regular expression. Skips what .gitignore names."""

    pattern: str
    path: str | None = None
    glob: str | None = None
    ignore_case: bool | None = None
    offset: int | None = None
    limit: int | None = None


class Find(ToolArguments):
    """List files by glob. Skips what .gitignore names."""

    pattern: str = Field(description="*.py, src/**/*.ts")
    path: str | None = None
    offset: int | None = None
    limit: int | None = None


async def grep(caller: ToolContext, given: Grep) -> str:
    return await _search(caller, given, given.glob or "", given.pattern, ignore_case=bool(given.ignore_case))


async def find(caller: ToolContext, given: Find) -> str:
    return await _search(caller, given, given.pattern, None)


async def _search(
    caller: ToolContext, given: Grep | Find, glob: str, pattern: str | None, *, ignore_case: bool = False
) -> str:
    if max(len(glob), len(pattern or ""), len(given.path or "")) > MAX_PATTERN:
        raise Refusal(f"A pattern, glob or path may have at most {MAX_PATTERN} characters.")
    offset, limit = max(given.offset or 1, 1), given.limit if given.limit and given.limit > 0 else RESULTS
    search = FileQuery(given.path or ".", glob.strip(), pattern, ignore_case, offset, limit, page_bytes(caller))
    return await caller.workdir.search(search)


def search_tools() -> list[Tool]:
    lean = LeanForm({"pattern": ""}, roles=())
    return [
        define_tool("grep", Grep, grep, group="fs", repeatable=True, overlaps=True, lean=lean),
        define_tool("find", Find, find, group="fs", repeatable=True, overlaps=True, lean=lean),
    ]
