"""A pull request's title and body. A model wrote them, so on the forge they mention, close and load nothing."""

import re
import textwrap

from threadcrew.core.formatting import to_one_line
from threadcrew.core.records import Run
from threadcrew.store.patches import Patch

MAX_TITLE, MAX_BODY = 200, 20_000
_SUBJECT, _LINE = 72, 100


def title(text: str, limit: int = MAX_TITLE) -> str:
    return to_one_line("".join(each if each.isprintable() else " " for each in text[: 8 * limit]), limit)


def title_of(run: Run) -> str:
    return title(run.title.strip().partition("\n")[0], _SUBJECT) or f"Changes by {run.agent}"


def body(text: str, patch: Patch) -> str:
    credit = f"Written by an AI agent on {patch.base}, and approved in chat. Opened by threadcrew."
    if not text.strip():
        return credit
    lines = (
        textwrap.fill(line, _LINE, break_long_words=False, break_on_hyphens=False) if len(line) > _LINE else line
        for line in text.replace("\0", "").splitlines()
    )
    quoted = "\n".join(lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", quoted))])
    return f"{fence}text\n{quoted}\n{fence}\n\n{credit}"
