"""A channel or a thread on screen: its messages, and a box to type in."""

from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.message import Message
from textual.widgets import Static

from threadcrew.core.chat.posts import Button

from .board import Entry, Room
from .composer import Composer, Hints
from .hints import hints
from .markdown import title
from .person import Person
from .widgets import Control, EntryView, summary


class Pane(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("up,left", "app.focus_previous", show=False),
        Binding("down,right", "app.focus_next", show=False),
    ]

    class Said(Message):
        def __init__(self, move_to: Room | None) -> None:
            super().__init__()
            self.move_to = move_to

    def __init__(self, person: Person, room: Room) -> None:
        super().__init__()
        self.room, self._person = room, person
        self._views: dict[str, EntryView] = {}
        self._addressee: Button | Entry | None = None  # what the next message is for, if not for the room
        self._messages = VerticalScroll(can_focus=False)
        self._status = Static(markup=False, classes="status")
        self._hints = Hints()
        self.composer = Composer(self._hints)
        self.border_title = Text(title(room))

    def compose(self) -> ComposeResult:
        yield from (self._messages, self._status, self._hints, self.composer)

    def on_mount(self) -> None:
        self._messages.anchor()
        self._address(None)
        self.set_interval(1, self._age_timestamps)

    async def catch_up(self) -> None:
        board, entries = self._person.board, dict(self.room.entries)
        for gone in self._views.keys() - entries.keys():
            await self._views.pop(gone).remove()
        for key, view in self._views.items():
            if view.entry is not entries[key]:
                await view.show(entries[key])
        new = {key: EntryView(board, self.room, entry) for key, entry in entries.items() if key not in self._views}
        self._views |= new
        await self._messages.mount_all(new.values())
        self._show_status()

    def redraw(self, entry: str) -> None:
        if view := self._views.get(entry):
            view.redraw()

    def action_back(self) -> None:
        self._address(None)
        self._hints.offer([])
        self._messages.anchor()
        self.composer.focus()

    def action_page(self, direction: int) -> None:
        (self._messages.scroll_page_up if direction < 0 else self._messages.scroll_page_down)(animate=False)

    @on(Composer.Changed)
    def _offer_hints(self) -> None:
        steering = isinstance(self._addressee, Button)
        self._hints.offer([] if steering else hints(self._person, self.room, self.composer.text))

    @on(Composer.Sent)
    async def _send(self, event: Composer.Sent) -> None:
        if not event.text.strip():
            return
        addressee = self._addressee
        self.action_back()
        if isinstance(addressee, Button):
            await self._person.press(self.room, addressee, event.text)
        else:
            self.post_message(self.Said(await self._person.say(self.room, event.text, addressee)))

    @on(Control.Pressed)
    async def _press(self, event: Control.Pressed) -> None:
        control = event.button
        assert isinstance(control, Control)
        self.action_back()
        if control.button is None:
            self._address(self.room.entries.get(control.entry))
        elif not self._person.form_of(control.button):
            await self._person.press(self.room, control.button)
        elif self._person.may_write(self.room, control.button):
            self._address(control.button)

    def _address(self, addressee: Button | Entry | None) -> None:
        self._addressee = addressee
        self.composer.placeholder = "" if addressee else "Write here, or type / or @"
        self._show_status()

    def _show_status(self) -> None:
        board, addressee = self._person.board, self._addressee
        if isinstance(addressee, Button):
            status = f"{addressee.label if addressee.verb == 'steer' else 'Answer'}: write your message · esc cancels"
        elif addressee:
            status = f"↩ {summary(addressee, board)} · esc cancels"
        else:
            status = "••• typing" if board.typing[self.room.id] else ""
        self._status.update(Text(status))
        self._status.set_class(addressee is not None, "addressed")

    def _age_timestamps(self) -> None:
        for view in self._views.values() if self.display else ():
            if ":R>" in view.entry.text:
                view.redraw()
