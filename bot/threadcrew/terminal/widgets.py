"""The widgets of the full-screen app: a message with its buttons, the box to type in, and the pane that holds them."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual import events, on, widgets
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, Vertical, VerticalGroup, VerticalScroll
from textual.message import Message
from textual.widgets import Static, TextArea

from threadcrew.core.chat.posts import Button
from threadcrew.core.formatting import to_one_line
from threadcrew.core.i18n import _

from .completion import Completion, find_completions
from .markdown import ACCENT, MUTED, render_markdown, room_title, show_controls
from .scrollback import MessageKind, Room, RoomMessage, Scrollback
from .user import TerminalUser

_AGENT_COLOURS = ("#56c8d8", "#f0a36b", "#c792ea", "#7fd6a2", "#f48fb1")
_ROW_CELLS = 44  # what the narrowest pane has room for

_COMPLETIONS_SHOWN = 5


class PostButton(widgets.Button):
    """A button of a post. Without one, it is the terminal's own Reply."""

    def __init__(self, entry: str, button: Button | None) -> None:
        label = Text(show_controls(button.label) if button else _("Reply"))
        super().__init__(label, compact=True, classes=button.style if button else "quiet")
        self.entry, self.button = entry, button


class MessageView(VerticalGroup):
    """One message on screen, with its buttons."""

    class RoomChosen(Message):
        def __init__(self, room: str) -> None:
            super().__init__()
            self.room = room

    def __init__(self, scrollback: Scrollback, room: Room, entry: RoomMessage) -> None:
        super().__init__()
        self._scrollback, self._room, self.entry = scrollback, room, entry
        self._body = widgets.Static(markup=False)
        self._button_rows = VerticalGroup(*self._build_button_rows())
        self.redraw()

    def compose(self) -> ComposeResult:
        yield self._body
        yield self._button_rows

    async def replace_message(self, entry: RoomMessage) -> None:
        before, self.entry = self.entry, entry
        self.redraw()
        if (before.buttons, before.takes_replies) != (entry.buttons, entry.takes_replies):
            if self.has_focus_within:  # or the focus would land on a neighbour, which may be another run's Kill
                self.post_message(self.RoomChosen(self._room.id))
            async with self.batch():
                await self._button_rows.remove_children()
                await self._button_rows.mount_all(self._build_button_rows())

    def redraw(self) -> None:
        entry = self.entry
        body = (
            Text(show_controls(entry.text))
            if entry.kind is MessageKind.COMMAND
            else render_markdown(entry.text, self._scrollback.rooms)
        )
        parts = [self._render_heading(), body, *map(_render_file_link, entry.files)]
        if entry.kind is MessageKind.CARD and entry.id in self._scrollback.rooms and f"<#{entry.id}>" not in entry.text:
            parts.append(render_markdown(f"↳ <#{entry.id}>", self._scrollback.rooms))
        self._body.update(Text("\n").join(part for part in parts if part))
        self.set_classes(entry.kind.value)
        self.set_class(entry.kind is MessageKind.CREW and not entry.author, "outcome")
        self.set_class(any(button.style == "danger" for row in entry.buttons for button in row), "live")

    def on_click(self, event: events.Click) -> None:
        if room := event.style.meta.get("room"):
            event.stop()
            self.post_message(self.RoomChosen(room))

    def _render_heading(self) -> Text:
        entry = self.entry
        if entry.kind is MessageKind.PRIVATE:
            return Text.assemble((_("only you see this"), f"italic {MUTED}"))
        if not entry.author:
            return Text()
        own = entry.kind in (MessageKind.PERSON, MessageKind.COMMAND)
        colour = ACCENT if own else _AGENT_COLOURS[sum(entry.author.encode()) // 2 % len(_AGENT_COLOURS)]
        details = f"  {datetime.fromtimestamp(entry.posted_at):%H:%M}"
        if own and (quoted := self._room.entries.get(entry.reply_to or "")):
            details += f"  ↩ {_summarize(quoted, self._scrollback)}"
        return Text.assemble((show_controls(entry.author), f"bold {colour}"), (details, MUTED))

    def _build_button_rows(self) -> list[HorizontalGroup]:
        rows: list[Sequence[Button | None]] = [*self.entry.buttons]
        if self.entry.takes_replies:
            rows[-1:] = [[*(rows[-1] if rows else ()), None]]
        return [
            HorizontalGroup(*line)
            for row in rows
            for line in _wrap_buttons([PostButton(self.entry.id, b) for b in row])
        ]


def _summarize(entry: RoomMessage, scrollback: Scrollback) -> str:
    return to_one_line(render_markdown(entry.text.partition("\n")[0], scrollback.rooms).plain, 32)


def _wrap_buttons(controls: list[PostButton]) -> list[list[PostButton]]:
    lines: list[list[PostButton]] = []
    for control in controls:
        if lines and sum(cell_len(str(each.label)) + 3 for each in (*lines[-1], control)) <= _ROW_CELLS:
            lines[-1].append(control)
        else:
            lines.append([control])
    return lines


def _render_file_link(path: str) -> Text:
    return Text.assemble((_("file") + " ", MUTED), (show_controls(path), Style(color=ACCENT, link=Path(path).as_uri())))


class CompletionList(Static):
    """The list of completions above the box that one types in."""

    def __init__(self) -> None:
        super().__init__(markup=False)
        self.completions: list[Completion] = []
        self.chosen = 0
        self.display = False

    def show_completions(self, completions: list[Completion], chosen: int = 0) -> None:
        self.completions, self.chosen, self.display = completions, chosen % max(len(completions), 1), bool(completions)
        first = max(0, self.chosen - _COMPLETIONS_SHOWN + 1)
        width = max((len(completion.label) for completion in completions), default=0)
        lines = [
            Text.assemble(
                (show_controls(completion.label).ljust(width), f"bold {ACCENT}" if index == self.chosen else ""),
                (f"  {show_controls(completion.description)}", MUTED),
            )
            for index, completion in enumerate(completions[first : first + _COMPLETIONS_SHOWN], first)
        ]
        self.update(Text("\n").join(lines))


class Composer(TextArea):
    """The box that one types in. It is a text area, since an input would drop all but the first line of a paste."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+j,shift+enter", "new_line", show=False)]

    class Submitted(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, completions: CompletionList) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self._completions = completions
        self.cursor_blink = False

    def action_new_line(self) -> None:
        self.insert("\n")

    def on_key(self, event: events.Key) -> None:
        completions = self._completions
        if event.key == "enter":
            self.post_message(self.Submitted(self.text))
            self.clear()
        elif event.key == "tab" and completions.completions:
            self.text = completions.completions[completions.chosen].completed
            self.move_cursor(self.document.end)
        elif event.key in ("up", "down") and len(completions.completions) > 1:
            completions.show_completions(
                completions.completions, completions.chosen + (1 if event.key == "down" else -1)
            )
        elif event.key == "up" and not self.text:
            self.screen.focus_previous()
        else:
            return
        event.prevent_default()
        event.stop()

    def on_paste(self, event: events.Paste) -> None:
        event.text = event.text.replace("\x1b", "")


class Pane(Vertical):
    """A channel or a thread on screen: its messages, and a box to type in."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", show=False),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
        Binding("up,left", "app.focus_previous", show=False),
        Binding("down,right", "app.focus_next", show=False),
    ]

    class Submitted(Message):
        def __init__(self, move_to: Room | None) -> None:
            super().__init__()
            self.move_to = move_to

    def __init__(self, user: TerminalUser, room: Room) -> None:
        super().__init__()
        self.room, self._user = room, user
        self._views: dict[str, MessageView] = {}
        self._reply_target: Button | RoomMessage | None = None  # what the next message is for, if not for the room
        self._messages = VerticalScroll(can_focus=False)
        self._status = Static(markup=False, classes="status")
        self._completions = CompletionList()
        self.composer = Composer(self._completions)
        self.border_title = Text(room_title(room))

    def compose(self) -> ComposeResult:
        yield from (self._messages, self._status, self._completions, self.composer)

    def on_mount(self) -> None:
        self._messages.anchor()
        self._set_reply_target(None)
        self.set_interval(1, self._refresh_timestamps)

    async def sync_with_scrollback(self) -> None:
        """Add, change and remove messages on screen until they match the room's."""
        scrollback, entries = self._user.scrollback, dict(self.room.entries)
        for gone in self._views.keys() - entries.keys():
            await self._views.pop(gone).remove()
        for key, view in self._views.items():
            if view.entry is not entries[key]:
                await view.replace_message(entries[key])
        new = {
            key: MessageView(scrollback, self.room, entry) for key, entry in entries.items() if key not in self._views
        }
        self._views |= new
        await self._messages.mount_all(new.values())
        self._show_status()

    def redraw(self, entry: str) -> None:
        if view := self._views.get(entry):
            view.redraw()

    def action_back(self) -> None:
        self._set_reply_target(None)
        self._completions.show_completions([])
        self._messages.anchor()
        self.composer.focus()

    def action_page(self, direction: int) -> None:
        (self._messages.scroll_page_up if direction < 0 else self._messages.scroll_page_down)(animate=False)

    @on(Composer.Changed)
    def _offer_completions(self) -> None:
        steering = isinstance(self._reply_target, Button)
        self._completions.show_completions(
            [] if steering else find_completions(self._user, self.room, self.composer.text)
        )

    @on(Composer.Submitted)
    async def _submit_text(self, event: Composer.Submitted) -> None:
        if not event.text.strip():
            return
        reply_target = self._reply_target
        self.action_back()
        if isinstance(reply_target, Button):
            await self._user.press_button(self.room, reply_target, event.text)
        else:
            self.post_message(self.Submitted(await self._user.submit(self.room, event.text, reply_target)))

    @on(PostButton.Pressed)
    async def _handle_button(self, event: PostButton.Pressed) -> None:
        control = event.button
        assert isinstance(control, PostButton)
        self.action_back()
        if control.button is None:
            self._set_reply_target(self.room.entries.get(control.entry))
        elif not self._user.form_of(control.button):
            await self._user.press_button(self.room, control.button)
        elif self._user.check_button(self.room, control.button):
            self._set_reply_target(control.button)

    def _set_reply_target(self, reply_target: Button | RoomMessage | None) -> None:
        self._reply_target = reply_target
        self.composer.placeholder = "" if reply_target else _("Write here, or type / or @")
        self._show_status()

    def _show_status(self) -> None:
        scrollback, reply_target = self._user.scrollback, self._reply_target
        if isinstance(reply_target, Button):
            status = _(
                "{reply_target}: write your message · esc cancels",
                reply_target=reply_target.label if reply_target.verb == "steer" else _("Answer"),
            )
        elif reply_target:
            status = _("↩ {message} · esc cancels", message=_summarize(reply_target, scrollback))
        else:
            status = _("••• typing") if scrollback.typing[self.room.id] else ""
        self._status.update(Text(status))
        self._status.set_class(reply_target is not None, "addressed")

    def _refresh_timestamps(self) -> None:
        for view in self._views.values() if self.display else ():
            if ":R>" in view.entry.text:
                view.redraw()
