"""How a place and its messages are written out for a model."""

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from threadcrew.core.incoming import Quote
from threadcrew.core.people import Place, PlaceKind
from threadcrew.core.reader import About
from threadcrew.core.text import one_line
from threadcrew.core.transcript import Message
from threadcrew.core.wrapping import inert

MENTION = re.compile(r"<(#|@&|@)!?([0-9]{1,20})>")
_TOPIC_CHARACTERS = 1024
_KINDS = {PlaceKind.THREAD: "Thread", PlaceKind.PRIVATE_THREAD: "Private thread", PlaceKind.FORUM_POST: "Forum post"}


def moment(seconds: float) -> str:
    """With the weekday, which a model cannot work out: people ask what has happened since Monday."""
    return f"{datetime.fromtimestamp(seconds, UTC):%a %Y-%m-%d %H:%M}"


def heading(place: Place, about: About) -> str:
    if place.kind is PlaceKind.DM:
        return "A direct message"
    facts = {
        "Server": place.guild_name,
        "Channel": f"#{name}" if (name := place.parent_name if place.parent else place.name) else "",
        "Topic": one_line(about.topic, _TOPIC_CHARACTERS),
        _KINDS.get(place.kind, "Thread"): place.name if place.parent else "",
        "Tags": ", ".join(about.tags),
    }
    return "\n".join(f"{key}: {value}" for key, value in facts.items() if value)


def heading_of(scene: str) -> str:
    """A scene is a heading, and after an empty line a thread's opening message."""
    return scene.partition("\n\n")[0]


def is_set_in(messages: Iterable[Message], scene: str) -> bool:
    start = f"<crew:place>\n{inert(heading_of(scene))}\n"
    return any(message.role == "user" and start in message.text for message in messages)


def title(place: Place) -> str:
    return f'the thread "{place.name}"' if place.parent else f"#{place.name}" if place.name else "this DM"


def line(quote: Quote, names: Mapping[str, str], limit: int | None = None) -> str:
    """Further lines are indented, so that none can pass for another person's message."""
    text = quote.text
    if limit and len(text) > limit:
        text = f"{text[:limit]}… [cut: the whole is messageId {quote.id}]"
    text = "\n  ".join(MENTION.sub(lambda match: names.get(match[0], match[0]), text).splitlines())
    return f"[{moment(quote.sent_at)}] {one_line(quote.author_name, 80)}: {text}"


def glossary(names: Mapping[str, str]) -> str:
    return "\n".join(f"{mention} is {name}" for mention, name in names.items())
