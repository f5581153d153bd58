"""What the user at the terminal can do: send a message, give a command, press a button."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from threadcrew.config.errors import closest_match
from threadcrew.core.chat import commands
from threadcrew.core.chat.commands import Catalog, Command, Form, Option, Signature
from threadcrew.core.chat.incoming import Attachment, IncomingMessage
from threadcrew.core.chat.people import Member
from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import N_, _, localize
from threadcrew.core.policy.routing import find_agent
from threadcrew.engine.engine import Engine

from .scrollback import MessageKind, Room, RoomMessage
from .surface import (
    LOCAL_MEMBER,
    TerminalSurface,
    attachment_from_path,
    channel_id_of,
    make_local_member,
    place_of,
    to_chat_message,
)

_TERMINAL_COMMANDS = (
    Signature(path="talk", description=N_("Open that agent's channel"), options=(Option("agent", "", required=True),)),
    Signature(
        path="attach",
        description=N_("Send a file with your next message"),
        options=(Option("path", "", required=True),),
    ),
    Signature(path="quit", description=N_("Leave")),
)

_POLL_SECONDS = 0.25


def available_commands(catalog: Catalog) -> list[Signature]:
    """Return the commands that can be typed here.

    Those that need a channel or another member are left out: there is no way to mention one.
    """

    def needs_mention(option: Option) -> bool:
        return option.kind == "channel" or (option.kind == "member" and option.required)

    return [
        *(each for each in catalog.paths.values() if not any(map(needs_mention, each.options))),
        *_TERMINAL_COMMANDS,
    ]


def command_usage(signature: Signature) -> str:
    return f"/{signature.path} {commands.format_usage(signature)}".strip()


def command_summary(signature: Signature) -> str:
    """Return a command's description without "Moderators:", since the user here always is one."""
    text = localize(signature.summary or signature.description)
    return text[:1].lower() + text[1:]


def help_text(catalog: Catalog) -> str:
    return "\n".join(
        [
            _("Write to talk to this pane's agent. `@agent task` hands a task to another."),
            *(
                f"`{command_usage(signature)}` {command_summary(signature)}"
                for signature in available_commands(catalog)
            ),
            _("-# Name a run by number (`#3`), name, label or `last`."),
        ]
    )


