"""How much of a tool's output a model is shown. The whole of a longer one is saved in a file."""

from .errors import Refusal
from .tools import RunContext
from .workdir import Workdir

NOTES_BYTES = 1000  # the room that a tool leaves for its own remarks, so that its output is not cut twice
OPENERS = frozenset({"read", "grep", "exec"})  # the tools that reach a saved output


def output_bytes(context: RunContext) -> int:
    """The most that the model is shown of one tool's output."""
    return min(context.agent.max_output_bytes, context.max_text_bytes)


class Excerpt:
    """The start of some output, and more of its end, where errors and summaries are."""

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
        if not (left_out := self.total - len(self.kept)):
            return self.kept.decode(errors="replace")
        head, tail = (part.decode(errors="ignore") for part in (self.kept[: self._head], self.kept[self._head :]))
        gap = f"{left_out} bytes left out. {whereabouts}".rstrip()
        return f"{head}\n[{gap}]\n{tail}"


def saved_in(path: str) -> str:
    return f"The whole output is in {path} for read, grep or exec."


def not_saved(why: object) -> str:
    return f"The whole output could not be saved: {why}"


async def fitted(text: str, limit: int, workdir: Workdir | None) -> str:
    """`text` in at most `limit` bytes. An agent that could not open a saved file has no `workdir` here."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    excerpt = Excerpt(limit - NOTES_BYTES)
    excerpt.add(data)
    if workdir is None:
        return excerpt.text("No tool of yours can open the rest, so ask for less at a time.")
    try:
        return excerpt.text(saved_in(await workdir.keep(data)))
    except Refusal as refusal:
        return excerpt.text(not_saved(refusal))
