"""The full-screen app: a tab for each channel and thread and, where there is room, one of each side by side."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, HorizontalGroup
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message
from textual.theme import Theme
from textual.widgets import Footer, Static, Tab, Tabs

from threadcrew.core.i18n import _

from .markdown import ACCENT, MUTED, room_title
from .scrollback import Room
from .user import TerminalUser
from .widgets import MessageView, Pane

_SIDE_BY_SIDE_CELLS = 110
_THEME = Theme(
    name="threadcrew",
    primary=ACCENT,
    accent=ACCENT,
    success="#7fd6a2",
    warning="#e5c07b",
    error="#f47b85",
    foreground="#dde1ea",
    background="#171920",
    surface="#21242e",
    panel="#343949",
    variables={"muted": MUTED},
)


class _StdoutDriver(LinuxDriver):
    """A driver that draws on standard output. Textual's own draws on standard error, which is the log's."""

    def start_application_mode(self) -> None:
        self._file = sys.__stdout__
        super().start_application_mode()  # type: ignore[no-untyped-call]


class CrewApp(App[None]):
    """The Textual app of `chat` and `demo`."""

    CSS_PATH = "app.tcss"
    TITLE = "threadcrew"
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    # These are translated as the module is imported, which is once the language is chosen.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+n", "switch_tab(1)", _("next pane"), priority=True),
        Binding("ctrl+p", "switch_tab(-1)", show=False, priority=True),
        Binding("shift+tab", "focus_previous", _("buttons"), priority=True),
        Binding("f1", "help", _("help")),
        Binding("ctrl+q", "quit", _("quit"), priority=True),
    ]

    class RoomChanged(Message):
        def __init__(self, room: Room) -> None:
            super().__init__()
            self.room = room

    def __init__(self, user: TerminalUser, label: str, on_start: Callable[["CrewApp"], Awaitable[None]] | None = None):
        """`on_start` runs once the screen is up."""
        super().__init__(driver_class=_StdoutDriver)
        self.register_theme(_THEME)
        self.theme = _THEME.name
        self.panes: dict[str, Pane] = {}
        self.current = user.channel
        self._user, self._label, self._start_callback = user, label, on_start
        self._beside: dict[str, str] = {}  # by channel, the thread that is shown next to it
        self._unread: set[str] = set()
        self._tabs = Tabs()
        self._tabs.can_focus = False

    def compose(self) -> ComposeResult:
        yield HorizontalGroup(self._tabs, Static(self._label, markup=False, id="label"), id="top")
        yield Horizontal(id="panes")
        yield Footer(compact=True)

    def on_load(self) -> None:
        # Textual makes tasks start eagerly, but the engine records a task before it lets it run.
        asyncio.get_running_loop().set_task_factory(None)

    async def on_mount(self) -> None:
        scrollback = self._user.scrollback
        scrollback.watchers.append(lambda room: self.post_message(self.RoomChanged(room)))
        for room in sorted(scrollback.rooms.values(), key=lambda room: room is not self.current):
            await self._sync_room(room)
        self._unread.clear()
        self.show_room(self.current)
        if self._start_callback:
            self.run_worker(self._start_callback(self))

    def on_resize(self) -> None:
        self.call_later(self._arrange_panes)

    def show_room(self, room: Room) -> None:
        self.post_message(MessageView.RoomChosen(room.id))

    def action_switch_tab(self, step: int) -> None:
        (self._tabs.action_next_tab if step > 0 else self._tabs.action_previous_tab)()

    async def action_help(self) -> None:
        await self._user.submit(self.current, "/help")

    @on(RoomChanged)
    async def _room_changed(self, event: RoomChanged) -> None:
        await self._sync_room(event.room)

    @on(MessageView.RoomChosen)
    def _room_chosen(self, event: MessageView.RoomChosen) -> None:
        if pane := self.panes.get(event.room):
            self._make_current(pane.room)
            pane.composer.focus()

    @on(Tabs.TabActivated)
    def _tab_chosen(self) -> None:
        if (room := self._tabs.active.removeprefix("tab-")) != self.current.id:
            self.show_room(self.panes[room].room)

    @on(events.DescendantFocus)
    def _follow_focus(self) -> None:
        for pane in self.panes.values():
            if pane.has_focus_within and pane.display and pane.room is not self.current:
                self._make_current(pane.room)

    @on(Pane.Submitted)
    def _after_submit(self, event: Pane.Submitted) -> None:
        if self._user.has_quit:
            self.exit()
        elif event.move_to:
            self.show_room(event.move_to)

    async def _sync_room(self, room: Room) -> None:
        if (pane := self.panes.get(room.id)) is None:
            pane = Pane(self._user, room)
            pane.display = False
            await self.query_one("#panes").mount(pane, before=None if room.parent or not self.panes else 0)
            self.panes[room.id] = pane
            await self._tabs.add_tab(Tab("", id=f"tab-{room.id}"))
            if room.parent and not self.current.parent:
                self._beside[room.parent] = room.id
            if parent := self.panes.get(room.parent):
                parent.redraw(room.id)  # the card that anchors a thread links to it
        await pane.sync_with_scrollback()
        if room.entries:
            self._unread.add(room.id)
        self._arrange_panes()

    def _make_current(self, room: Room) -> None:
        self.current = room
        if room.parent:
            self._beside[room.parent] = room.id
        self._arrange_panes()
        self._tabs.active = f"tab-{room.id}"

    def _arrange_panes(self) -> None:
        shown = {self.current.id}
        if self.size.width >= _SIDE_BY_SIDE_CELLS:
            shown.add(self.current.parent or self._beside.get(self.current.id, ""))
        self._unread -= shown
        for key, pane in self.panes.items():
            room = pane.room
            pane.display = key in shown and (room is self.current or not room.archived)
            tab = self._tabs.query_one(f"#tab-{key}", Tab)
            label = room_title(room).partition(":")[0] + (" •" if key in self._unread else "")
            if tab.label_text != label:
                tab.label = Text(label)
            tab.display = room is self.current or not room.archived
            tab.disabled = not tab.display
