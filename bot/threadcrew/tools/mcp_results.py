"""Converts what an MCP server answers into a tool's result."""

import hashlib
import json
import mimetypes
from base64 import b64decode
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from threadcrew.core.agent.tools import MAX_OUTPUT_BYTES, ImageData, ToolContext, ToolResult
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.documents import reader

if TYPE_CHECKING:
    from mcp import types

MAX_FILES = 5


async def convert_result(ctx: ToolContext, result: "types.CallToolResult") -> str | ToolResult:
    """Turn an MCP server's answer into a tool's result. Its files are saved in the working directory."""
    texts, pictures, files = list[str](), list[ImageData](), 0
    for block in result.content:
        item = getattr(block, "resource", block)
        encoded = getattr(item, "data", getattr(item, "blob", None))
        if encoded and not result.is_error and (files := files + 1) <= MAX_FILES:
            text, picture = await _save_file(ctx, encoded, getattr(item, "mime_type", None) or "")
            pictures += filter(None, [picture])
        else:
            text = str(getattr(item, "text", getattr(item, "uri", f"[{block.type} left out]")))
        texts.append(text)
    if result.structured_content is not None and not _repeats_text(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if result.is_error:
        raise Refusal("\n".join(texts) or "It failed, and did not say why.")
    text = "\n".join(texts) or "Done, with no output."
    return ToolResult(text, tuple(pictures)) if pictures else text


def _repeats_text(structured: Any, texts: list[str]) -> bool:
    """Whether the structured content only repeats the texts.

    Many servers send the same data both ways, and some wrap a plain value as `result`.
    """
    values: list[Any] = list(texts)
    for index, text in enumerate(texts):
        with suppress(ValueError, RecursionError):
            values[index] = json.loads(text[:MAX_OUTPUT_BYTES])
    return any(structured in (value, {"result": value}) for value in (*texts, *values, values))


async def _save_file(ctx: ToolContext, encoded: str, media_type: str) -> tuple[str, ImageData | None]:
    """Save a file of a result, so that the agent can read it or send it on.

    Returns a note for the model, and the picture if it is one.
    """
    if len(encoded) * 3 // 4 > MAX_FILE_BYTES:
        return f"[A file of over {MAX_FILE_BYTES // 2**20} MiB was left out.]", None
    try:
        data = b64decode(encoded)
    except ValueError:
        return "[A file that is not valid base64 was left out.]", None
    name = f"mcp-{hashlib.sha256(data).hexdigest()[:8]}{mimetypes.guess_extension(media_type) or ''}"
    try:
        await ctx.workdir.write(name, data)
        saved = f"A file was saved as {name} in your working directory."
    except Refusal as why:
        saved = f"A file could not be saved: {why}"
    if reader.detect_kind(name, data) != "image":
        return f"[{saved}]", None
    if not ctx.takes_images:
        return f"[{saved} It is an image, which your model cannot take.]", None
    try:
        return f"[{saved}]", (await reader.read_document(name, data, ctx.request.member.id)).picture
    except Refusal as why:
        return f"[{saved} {why}]", None
