"""How much of a file's text goes into a message, and for how long."""

import re

from threadcrew.core.wrapping import wrap

LASTING_BYTES = 8000  # a text up to this stays in the conversation
WHOLE_BYTES = 100_000
START_BYTES, END_BYTES = 10_000, 20_000  # of a longer log, whose errors are mostly at its end
MARK = "<crew:excerpt>"
_EXCERPT = re.compile(rf"\n{MARK}\n.*?\n</crew:excerpt>", re.DOTALL)


def of_file(name: str, about: str, text: str, *, with_end: bool, room: int) -> str:
    """`room` is the most bytes that the model can be shown."""
    whole = min(WHOLE_BYTES, room)
    size = len(text[: whole + 1].encode())
    if size <= min(LASTING_BYTES, whole):
        return wrap("file", f"{about} Its content:\n{text}" if text else f"{about} It has no text.", name=name)
    lines = text.count("\n") + (not text.endswith("\n"))
    if size > whole:
        start = _start(text, min(START_BYTES, whole // 3) if with_end else whole)
        end = _end(text.removesuffix("\n"), min(END_BYTES, whole * 2 // 3)) if with_end else ""
        first = start.count("\n") + 1
        last = max(first, lines - end.count("\n") - bool(end))
        start = start.removesuffix("\n")
        text = f"{start}\n[Lines {first}-{last} are left out. Grep the file, or read from offset {first}.]\n{end}"
    return wrap("file", f"{about} The whole is there: {lines:,} lines.", name=name) + "\n" + wrap("excerpt", text)


def left_out(message: str) -> str:
    """A message as later turns read it: it still says where each long file is."""
    return _EXCERPT.sub("", message)


def _start(text: str, size: int) -> str:
    start = text[:size].encode()[:size].decode(errors="ignore")
    cut = start.rfind("\n") + 1
    return start[:cut] if cut > len(start) // 2 else start


def _end(text: str, size: int) -> str:
    end = text[-size:].encode()[-size:].decode(errors="ignore")
    cut = end.find("\n") + 1
    return end[cut:] if cut < len(end) // 2 else end
