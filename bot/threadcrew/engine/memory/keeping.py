"""Who may write and erase which memories, and how many."""

import unicodedata
from collections.abc import Iterable

from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import inline_code
from threadcrew.core.records import Request
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.runs import threads
from threadcrew.store.memories import Memory, MemoryScope

MAX_CHARACTERS = 500
MAX_PER_MEMBER = 100  # that one member has written in one server, or in their DMs
MAX_SHARED = 100  # of one channel, and of the server itself
MAX_PER_SERVER = 20_000  # of all kinds
_JOINERS = "\u200c\u200d"  # unseen, but some scripts and emoji are spelt with them


def draft(
    crew: Crew, agents: str, member: Member, place: Place, text: str, scope: MemoryScope, others: Iterable[str] = ()
) -> Memory:
    """A member's memory is always the asker's own: nothing lets anyone name another."""
    if member.id == AUTOMATION_ID:
        raise Forbidden("A webhook or a config job saves no memories: a member has to answer for each.")
    if scope == "server" and not place.guild:
        raise Refusal("A DM belongs to no server. Choose the scope member.")
    if scope == "server" and not member.moderator:
        raise Forbidden("Only a moderator may save a memory for the whole server. Choose member or channel.")
    return Memory(
        agents=agents,
        scope=scope,
        owner={"member": member.id, "channel": threads.get_home_channel(crew, place), "server": place.guild}[scope],
        text=_visible_line(text),
        author=member.id,
        author_name=member.name,
        guild=place.guild,
        place=place,
        contributors=tuple({member.id, *others}),
    )


async def superseded(crew: Crew, request: Request, memory: Memory) -> list[int]:
    """The same fact, said before where fewer could hear it."""
    twins = _twins(crew, memory)
    return [twin.id for twin in twins if await audience.may_send_to(crew, request, twin.place)]


async def already_kept(crew: Crew, request: Request, memory: Memory) -> Memory | None:
    """The same fact, if it is offered here already. Any other must not show, not even by being there."""
    twins = _twins(crew, memory)
    offered = await audience.filter_admitted(crew, request, None, (twin.place for twin in twins)) if twins else ()
    return next((twin for twin in twins if twin.place in offered or twin.place.channel == memory.place.channel), None)


def keep(crew: Crew, memory: Memory, instead_of: Iterable[int]) -> Memory:
    """In a transaction, which a refusal undoes."""
    memories = crew.store.memories
    for twin in _twins(crew, memory):
        if twin.place.channel == memory.place.channel:  # saved meanwhile
            return twin
    for old in filter(None, map(memories.get, instead_of)):
        memories.remove(old)
    remedy = "Forget or replace one first: `/memory list` shows them."
    if memories.count_written_by(memory.author, memory.guild) >= MAX_PER_MEMBER:
        raise Refusal(f"A member can save {MAX_PER_MEMBER} memories here, and that limit is reached. {remedy}")
    if memory.scope != "member" and memories.count_of(memory.scope, memory.owner) >= MAX_SHARED:
        raise Refusal(f"This {memory.scope} has reached its limit of {MAX_SHARED} memories. {remedy}")
    if memory.guild and memories.count_in(memory.guild) >= MAX_PER_SERVER:
        raise Refusal(f"This server's members have reached their limit of {MAX_PER_SERVER:,} memories. {remedy}")
    return memories.add(memory)


def erasable(crew: Crew, member: Member, place: Place, named: str, agents: str | None = None) -> Memory:
    """The refusal is the same whether or not there is such a memory."""
    number = named.strip().lower().removeprefix("memory").strip("#: ")
    memory = crew.store.memories.get(int(number)) if number.isdecimal() and len(number) < 18 else None
    if memory is None or agents not in (None, memory.agents) or not _may_erase(member, place, memory):
        raise Refusal(f"There is no memory {inline_code(named, 20)} that you may erase. `/memory list` shows the ids.")
    if memory.scope != "member" and member.id in crew.store.servers.get_or_default(memory.guild).blocked:
        raise Forbidden("A moderator has blocked you there, so it stays for now. `/crew forget` erases it in a week.")
    return memory


def _may_erase(member: Member, place: Place, memory: Memory) -> bool:
    moderates = member.moderator and memory.guild == place.guild
    if memory.scope == "server":
        return moderates
    return member.id == memory.author or (moderates and memory.scope == "channel")


def erase(crew: Crew, memory: Memory) -> None:
    crew.store.memories.remove(memory)
    crew.store.scrubber.wal_needs_truncating = True
    crew.store.after_commit(crew.cleanup_needed.set)


def _twins(crew: Crew, memory: Memory) -> list[Memory]:
    kept = crew.store.memories.of(memory.scope, memory.owner)
    return [other for other in kept if other.agents == memory.agents and gist(other) == gist(memory)]


def gist(memory: Memory) -> str:
    return memory.text.casefold().rstrip(".!。")


def _visible_line(text: str) -> str:
    """With nothing that a model would read and a person would not see."""
    if len(text := text.strip()) > MAX_CHARACTERS:
        raise Refusal(f"A memory takes up to {MAX_CHARACTERS} characters. Keep one short fact in each.")
    shown = (
        item
        for item in unicodedata.normalize("NFC", " ".join(text.split()))
        if item in _JOINERS or (unicodedata.category(item) not in ("Cc", "Cf", "Cs") and item < "\U000e0000")
    )
    if not (line := "".join(shown).strip()):
        raise Refusal("There is nothing to remember: the text is empty.")
    return line
