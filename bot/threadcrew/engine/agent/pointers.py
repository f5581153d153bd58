"""The places, messages, times and people that a model points to, in whichever form it writes them."""

import re
from datetime import UTC, datetime

from threadcrew.core.errors import Refusal
from threadcrew.core.people import Place
from threadcrew.core.reader import Reader
from threadcrew.core.text import code
from threadcrew.core.tools import RunContext

from ..crew import Crew
from ..policy import crossing
from .surroundings import CLOSED, LINK, open_place

_ID = re.compile(r"(?:<[#@]!?|[#@]|channel:|user:)?([0-9]{1,20})>?")  # the last two as OpenClaw writes them
_SHOWN_TIME = re.compile(r"^\[?(?:[A-Za-z]+,? )?|\s*(?:UTC)?]?$")
_UNIX_TIME = re.compile(r"([0-9]{10})(?:[0-9]{3}|\.[0-9]+)?")  # shorter than any id
_DECORATION = re.compile(r"[\W_]+")
_MOST_NAMESAKES = 10


def id_in(written: str | None) -> str:
    found = _ID.fullmatch((written or "").strip())
    return found[1] if found else ""


async def place(crew: Crew, caller: RunContext, written: str) -> Place:
    """By id or by name, if its words may enter the run. A name need not have its emoji or dashes."""
    here, name = caller.request.place, written.removeprefix("#").casefold()
    if written in ("", "here"):
        return await open_place(crew, caller, here.channel)
    if id_in(written) and not written.startswith("#"):
        return await open_place(crew, caller, id_in(written))

    def remoteness(place: Place) -> tuple[bool, bool]:
        """Any member can name a thread after a channel."""
        return bool(place.parent), place.name.casefold() != name

    places = await crew.surface.directory.places(here.account, here.guild)
    namesakes = sorted((each for each in places if _bare(each.name) == _bare(name)), key=remoteness)[:_MOST_NAMESAKES]
    if not (admitted := await crossing.admitted(crew, caller.request, caller.session, namesakes, afresh=True)):
        if id_in(written):
            return await open_place(crew, caller, id_in(written))
        raise Refusal(CLOSED)
    closest = [each for each in admitted if remoteness(each) == min(map(remoteness, admitted))]
    if len(closest) > 1:
        choices = ", ".join(sorted(f"{each.channel} (in {each.parent_name or each.guild_name})" for each in closest))
        raise Refusal(f"Several places have that name. Give an id: {choices}.")
    return closest[0]


def bound(reader: Reader, name: str, written: str | None) -> str:
    """A message's id, or one that sorts as a message of that time would."""
    if not (text := (written or "").strip()):
        return ""
    if (link := LINK.search(text)) and link[2]:
        return link[2]
    if unix := _UNIX_TIME.fullmatch(text):
        return reader.id_at(int(unix[1]))
    if text == id_in(text):
        return text
    try:
        time = datetime.fromisoformat(_SHOWN_TIME.sub("", text[:60]))
    except ValueError:
        raise Refusal(f"`{name}` is a message's id or a time such as 2026-01-31T09:00Z, not {code(text)}.") from None
    return reader.id_at(time.replace(tzinfo=time.tzinfo or UTC).timestamp())


def _bare(name: str) -> str:
    return _DECORATION.sub("", name.casefold()) or name
