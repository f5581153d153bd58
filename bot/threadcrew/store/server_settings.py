"""The table of what each server's moderators have set."""

from typing import TypedDict, Unpack

from threadcrew.core.records import Block, ServerSettings

from .database import Database
from .table import Table


class ServerChanges(TypedDict, total=False):
    paused: bool
    paused_channels: tuple[str, ...]
    paused_hooks: tuple[str, ...]
    log_channel: str | None
    limits: dict[str, float]
    blocked: dict[str, Block]
    warned_on: dict[str, str]


class Servers(Table[ServerSettings]):
    def __init__(self, db: Database) -> None:
        super().__init__(db, "servers", ServerSettings, key="guild")
        self._cache: dict[str, ServerSettings] | None = {}  # None while a change may yet be undone

    def get_or_default(self, guild: str) -> ServerSettings:
        """Return a server's settings, or the defaults.

        They are cached, since every permit asks, a dozen times for each run.
        """
        if self._cache is None and not self._db.in_transaction:
            self._cache = {}
        known = {} if self._cache is None else self._cache
        if guild not in known:
            known[guild] = self.get(guild) or ServerSettings(guild=guild)
        return known[guild]

    def with_log_channel(self) -> list[ServerSettings]:
        return [server for server in self._all("") if server.log_channel]

    def blocking(self, member: str) -> list[str]:
        """Return the ids of the servers that have blocked a member."""
        return [server.guild for server in self._all("") if member in server.blocked]

    def remove_pause(self, channel: str) -> None:
        """Take a channel or a thread off the paused ones, in whichever server it is."""
        for server in self._all(""):
            if channel in (paused := server.paused_channels):
                self.change(server.guild, paused_channels=tuple(other for other in paused if other != channel))

    def change(self, guild: str, **changes: Unpack[ServerChanges]) -> None:
        """Change a server's settings, adding its row if it has none."""
        self._cache = None
        self._update(self.get(guild) or self.add(ServerSettings(guild=guild)), changes)
