"""The commands with which members control their own data: `/crew forget`, `export` and `optout`."""

import asyncio

from pydantic_core import to_json

from threadcrew.core.chat.commands import Option
from threadcrew.core.chat.posts import File, Post, Reply
from threadcrew.core.errors import Unavailable
from threadcrew.core.i18n import N_, _
from threadcrew.core.sources import Selection
from threadcrew.engine.privacy import erasure, tables, words
from threadcrew.store.erasure import OPTED_OUT_KINDS, Erasure

from .declaration import Invocation, command, is_moderator, text_reply

_MAX_PLAIN_BYTES = 8 * 2**20  # Discord takes 10 MiB everywhere


@command(
    "crew forget",
    N_("Erase your words, runs, files, memories and schedules"),
    Option("member", N_("Moderators: this member's instead"), "member"),
    also_for=is_moderator,
    exempt="forget",
)
def handle_forget(ctx: Invocation) -> Reply:
    """Start an erasure. A member's own request holds everywhere; a moderator's reaches no further than their server."""
    member = ctx.command.text("member") or ctx.member.id
    everywhere = member == ctx.member.id
    if not everywhere:
        ctx.require_moderator(_("Only a moderator may erase another member's data."))
    guild, place = None if everywhere else ctx.place.guild, ctx.place.without_title()
    pending = Erasure(member=member, guild=guild, asker=ctx.member.id, place=place, message=ctx.message)
    erasure.start_erasure(ctx.crew, pending)
    return Reply(Post(erasure.format_progress(pending)), erasure=pending.id, redundant=pending.rows_gone)


@command("crew export", N_("Get a file of all that is stored as yours"), also_for=is_moderator, exempt="read")
async def handle_export(ctx: Invocation) -> Reply:
    crew, member = ctx.crew, ctx.member
    if crew.rate_limiter.count_request(f"export {member.id}", 2, ctx.event) is not None:
        raise Unavailable(_("You can export your data twice a minute. Try again shortly."))
    found = {
        "member": member.id,
        "exported_at": crew.clock.now(),
        **await tables.export_member(crew, member, ctx.place),
    }
    file = await asyncio.to_thread(_pack_export, found)
    return Reply(
        Post(_("This is all that the bot has stored as yours. Times are Unix seconds."), files=(file,)), secret=True
    )


@command(
    "crew optout",
    N_("Keep your messages from the agents, unless you address the bot"),
    Option("off", N_("Let the agents read your messages again"), "switch"),
    also_for=is_moderator,
    exempt="forget",
)
def handle_optout(ctx: Invocation) -> Reply:
    store, member = ctx.crew.store, ctx.member.id
    if ctx.command.switch("off"):
        store.opt_outs.remove(member)
        return text_reply(_("The agents may read your messages again."))
    store.opt_outs.add(member)
    words.delete_words(ctx.crew, Selection.of_member(member, kinds=OPTED_OUT_KINDS))
    return text_reply(
        _(
            "Your messages now stay out of every prompt and search, in all servers, unless they address "
            "the bot. `/crew optout off: true` ends that."
        )
    )


def _pack_export(found: object) -> File:
    data = to_json(found, indent=2, bytes_mode="base64")
    if len(data) <= _MAX_PLAIN_BYTES:
        return File("threadcrew-export.json", data)
    import gzip

    return File("threadcrew-export.json.gz", gzip.compress(data))
