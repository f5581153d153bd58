"""Renders stored messages for one reader in one place. Every prompt, fork and log is made here."""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import NamedTuple

from threadcrew.core.immutable import immutable
from threadcrew.core.llm.parts import Part, join_parts
from threadcrew.core.llm.prompt_tags import wrap_in_tag
from threadcrew.core.llm.transcript import Message
from threadcrew.core.records import TranscriptEntry
from threadcrew.core.sources import MESSAGE_KINDS, Source, format_source_id

LEFT_OUT = "[left out: it may not be shown here]"
LEFT_OUT_MESSAGE = Message("user", wrap_in_tag("left_out", "Messages or steps that may not be shown here."))


@immutable(kw_only=True)
class Viewer:
    """What one reader may be shown now. Only the engine's audience rule makes one."""

    member: str
    admitted: Container[str] = ()  # the channels whose words may be shown
    own_places: Container[str] | None = None  # where the member's own words may be shown anyway; None: from anywhere
    repos: Container[str] = ()  # the ids of the sources that they may check out
    run: str | None = None  # the run whose prompt this is
    blocked: Container[str] = ()  # the members whose messages that prompt leaves out
    moderates: str | None = None  # for a log, the server in which they are shown everybody's steps
    sees_all: bool = False

    def may_see(self, source: Source) -> bool:
        if self.sees_all:
            return True
        kind, key, member, guild, channel, _ = source
        if kind == "repo":
            return key in self.repos
        if kind == "file" or (kind == "place" and channel in (self.own_places or ())):
            return True
        if member == self.member:
            return self.own_places is None or channel in self.own_places or channel in self.admitted
        is_private = kind == "turn" or (kind == "memory" and member)
        # A moderator is shown the steps that a private memory informed, and not the memory.
        if is_private and (guild != self.moderates or (kind == "memory" and key)):
            return False
        return channel in self.admitted

    def may_see_all(self, sources: Iterable[Source]) -> bool:
        return all(map(self.may_see, sources))

    def may_see_in_own_run(self, sources: Iterable[Source]) -> bool:
        """Whether the run may be shown these words of its own inbox. What was said or pointed out to it, it may."""
        return all(source.kind in ("request", "quote") or self.may_see(source) for source in sources)

    def is_from_blocked(self, part: Part) -> bool:
        """Whether a blocked member wrote the part. What others made of their words stays."""
        return any(source.member in self.blocked and _is_verbatim(source) for source in part.sources)

    def is_others_turn(self, origin: Source) -> bool:
        others = origin.kind == "turn" and origin.member != self.member
        return others and not (self.sees_all or origin.guild == self.moderates)


def _is_verbatim(source: Source) -> bool:
    """Whether words are as their author wrote them: a message, a title, or a task that the bot repeats.

    A repeated task has the kind of an answer, but the id of its own message.
    """
    if source.kind == "answer":
        return not source.id.startswith(format_source_id("answer", ""))
    return source.kind in (*MESSAGE_KINDS, "place")


# Whoever has the home has the database. It also serves a run's own bookkeeping, which shows nothing.
OPERATOR = Viewer(member="", sees_all=True)


class Shown(NamedTuple):
    """One message as a viewer is shown it."""

    entry: TranscriptEntry
    message: Message
    sources: list[Source]  # all that it may hold


def render(entries: Iterable[TranscriptEntry], viewer: Viewer) -> list[Shown]:
    """Return what the viewer may be shown of these entries, with a mark wherever the audience rule left something out.

    Of another member's turn, that is only what the channel shows. A step is shown whole with its results, or else
    only what was posted of it.
    """
    shown: list[Shown] = []
    open_calls: list[str] = []
    for entry in entries:
        role = entry.message.role
        if role == "tool":
            if entry.message.call_id in open_calls:
                open_calls.remove(entry.message.call_id)
                if any(source.kind == "memory" and not viewer.may_see(source) for source in entry.sources):
                    _blank_call(shown, entry.message.call_id)
                shown.append(_show(entry, viewer, whole=True))
            continue
        in_own_run = entry.run is not None and entry.run == viewer.run
        if (in_own_run or viewer.may_see(entry.origin)) and viewer.may_see_all(entry.reads):
            open_calls = [call.id for call in entry.message.calls]
            shown.append(_show(entry, viewer, whole=True))
        else:
            open_calls = []
            _add_shared(shown, entry, viewer)
    return shown


