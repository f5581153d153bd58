"""Handles `/memory`, which needs no model."""

from typing import cast, get_args

from threadcrew.core.chat.commands import Group, Option
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import escape_markdown
from threadcrew.core.i18n import N_, _, join, localize
from threadcrew.core.records import Request
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission, audience, permissions
from threadcrew.engine.posts import audit_log

from . import recall, rules
from .tables import Memories, Memory, MemoryScope

MEMORY = Group("memory", N_("What the agents remember"))
_HEADINGS = {"member": N_("Yours"), "channel": N_("Channels'"), "server": N_("The server's")}


@command(
    "memory list",
    N_("Show your memories, this channel's and this server's"),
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
        lines += [f"**{localize(heading)}**", *entries] if entries else []
    return text_reply(
        "\n".join(lines) or _("Nothing is remembered yet. Tell an agent, or use `/memory add`."), secret=True
    )


@command(
    "memory add",
    N_("Have the agent here remember a fact"),
    Option("text", N_("One short fact"), "text", required=True),
    Option("scope", N_("Whose it is; the server's takes a moderator"), choices=get_args(MemoryScope), flag=True),
)
async def handle_add(ctx: Invocation) -> Reply:
    crew, place, member = ctx.crew, ctx.place, ctx.member
    permit, scope = permissions.get_permit(crew, place, member), ctx.command.text("scope").lower() or "member"
    agent = permit.route.agent
    if objection := permit.explain_denial(agent):
        raise Forbidden(objection)
    if permit.denies_command("memory_save", "memory"):
        raise Forbidden(_("The operator lets {member} save no memories here.", member=member.mention))
    if agent.memory_group is None:
        raise Refusal(_("The operator has turned memory off for **{agent}**.", agent=agent.id))
    if scope not in get_args(MemoryScope):
        raise Refusal(_("Choose a scope from: {names}.", names=", ".join(get_args(MemoryScope))))
    memory = rules.draft_memory(
        crew, agent.memory_group, member, place, ctx.command.text("text"), cast(MemoryScope, scope)
    )
    request = Request(place=place, member=member, created_at=crew.clock.now())
    if duplicate := await rules.find_offered_duplicate(crew, request, memory):
        return text_reply(_("🧠 That is remembered already, as memory {duplicate}.", duplicate=duplicate.id))
    narrower = await rules.find_superseded(crew, request, memory)
    unreached = await rules.describe_unreached(crew, request, memory)
    with crew.store.transaction():
        admission.require_unblocked(crew, place, member)
        kept = rules.store_memory(crew, memory, narrower)
        if scope != "member":
            audit_log.record(
                crew,
                place,
                _(
                    "🧠 {member} saved memory {kept} for the server in <#{channel}>.",
                    member=member.mention,
                    kept=kept.id,
                    channel=place.channel,
                )
                if scope == "server"
                else _(
                    "🧠 {member} saved memory {kept} for the channel in <#{channel}>.",
                    member=member.mention,
                    kept=kept.id,
                    channel=place.channel,
                ),
            )
    offered = (
        _("It is used only where all readers can also see this channel.")
        if place.guild
        else _("It is offered only in this DM.")
    )
    return text_reply(join(" ", [_("🧠 Remembered as memory {kept}.", kept=kept.id), offered, unreached]))


@command(
    "memory forget",
    N_("Erase a memory"),
    Option("id", N_("Its number, from /memory list"), required=True),
    also_for=is_moderator,
    while_paused=True,
)
def handle_forget(ctx: Invocation) -> Reply:
    memory = rules.require_erasable(ctx.crew, ctx.member, ctx.place, ctx.command.text("id"))
    rules.erase_memory(ctx.crew, memory)
    return text_reply(_("Erased memory {memory}.", memory=memory.id))


def _format_entry(memory: Memory, readable: set[Place], *, with_group: bool) -> str:
    place = memory.place
    if not memory.is_readable_in(readable):
        return _("- `{memory}` *Said in a place that is gone, or that you can no longer read.*", memory=memory.id)
    said = (
        _("<@{author}> in <#{channel}>", author=memory.author, channel=place.channel)
        if place.guild
        else _("<@{author}> in a DM", author=memory.author)
    )
    group = _("to {agents}", agents=escape_markdown(memory.agents)) if with_group else ""
    source = join(_(", "), [said, group, recall.format_day(memory)])
    return f"- `{memory.id}` {escape_markdown(memory.text, rules.MAX_CHARACTERS)} · {source}"


def describe_help(crew: Crew, place: Place, member: Member) -> str:
    permit = permissions.get_permit(crew, place, member)
    agent = permit.route.agent
    if agent.memory_group is None or permit.explain_denial(agent) or permit.denies_command("memory_save", "memory"):
        return _("**Memory**\n`/memory list`, `forget`")
    return _("**Memory**\n`/memory list`, `add`, `forget`")
