"""The tools that read, change and hand over files."""

import asyncio
from functools import partial
from pathlib import PurePosixPath

from pydantic import Field

from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, ToolResult, define_tool
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import Refusal

from . import documents
from .nearest import nearest
from .paging import page, page_bytes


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


async def read(caller: ToolContext, given: Read) -> str | ToolResult:
    found, size = await caller.workdir.look(given.path), page_bytes(caller)
    if isinstance(found, list):
        names = "\n".join(found)
        return page(names, size, given.offset, given.limit) if names else f"{given.path} is an empty directory."

    def cut(text: str, limit: int | None) -> str:
        return page(text, size, given.offset, limit, column=given.column, numbered=True)

    return await documents.show(caller, given.path, found, documents.Lines(cut, given.offset, given.limit))


async def write(caller: ToolContext, given: Write) -> str:
    data = given.content.encode(errors="replace")
    await caller.workdir.write(given.path, data)
    return f"Wrote {len(data)} bytes to {given.path}."


async def edit(caller: ToolContext, given: Edit) -> str:
    """Works on bytes, so that all the rest of the file stays as it was, whatever its encoding."""
    if not given.old_text:
        raise Refusal("oldText is empty. To create or replace a whole file, use write.")
    data = await _text_file(caller, given.path)
    old, new = given.old_text.encode(errors="replace"), given.new_text.encode(errors="replace")
    # `read` shows CRLF as LF, so that is what a model quotes.
    if b"\r\n" in data and (old not in data or data.count(b"\r\n") == data.count(b"\n")):
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    start = data.find(old)
    if start < 0:
        near = await asyncio.to_thread(nearest, data.decode("utf-8-sig", "replace"), given.old_text)
        advice = f"Copy it exactly, without line numbers. The nearest match:\n{near}"
        raise Refusal(f"oldText is not in {given.path}. {advice if near else 'Read the file and copy it exactly.'}")
    line = data.count(b"\n", 0, start) + 1
    if (again := data.find(old, start + 1)) >= 0:
        other = data.count(b"\n", 0, again) + 1
        raise Refusal(f"oldText occurs more than once in {given.path} (lines {line}, {other}). Include more around it.")
    await caller.workdir.write(given.path, data[:start] + new + data[start + len(old) :])
    return f"Edited {given.path} at line {line}."


async def attach(caller: ToolContext, given: Attach) -> ToolResult:
    name, data = PurePosixPath(given.path).name, await caller.workdir.read(given.path)
    return ToolResult(f"{name} ({len(data)} bytes) will be sent with your reply.", files=(File(name, data),))


async def _text_file(caller: ToolContext, path: str) -> bytes:
    data = await caller.workdir.read(path)
    if b"\0" in data:
        raise Refusal(
            f"{path} is binary or UTF-16, not UTF-8 text ({len(data)} bytes). Convert or inspect it with exec."
        )
    return data


def file_tools() -> list[Tool]:
    lean_read, for_children = LeanForm({"path": "", "offset": ""}, "Read a file."), partial(LeanForm, roles=("child",))
    return [
        define_tool("read", Read, read, group="fs", repeatable=True, overlaps=True, lean=lean_read),
        define_tool("write", Write, write, group="fs", repeatable=True, lean=for_children({"path": "", "content": ""})),
        define_tool("edit", Edit, edit, group="fs", lean=for_children({"path": "", "oldText": "", "newText": ""})),
        define_tool("attach", Attach, attach, group="fs", repeatable=True, lean=for_children({"path": ""})),
    ]
