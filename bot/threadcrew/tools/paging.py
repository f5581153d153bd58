"""Long text, one result at a time."""

from threadcrew.core.agent.tool_output import NOTES_BYTES, get_output_limit
from threadcrew.core.agent.tools import ToolContext
from threadcrew.core.errors import Refusal


def page_bytes(caller: ToolContext) -> int:
    return get_output_limit(caller) - NOTES_BYTES


def page(
    text: str,
    size: int,
    offset: int | None,
    limit: int | None = None,
    *,
    column: int | None = None,
    numbered: bool = False,
) -> str:
    """As many whole lines as fit in `size` bytes, and how to get the rest."""
    first, total = max(offset or 1, 1), text.count("\n") + (not text.endswith("\n"))
    if first > total:
        raise Refusal(f"offset {first} is past the end: the last line is {total}.")
    rest = text.split("\n", first - 1)[-1]
    skipped = min(max(column or 1, 1) - 1, len(rest.partition("\n")[0]))
    lines = rest[skipped : skipped + size + 1].split("\n")[: total - first + 1]
    shown, room = list[str](), size
    for number, line in enumerate(lines[:limit] if limit and limit > 0 else lines, first):
        label = f"{number}\t" if numbered else ""
        if (room := room - len(f"{label}{line}\n".encode(errors="replace"))) >= 0:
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
