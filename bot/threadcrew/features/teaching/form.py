"""Fills in the form of `Teach the crew` from a message and the question that it answers."""

from contextlib import suppress
from dataclasses import dataclass

from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.errors import Refusal
from threadcrew.core.surface import TryAgain
from threadcrew.engine.commands.declaration import Invocation
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.runs import chat_history

_FETCH_SECONDS = 1.5  # Discord waits three for the form, which cannot be deferred
_MESSAGES_SEARCHED = 20


@dataclass(frozen=True, slots=True)
class Draft:
    """What a form was filled in from."""

    asked: ChatMessage | None
    position: int  # of the index of sources, before the form opened


class Drafts:
    """The drafts of the latest forms, by teacher and message."""

    _MOST = 200

    def __init__(self) -> None:
        self._drafts: dict[tuple[str, str], Draft] = {}

    def add(self, teacher: str, message: str, draft: Draft) -> None:
        self._drafts.pop((teacher, message), None)
        self._drafts[teacher, message] = draft
        if len(self._drafts) > self._MOST:
            del self._drafts[next(iter(self._drafts))]

    def get(self, teacher: str, message: str) -> Draft | None:
        return self._drafts.get((teacher, message))


def may_be_taught(crew: Crew, place: Place, message: ChatMessage) -> bool:
    """Whether the message's author is neither blocked nor opted out, and has not been forgotten since writing it."""
    blocked = crew.store.servers.get_or_default(place.guild).blocked
    is_excluded = message.author in blocked or message.author in crew.store.opt_outs
    return not (is_excluded or chat_history.is_forgotten(crew, place.guild, message))


async def fill_in_form(ctx: Invocation) -> dict[str, str]:
    """Return the form's first values. A question that cannot be fetched in time is left for the teacher to write."""
    crew, place, picked = ctx.crew, ctx.place, ctx.command.message
    assert picked
    position, asked = crew.store.sources.position, None
    with suppress(Refusal, TryAgain, TimeoutError):
        async with crew.clock.timeout(_FETCH_SECONDS):
            asked = await _fetch_question(ctx, picked)
    if asked and (asked.ours or asked.id == picked.id or not may_be_taught(crew, place, asked)):
        asked = None
    crew.get_state(Drafts).add(ctx.member.id, picked.id, Draft(asked, position))
    title = place.name if asked and place.kind is PlaceKind.FORUM_POST else ""
    return {"question": f"{title}\n{asked.text if asked else ''}".strip(), "answer": picked.text}


async def _fetch_question(ctx: Invocation, picked: ChatMessage) -> ChatMessage | None:
    """Return a forum post's opening message. Elsewhere, return what the picked message most plainly answers."""
    if (here := await audience.admit_for_member(ctx.crew, ctx.member, ctx.place)) is None:
        return None
    if ctx.place.kind is not PlaceKind.FORUM_POST:
        replied = picked.replied_message
        if asked := _find_request_message(ctx, picked.id) or _find_request_message(ctx, replied) or replied:
            return await here.fetch_message(asked)
    if ctx.place.parent:
        return await here.fetch_opening()
    earlier = await here.fetch_before(picked.id, _MESSAGES_SEARCHED)
    others = [each for each in earlier if each.text and not each.ours and each.author != picked.author]
    return next((each for each in others if each.author in picked.mentioned), others[0] if others else None)


def _find_request_message(ctx: Invocation, message: str) -> str | None:
    """Return the message that a post of the bot's answers."""
    store = ctx.crew.store
    envelope = store.posts.find_by_message(message)
    run = store.runs.get(envelope.run) if envelope else None
    return store.requests[run.request].message if run else None
