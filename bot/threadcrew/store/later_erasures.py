"""Carries the forgets and opt-outs that are newer than a backup into the home in which it was restored."""

from dataclasses import dataclass, field
from pathlib import Path

from threadcrew.core.chat.people import Place
from threadcrew.core.sources import Selection

from .database import DATABASE_FILE
from .erasure import OPTED_OUT_KINDS, Erasure
from .inspection import open_read_only
from .store import open_store
from .table import fetch_records

_NOWHERE = Place(account="", channel="")


@dataclass(frozen=True, slots=True)
class _Asked:
    """What a home's members have asked to have erased."""

    forgets: dict[tuple[str, str], float] = field(default_factory=dict)  # when, by member and server
    deferred: list[Erasure] = field(default_factory=list)
    opt_outs: set[str] = field(default_factory=set)


async def carry_over(old_home: Path, home: Path) -> int:
    """Store each request that only the old home knows, for the bot to carry out when it starts. Returns how many."""
    old, restored = await _read(old_home), await _read(home)
    forgets = {key: at for key, at in old.forgets.items() if at > restored.forgets.get(key, 0)}
    opt_outs, members = old.opt_outs - restored.opt_outs, {member for member, _ in forgets}
    if not (forgets or opt_outs):
        return 0  # and the database stays in its own format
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


async def _read(home: Path) -> _Asked:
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