def render_messages(entries: Iterable[TranscriptEntry], viewer: Viewer) -> list[Message]:
    return [each.message for each in render(entries, viewer)]


def keep_shared(entry: TranscriptEntry) -> TranscriptEntry | None:
    """Return the entry with only what the channel shows, or None if that is nothing."""
    if entry.origin.kind == "old" and entry.message.role != "tool" and not entry.message.calls:
        return entry  # it has no parts to tell by
    parts = tuple(part for part in entry.parts if part.is_shared)
    if entry.message.role == "tool" or not parts:
        return None
    return replace(entry, message=Message(entry.message.role), parts=parts, reads=())


def _blank_call(shown: list[Shown], call_id: str) -> None:
    """Empty the arguments of one call of the last step. Those that saved a memory hold its words."""
    index = next(index for index in reversed(range(len(shown))) if shown[index].message.calls)
    step = shown[index].message
    calls = tuple(replace(call, arguments="{}") if call.id == call_id else call for call in step.calls)
    shown[index] = shown[index]._replace(message=replace(step, calls=calls, reasoning=""))


def _add_shared(shown: list[Shown], entry: TranscriptEntry, viewer: Viewer) -> None:
    """Add what the channel shows of an entry whose steps are not the viewer's to see."""
    posted, hidden = _show(entry, viewer, whole=False), False
    if posted.sources or any(part.reach == "place" for part in entry.parts):
        if shown and posted.message.role == shown[-1].message.role == "assistant" and not shown[-1].message.calls:
            last = shown.pop()  # some providers take no two replies in a row
            joined = Message("assistant", f"{last.message.text}\n\n{posted.message.text}")
            posted = Shown(last.entry, joined, last.sources + posted.sources)
        shown.append(posted)
    else:
        hidden = any(part.is_shared and part.sources for part in entry.parts)
    lost_step = not viewer.is_others_turn(entry.origin) and bool(entry.message.calls or not posted.sources)
    if (hidden or lost_step) and not (shown and shown[-1].message is LEFT_OUT_MESSAGE):
        shown.append(Shown(entry, LEFT_OUT_MESSAGE, []))


def _show(entry: TranscriptEntry, viewer: Viewer, *, whole: bool) -> Shown:
    message = entry.message if whole else Message(entry.message.role)
    in_own_run = entry.run == viewer.run
    # Once a turn has posted its answer, that tells later turns nothing that the channel does not show.
    is_posted = message.role == "assistant" and entry.parts and not (message.calls or in_own_run)
    sources = [] if not whole or is_posted else [entry.origin, *entry.reads]
    if whole and message.role == "assistant" and (message.text or message.calls):
        return Shown(entry, message, sources or [entry.origin])
    keeps_excerpts = in_own_run or viewer.run is None or entry.origin.kind != "turn" or entry.run is None
    may_see = (
        viewer.may_see_in_own_run if in_own_run and viewer.run and message.role != "assistant" else viewer.may_see_all
    )
    parts: list[Part] = []
    for part in entry.parts:
        if not (part.is_shared or (whole and (keeps_excerpts or part.reach != "turn"))):
            continue
        if may_see(part.sources) and not (viewer.blocked and viewer.is_from_blocked(part)):
            parts.append(part)
            sources += part.sources
        elif not (parts and parts[-1].text == LEFT_OUT):
            parts.append(part.to_mark(LEFT_OUT))
    if not parts:
        return Shown(entry, message, sources)
    images = message.images + tuple(image for part in parts for image in part.images)
    text = message.text + join_parts(parts)
    return Shown(entry, Message(message.role, text, images, (), message.call_id, message.reasoning), sources)
