"""The terminal as the engine sees it: a server with a channel for each agent, and one member."""

import mimetypes
import os
import re
import shlex
import shutil
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

from threadcrew.config.sections.discord import Account, Binding, GuildRule, Match, Moderation, Peer
from threadcrew.config.settings import Settings
from threadcrew.core.chat.incoming import Attachment, ChatMessage, FoundMessage
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import Envelope, File, NewThread, Post, Purpose
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.core.formatting import escape_markdown, inline_code
from threadcrew.core.i18n import _
from threadcrew.core.policy.audience_rule import READ_HISTORY, SEND, SEND_IN_THREADS, VIEW, Audience
from threadcrew.core.surface import ChannelInfo, Courier, MessageHits, MessageQuery, SentMessage

from .scrollback import MessageKind, Room, RoomMessage, Scrollback

ACCOUNT = "terminal"
GUILD = "1"
LOCAL_MEMBER = Member(id="2", name="you", moderator=True, owner=True)

_KIND_BY_PURPOSE = {Purpose.CARD: MessageKind.CARD, Purpose.DRAFT: MessageKind.DRAFT}


def make_local_member() -> Member:
    """Return the user at the terminal, named in the current locale."""
    return replace(LOCAL_MEMBER, name=str(_("you")))


def attachment_from_path(written: str) -> Attachment:
    """Return the local file that the user named, as an attachment.

    The path may be quoted or escaped, as a terminal writes that of a file which is dropped on it.
    """
    try:
        unquoted = " ".join(shlex.split(written))
    except ValueError:
        unquoted = written
    paths = (os.path.expanduser(spelling) for spelling in (written, unquoted))  # noqa: PTH111 - no error for a stranger's ~
    path = next((Path(path).absolute() for path in paths if os.path.isfile(path)), None)  # noqa: PTH113 - nor for a long name
    if path is None:
        raise Refusal(
            _("There is no file {name}.", name=inline_code(written)) if written else _("Name a file: `/attach <path>`.")
        )
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise Refusal(
            _("{name} is over the limit of {size} MiB.", name=inline_code(path.name), size=MAX_FILE_BYTES // 2**20)
        )
    return Attachment(name=path.name, size=size, media_type=mimetypes.guess_type(path)[0] or "", url=str(path))


def _read_attachment(attachment: Attachment) -> bytes:
    try:
        with Path(attachment.url).open("rb") as file:
            return file.read(attachment.size)
    except OSError as error:
        raise Refusal(f"it cannot be read: {error.strerror}.") from None


def place_of(room: Room) -> Place:
    kind = PlaceKind.THREAD if room.parent else PlaceKind.CHANNEL
    return Place(account=ACCOUNT, channel=room.id, kind=kind, name=room.name, guild=GUILD, parent=room.parent)


class TerminalDirectory:
    """The directory of the terminal's one member, who sees every room."""

    def __init__(self, scrollback: Scrollback, member: Member) -> None:
        self._rooms, self._member = scrollback.rooms, member

    async def fetch_member(self, account: str, guild: str, member: str) -> Member | None:
        return self._member if member == self._member.id else None

    async def fetch_place(self, account: str, channel: str) -> Place | None:
        return place_of(room) if (room := self._rooms.get(channel)) else None

    async def list_places(self, account: str, guild: str) -> Sequence[Place]:
        return [place_of(room) for room in self._rooms.values()]

    def link(self, place: Place, message: str) -> str:
        return message

    def id_at(self, seconds: float) -> str:
        return str(max(int(seconds * 1e6), 1))

    async def wait_for_server(self, account: str, guild: str) -> None:
        """Return at once: the terminal has nothing to connect to."""

    def get_guild(self, place: Place) -> str:
        return place.guild

    def get_locale(self, place: Place) -> str:
        return ""

    def role_names(self, place: Place) -> Mapping[str, str]:
        return {}

    def list_servers(self, account: str) -> Sequence[Place]:
        return ()

    def can_post(self, place: Place) -> bool:
        return True

    def get_audience(self, place: Place) -> Audience | None:
        return Audience(place=place, roles={GUILD: VIEW | READ_HISTORY | SEND | SEND_IN_THREADS})

    async def fetch_roster(self, place: Place) -> None:
        return None

    async def fetch_invited(self, thread: Audience, asker: str) -> Audience:
        return thread


def to_chat_message(entry: RoomMessage) -> ChatMessage:
    ours = entry.kind is not MessageKind.PERSON
    author = "" if ours else LOCAL_MEMBER.id
    return ChatMessage(
        id=entry.id, author=author, author_name=entry.author, text=entry.text, sent_at=entry.posted_at, ours=ours
    )


class TerminalReader:
    """Lets agents read the messages in the scrollback."""

    def __init__(self, scrollback: Scrollback) -> None:
        self._rooms = scrollback.rooms

    async def fetch_info(self, place: Place) -> ChannelInfo:
        return ChannelInfo()

    async def fetch_opening(self, thread: Place) -> ChatMessage | None:
        """Return None: every thread here opens on a card, which says no more than the thread's name."""

    async def fetch_message(self, place: Place, message: str) -> ChatMessage | None:
        return next((each for each in self._visible_messages(place) if each.id == message), None)

    async def fetch_before(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        return [each for each in reversed(self._visible_messages(place)) if not message or int(each.id) < int(message)][
            :limit
        ]

    async def fetch_after(self, place: Place, message: str, limit: int) -> Sequence[ChatMessage]:
        return [each for each in self._visible_messages(place) if int(each.id) > int(message)][:limit]

    async def search(self, place: Place, search: MessageQuery) -> MessageHits:
        raise Refusal("The terminal keeps no index.")

    def _visible_messages(self, place: Place) -> list[ChatMessage]:
        entries = self._rooms[place.channel].entries.values() if place.channel in self._rooms else ()
        return [to_chat_message(entry) for entry in entries if entry.kind in (MessageKind.PERSON, MessageKind.CREW)]


def channel_id_of(agent: str) -> str:
    """Return the id of an agent's channel. It is the same at every start, so that the agent's session goes on."""
    return str(2**32 + zlib.crc32(agent.encode()))


def terminal_settings(settings: Settings, home: Path) -> Settings:
    """Return settings with the same crew and limits, a home of their own, and none of the config's Discord places."""
    bindings = (Binding(agent_id=name, match=Match(peer=Peer(id=channel_id_of(name)))) for name in settings.agents)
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
    """The engine's surface in the terminal. It delivers posts itself, by putting them in the scrollback."""

    def __init__(self, settings: Settings, member: Member | None = None) -> None:
        """`member` says the messages and gives the commands. Buttons are pressed with the owner's rights."""
        member = member or make_local_member()
        self.scrollback, self.member = Scrollback(), member
        self.directory, self.reader = TerminalDirectory(self.scrollback, member), TerminalReader(self.scrollback)
        self._settings, self._files = settings, settings.home / "files"

    @property
    def courier(self) -> Courier:
        return self

    @contextmanager
    def typing(self, account: str, channel: str, *, delay: float) -> Iterator[None]:
        room = self._get_or_open_room(channel)
        self.scrollback.typing[channel] += 1
        self.scrollback.notify_watchers(room)
        try:
            yield
        finally:
            self.scrollback.typing[channel] -= 1
            self.scrollback.notify_watchers(room)

    async def download(self, attachment: Attachment) -> bytes:
        return _read_attachment(attachment)

    def paginate(self, post: Post) -> list[Post]:
        return [post]

    async def send(self, envelope: Envelope, post: Post) -> SentMessage:
        return SentMessage(envelope.channel, self._deliver(envelope, post, self.scrollback.next_id()))

    async def find(self, envelope: Envelope) -> Sequence[SentMessage]:
        """Find nothing: an attempt is left in doubt only by a crash, which takes the scrollback with it."""
        return ()

    async def edit(self, envelope: Envelope, post: Post) -> None:
        assert envelope.message
        self._deliver(envelope, post, envelope.message)

    async def delete(self, envelope: Envelope) -> None:
        self.scrollback.remove_message(self._get_or_open_room(envelope.channel), envelope.message or "")

    async def open_thread(self, envelope: Envelope, opening: NewThread) -> str:
        assert envelope.message
        return self.scrollback.open_room(envelope.message, opening.name, envelope.channel).id

    async def archive(self, envelope: Envelope) -> None:
        room = self._get_or_open_room(envelope.channel)
        room.archived = True
        self.scrollback.notify_watchers(room)

    async def rename(self, envelope: Envelope) -> None:
        if room := self.scrollback.rooms.get(envelope.channel):
            room.name = envelope.post.text
            self.scrollback.notify_watchers(room)

    async def check_messages(self, account: str, channel: str, messages: Sequence[str]) -> Mapping[str, FoundMessage]:
        """Count all as there: nobody can delete one, though the scrollback starts empty."""
        return dict.fromkeys(messages, FoundMessage())

    async def list_reactors(self, account: str, channel: str, message: str, emoji: str) -> Sequence[str]:
        return ()

    def show_reply(self, room: Room, post: Post, kind: MessageKind) -> RoomMessage:
        """Put the reply to a command in the scrollback. Such a reply does not go through the outbox."""
        return self.scrollback.put_message(room, self._to_room_message(post, self.scrollback.next_id(), kind))

    def erase_all(self) -> None:
        """Clear the scrollback and delete the saved files."""
        self.scrollback.clear()
        shutil.rmtree(self._files, ignore_errors=True)

    def _deliver(self, envelope: Envelope, post: Post, message: str) -> str:
        entry = self._to_room_message(post, message, _KIND_BY_PURPOSE.get(envelope.purpose, MessageKind.CREW))
        author = post.persona.name if post.persona else self._author_name(envelope)
        takes_replies = envelope.purpose is Purpose.RESULT
        self.scrollback.put_message(
            self._get_or_open_room(envelope.channel), replace(entry, author=author, takes_replies=takes_replies)
        )
        return message

    def _author_name(self, envelope: Envelope) -> str:
        """Return the name to show above a post.

        A channel's agent speaks under its name. A child's outcome names the child in its first line.
        """
        match (envelope.session or "").split(":"):
            case ["agent", name, "discord", *_] if name in self._settings.agents:
                return self._settings.agents[name].name
            case _:
                return ""

    def _get_or_open_room(self, channel: str) -> Room:
        """Return a channel's room, opening it if the scrollback has none.

        After a crash, the engine may post to a room that the scrollback has lost.
        """
        if room := self.scrollback.rooms.get(channel):
            return room
        if agent := next((name for name in self._settings.agents if channel_id_of(name) == channel), None):
            return self.scrollback.open_room(channel, agent)
        return self.scrollback.open_room(channel, _("earlier thread"), channel_id_of(self._settings.default_agent))

    def _to_room_message(self, post: Post, message: str, kind: MessageKind) -> RoomMessage:
        text, saved = post.text, []
        for file in post.files:
            try:
                saved.append(str(self._save_file(file)))
            except OSError as error:
                text += "\n-# " + _(
                    "{name} could not be saved in {folder}: {why}",
                    name=escape_markdown(file.name),
                    folder=escape_markdown(str(self._files), 200),
                    why=error.strerror,
                )
        return RoomMessage(
            id=message,
            kind=kind,
            text=text,
            buttons=(*post.buttons, post.menu) if post.menu else post.buttons,
            files=tuple(saved),
            reply_to=post.reply_to,
        )

    def _save_file(self, file: File) -> Path:
        """Save a posted file under its own name, or a numbered one: a file that is already there is never replaced."""
        self._files.mkdir(exist_ok=True)
        wanted = self._files / (re.sub(r"[^\w.-]", "_", PurePosixPath(file.name).name)[-60:].lstrip(".-") or "file")
        paths = (wanted if number == 1 else wanted.with_stem(f"{wanted.stem}-{number}") for number in count(1))
        path = next(path for path in paths if not path.exists() or path.read_bytes() == file.data)
        path.write_bytes(file.data)
        return path
