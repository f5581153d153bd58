"""Formats a pull request's title and body, and keeps the bot's secrets out of whatever is published."""

import re
import textwrap
from collections.abc import Iterable

from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import _, join
from threadcrew.core.records import Run
from threadcrew.store.patches import Patch

MAX_TITLE, MAX_BODY = 200, 20_000
_SUBJECT_WIDTH, _BODY_WIDTH = 72, 100
_MAX_WORD = 15
_MIN_TITLE, _SUMMARY_CHARACTERS = 10, 2000
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.S)
_LINK = re.compile(r"\[([^\[\]\n]*)]\([^()\s]*\)")
_MARKUP = re.compile(r"<(?:@[!&]?|#)\d+>|\*\*|`|@|^[ \t]*(?:#+|-#|[-*>]|\d+\.) ", re.M)
_CLOSING_REFERENCE = re.compile(r"\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?):? *#(?=\d)", re.I)
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[^a-z])|[\n。]")


def format_title(text: str, limit: int = MAX_TITLE) -> str:
    return to_one_line("".join(each if each.isprintable() else " " for each in text[: 8 * limit]), limit)


def make_default_title(run: Run) -> str:
    """Return the first sentence of the run's answer that says more than "Done", as plain words.

    A title is also a commit's subject, in which a forge would act on a mention or on "closes #1".
    """
    prose = _CODE_BLOCK.sub("\n", run.result[:_SUMMARY_CHARACTERS] if run.has_answer else "")
    prose = _CLOSING_REFERENCE.sub(r"\1 issue ", _MARKUP.sub("", _LINK.sub(r"\1", prose)))
    sentences = (format_title(each, _SUBJECT_WIDTH).strip(" .:,") for each in _SENTENCE_END.split(prose))
    return next((each for each in sentences if len(each) >= _MIN_TITLE), f"Changes by {run.agent}")


def format_body(text: str, patch: Patch) -> str:
    """Put a model's description in a code block, so that on the forge it mentions, closes and loads nothing."""
    credit = f"Written by an AI agent on {patch.base}, and approved in chat. Opened by threadcrew."
    if not text.strip():
        return credit
    quoted = "\n".join(map(_wrap_line, text.replace("\0", "").splitlines()))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", quoted))])
    return f"{fence}text\n{quoted}\n{fence}\n\n{credit}"


def _wrap_line(line: str) -> str:
    if len(line) <= _BODY_WIDTH:
        return line
    return textwrap.fill(line, _BODY_WIDTH, break_long_words=False, break_on_hyphens=False)


def require_no_secrets(text: bytes, secrets: Iterable[str], finding: str) -> None:
    """Raise a `Refusal` that starts with `finding` if the text contains one of the secrets.

    A mere word, such as a local server's key `ollama` or an MCP server's `production`, is no secret.
    """
    if any(secret.encode() in text for secret in secrets if len(secret) > _MAX_WORD or not secret.isalpha()):
        raise Refusal(join(" ", [finding, _("Take it out, and have the operator replace it.")]))
