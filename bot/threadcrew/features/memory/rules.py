"""Decides who may write and erase which memories, and how many."""

import unicodedata
from collections.abc import Iterable

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import _, ngettext
from threadcrew.core.policy import shares
from threadcrew.core.records import Request
from threadcrew.core.sources import Selection
from threadcrew.core.surface import TryAgain
from threadcrew.engine.background_work import WorkSteps
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.privacy import words
from threadcrew.engine.runs import threads
from threadcrew.store.erasure import Erasure

from .tables import Memories, Memory, MemoryScope

MAX_CHARACTERS = 500
MAX_PER_MEMBER = 100  # that one member has written in one server, or in their DMs
MAX_SHARED = 100  # of one channel, and of the server itself
MAX_PER_SERVER = 20_000  # of all kinds
_MAX_CHANNELS_NAMED = 20
_JOINERS = "\u200c\u200d"  # unseen, but some scripts and emoji are spelt with them


def draft_memory(crew: Crew, agents: str, member: Member, place: Place, text: str, scope: MemoryScope) -> Memory:
    """Build a memory that is not stored yet, or raise a `Refusal`. A member's memory is always the asker's own."""
    if member.id == AUTOMATION_ID:
        raise Forbidden(_("A webhook or a config job saves no memories: a member has to answer for each."))
    if scope == "server" and not place.guild:
        raise Refusal(_("A DM belongs to no server. Choose the scope member."))
    if scope == "server" and not member.moderator:
        raise Forbidden(_("Only a moderator may save a memory for the whole server. Choose member or channel."))
    return Memory(
        agents=agents,
        scope=scope,
        owner={"member": member.id, "channel": threads.get_home_channel(crew, place), "server": place.guild}[scope],
        text=_clean_text(text),
        author=member.id,
        author_name=member.name,
        guild=place.guild,
        place=place.without_title(),
    )


async def list_closed_places(crew: Crew, ctx: RunContext, here: Place) -> tuple[Place, ...]:
    """List the other places that the run has read and that are not open to everyone."""
    directory, closed = crew.surface.directory, []
    for channel in dict.fromkeys(read.channel for read in ctx.reads if read.guild and read.channel != here.channel):
        try:
            place = await directory.fetch_place(here.account, channel)
        except TryAgain:
            raise Refusal(_("Discord did not answer. Try again.")) from None
        if place is None:
            raise Refusal(_("A channel that was read for this is gone or closed."))
        if not ((readers := directory.get_audience(place)) and readers.allows_reading("", ())):
            closed.append(place.without_title())
    return tuple(closed)


async def find_superseded(crew: Crew, request: Request, memory: Memory) -> list[int]:
    """Return the ids of memories of the same fact that were said where fewer people could read it."""
    duplicates = _find_duplicates(crew, memory)
    duplicates = [
        duplicate
        for duplicate in duplicates
        if {place.channel for place in memory.drawn_from} <= _list_channels(duplicate)
    ]
    return [duplicate.id for duplicate in duplicates if await audience.may_send_to(crew, request, duplicate.place)]


async def find_offered_duplicate(crew: Crew, request: Request, memory: Memory) -> Memory | None:
    """Return a memory of the same fact that is offered here already. The existence of any other must not show."""
    duplicates = _find_duplicates(crew, memory)
    if not duplicates:
        return None
    offered = await audience.filter_admitted(
        crew, request, None, (place for each in duplicates for place in each.places)
    )
    offered |= {each.place for each in duplicates if each.place.channel == memory.place.channel}
    return next((each for each in duplicates if each.places <= offered), None)


async def describe_unreached(crew: Crew, request: Request, memory: Memory) -> str:
    """Name the channels in which a server's memory will not be offered, or return "" if there are none."""
    if memory.scope != "server":
        return ""
    channels = await audience.list_unreached_channels(crew, request.member, request.place, memory.places)
    named = ", ".join(f"<#{place.channel}>" for place in channels[:_MAX_CHANNELS_NAMED])
    if (rest := len(channels) - _MAX_CHANNELS_NAMED) > 0:
        named = _("{names} and {rest} more", names=named, rest=rest)
    return named and _(
        "It will not reach {named}. To reach them, save it in a channel that everyone can read.", named=named
    )


