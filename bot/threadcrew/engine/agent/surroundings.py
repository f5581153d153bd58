"""What a member who asks can see, and so the agent too: the place, what was just said there, and linked messages."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from threadcrew.core.errors import Refusal
from threadcrew.core.incoming import Attachment, Quote
from threadcrew.core.people import Place
from threadcrew.core.reader import PAGE
from threadcrew.core.records import Letter
from threadcrew.core.surface import TryAgain
from threadcrew.core.tools import RunContext
from threadcrew.core.wrapping import unwrapped, wrap
from threadcrew.store.sessions import SessionChanges

from ..crew import Crew
from ..policy import crossing
from ..provenance import pass_quote
from ..runs import quoting
from ..text import scenes

LINK = re.compile(r"https://(?:\w+\.)?discord(?:app)?\.com/channels/(?:@me|[0-9]+)/([0-9]{1,20})(?:/([0-9]{1,20}))?")
CLOSED = "That cannot be read from here: it does not exist, or not everyone who can see this place may read it."

_MESSAGE_CHARACTERS, _OPENING_CHARACTERS = 2000, 4000
_FETCHED_PER_SHOWN = 5  # cards and notices lie between those that are shown
_JUST_BEFORE_MESSAGES, _JUST_BEFORE_SECONDS = 5, 1800
_MOST_FILES, _MOST_LINKS, _MOST_PEOPLE = 10, 5, 5

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Sight:
    parts: list[str] = field(default_factory=list)
    files: list[Attachment] = field(default_factory=list)


class Surroundings:
    """For one reading of an inbox. `changes` to the session are to be stored with what was read."""

    def __init__(self, crew: Crew, caller: RunContext) -> None:
        self._crew, self._caller, self._reader = crew, caller, crew.surface.reader
        account = crew.settings.accounts.get(caller.request.place.account)
        self._limit = account.history_limit if account else 0
        self.changes: SessionChanges = {}

    async def of(self, letter: Letter) -> Sight:
        sight, words = Sight(), unwrapped(letter.text)
        if letter.message:
            await self._look_around(letter, sight)
        if self._limit:
            linked = dict.fromkeys(match.groups() for match in LINK.finditer(words) if match[2])
            for channel, message in list(linked)[:_MOST_LINKS]:
                await self._open_link(channel, message, sight)
        if names := await quoting.names(self._crew, self._caller.request.place, letter.text) | await self._people(
            letter
        ):
            sight.parts.append(wrap("mentioned", scenes.glossary(names)))
        # Of results' files with one name, an agent means the request's own, or else the newest.
        newest = {file.url or file.name: file for file in (*sight.files, *letter.attachments)}
        sight.files = [file for file in newest.values() if file not in letter.attachments][-_MOST_FILES:]
        return sight

    async def _look_around(self, letter: Letter, sight: Sight) -> None:
        session, place = self._caller.session, letter.place or self._caller.request.place
        since, scene = self.changes.get("seen_until", session.seen_until), self.changes.get("scene", session.scene)
        if int(letter.message) <= int(since or 0):
            return  # a later message was answered first, and brought the history with it
        self.changes["seen_until"] = letter.message
        if not self._limit:
            return
        try:
            heading = scenes.heading(place, await self._reader.about(place))
            is_new = scenes.heading_of(scene) != heading
            if not is_new and since and letter.previous == since:
                return
            may_read = bool(await crossing.admitted(self._crew, self._caller.request, session, [place]))
            if not may_read and place.channel != self._caller.request.place.channel:
                return
            if is_new and session.depth and scene:
                since = ""  # it has moved, between its channel and its thread
            opening = await self._set_scene(place, heading, letter, sight, may_read) if is_new else ""
            if may_read:
                await self._add_recent(place, since, letter.message, opening, sight)
        except Refusal as why:
            log.warning("no history for channel %s: %s", place.channel, why)
            sight.parts.append(wrap("recent_messages", f"They could not be fetched. {why}"))

    async def _set_scene(self, place: Place, heading: str, letter: Letter, sight: Sight, may_read: bool) -> str:
        """Returns the id of the thread's opening message."""
        sight.parts.append(wrap("place", heading))
        opening = await self._reader.opening(place) if place.parent and may_read else None
        self.changes["scene"] = heading
        if opening is None or self._is_own(opening) or not self._take(place, [opening]):
            return ""
        self.changes["scene"] += f"\n\nIt opens with:\n{await self._written([opening], _OPENING_CHARACTERS)}"
        if opening.id != letter.message:
            sight.parts[-1] = wrap("place", self.changes["scene"])
            sight.files += quoting.whole(self._crew, opening).attachments
        return opening.id

    async def _add_recent(self, place: Place, since: str, message: str, opening: str, sight: Sight) -> None:
        wanted: list[Quote] = []
        allowance, more = _FETCHED_PER_SHOWN * self._limit, True
        while more and allowance and len(wanted) <= self._limit:
            size = min(allowance, PAGE)
            page = [
                quote for quote in await self._reader.before(place, message, size) if int(quote.id) > int(since or 0)
            ]
            allowance, more, message = allowance - size, len(page) == size, page[-1].id if page else ""
            news = (quote for quote in page if quote.id != opening and not self._knows(quote))
            wanted += quoting.showable(self._crew, place.guild, news)
        if not (shown := self._take(place, wanted[: self._limit][::-1])):
            return
        cut = f"[cut: there are earlier messages, before {shown[0].id}]\n" if more or len(wanted) > self._limit else ""
        sight.parts.append(wrap("recent_messages", cut + await self._written(shown, _MESSAGE_CHARACTERS)))
        lately = self._crew.clock.now() - _JUST_BEFORE_SECONDS
        for quote in shown[-_JUST_BEFORE_MESSAGES:]:
            if quote is shown[-1] or quote.sent_at > lately:
                sight.files += quoting.whole(self._crew, quote).attachments

    def _is_own(self, quote: Quote) -> bool:
        envelope = self._crew.store.posts.shown_as(quote.id) if quote.ours else None
        return envelope is not None and envelope.session == self._caller.session.key

    def _knows(self, quote: Quote) -> bool:
        """A session has its own words, and has been told the results of the runs that it asked for."""
        if not quote.ours:
            return False
        store, session = self._crew.store, self._caller.session
        if (envelope := store.posts.shown_as(quote.id)) is None:
            return not session.depth
        run = store.runs.get(envelope.run)
        return quoting.is_scaffolding(self._crew, quote) or session.key in (
            envelope.session,
            run and run.requester_session,
        )

    async def _open_link(self, channel: str, message: str, sight: Sight) -> None:
        try:
            place = await open_place(self._crew, self._caller, channel)
            quote = await open_message(self._crew, self._caller, place, message)
        except Refusal as why:
            sight.parts.append(wrap("linked", str(why), id=message))
        else:
            sight.parts.append(wrap("linked", await self._written([quote]), id=message, place=scenes.title(place)))
            sight.files += quote.attachments

    async def _people(self, letter: Letter) -> dict[str, str]:
        """A message comes with the names of those whom it mentions, but a command's text does not."""
        mentioned = dict.fromkeys(who for kind, who in scenes.MENTION.findall(unwrapped(letter.text)) if kind == "@")
        place, asker, names = self._caller.request.place, self._caller.request.member, {}
        for who in [who for who in mentioned if f"<@{who}> is " not in letter.text][:_MOST_PEOPLE]:
            with suppress(TryAgain):
                directory = self._crew.surface.directory
                if member := asker if who == asker.id else await directory.member(place.account, place.guild, who):
                    names[member.mention] = member.name
        return names

    def _take(self, place: Place, quotes: Sequence[Quote]) -> list[Quote]:
        return take(self._crew, self._caller, place.guild, quotes)

    async def _written(self, quotes: Sequence[Quote], limit: int | None = None) -> str:
        names = await quoting.names(self._crew, self._caller.request.place, "\n".join(quote.text for quote in quotes))
        return "\n".join(scenes.line(quote, names, limit) for quote in quotes)


