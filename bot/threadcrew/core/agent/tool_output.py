"""Cuts a tool's long output to what a model is shown, and saves the whole in a file."""

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import Workdir

from .tools import RunContext

NOTES_BYTES = 1000  # the room that a tool leaves for its own remarks, so that its output is not cut twice
FILE_READING_TOOLS = frozenset({"read", "grep", "exec"})  # the tools that reach a saved output


def get_output_limit(context: RunContext) -> int:
    """Return the most bytes that the model is shown of one tool's output."""
    return min(context.agent.max_output_bytes, context.max_text_bytes)


class OutputExcerpt:
    """Keeps the start of a stream of output, and more of its end, where errors and summaries are."""

    def __init__(self, size: int) -> None:
        self.size, self._head = size, size // 4
        self.kept = bytearray()
        self.total = 0

    def add(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self.kept += chunk
        if (excess := len(self.kept) - self.size) > 0:
            del self.kept[self._head : self._head + excess]

    def text(self, whereabouts: str = "") -> str:
        """Return what was kept, with `whereabouts` in the note that marks the gap."""
        if not (left_out := self.total - len(self.kept)):
            return self.kept.decode(errors="replace")
        head, tail = (part.decode(errors="ignore") for part in (self.kept[: self._head], self.kept[self._head :]))
        gap = f"{left_out} bytes left out. {whereabouts}".rstrip()
        return f"{head}\n[{gap}]\n{tail}"


def format_saved_note(path: str) -> str:
    return f"The whole output is in {path} for read, grep or exec."


def format_unsaved_note(why: object) -> str:
    return f"The whole output could not be saved: {why}"


async def fit_output(text: str, limit: int, workdir: Workdir | None) -> str:
    """Cut `text` to at most `limit` bytes, and save the whole in `workdir`.

    An agent that could not open a saved file has no `workdir` here.
    """
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    excerpt = OutputExcerpt(limit - NOTES_BYTES)
    excerpt.add(data)
    if workdir is None:
        return excerpt.text("No tool of yours can open the rest, so ask for less at a time.")
    try:
        return excerpt.text(format_saved_note(await workdir.keep(data)))
    except Refusal as refusal:
        return excerpt.text(format_unsaved_note(refusal))