def store_memory(crew: Crew, memory: Memory, instead_of: Iterable[int]) -> Memory:
    """Store a memory in place of others, within the limits. Call it in a transaction, which a refusal undoes."""
    memories = crew.store[Memories]
    for duplicate in _find_duplicates(crew, memory):
        if _list_channels(duplicate) <= _list_channels(memory):  # saved meanwhile
            return duplicate
    for old in filter(None, map(memories.get, instead_of)):
        erase_memory(crew, old)
    remedy = _("Forget or replace one first: `/memory list` shows them.")
    if memories.count_written_by(memory.author, memory.guild) >= MAX_PER_MEMBER:
        raise Refusal(
            ngettext(
                "A member can save {count} memory here, and that limit is reached. {remedy}",
                "A member can save {count} memories here, and that limit is reached. {remedy}",
                MAX_PER_MEMBER,
                remedy=remedy,
            )
        )
    blocked = crew.store.servers.get_or_default(memory.guild).blocked
    if memory.scope != "member":
        authors = [author for author in memories.list_authors(memory.scope, memory.owner) if author not in blocked]
        if len(authors) >= MAX_SHARED:
            raise Refusal(
                ngettext(
                    "This server has reached its limit of {count} memory. {remedy}",
                    "This server has reached its limit of {count} memories. {remedy}",
                    MAX_SHARED,
                    remedy=remedy,
                )
                if memory.scope == "server"
                else ngettext(
                    "This channel has reached its limit of {count} memory. {remedy}",
                    "This channel has reached its limit of {count} memories. {remedy}",
                    MAX_SHARED,
                    remedy=remedy,
                )
            )
        has_share = shares.may_take(1, capacity=MAX_SHARED, used=len(authors), held=authors.count(memory.author))
        if memory.scope == "channel" and memory.guild and not has_share:
            raise Refusal(
                _("This channel's last memories are kept for members who have saved few here. {remedy}", remedy=remedy)
            )
    if memory.guild and memories.count_in(memory.guild, except_authors=blocked) >= MAX_PER_SERVER:
        raise Refusal(
            ngettext(
                "This server's members have reached their limit of {count:,} memory. {remedy}",
                "This server's members have reached their limit of {count:,} memories. {remedy}",
                MAX_PER_SERVER,
                remedy=remedy,
            )
        )
    return memories.add(memory)


def require_erasable(crew: Crew, member: Member, place: Place, named: str, agents: str | None = None) -> Memory:
    """Return the named memory if the member may erase it. The refusal is the same whether or not it exists."""
    number = named.strip().lower().removeprefix("memory").strip("#: ")
    memory = crew.store[Memories].get(int(number)) if number.isdecimal() and len(number) < 18 else None
    if memory is None or agents not in (None, memory.agents) or not _may_erase(member, place, memory):
        raise Refusal(
            _(
                "There is no memory {named} that you may erase. `/memory list` shows the ids.",
                named=inline_code(named, 20),
            )
        )
    if memory.scope != "member" and member.id in crew.store.servers.get_or_default(memory.guild).blocked:
        raise Forbidden(
            _("A moderator has blocked you there, so it stays for now. `/crew forget` erases it in a week.")
        )
    return memory


def _may_erase(member: Member, place: Place, memory: Memory) -> bool:
    moderates = member.moderator and memory.guild == place.guild
    if memory.scope == "server":
        return moderates
    return member.id == memory.author or (moderates and memory.scope == "channel")


def erase_memory(crew: Crew, memory: Memory) -> None:
    """Delete a memory, with its copies in transcripts and in the bot's posts."""
    crew.store[Memories].remove(memory)
    words.delete_words(crew, Selection.of_id(memory.source.id))


def erase_members_memories(crew: Crew, erasure: Erasure) -> WorkSteps:
    """Delete the memories that a member wrote, whomever they were for."""
    while memory := crew.store[Memories].next_erased_by(erasure):
        erase_memory(crew, memory)
        yield


async def export_memories(crew: Crew, member: Member, here: Place) -> list[object]:
    """List the memories that a member wrote. As in `/memory list`, one from a place now closed to them has no text."""
    memories = crew.store[Memories].written_by(member.id)
    readable = await audience.filter_readable(crew, member, (place for each in memories for place in each.places))
    return [
        {
            "id": memory.id,
            "scope": memory.scope,
            "text": memory.text if memory.is_readable_in(readable) else None,
            "channel": memory.place.channel,
            "created_at": memory.created_at,
        }
        for memory in memories
    ]


def _list_channels(memory: Memory) -> set[str]:
    return {place.channel for place in memory.places}


def _find_duplicates(crew: Crew, memory: Memory) -> list[Memory]:
    kept = crew.store[Memories].owned_by(memory.scope, memory.owner)
    key = comparison_key(memory)
    return [other for other in kept if other.agents == memory.agents and comparison_key(other) == key]


def comparison_key(memory: Memory) -> str:
    """Return the text in the form by which two memories count as the same fact."""
    return memory.text.casefold().rstrip(".!。")


def _clean_text(text: str) -> str:
    """Return the text on one line, without characters that a model would read and a person would not see."""
    if len(text := text.strip()) > MAX_CHARACTERS:
        raise Refusal(
            ngettext(
                "A memory takes up to {count} character. Keep one short fact in each.",
                "A memory takes up to {count} characters. Keep one short fact in each.",
                MAX_CHARACTERS,
            )
        )
    shown = (
        item
        for item in unicodedata.normalize("NFC", " ".join(text.split()))
        if item in _JOINERS or (unicodedata.category(item) not in ("Cc", "Cf", "Cs") and item < "\U000e0000")
    )
    if not (line := "".join(shown).strip()):
        raise Refusal(_("There is nothing to remember: the text is empty."))
    return line
