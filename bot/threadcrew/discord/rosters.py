"""Follows who holds which roles in a server, for an application that has the Server Members intent."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import discord

from threadcrew.core.policy.audience_rule import Membership, Roster

MAX_MEMBERS = 50_000
_WAIT_SECONDS = 5
_RETRY_SECONDS = 60  # Discord lists a server's members once in 30 seconds at most


class _ServerMembers:
    """One server's roster, while it arrives and afterwards."""

    def __init__(self) -> None:
        self.roster, self.complete, self.asked_at = Roster(), asyncio.Event(), time.monotonic()
        self.timeouts: dict[str, float] = {}
        self.changed_meanwhile: set[str] = set()  # what is known of them is newer than the list

    def store(self, data: Any) -> None:
        if data["user"].get("bot"):
            return
        member, until = data["user"]["id"], data.get("communication_disabled_until")
        self.timeouts.pop(member, None)
        if until and (ends := datetime.fromisoformat(until).timestamp()) > time.time():
            self.timeouts[member] = ends
        self.roster.update(member, Membership(tuple(sorted(map(sys.intern, data["roles"]))), member in self.timeouts))

    def end_timeouts(self) -> None:
        """End those that have run out, of which the gateway says nothing."""
        for member in [member for member, ends in self.timeouts.items() if ends <= time.time()]:
            del self.timeouts[member]
            if held := self.roster.members.get(member):
                self.roster.update(member, held._replace(timed_out=False))


class Rosters:
    """Keeps a roster of each server for which one has been needed.

    It reads the gateway's events itself, since discord.py's cache would keep every member's whole profile.
    """

    def __init__(self, client: discord.Client) -> None:
        self._client = client
        self._servers: dict[str, _ServerMembers] = {}

    @property
    def listeners(self) -> dict[str, Callable[[Any], None]]:
        """What to call with the data of each gateway event."""
        return {
            "READY": lambda _: self._servers.clear(),  # a new session has missed events
            "GUILD_CREATE": self._drop_server,
            "GUILD_DELETE": self._drop_server,
            "GUILD_MEMBERS_CHUNK": self._store_chunk,
            "GUILD_MEMBER_ADD": self._store_change,
            "GUILD_MEMBER_UPDATE": self._store_change,
            "GUILD_MEMBER_REMOVE": self._store_change,
        }

    async def fetch(self, guild: str) -> Roster | None:
        """Return the server's roster, or None if Discord does not give it, or not in time, or it is too large."""
        found = self._client.get_guild(int(guild))
        if not (found and self._client.ws and 0 < (found.member_count or 0) <= MAX_MEMBERS):
            return None
        server = self._servers.get(guild)
        with suppress(OSError, discord.ConnectionClosed):  # a TimeoutError too
            if not server or not (server.complete.is_set() or time.monotonic() < server.asked_at + _RETRY_SECONDS):
                server = self._servers[guild] = _ServerMembers()
                await self._client.ws.request_chunks(found.id, query="", limit=0, nonce=str(id(server)))
            if not server.complete.is_set():
                await asyncio.wait_for(server.complete.wait(), server.asked_at + _WAIT_SECONDS - time.monotonic())
            server.end_timeouts()
            return server.roster if self._servers.get(guild) is server else None
        return None

    def _drop_server(self, data: Any) -> None:
        self._servers.pop(data["id"], None)

    def _store_chunk(self, data: Any) -> None:
        if (server := self._servers.get(str(data["guild_id"]))) and data.get("nonce") == str(id(server)):
            for each in data["members"]:
                if each["user"]["id"] not in server.changed_meanwhile:
                    server.store(each)
            if data["chunk_index"] + 1 == data["chunk_count"]:
                server.complete.set()

    def _store_change(self, data: Any) -> None:
        if server := self._servers.get(data["guild_id"]):
            if not server.complete.is_set():
                server.changed_meanwhile.add(data["user"]["id"])
            if "roles" in data:
                server.store(data)
            else:
                server.roster.update(data["user"]["id"], None)
