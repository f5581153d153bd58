"""Handles `/memory`, which needs no model."""

from typing import cast, get_args

from threadcrew.core.chat.commands import Group, Option
from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.records import Request
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.engine.policy import admission, audience, permissions
from threadcrew.engine.posts import audit_log

from . import recall, rules
from .tables import Memories, Memory, MemoryScope

HELP = "**Memory**\n`/memory list`, `add`, `forget`"
MEMORY = Group("memory", "What the agents remember")
_HEADINGS = {"member": "Yours", "channel": "Channels'", "server": "The server's"}


@command(
    "memory list",
    "Show your memories, this channel's and this server's",
    also_for=is_moderator,
    exempt="read",
)
async def handle_list(ctx: Invocation) -> Reply:
    crew, member = ctx.crew, ctx.member
    found = {memory.id: memory for memory in crew.store[Memories].written_by(member.id)}
    found |= {memory.id: memory for memory in crew.store[Memories].list_in(ctx.place)}
    readable = await audience.filter_readable(crew, member, (at for memory in found.values() for at in memory.places))
    groups = {memory.agents for memory in found.values()}
    lines = []
    for scope, heading in _HEADINGS.items():
        entries = [
            _format_entry(memory, readable, with_group=len(groups) > 1)
            for memory in found.values()
            if memory.scope == scope and (memory.author == member.id or memory.places <= readable)
        ]
        lines += [f"**{heading}**", *entries] if entries else []
    return text_reply(
        "\n".join(lines) or "Nothing is remembered yet. Tell an agent, or use `/memory add`.", secret=True
    )


@command(
    "memory add",
    "Have the agent here remember a fact",
    Option("text", "One short fact", "text", required=True),
    Option("scope", "Whose it is; the server's takes a moderator", choices=get_args(MemoryScope), flag=True),
)
async def handle_add(ctx: Invocation) -> Reply:
    crew, place, member = ctx.crew, ctx.place, ctx.member
    permit, scope = permissions.get_permit(crew, place, member), ctx.command.text("scope").lower() or "member"
    agent = permit.route.agent
    if objection := permit.explain_denial(agent):
        raise Forbidden(objection)
    if permit.denies_command("memory_save", "memory"):
        raise Forbidden(f"The operator lets {member.mention} save no memories here.")
    if agent.memory_group is None:
        raise Refusal(f"The operator has turned memory off for **{agent.id}**.")
    if scope not in get_args(MemoryScope):
        raise Refusal(f"Choose a scope from: {', '.join(get_args(MemoryScope))}.")
    memory = rules.draft_memory(
        crew, agent.memory_group, member, place, ctx.command.text("text"), cast(MemoryScope, scope)
    )
    request = Request(place=place, member=member, created_at=crew.clock.now())
    if duplicate := await rules.find_offered_duplicate(crew, request, memory):
        return text_reply(f"🧠 That is remembered already, as memory {duplicate.id}.")
    narrower = await rules.find_superseded(crew, request, memory)
    unreached = await rules.describe_unreached(crew, request, memory)
    with crew.store.transaction():
        admission.require_unblocked(crew, place, member)
        kept = rules.store_memory(crew, memory, narrower)
        if scope != "member":
            audit_log.record(
                crew, place, f"🧠 {member.mention} saved memory {kept.id} for the {scope} in <#{place.channel}>."
            )
    where = "wherever everyone may read this place" if place.guild else "only in this DM"
    return text_reply(f"🧠 Remembered as memory {kept.id}. It is offered {where}. {unreached}".rstrip())


@command(
    "memory forget",
    "Erase a memory",
    Option("id", "Its number, from /memory list", required=True),
    also_for=is_moderator,
    while_paused=True,
)
def handle_forget(ctx: Invocation) -> Reply:
    memory = rules.require_erasable(ctx.crew, ctx.member, ctx.place, ctx.command.text("id"))
    rules.erase_memory(ctx.crew, memory)
    return text_reply(f"Erased memory {memory.id}.")


def _format_entry(memory: Memory, readable: set[Place], *, with_group: bool) -> str:
    place = memory.place
    if not memory.is_readable_in(readable):
        return f"- `{memory.id}` *Said in a place that is gone, or that you can no longer read.*"
    where = f"<#{place.channel}>" if place.guild else "a DM"
    group = f", to {escape_markdown(memory.agents)}" if with_group else ""
    source = f"<@{memory.author}> in {where}{group}, {recall.format_day(memory)}"
    return f"- `{memory.id}` {escape_markdown(memory.text, rules.MAX_CHARACTERS)} · {source}"
