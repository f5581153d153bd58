"""Formats text and numbers for Markdown: escaping, truncation, durations and amounts."""

import re
from collections.abc import Collection

from threadcrew.core.i18n import _, ngettext

# The scripts that put no space between words, or before a word's ending: Thai to Khmer, Chinese, Japanese, Korean.
UNSPACED_LETTERS = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {ord("\u3000"): ord(" "), ord("。"): ord(".")}

CODE_PATTERN = r"```[\s\S]*?```|``[^\n]+?``|`[^`\n]+`"
SHORT_ID_LENGTH = 8
_CLOSE = "\n```"
_MARKUP = re.compile(r"[\\*~|`\[]|(?<![^\W_])_|_(?![^\W_])|<(?=[@#/:at])")


def truncate(text: str, limit: int) -> str:
    """Cut the text to `limit` characters, ending in an ellipsis if any are lost."""
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def shorten_id(whole: str) -> str:
    """Return the start of a run's id, by which people may name it."""
    return whole[:SHORT_ID_LENGTH]


def to_one_line(text: str, limit: int) -> str:
    """Collapse all whitespace, and truncate."""
    return truncate(" ".join(text.lstrip()[: limit * 8].split()), limit)


def hide_secrets(text: str, secrets: Collection[str]) -> str:
    """Replace each secret with a mark. Do it before any cut, which could leave a part of one."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


def escape_markdown(text: str, limit: int = 80) -> str:
    """Return one line that shows as it was written, whatever markup it holds."""
    return _MARKUP.sub(lambda mark: f"\\{mark[0]}", to_one_line(text, limit))


def inline_code(text: str, limit: int = 80) -> str:
    """Return one line as a code span that nothing in the text can close."""
    return f"`{to_one_line(text, limit).replace('`', 'ˋ') or ' '}`"


def code_block(text: str) -> str:
    """Return a code block that nothing in the text can close."""
    return "```\n" + re.sub(r"`(?=`)", "`\u200b", text) + "\n```"


def truncate_markdown(text: str, limit: int) -> str:
    """Return the start of a Markdown text, with no code block left open."""
    return close_code_block(truncate(text, limit - len(_CLOSE)))


def close_code_block(text: str) -> str:
    """Close the text's last code block, if it ends inside one."""
    return text + _CLOSE if text.count("```") % 2 else text


def flatten_markdown(text: str, limit: int) -> str:
    """Return the start of a Markdown text on one line, without code fences."""
    return to_one_line(re.sub(r"```[\w+#-]*", " ", text[: limit * 8]), limit)


def truncate_bytes(text: str, limit: int) -> str:
    """Cut the text to `limit` bytes of UTF-8, and add a note if any are lost."""
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    return f"{data[:limit].decode(errors='ignore')}\n[cut: the first {limit:,} of {len(data):,} bytes]"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return _("{hours}h {minutes}m", hours=minutes // 60, minutes=minutes % 60)
    return _("{minutes}m {seconds}s", minutes=minutes, seconds=rest) if minutes else _("{seconds}s", seconds=rest)


def format_usd(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def format_tokens(count: int) -> str:
    return (
        _("{thousands:,.1f}k tokens", thousands=count / 1000)
        if count >= 1000
        else ngettext("{count} token", "{count} tokens", count)
    )


def pluralize(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 run" or "2 runs"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def to_half_width(text: str) -> str:
    """Turn full-width signs, digits and letters into ASCII. Each character keeps its position."""
    return text.translate(_HALF_WIDTH)
