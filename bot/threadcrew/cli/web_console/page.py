"""What a page is made from, and what it returns."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from aiohttp import web

from threadcrew.config.settings import Settings
from threadcrew.store.inspection import Inspector

_PERIODS = ("7", "14", "30", "90")


class Page(NamedTuple):
    template: str
    title: str
    values: Mapping[str, object]


class Download(NamedTuple):
    name: str
    data: bytes
    media_type: str = "application/octet-stream"


class PlaceNames:
    """The names of servers and channels. They are in the requests, of which each is read only once."""

    def __init__(self) -> None:
        self.servers: dict[str, str] = {}
        self.channels: dict[str, str] = {}
        self._read_until = 0

    async def refresh(self, database: Inspector) -> None:
        if (latest := await database.spend.find_latest_request()) != self._read_until:
            after = self._read_until if latest > self._read_until else 0
            self.servers |= await database.spend.names("server", after=after) or {}
            self.channels |= await database.spend.names("channel", after=after) or {}
            self._read_until = latest


@dataclass(frozen=True)
class PageContext:
    """One request for a page, with a view of the database that does not change meanwhile."""

    request: web.Request
    settings: Settings
    database: Inspector
    names: PlaceNames
    is_demo: bool
    is_stopped: bool  # whether no bot runs on the home
    now: float = field(default_factory=time.time)

    def get_choice(self, name: str, choices: Collection[str], default: str = "") -> str:
        value = self.request.query.get(name) or default
        if value and value not in choices:
            raise web.HTTPBadRequest(text=f"“{name}” must be one of: {', '.join(choices)}.")
        return value

    def get_day(self, name: str) -> str:
        text = self.request.query.get(name, "").strip()
        try:
            return text and date.fromisoformat(text).isoformat()
        except ValueError:
            raise web.HTTPBadRequest(text=f"“{name}” is not a date. Write it as YYYY-MM-DD.") from None

    def list_days(self, count: int | None = None) -> list[str]:
        """List the last days, in UTC and the oldest first: `count` of them, or as many as the address asks for."""
        count = count or int(self.get_choice("days", _PERIODS, "7"))
        today = datetime.fromtimestamp(self.now, UTC).date()
        return [(today - timedelta(days=back)).isoformat() for back in reversed(range(count))]
