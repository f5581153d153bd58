"""Handles the menu `Teach the crew` and `/crew taught`. There is no tool for either, so a model cannot teach."""

from dataclasses import replace

from threadcrew.config.sections.discord import Account
from threadcrew.core.chat.commands import Form, FormField, Option
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Member, Place, PlaceKind
from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import escape_markdown, inline_code
from threadcrew.core.i18n import N_, _, join, ngettext
from threadcrew.core.policy import access
from threadcrew.core.sources import Selection
from threadcrew.engine.commands.declaration import Invocation, command, text_reply
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.posts import audit_log
from threadcrew.engine.privacy.words import delete_words
from threadcrew.engine.provenance import trace_message

from .form import Draft, Drafts, fill_in_form, may_be_taught
from .search import MAX_PAIRS
from .tables import TaughtPair, TaughtPairs

_FORM = Form(N_("Teach the crew"), (FormField("question", N_("Question")), FormField("answer", N_("Answer"))))


def _may_teach_in(ctx: Invocation, place: Place) -> bool:
    return _is_teacher(ctx.crew.settings.accounts[ctx.place.account], place, ctx.member)


def _is_teacher(account: Account, place: Place, member: Member) -> bool:
    guild = access.find_guild_rule(account, place) if place.guild else None
    rule = access.find_channel_rule(guild, place) if guild else None
    has_desk_role = bool(rule and rule.helpdesk and rule.helpdesk.escalate_to in member.roles)
    return guild is not None and not member.bot and (member.moderator or has_desk_role)


def _may_teach(ctx: Invocation) -> bool:
    return _may_teach_in(ctx, ctx.place)


def _require_teacher(ctx: Invocation) -> None:
    if not _may_teach(ctx):
        raise Forbidden(_("Only a moderator, or a help desk's role at that desk, may teach or see what was taught."))


def _require_teachable(ctx: Invocation) -> ChatMessage:
    _require_teacher(ctx)
    picked = ctx.command.message
    assert picked
    if not may_be_taught(ctx.crew, ctx.place, picked):
        raise Refusal(
            _(
                "That message belongs to a member who is blocked, has opted out or was forgotten, "
                "so no agent is shown it. Teach one of your own."
            )
        )
    return picked


@command(menu=N_("Teach the crew"), form=_FORM, prefill=fill_in_form, check=_require_teachable, also_for=_may_teach)
def handle_teach(ctx: Invocation) -> Reply:
    crew, pairs, picked = ctx.crew, ctx.crew.store[TaughtPairs], _require_teachable(ctx)
    draft = crew.get_state(Drafts).get(ctx.member.id, picked.id) or Draft(None, crew.store.sources.position)
    pair = _build_pair(ctx, picked, draft.asked)
    if not (pair.question and pair.answer):
        raise Refusal(_("Both the question and the answer are needed, so nothing was taught."))
    if any(selection.matches_any(pair.sources) for selection in crew.store.sources.since(draft.position)):
        raise Refusal(
            _("The question or the answer was edited or deleted meanwhile, so nothing was taught. Try again.")
        )
    if earlier := pairs.find_by_message(picked.id):
        _erase_pair(crew, earlier)
    if pairs.count_in(pair.guild) >= MAX_PAIRS:
        raise Refusal(
            ngettext(
                "This server has {count:,} taught answer, which is the most. `/crew taught` removes one.",
                "This server has {count:,} taught answers, which is the most. `/crew taught` removes one.",
                MAX_PAIRS,
            )
        )
    pairs.add(pair)
    audit_log.record(
        crew,
        ctx.place,
        _("🎓 {member} taught answer {pair}: {link}", member=ctx.member.mention, pair=pair.id, link=pair.link),
    )
    taught = (
        _("🎓 Taught as answer {pair}, in place of {earlier}.", pair=pair.id, earlier=earlier.id)
        if earlier
        else _("🎓 Taught as answer {pair}.", pair=pair.id)
    )
    return text_reply(join(" ", [taught, _("It is used only where all readers can also see this channel.")]))


@command(
    "crew taught",
    N_("List what the crew was taught, or remove one answer"),
    Option("remove", N_("The number of the answer to remove")),
    also_for=_may_teach,
    while_paused=True,
)
async def handle_taught(ctx: Invocation) -> Reply:
    _require_teacher(ctx)
    if number := ctx.command.text("remove").strip():
        return _remove(ctx, number)
    pairs = ctx.crew.store[TaughtPairs]
    places = {pair.place for pair in pairs.list_in(ctx.place.guild)}
    readable = await audience.filter_readable(ctx.crew, ctx.member, places)
    lines = [_format_entry(pair, is_readable=pair.place in readable) for pair in pairs.list_in(ctx.place.guild)]
    empty = _("Nothing has been taught yet. Long-press a good answer → Apps → `Teach the crew`.")
    return text_reply("\n".join(lines) or empty, secret=True)


def _remove(ctx: Invocation, number: str) -> Reply:
    crew = ctx.crew
    with crew.store.transaction():
        pair = crew.store[TaughtPairs].get(number.lstrip("#"))
        if pair is None or pair.guild != ctx.place.guild:
            raise Refusal(
                _("There is no taught answer {number}. `/crew taught` lists them.", number=inline_code(number))
            )
        if not _may_teach_in(ctx, pair.place):
            raise Forbidden(_("That was taught away from your help desk, so only a moderator may remove it."))
        _erase_pair(crew, pair)
        audit_log.record(
            crew, ctx.place, _("🎓 {member} removed taught answer {pair}.", member=ctx.member.mention, pair=pair.id)
        )
    return text_reply(_("Removed taught answer {pair}.", pair=pair.id))


def _build_pair(ctx: Invocation, picked: ChatMessage, asked: ChatMessage | None) -> TaughtPair:
    crew, place = ctx.crew, ctx.place
    question, answer = (ctx.command.text(name).strip() for name in ("question", "answer"))
    sources, verbatim = trace_message(crew, place, picked), {picked.id: 0} if answer == picked.text.strip() else {}
    if asked:
        lies_in_parent = asked.id == place.channel and place.kind is PlaceKind.THREAD
        sources += trace_message(crew, replace(place, channel=place.parent) if lies_in_parent else place, asked)
        if (text := asked.text.strip()) and question.endswith(text):
            verbatim[asked.id] = len(question) - len(text)
    return TaughtPair(
        question=question,
        answer=answer,
        teacher=ctx.member.id,
        guild=place.guild,
        place=replace(place.without_title(), mute=""),
        post=place.channel if place.parent else (asked or picked).id,
        message=picked.id,
        link=crew.surface.directory.link(place, picked.id),
        sources=sources,
        verbatim=verbatim,
    )


def _erase_pair(crew: Crew, pair: TaughtPair) -> None:
    """Delete the pair, and the copies of it that searches have left in logs."""
    crew.store[TaughtPairs].remove(pair)
    delete_words(crew, Selection.of_id(pair.source.id))


def _format_entry(pair: TaughtPair, *, is_readable: bool) -> str:
    if not is_readable:
        return _("- `{pair}` *Taught in a place that you cannot read.*", pair=pair.id)
    words = f"**{escape_markdown(pair.question, 100)}** {escape_markdown(pair.answer, 100)}"
    return f"- `{pair.id}` {words} · {pair.link} · <@{pair.teacher}>"


def describe_help(crew: Crew, place: Place, member: Member) -> str:
    if not _is_teacher(crew.settings.accounts[place.account], place, member):
        return ""
    return _("**Teach**\nLong-press a good answer → Apps → `Teach the crew`\n`/crew taught` lists what was taught")
