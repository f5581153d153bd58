"""Carries what a restore must not undo from the old home to the new.

That is erasures, moderators' restrictions, spend, and which messages have had their answer. Nothing is lifted, since
the old home may have lost its data and been started afresh. Where nothing is new, the database stays in its own format.
"""

from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import NamedTuple

from threadcrew.core.chat.people import Place
from threadcrew.core.records import Request, ServerSettings
from threadcrew.core.sources import Selection

from .database import DATABASE_FILE, open_database
from .erasure import OPTED_OUT_KINDS, Erasure
from .inspection import open_read_only, open_snapshot
from .server_settings import Servers
from .store import open_store
from .table import fetch_records

_NOWHERE = Place(account="", channel="")
_SPEND_KEY = "day, guild, member, agent, model, channel, pool"
_SPEND_AMOUNTS = "usd, tokens, calls, cached_tokens"
_UNFINISHED_REQUESTS = """requests WHERE message IS NOT NULL AND id IN (
    SELECT request FROM runs
    WHERE ended_at IS NULL OR id IN (SELECT run FROM posts WHERE due IS NOT NULL AND purpose != 'card')
)"""


@dataclass(frozen=True, slots=True)
class _Asked:
    """What a home's members have asked to have erased."""

    forgets: dict[tuple[str, str], float] = field(default_factory=dict)  # when, by member and server
    deferred: list[Erasure] = field(default_factory=list)
    opt_outs: set[str] = field(default_factory=set)


class _Spend(NamedTuple):
    usd: float = 0
    tokens: int = 0
    calls: int = 0
    cached_tokens: int = 0


class _Cursor(NamedTuple):
    direct: bool
    message: int
    at: float


@dataclass(frozen=True, slots=True)
class _Progress:
    """Which messages a home has dealt with."""

    seen: dict[str, float] = field(default_factory=dict)  # when, by a key that starts with the message's id
    cursors: dict[tuple[str, str], _Cursor] = field(default_factory=dict)  # by account and channel
    unfinished: list[Request] = field(default_factory=list)


class CarriedLimits(NamedTuple):
    """What only the old home knew of."""

    restrictions: int  # blocks, pauses and lowered limits
    usd: float
    calls: int


async def carry_over_erasures(old_home: Path, home: Path) -> int:
    """Store each request that only the old home knows, for the bot to carry out when it starts. Returns how many."""
    old, restored = await _read_asked(old_home), await _read_asked(home)
    forgets = {key: at for key, at in old.forgets.items() if at > restored.forgets.get(key, 0)}
    still_waiting = {(erasure.member, erasure.guild) for erasure in old.deferred}
    for waited in restored.deferred:
        if (at := old.forgets.get((waited.member, "*"))) and (waited.member, waited.guild) not in still_waiting:
            forgets.setdefault((waited.member, waited.guild or "*"), at)
    opt_outs, members = old.opt_outs - restored.opt_outs, {member for member, _ in forgets}
    if not (forgets or opt_outs):
        return 0
    async with open_store(home) as store:
        with store.transaction():
            for overtaken in store.erasures.all_deferred():
                if overtaken.member in members:
                    store.erasures.remove(overtaken)
            for deferred in old.deferred:
                if deferred.member in members:
                    deferred.id = 0
                    store.erasures.add(deferred)
            for (member, guild), at in forgets.items():
                store.eraser.mark_forgotten(member, guild, at)
                store.erasures.add(
                    Erasure(member=member, guild=None if guild == "*" else guild, asker="", place=_NOWHERE)
                )
            for member in opt_outs:
                store.opt_outs.add(member)
                store.deletions.add_selection(Selection.of_member(member, kinds=OPTED_OUT_KINDS))
    return len(forgets) + len(opt_outs)


async def carry_over_limits(old_home: Path, home: Path) -> CarriedLimits:
    """Store the old home's blocks, pauses and lowered limits, and the spend that counts towards the budgets."""
    (old_servers, old_spend), (servers, spend) = await _read_limits(old_home), await _read_limits(home)
    count = sum(_count_stricter(old, servers.get(guild)) for guild, old in old_servers.items())
    grown = {key: row for key, row in old_spend.items() if row.calls > spend.get(key, _Spend()).calls}
    if count or grown:
        async with open_database(home) as db:
            with db.transaction():
                for old in old_servers.values():
                    _add_restrictions(Servers(db), old)
                query = f"REPLACE INTO spend ({_SPEND_KEY}, {_SPEND_AMOUNTS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
                for key, row in grown.items():
                    db.execute(query, (*key, *row))
    usd = sum(row.usd - spend.get(key, _Spend()).usd for key, row in grown.items())
    calls = sum(row.calls - spend.get(key, _Spend()).calls for key, row in grown.items())
    return CarriedLimits(count, usd, calls)


