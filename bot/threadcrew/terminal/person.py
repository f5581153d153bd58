"""What the person at the terminal can do: say something, give a command, press a button."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from threadcrew.config.errors import closest_match, suggest_choice
from threadcrew.core.chat import commands
from threadcrew.core.chat.commands import Command, Form
from threadcrew.core.chat.incoming import Attachment, IncomingMessage
from threadcrew.core.chat.people import Member
from threadcrew.core.chat.posts import Button, Post
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code
from threadcrew.core.policy.routing import find_agent
from threadcrew.engine.engine import Engine

from . import attaching
from .board import Entry, Kind, Room
from .commands import help_text, offered
from .directory import PERSON, place_of
from .reader import quote
from .surface import TerminalSurface, channel_of

_SILENT_CHANGE_SECONDS = 0.25


class Person:
    def __init__(self, engine: Engine, surface: TerminalSurface) -> None:
        self.engine, self.board, self.settings = engine, surface.board, engine.settings
        self._surface, self._member = surface, surface.member
        self.channel = self.channel_for(self.settings.default_agent)  # the last that was asked for
        self.leaving = False
        self._attached: list[Attachment] = []  # for the next message

    def channel_for(self, name: str) -> Room:
        if (agent := find_agent(self.settings, name)) is None:
            problem = f"There is no agent {inline_code(name)}." if name else "Name an agent."
            raise Refusal(f"{problem} {suggest_choice(name, self.settings.agents)}")
        return self.board.open(channel_of(agent.id), agent.id)

    async def say(self, room: Room, text: str, reply_to: Entry | None = None) -> Room | None:
        """Returns the room to move to, if the text asks for one."""
        text = text.encode(errors="replace").decode().strip()
        try:
            if command := commands.split_command(text):
                self.board.put(room, Entry(id=self.board.next_id(), kind=Kind.COMMAND, author=PERSON.name, text=text))
                return await self._obey(room, text, *command)
            if text:
                await self._tell(room, text, reply_to)
        except Refusal as refusal:
            self._surface.show(room, Post(str(refusal)), Kind.PRIVATE)
        return None

    def may_write(self, room: Room, button: Button) -> bool:
        """Before the text for a button is asked for, so that nobody writes a message that would be refused."""
        if refusal := self.engine.precheck_command(place_of(room), PERSON, self._pressed(button)):
            self._surface.show(room, refusal.post, Kind.PRIVATE)
        return refusal is None

    async def press(self, room: Room, button: Button, text: str = "") -> None:
        """`text` is for the first field of the button's form."""
        command, form = self._pressed(button), self.form_of(button)
        written = {form.fields[0].option: text} if form else {}
        await self._perform(room, Command(command.name, {**command.options, **written}), PERSON)

    def form_of(self, button: Button) -> Form | None:
        return self.engine.commands.buttons[button.verb].form

    def _pressed(self, button: Button) -> Command:
        return self.engine.commands.command_for_button(button.verb, button.target, button.text)

    @property
    def settled(self) -> bool:
        """No work is under way, and every outcome is on the board."""
        figures = self.engine.collect_stats()
        return not (figures.unfinished or figures.posts_owed)

    async def until(self, condition: Callable[[], object]) -> None:
        """Looks at each change of the board, and now and then besides: work can end without showing anything."""
        changed = asyncio.Event()

        def wake(room: Room) -> None:
            changed.set()

        self.board.watchers.append(wake)
        try:
            while not condition():
                changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_SILENT_CHANGE_SECONDS):
                        await changed.wait()
        finally:
            self.board.watchers.remove(wake)

    async def _tell(self, room: Room, text: str, reply_to: Entry | None) -> None:
        replied = reply_to.id if reply_to else None
        entry = Entry(id=self.board.next_id(), kind=Kind.PERSON, author=self._member.name, text=text, reply_to=replied)
        self.board.put(room, entry)
        quoted = quote(reply_to) if reply_to else None
        files, self._attached = tuple(self._attached), []
        await self.engine.handle_message(
            IncomingMessage(
                id=entry.id, place=place_of(room), member=self._member, text=text, reply_to=quoted, attachments=files
            )
        )

    async def _obey(self, room: Room, text: str, name: str, rest: str) -> Room | None:
        if name == "quit":
            self.leaving = True
        elif name == "help":
            self._surface.show(room, Post(help_text(self.engine.commands)), Kind.PRIVATE)
        elif name == "attach":
            self._attached.append(file := attaching.chosen(rest))
            self._surface.show(room, Post(f"{inline_code(file.name)} goes with your next message."), Kind.PRIVATE)
        elif name == "talk":
            self.channel = self.channel_for(rest)
            return self.channel
        elif commands.is_command(self.engine.commands, text):
            await self._perform(room, commands.parse_command(self.engine.commands, text), self._member)
        else:
            names = [f"/{signature.path}" for signature in offered(self.engine.commands)]
            near = closest_match(f"/subagents {name}", names, cutoff=0.95) or closest_match(
                f"/{name}", names, cutoff=0.65
            )
            hint = f"Did you mean `{near}`?" if near else "`/help` lists them."
            raise Refusal(f"There is no command {inline_code('/' + name)}. {hint}")
        return None

    async def _perform(self, room: Room, command: Command, member: Member) -> None:
        """As a slash command does on Discord, where the reply is private unless it is a card."""
        reply = await self.engine.handle_command(place_of(room), member, command, self.board.next_id())
        if command.name == "crew forget" and command.text("member") in ("", PERSON.id):
            self._surface.forget()
        if reply and reply.card:
            self.engine.record_card_message(reply.card, self._surface.show(room, reply.post, Kind.CARD).id)
        elif reply:
            self._surface.show(room, reply.post, Kind.PRIVATE if reply.private else Kind.CREW)
