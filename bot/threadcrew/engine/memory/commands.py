"""`/memory`, which needs no model."""

from typing import cast, get_args

from threadcrew.core.commands import Group, Option
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.people import Place
from threadcrew.core.posts import Reply
from threadcrew.core.records import Request
from threadcrew.core.text import plain
from threadcrew.store.memories import Memory, MemoryScope

from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..policy import admission, crossing, permits
from ..posts import audit
from . import keeping, recall

MEMORY = Group("memory", "What the agents remember")
_HEADINGS = {"member": "Yours", "channel": "Channels'", "server": "The server's"}


@command("memory list", "Show your memories, this channel's and this server's", also_for=moderators)
async def list_memories(use: Invocation) -> Reply:
    crew, member = use.crew, use.member
    found = {memory.id: memory for memory in crew.store.memories.written_by(member.id)}
    found |= {memory.id: memory for memory in crew.store.memories.at(use.place)}
    readable = await crossing.readable(crew, member, (memory.place for memory in found.values()))
    groups = {memory.agents for memory in found.values()}
    lines = []
    for scope, heading in _HEADINGS.items():
        entries = [
            _entry(memory, readable, with_group=len(groups) > 1)
            for memory in found.values()
            if memory.scope == scope and (memory.author == member.id or memory.place in readable)
        ]
        lines += [f"**{heading}**", *entries] if entries else []
    return reply("\n".join(lines) or "Nothing is remembered yet. Tell an agent, or use `/memory add`.", secret=True)


@command(
    "memory add",
    "Have the agent here remember a fact",
    Option("text", "One short fact", "text", required=True),
    Option("scope", "Whose it is; the server's takes a moderator", choices=get_args(MemoryScope), flag=True),
)
async def add(use: Invocation) -> Reply:
    crew, place, member = use.crew, use.place, use.member
    permit, scope = permits.of(crew, place, member), use.command.text("scope").lower() or "member"
    agent = permit.route.agent
    if objection := permit.objection(agent):
        raise Forbidden(objection)
    if permit.forbids("memory_save", "memory"):
        raise Forbidden(f"The operator lets {member.mention} save no memories here.")
    if agent.memory_group is None:
        raise Refusal(f"The operator has turned memory off for **{agent.id}**.")
    if scope not in get_args(MemoryScope):
        raise Refusal(f"Choose a scope from: {', '.join(get_args(MemoryScope))}.")
    memory = keeping.draft(crew, agent.memory_group, member, place, use.command.text("text"), cast(MemoryScope, scope))
    request = Request(place=place, member=member, created_at=crew.clock.now())
    if twin := await keeping.already_kept(crew, request, memory):
        return reply(f"🧠 That is remembered already, as memory {twin.id}.")
    narrower = await keeping.superseded(crew, request, memory)
    with crew.store.transaction():
        admission.check_standing(crew, place, member)
        kept = keeping.keep(crew, memory, narrower)
        if scope != "member":
            audit.record(
                crew, place, f"🧠 {member.mention} saved memory {kept.id} for the {scope} in <#{place.channel}>."
            )
    where = "wherever everyone may read this place" if place.guild else "only in this DM"
    return reply(f"🧠 Remembered as memory {kept.id}. It is offered {where}.")


@command(
    "memory forget",
    "Erase a memory",
    Option("id", "Its number, from /memory list", required=True),
    also_for=moderators,
)
def forget(use: Invocation) -> Reply:
    memory = keeping.erasable(use.crew, use.member, use.place, use.command.text("id"))
    keeping.erase(use.crew, memory)
    return reply(f"Erased memory {memory.id}.")


def _entry(memory: Memory, readable: set[Place], *, with_group: bool) -> str:
    place = memory.place
    if place.guild and place not in readable:
        return f"- `{memory.id}` *Said in a place that is gone, or that you can no longer read.*"
    where = f"<#{place.channel}>" if place.guild else "a DM"
    group = f", to {plain(memory.agents)}" if with_group else ""
    source = f"<@{memory.author}> in {where}{group}, {recall.day(memory)}"
    return f"- `{memory.id}` {plain(memory.text, keeping.MAX_CHARACTERS)} · {source}"
