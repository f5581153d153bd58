"""The terminal as the engine sees it: a server with a channel for each agent, and one member."""

import re
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

from threadcrew.config.sections.discord import Account, Binding, GuildRule, Match, Moderation, Peer
from threadcrew.config.settings import Settings
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.people import Member
from threadcrew.core.chat.posts import Envelope, File, NewThread, Post, Purpose
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.surface import Courier, SentMessage

from . import attaching
from .board import Board, Entry, Kind, Room
from .directory import ACCOUNT, GUILD, PERSON, TerminalDirectory
from .reader import TerminalReader

_KINDS = {Purpose.CARD: Kind.CARD, Purpose.DRAFT: Kind.DRAFT}


def channel_of(agent: str) -> str:
    """The same at every start, so that the agent's session goes on."""
    return str(2**32 + zlib.crc32(agent.encode()))


def for_terminal(settings: Settings, home: Path) -> Settings:
    """The same crew and limits, with state of its own and none of the config's Discord places."""
    bindings = (Binding(agent_id=name, match=Match(peer=Peer(id=channel_of(name)))) for name in settings.agents)
    return replace(
        settings,
        home=home,
        secret_files=(*settings.secret_files, settings.home),  # the bot's own state stays hidden from tools
        accounts={ACCOUNT: Account.model_construct(guilds={GUILD: GuildRule.model_construct(require_mention=False)})},
        default_account=ACCOUNT,
        bindings=tuple(bindings),
        moderation=Moderation(),
        schedules=(),
    )


class TerminalSurface:
    """Its own courier: a post is delivered once it is on the board."""

    def __init__(self, settings: Settings, member: Member = PERSON) -> None:
        """`member` says the messages and gives the commands. Buttons are pressed with the owner's rights."""
        self.board, self.member = Board(), member
        self.directory, self.reader = TerminalDirectory(self.board, member), TerminalReader(self.board)
        self._settings, self._files = settings, settings.home / "files"

    @property
    def courier(self) -> Courier:
        return self

    @contextmanager
    def typing(self, account: str, channel: str, *, delay: float) -> Iterator[None]:
        room = self._room(channel)
        self.board.typing[channel] += 1
        self.board.changed(room)
        try:
            yield
        finally:
            self.board.typing[channel] -= 1
            self.board.changed(room)

    async def download(self, attachment: Attachment) -> bytes:
        return attaching.content(attachment)

    def paginate(self, post: Post) -> list[Post]:
        return [post]

    async def send(self, envelope: Envelope, post: Post) -> SentMessage:
        return SentMessage(envelope.channel, self._deliver(envelope, post, self.board.next_id()))

    async def find(self, envelope: Envelope) -> Sequence[SentMessage]:
        """An attempt is left in doubt only by a crash, which takes the board with it."""
        return ()

    async def edit(self, envelope: Envelope, post: Post) -> None:
        assert envelope.message
        self._deliver(envelope, post, envelope.message)

    async def delete(self, envelope: Envelope) -> None:
        self.board.remove(self._room(envelope.channel), envelope.message or "")

    async def open_thread(self, envelope: Envelope, opening: NewThread) -> str:
        assert envelope.message
        return self.board.open(envelope.message, opening.name, envelope.channel).id

    async def archive(self, envelope: Envelope) -> None:
        room = self._room(envelope.channel)
        room.archived = True
        self.board.changed(room)

    def show(self, room: Room, post: Post, kind: Kind) -> Entry:
        """For the reply to a command, which comes in no envelope."""
        return self.board.put(room, self._entry(post, self.board.next_id(), kind))

    def forget(self) -> None:
        self.board.clear()
        shutil.rmtree(self._files, ignore_errors=True)

    def _deliver(self, envelope: Envelope, post: Post, message: str) -> str:
        entry = self._entry(post, message, _KINDS.get(envelope.purpose, Kind.CREW))
        author = post.persona.name if post.persona else self._speaker(envelope)
        takes_replies = envelope.purpose is Purpose.RESULT
        self.board.put(self._room(envelope.channel), replace(entry, author=author, takes_replies=takes_replies))
        return message

    def _speaker(self, envelope: Envelope) -> str:
        """A channel's agent speaks under its name. A child's outcome names the child in its first line."""
        match (envelope.session or "").split(":"):
            case ["agent", name, "discord", *_] if name in self._settings.agents:
                return self._settings.agents[name].name
            case _:
                return ""

    def _room(self, channel: str) -> Room:
        """After a crash, the engine may post to a room that the board has lost."""
        if room := self.board.rooms.get(channel):
            return room
        if agent := next((name for name in self._settings.agents if channel_of(name) == channel), None):
            return self.board.open(channel, agent)
        return self.board.open(channel, "earlier thread", channel_of(self._settings.default_agent))

    def _entry(self, post: Post, message: str, kind: Kind) -> Entry:
        text, saved = post.text, []
        for file in post.files:
            try:
                saved.append(str(self._save(file)))
            except OSError as error:
                text += (
                    f"\n-# {escape_markdown(file.name)} could not be saved in "
                    f"{escape_markdown(str(self._files), 200)}: {error.strerror}"
                )
        return Entry(id=message, kind=kind, text=text, buttons=post.buttons, files=tuple(saved), reply_to=post.reply_to)

    def _save(self, file: File) -> Path:
        """Under its own name, or a numbered one: a file that is already there is never replaced."""
        self._files.mkdir(exist_ok=True)
        wanted = self._files / (re.sub(r"[^\w.-]", "_", PurePosixPath(file.name).name)[-60:].lstrip(".-") or "file")
        paths = (wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}") for number in count(1))
        path = next(path for path in paths if not path.exists() or path.read_bytes() == file.data)
        path.write_bytes(file.data)
        return path
