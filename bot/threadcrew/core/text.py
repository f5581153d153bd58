"""Fits other people's text, and our own numbers, into a line of Markdown."""

import re

CODE = r"```[\s\S]*?```|``[^\n]+?``|`[^`\n]+`"
_CLOSE = "\n```"
_MARKUP = re.compile(r"[\\*~|`\[]|(?<![^\W_])_|_(?![^\W_])|<(?=[@#/:at])")


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1].rstrip() + "…"


def one_line(text: str, limit: int) -> str:
    return clip(" ".join(text.lstrip()[: limit * 8].split()), limit)


def plain(text: str, limit: int = 80) -> str:
    """One line that shows as it was written, whatever markup it holds."""
    return _MARKUP.sub(r"\\\g<0>", one_line(text, limit))


def code(text: str, limit: int = 80) -> str:
    return f"`{one_line(text, limit).replace('`', 'ˋ') or ' '}`"


def fenced(text: str) -> str:
    """A block that nothing in the text can close."""
    return "```\n" + re.sub(r"`(?=`)", "`\u200b", text) + "\n```"


def excerpt(text: str, limit: int) -> str:
    """The start of a Markdown text, with no code block left open."""
    return closed(clip(text, limit - len(_CLOSE)))


def closed(text: str) -> str:
    """With its last code block closed, if it ends inside one."""
    return text + _CLOSE if text.count("```") % 2 else text


def gist(text: str, limit: int) -> str:
    """The start of a Markdown text, on one line."""
    return one_line(re.sub(r"```[\w+#-]*", " ", text[: limit * 8]), limit)


def clip_bytes(text: str, limit: int) -> str:
    data = text.encode(errors="replace")
    if len(data) <= limit:
        return data.decode()
    return f"{data[:limit].decode(errors='ignore')}\n[cut: the first {limit:,} of {len(data):,} bytes]"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60}m"
    return f"{minutes}m {rest}s" if minutes else f"{rest}s"


def dollars(usd: float) -> str:
    return f"${usd:.4f}" if 0 < usd < 0.01 else f"${usd:,.2f}"


def tokens(count: int) -> str:
    return f"{count / 1000:,.1f}k tokens" if count >= 1000 else f"{count} tokens"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
