"""The box that one types in, and the hints above it."""

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import Static, TextArea

from .hints import Hint
from .markdown import ACCENT, MUTED, inert

_HINTS_SHOWN = 5


class Hints(Static):
    def __init__(self) -> None:
        super().__init__(markup=False)
        self.offered: list[Hint] = []
        self.chosen = 0
        self.display = False

    def offer(self, hints: list[Hint], chosen: int = 0) -> None:
        self.offered, self.chosen, self.display = hints, chosen % max(len(hints), 1), bool(hints)
        first = max(0, self.chosen - _HINTS_SHOWN + 1)
        width = max((len(hint.label) for hint in hints), default=0)
        lines = [
            Text.assemble(
                (inert(hint.label).ljust(width), f"bold {ACCENT}" if index == self.chosen else ""),
                (f"  {inert(hint.about)}", MUTED),
            )
            for index, hint in enumerate(hints[first : first + _HINTS_SHOWN], first)
        ]
        self.update(Text("\n").join(lines))


class Composer(TextArea):
    """A text area rather than an input, which would drop all but the first line of a paste."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter", "new_line", show=False)]

    class Sent(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, hints: Hints) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self._hints = hints
        self.cursor_blink = False

    def action_new_line(self) -> None:
        self.insert("\n")

    def on_key(self, event: events.Key) -> None:
        hints = self._hints
        if event.key == "enter":
            self.post_message(self.Sent(self.text))
            self.clear()
        elif event.key == "tab" and hints.offered:
            self.text = hints.offered[hints.chosen].completed
            self.move_cursor(self.document.end)
        elif event.key in ("up", "down") and len(hints.offered) > 1:
            hints.offer(hints.offered, hints.chosen + (1 if event.key == "down" else -1))
        elif event.key == "up" and not self.text:
            self.screen.focus_previous()
        else:
            return
        event.prevent_default()
        event.stop()

    def on_paste(self, event: events.Paste) -> None:
        event.text = event.text.replace("\x1b", "")
