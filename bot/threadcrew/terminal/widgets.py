"""One message on screen, with its buttons."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual import events, widgets
from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup
from textual.message import Message

from threadcrew.core.chat.posts import Button
from threadcrew.core.formatting import to_one_line

from .board import Board, Entry, Kind, Room
from .markdown import ACCENT, MUTED, inert, render

_AGENT_COLOURS = ("#56c8d8", "#f0a36b", "#c792ea", "#7fd6a2", "#f48fb1")
_ROW_CELLS = 44  # what the narrowest pane has room for


class Control(widgets.Button):
    """A button of a post. Without one, it is the terminal's own Reply."""

    def __init__(self, entry: str, button: Button | None) -> None:
        label = Text(inert(button.label) if button else "Reply")
        super().__init__(label, compact=True, classes=button.style if button else "quiet")
        self.entry, self.button = entry, button


class EntryView(VerticalGroup):
    class RoomChosen(Message):
        def __init__(self, room: str) -> None:
            super().__init__()
            self.room = room

    def __init__(self, board: Board, room: Room, entry: Entry) -> None:
        super().__init__()
        self._board, self._room, self.entry = board, room, entry
        self._body = widgets.Static(markup=False)
        self._controls = VerticalGroup(*self._rows())
        self.redraw()

    def compose(self) -> ComposeResult:
        yield self._body
        yield self._controls

    async def show(self, entry: Entry) -> None:
        before, self.entry = self.entry, entry
        self.redraw()
        if (before.buttons, before.takes_replies) != (entry.buttons, entry.takes_replies):
            if self.has_focus_within:  # or the focus would land on a neighbour, which may be another run's Kill
                self.post_message(self.RoomChosen(self._room.id))
            async with self.batch():
                await self._controls.remove_children()
                await self._controls.mount_all(self._rows())

    def redraw(self) -> None:
        entry = self.entry
        body = Text(inert(entry.text)) if entry.kind is Kind.COMMAND else render(entry.text, self._board.rooms)
        parts = [self._heading(), body, *map(_file, entry.files)]
        if entry.kind is Kind.CARD and entry.id in self._board.rooms:
            parts.append(render(f"↳ <#{entry.id}>", self._board.rooms))
        self._body.update(Text("\n").join(part for part in parts if part))
        self.set_classes(entry.kind.value)
        self.set_class(entry.kind is Kind.CREW and not entry.author, "outcome")
        self.set_class(any(button.verb == "kill" for row in entry.buttons for button in row), "live")

    def on_click(self, event: events.Click) -> None:
        if room := event.style.meta.get("room"):
            event.stop()
            self.post_message(self.RoomChosen(room))

    def _heading(self) -> Text:
        entry = self.entry
        if entry.kind is Kind.PRIVATE:
            return Text.assemble(("only you see this", f"italic {MUTED}"))
        if not entry.author:
            return Text()
        own = entry.kind in (Kind.PERSON, Kind.COMMAND)
        colour = ACCENT if own else _AGENT_COLOURS[sum(entry.author.encode()) // 2 % len(_AGENT_COLOURS)]
        details = f"  {datetime.fromtimestamp(entry.posted_at):%H:%M}"
        if own and (quoted := self._room.entries.get(entry.reply_to or "")):
            details += f"  ↩ {summary(quoted, self._board)}"
        return Text.assemble((inert(entry.author), f"bold {colour}"), (details, MUTED))

    def _rows(self) -> list[HorizontalGroup]:
        rows: list[Sequence[Button | None]] = [*self.entry.buttons]
        if self.entry.takes_replies:
            rows[-1:] = [[*(rows[-1] if rows else ()), None]]
        return [HorizontalGroup(*line) for row in rows for line in _wrapped([Control(self.entry.id, b) for b in row])]


def summary(entry: Entry, board: Board) -> str:
    return to_one_line(render(entry.text.partition("\n")[0], board.rooms).plain, 32)


def _wrapped(controls: list[Control]) -> list[list[Control]]:
    lines: list[list[Control]] = []
    for control in controls:
        if lines and sum(cell_len(str(each.label)) + 3 for each in (*lines[-1], control)) <= _ROW_CELLS:
            lines[-1].append(control)
        else:
            lines.append([control])
    return lines


def _file(path: str) -> Text:
    return Text.assemble(("file ", MUTED), (inert(path), Style(color=ACCENT, link=Path(path).as_uri())))
