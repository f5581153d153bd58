"""Renders Discord's Markdown as styled text.

Nothing in it is read as Rich markup or reaches the terminal as a control code.
"""

import re
import time
from collections.abc import Iterator, Mapping
from datetime import datetime

from markdown_it import MarkdownIt
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text

from threadcrew.core.chat import markdown_tables
from threadcrew.core.formatting import format_duration, truncate
from threadcrew.core.i18n import _, ngettext

from .scrollback import Room
from .surface import LOCAL_MEMBER

MUTED = "#8b93a7"
ACCENT = "#8ea1ff"
_CODE = "#e5c07b"
_SPANS = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
# The engine's status emoji, as signs that any terminal font has.
_ICONS = {
    "▶": ("▶", ACCENT),
    "⏸": ("‖", _CODE),
    "⏹": ("■", "#f47b85"),
    "✅": ("✔", "#7fd6a2"),
    "❌": ("✘", "#f47b85"),
    "❓": ("?", _CODE),
    "📨": ("→", ACCENT),
    "🧵": ("↳", MUTED),
}
_LONGEST_STYLED = 4000  # of a line or a code block; a longer one shows as written, so that the screen never stalls

_INLINE = MarkdownIt("zero").enable(["emphasis", "strikethrough", "backticks", "escape", "link"]).disable("text_join")
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FENCE = re.compile(r"\s*(`{3,})([^`]*)")
_PREFIX = re.compile(r"( *)(-#|#{1,6}|>|[-*]) ")
_REFERENCE = re.compile(r"<@!?(?P<member>\d{1,20})>|<#(?P<room>\d{1,20})>|<t:(?P<time>\d{1,10})(?P<form>:[a-zA-Z])?>")


def show_controls(text: str) -> str:
    """Make control codes and direction overrides visible: a command up for approval must hide nothing."""
    # Terminals disagree on how wide the emoji selector makes a character, which would shift the rest of the row.
    text = text.replace("\r\n", "\n").replace("\ufe0f", "").expandtabs(4)
    return _UNSAFE.sub(lambda found: chr(0x2400 + ord(found[0])) if found[0] < " " else "\ufffd", text)


def render_markdown(text: str, rooms: Mapping[str, Room]) -> Text:
    """Render a message, with mentions of `rooms` as links."""
    lines = iter(markdown_tables.redraw_tables(show_controls(text)).split("\n"))
    shown = []
    for line in lines:
        fence = _FENCE.fullmatch(line)
        shown.append(_render_code_block(lines, fence[1], fence[2].strip()) if fence else _render_line(line, rooms))
    return Text("\n").join(shown)


def room_title(room: Room) -> str:
    return show_controls(room.name if room.parent else f"#{room.name}")


def _render_code_block(lines: Iterator[str], fence: str, language: str) -> Text:
    body = []
    for line in lines:
        if line.strip().startswith(fence) and not line.strip(" `"):
            break
        body.append(f"  {line}")
    source = "\n".join(body)
    if not language or len(source) > _LONGEST_STYLED:
        return Text.assemble((source, _CODE))
    code = Syntax(source, language, theme="one-dark", background_color="default").highlight(source)
    spans = [span._replace(style=Style(color=span.style.color)) for span in code.spans if isinstance(span.style, Style)]
    return Text(code.plain, spans=spans)[: len(source)]


def _render_line(line: str, rooms: Mapping[str, Room]) -> Text:
    prefix = _PREFIX.match(line)
    if prefix is None:
        icon = _ICONS.get(line[:1])
        return Text.assemble(icon, _render_inline(line[1:], rooms)) if icon else _render_inline(line, rooms)
    indent, mark, text = prefix[1], prefix[2], _render_inline(line[prefix.end() :], rooms)
    if mark == "-#":
        links = [span for span in text.spans if isinstance(span.style, Style) and span.style.meta]
        return Text.assemble(indent, Text(text.plain.replace("🔧", "⚙"), MUTED, spans=links))
    if mark.startswith("#"):
        text.stylize("bold")
        return text
    return Text.assemble(indent, ("▎ " if mark == ">" else "• ", MUTED), text)


def _render_inline(line: str, rooms: Mapping[str, Room]) -> Text:
    if len(line) > _LONGEST_STYLED:
        return Text(line)
    words = line.lstrip(" ")
    text = Text(line[: len(line) - len(words)])
    opened: list[tuple[int, str]] = []
    for token in _INLINE.parseInline(words)[0].children or ():
        if token.nesting > 0:
            opened.append((len(text), str(token.attrs.get("href", ""))))
        elif token.nesting < 0:
            start, address = opened.pop()
            text.stylize(_SPANS[token.type.removesuffix("_close")], start)
            text.append(f" ({address})" if address else "", MUTED)
        elif token.type == "text":
            _append_words(text, token.content, rooms)
        else:
            text.append(token.content, _CODE if token.type == "code_inline" else None)
    return text


def _append_words(text: Text, words: str, rooms: Mapping[str, Room]) -> None:
    position = 0
    for found in _REFERENCE.finditer(words):
        text.append(words[position : found.start()])
        position = found.end()
        if found["member"]:
            text.append("@" + (_("you") if found["member"] == LOCAL_MEMBER.id else _("someone")), ACCENT)
        elif found["time"]:
            text.append(_format_timestamp(int(found["time"]), relative=found["form"] == ":R"))
        elif room := rooms.get(found["room"]):
            text.append(truncate(room_title(room), 40), Style(color=ACCENT, underline=True, meta={"room": room.id}))
        else:
            text.append(_("#unknown"), MUTED)
    text.append(words[position:])


def _format_timestamp(at: int, *, relative: bool) -> str:
    if not relative:
        return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"
    ahead = at - time.time()
    span = (
        format_duration(abs(ahead))
        if abs(ahead) < 2 * 86400
        else ngettext("{count} day", "{count} days", int(abs(ahead) // 86400))
    )
    return _("in {span}", span=span) if ahead > 0 else _("{span} ago", span=span)