def take(crew: Crew, caller: RunContext, guild: str, quotes: Sequence[Quote]) -> list[Quote]:
    """Those that may be shown, recorded in the same step, so that no forgetting can come in between."""
    if shown := quoting.showable(crew, guild, quotes):
        with caller.owning():
            for quote in {quote.id if quote.ours else quote.author: quote for quote in shown}.values():
                pass_quote(crew, caller.session.key, quote)
    return shown


async def open_place(crew: Crew, caller: RunContext, channel: str) -> Place:
    """Raises the same `Refusal` for a place that is closed as for one that is not there."""
    here = caller.request.place
    try:
        place = here if channel == here.channel else await crew.surface.directory.place(here.account, channel)
    except TryAgain:
        raise Refusal("Discord did not answer.") from None
    if place is None or not await crossing.admitted(crew, caller.request, caller.session, [place], afresh=True):
        raise Refusal(CLOSED)
    return place


async def open_message(crew: Crew, caller: RunContext, place: Place, message: str) -> Quote:
    """Of a place that has been opened."""
    quote = await crew.surface.reader.message(place, message)
    if quote is None and message == place.channel and place.parent:
        quote = await crew.surface.reader.opening(place)  # it has the thread's id, but lies in the channel
    if quote is None or not take(crew, caller, place.guild, [quote]):
        raise Refusal(f"There is no such message to read in {scenes.title(place)}.")
    return quoting.whole(crew, quote)
