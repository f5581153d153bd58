"""A message as a test reads it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .api import EPHEMERAL, Json


def walk(components: list[Json] | None) -> Iterator[Json]:
    for component in components or []:
        yield component
        nested = [component[key] for key in ("accessory", "component") if component.get(key)]
        yield from walk([*component.get("components", []), *nested])


def number_components(components: list[Json]) -> None:
    for number, component in enumerate(walk(components), 1):
        component.setdefault("id", number)


@dataclass
class Post:
    """A message, with what only the server knows about it."""

    data: Json
    by_bot: bool
    at: float = field(default_factory=time.monotonic)
    pinged: set[str] = field(default_factory=set)  # by any version of the message
    notified: set[str] = field(default_factory=set)  # when it was posted; an edit notifies nobody
    files: dict[str, bytes] = field(default_factory=dict)
    deleted: bool = False
    reactors: dict[str, set[str]] = field(default_factory=dict)  # by emoji

    def drop_suppressed_mentions(self, allowed: set[str]) -> None:
        """They stay in the content, but Discord does not list them."""
        self.data["mentions"] = [user for user in self.data["mentions"] if user["id"] in allowed]
        self.data["mention_roles"] = [role for role in self.data["mention_roles"] if role in allowed]

    @property
    def id(self) -> str:
        return self.data["id"]

    @property
    def channel(self) -> str:
        return self.data["channel_id"]

    @property
    def author(self) -> str:
        return self.data["author"]["username"]

    @property
    def ephemeral(self) -> bool:
        return bool(self.data["flags"] & EPHEMERAL)

    @property
    def buttons(self) -> list[Json]:
        return [c for c in walk(self.data["components"]) if c["type"] == 2 and not c.get("disabled")]

    @property
    def text(self) -> str:
        """All that a reader can read: content, embeds, text components, links and attached files."""
        parts = [self.data["content"]]
        for embed in self.data["embeds"]:
            parts += [embed.get("title"), embed.get("description"), embed.get("url")]
            parts += [(embed.get("author") or {}).get("name"), (embed.get("footer") or {}).get("text")]
            parts += [f"{f['name']} {f['value']}" for f in embed.get("fields") or []]
        parts += [c.get("content") or c.get("url") for c in walk(self.data["components"])]
        parts += [body.decode(errors="replace") for body in self.files.values()]
        return "\n".join(part for part in parts if part)
