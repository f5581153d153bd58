"""A file's bytes as a tool's result, whatever kind of file it is."""

from collections.abc import Callable
from dataclasses import dataclass

from threadcrew.core.agent.tools import ToolContext, ToolResult
from threadcrew.core.errors import Refusal
from threadcrew.documents import reader
from threadcrew.documents.document import SCANS_SHOWN


@dataclass(frozen=True, slots=True)
class Lines:
    """Which of a text's lines are wanted, and what cuts them out, given the text and a limit."""

    page: Callable[[str, int | None], str]
    offset: int | None = None
    limit: int | None = None


async def show(caller: ToolContext, name: str, data: bytes, lines: Lines) -> str | ToolResult:
    """Scanned pages come as pictures with the lines that stand for them, a few at a time."""
    if reader.kind_of(name, data) == "image" and not caller.takes_images:
        raise Refusal(f"{name} is an image ({len(data)} bytes), which your model cannot take.")
    member = caller.request.member.id
    try:
        document = await reader.read(name, data, member)
    except Refusal as why:
        raise Refusal(f"Cannot read {name} ({len(data)} bytes). {why}") from None
    if document.picture:
        return ToolResult(f"{name} is an image. {document.note}".strip(), (document.picture,))
    if not (text := document.text):
        return f"{name} is empty."
    first, limit, note = max(lines.offset or 1, 1), lines.limit, document.note
    scans = [(line, number) for line, number in document.scans().items() if line >= first]
    if caller.takes_images and len(scans) > SCANS_SHOWN:
        room = scans[SCANS_SHOWN][0] - first
        limit = min(limit, room) if limit and limit > 0 else room
    shown = lines.page(text, limit)
    pages = [number for _, number in scans[:SCANS_SHOWN] if f"[Page {number}]\n" in shown]
    if pages:
        seen = f"Pictures of pages {', '.join(map(str, pages))} follow."
        note = f"{note} {seen if caller.takes_images else 'Your model cannot see its scanned pages.'}".strip()
    shown = f"[{note}]\n{shown}" if note else shown
    return ToolResult(shown, tuple(await reader.draw(data, pages, member))) if pages and caller.takes_images else shown