async def carry_over_progress(old_home: Path, home: Path) -> None:
    """Store how far the old home had read, so that catching up repeats only the requests that it left unfinished."""
    old, restored = await _read_progress(old_home), await _read_progress(home)
    unfinished = {request.message for request in old.unfinished}
    seen = {key: at for key, at in old.seen.items() if key not in restored.seen and key.split(":")[0] not in unfinished}
    for request in old.unfinished:
        if request.message and (cursor := old.cursors.get(place := (request.place.account, request.place.channel))):
            old.cursors[place] = cursor._replace(message=min(cursor.message, int(request.message) - 1))
    read_until = {place: cursor.message for place, cursor in restored.cursors.items()}
    cursors = {place: cursor for place, cursor in old.cursors.items() if cursor.message > read_until.get(place, 0)}
    if seen or cursors:
        async with open_database(home) as db:
            with db.transaction():
                for marker in seen.items():
                    db.execute("INSERT INTO seen VALUES (?, ?)", marker)
                for place, cursor in cursors.items():
                    db.execute("REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", (*place, *cursor))


def _count_stricter(old: ServerSettings, restored: ServerSettings | None) -> int:
    restored = restored or ServerSettings(guild=old.guild)
    return (
        (old.paused and not restored.paused)
        + len({*old.paused_channels} - {*restored.paused_channels})
        + len({*old.paused_hooks} - {*restored.paused_hooks})
        + len(old.blocked.keys() - restored.blocked.keys())
        + sum(value < restored.limits.get(name, inf) for name, value in old.limits.items())
    )


def _add_restrictions(servers: Servers, old: ServerSettings) -> None:
    restored = servers.get_or_default(old.guild)
    lowest = {name: min(value, restored.limits.get(name, inf)) for name, value in old.limits.items()}
    servers.change(
        old.guild,
        paused=restored.paused or old.paused,
        paused_channels=tuple(dict.fromkeys(restored.paused_channels + old.paused_channels)),
        paused_hooks=tuple(dict.fromkeys(restored.paused_hooks + old.paused_hooks)),
        blocked=restored.blocked | old.blocked,
        limits=restored.limits | lowest,
    )


async def _read_limits(home: Path) -> tuple[dict[str, ServerSettings], dict[tuple[str, ...], _Spend]]:
    async with open_snapshot(home / DATABASE_FILE) as db:
        if db is None:
            return {}, {}
        servers = await fetch_records(db, ServerSettings, "servers")
        rows = await db.execute_fetchall(f"SELECT {_SPEND_KEY}, {_SPEND_AMOUNTS} FROM spend")
    return {server.guild: server for server in servers}, {tuple(row[:-4]): _Spend(*row[-4:]) for row in rows}


async def _read_progress(home: Path) -> _Progress:
    async with open_snapshot(home / DATABASE_FILE) as db:
        if db is None:
            return _Progress()
        seen = await db.execute_fetchall("SELECT key, at FROM seen")
        cursors = await db.execute_fetchall("SELECT account, channel, direct, message, at FROM cursors")
        unfinished = await fetch_records(db, Request, _UNFINISHED_REQUESTS)
    return _Progress(
        {row[0]: row[1] for row in seen}, {(row[0], row[1]): _Cursor(*row[2:]) for row in cursors}, unfinished
    )


async def _read_asked(home: Path) -> _Asked:
    """Read only the tables that it needs, so that a home of another format, or damaged elsewhere, will do."""
    asked = _Asked()
    if not (home / DATABASE_FILE).exists():
        return asked
    async with open_read_only(home / DATABASE_FILE) as db:
        tables = {name for (name,) in await db.execute_fetchall("SELECT name FROM sqlite_schema")}
        if "forgotten" in tables:
            rows = await db.execute_fetchall("SELECT member, guild, at FROM forgotten")
            asked.forgets.update({(member, guild): at for member, guild, at in rows})
        if "forgettings" in tables:
            asked.deferred.extend(await fetch_records(db, Erasure, "forgettings WHERE deferred_until"))
        if "opt_outs" in tables:
            asked.opt_outs.update(member for (member,) in await db.execute_fetchall("SELECT member FROM opt_outs"))
    return asked