class TerminalUser:
    """The user at the terminal, whose input it passes to the engine."""

    def __init__(self, engine: Engine, surface: TerminalSurface) -> None:
        self.engine, self.scrollback, self.settings = engine, surface.scrollback, engine.settings
        self._surface, self._member, self._owner = surface, surface.member, make_local_member()
        self.channel = self.open_agent_channel(self.settings.default_agent)  # the last that was asked for
        self.has_quit = False
        self._attached: list[Attachment] = []  # for the next message

    def open_agent_channel(self, name: str) -> Room:
        if (agent := find_agent(self.settings, name)) is None:
            if near := closest_match(name, self.settings.agents):
                choices = _("Did you mean `{name}`?", name=near)
            else:
                choices = _("Choose from: {names}.", names=", ".join(self.settings.agents))
            if not name:
                raise Refusal(_("Name an agent. {choices}", choices=choices))
            raise Refusal(_("There is no agent {name}. {choices}", name=inline_code(name), choices=choices))
        return self.scrollback.open_room(channel_id_of(agent.id), agent.id)

    async def submit(self, room: Room, text: str, reply_to: RoomMessage | None = None) -> Room | None:
        """Send a message or run a command. Returns the room to move to, if the text asks for one."""
        text = text.encode(errors="replace").decode().strip()
        try:
            if command := commands.split_command(text):
                self.scrollback.put_message(
                    room,
                    RoomMessage(
                        id=self.scrollback.next_id(), kind=MessageKind.COMMAND, author=self._owner.name, text=text
                    ),
                )
                return await self._run_typed_command(room, text, *command)
            if text:
                await self._send_message(room, text, reply_to)
        except Refusal as refusal:
            self._surface.show_reply(room, Post(localize(refusal)), MessageKind.PRIVATE)
        return None

    def check_button(self, room: Room, button: Button) -> bool:
        """Return whether a button's command is allowed, and show the refusal if it is not.

        This is asked before the button's text is, so that nobody writes a message in vain.
        """
        if refusal := self.engine.precheck_command(place_of(room), self._owner, self._button_command(button)):
            self._surface.show_reply(room, refusal.post, MessageKind.PRIVATE)
        return refusal is None

    async def press_button(self, room: Room, button: Button, text: str = "") -> None:
        """Run a button's command. `text` is for the first field of the button's form."""
        command, form = self._button_command(button), self.form_of(button)
        written = {form.fields[0].option: text} if form else {}
        await self._run_engine_command(room, Command(command.name, {**command.options, **written}), self._owner)

    def form_of(self, button: Button) -> Form | None:
        return self.engine.commands.buttons[button.verb].form

    def _button_command(self, button: Button) -> Command:
        return self.engine.commands.command_for_button(button.verb, button.target, button.text)

    @property
    def is_idle(self) -> bool:
        """Whether no work is under way, and every outcome is in the scrollback."""
        figures = self.engine.collect_stats()
        return not (figures.unfinished or figures.posts_owed)

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition to hold.

        It is checked at each change of the scrollback, and now and then besides: work can end without showing anything.
        """
        changed = asyncio.Event()

        def wake(room: Room) -> None:
            changed.set()

        self.scrollback.watchers.append(wake)
        try:
            while not condition():
                changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await changed.wait()
        finally:
            self.scrollback.watchers.remove(wake)

    async def _send_message(self, room: Room, text: str, reply_to: RoomMessage | None) -> None:
        replied = reply_to.id if reply_to else None
        entry = RoomMessage(
            id=self.scrollback.next_id(), kind=MessageKind.PERSON, author=self._member.name, text=text, reply_to=replied
        )
        self.scrollback.put_message(room, entry)
        quoted = to_chat_message(reply_to) if reply_to else None
        files, self._attached = tuple(self._attached), []
        await self.engine.handle_message(
            IncomingMessage(
                id=entry.id, place=place_of(room), member=self._member, text=text, reply_to=quoted, attachments=files
            )
        )

    async def _run_typed_command(self, room: Room, text: str, name: str, rest: str) -> Room | None:
        if name == "quit":
            self.has_quit = True
        elif name == "help":
            self._surface.show_reply(room, Post(help_text(self.engine.commands)), MessageKind.PRIVATE)
        elif name == "attach":
            self._attached.append(file := attachment_from_path(rest))
            self._surface.show_reply(
                room, Post(_("{name} goes with your next message.", name=inline_code(file.name))), MessageKind.PRIVATE
            )
        elif name == "talk":
            self.channel = self.open_agent_channel(rest)
            return self.channel
        elif commands.is_command(self.engine.commands, text):
            await self._run_engine_command(room, commands.parse_command(self.engine.commands, text), self._member)
        else:
            names = [f"/{signature.path}" for signature in available_commands(self.engine.commands)]
            near = closest_match(f"/subagents {name}", names, cutoff=0.95) or closest_match(
                f"/{name}", names, cutoff=0.65
            )
            hint = _("Did you mean `{name}`?", name=near) if near else _("`/help` lists them.")
            raise Refusal(_("There is no command {name}. {hint}", name=inline_code(f"/{name}"), hint=hint))
        return None

    async def _run_engine_command(self, room: Room, command: Command, member: Member) -> None:
        """Run a command as Discord runs a slash command: the reply is private unless it is a card."""
        reply = await self.engine.handle_command(place_of(room), member, command, self.scrollback.next_id())
        if command.name == "crew forget" and command.text("member") in ("", LOCAL_MEMBER.id):
            self._surface.erase_all()
        if reply and reply.card:
            self.engine.record_card_message(reply.card, self._surface.show_reply(room, reply.post, MessageKind.CARD).id)
        elif reply:
            self._surface.show_reply(room, reply.post, MessageKind.PRIVATE if reply.private else MessageKind.CREW)
