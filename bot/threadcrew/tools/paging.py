"""Shows long text and documents to a model, one page at a time."""

from collections.abc import Callable
from dataclasses import dataclass

from threadcrew.core.agent.tool_output import NOTES_BYTES, get_output_limit
from threadcrew.core.agent.tools import ToolContext, ToolResult
from threadcrew.core.errors import Refusal
from threadcrew.documents import reader
from threadcrew.documents.reader import MAX_SCANS_SHOWN


def page_bytes(ctx: ToolContext) -> int:
    """Return how many bytes of a tool's result are left for the page itself."""
    return get_output_limit(ctx) - NOTES_BYTES


def cut_page(
    text: str,
    size: int,
    offset: int | None,
    limit: int | None = None,
    *,
    column: int | None = None,
    numbered: bool = False,
) -> str:
    """Return as many whole lines from `offset` as fit in `size` bytes, with a note on how to get the rest."""
    first, total = max(offset or 1, 1), text.count("\n") + (not text.endswith("\n"))
    if first > total:
        raise Refusal(f"offset {first} is past the end: the last line is {total}.")
    rest = text.split("\n", first - 1)[-1]
    skipped = min(max(column or 1, 1) - 1, len(rest.partition("\n")[0]))
    lines = rest[skipped : skipped + size + 1].split("\n")[: total - first + 1]
    shown, remaining = list[str](), size
    for number, line in enumerate(lines[:limit] if limit and limit > 0 else lines, first):
        label = f"{number}\t" if numbered else ""
        if (remaining := remaining - len(f"{label}{line}\n".encode(errors="replace"))) >= 0:
            shown.append(label + line)
        elif shown:
            break
        else:
            part = line.encode(errors="replace")[: size - len(label) - 1].decode(errors="ignore")
            onward = f"Continue with offset {first} and column {skipped + len(part) + 1}."
            return f"{label}{part}\n[Line {first} of {total} is too long, and was cut. {onward}]"
    if (last := first + len(shown) - 1) < total:
        shown.append(f"[Lines {first}-{last} of {total}. Continue with offset {last + 1}.]")
    elif text.endswith("\n") and not numbered:
        shown.append("")
    return "\n".join(shown)


@dataclass(frozen=True, slots=True)
class LineRange:
    """The lines of a text that are wanted, and the function that cuts them out, given the text and a limit."""

    cut: Callable[[str, int | None], str]
    offset: int | None = None
    limit: int | None = None


async def show_file(ctx: ToolContext, name: str, data: bytes, lines: LineRange) -> str | ToolResult:
    """Turn a file of any kind into a tool's result.

    Scanned pages come as pictures with the lines that stand for them, a few at a time.
    """
    if reader.detect_kind(name, data) == "image" and not ctx.takes_images:
        raise Refusal(f"{name} is an image ({len(data)} bytes), which your model cannot take.")
    member = ctx.request.member.id
    try:
        document = await reader.read_document(name, data, member)
    except Refusal as why:
        raise Refusal(f"Cannot read {name} ({len(data)} bytes). {why}") from None
    if document.picture:
        return ToolResult(f"{name} is an image. {document.note}".strip(), (document.picture,))
    if not (text := document.text):
        return f"{name} is empty."
    first, limit, note = max(lines.offset or 1, 1), lines.limit, document.note
    scans = [(line, number) for line, number in document.scanned_pages().items() if line >= first]
    if ctx.takes_images and len(scans) > MAX_SCANS_SHOWN:
        remaining = scans[MAX_SCANS_SHOWN][0] - first
        limit = min(limit, remaining) if limit and limit > 0 else remaining
    shown = lines.cut(text, limit)
    pages = [number for _, number in scans[:MAX_SCANS_SHOWN] if f"[Page {number}]\n" in shown]
    if pages:
        seen = f"Pictures of pages {', '.join(map(str, pages))} follow."
        note = f"{note} {seen if ctx.takes_images else 'Your model cannot see its scanned pages.'}".strip()
    shown = f"[{note}]\n{shown}" if note else shown
    return (
        ToolResult(shown, tuple(await reader.render_pages(data, pages, member)))
        if pages and ctx.takes_images
        else shown
    )
