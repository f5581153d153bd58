"""Remembers the patches that a session was given, so that applying one is not taken for work of its own."""

import asyncio
import json
import re

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.files import diffs
from threadcrew.core.files.workdir import Diff, Memo
from threadcrew.engine.crew import Crew

SUFFIXES = (".patch", ".diff")
_MEMO = "received patches"
_MAX_PATCHES, _MAX_FILES = 5, 200
_AUTHOR = re.compile(rb"Run: (?:#\d+ )?(\S+)\n")


async def record_patch(crew: Crew, ctx: RunContext, patch: bytes) -> None:
    """Record a patch that the session was given."""
    changes = sorted(await asyncio.to_thread(diffs.hash_changes, patch))
    if len(changes) > _MAX_FILES:
        return
    author = _AUTHOR.match(patch)
    its_own = bool(author and author[1] == ctx.agent.id.encode())
    with ctx.transaction_if_running():
        kept = [*_list_received(ctx.memo), (its_own, changes)][-_MAX_PATCHES:]
        ctx.memo.set(_MEMO, json.dumps(kept))


async def is_received_work(memo: Memo, diff: Diff) -> bool:
    """Whether the diff is just one of the patches that the session was given, or all of them."""
    received = [set(changes) for its_own, changes in _list_received(memo) if diff.continues or not its_own]
    if not received:
        return False
    return await asyncio.to_thread(diffs.hash_changes, diff.data) in (*received, set[str]().union(*received))


def _list_received(memo: Memo) -> list[tuple[bool, list[str]]]:
    return [(its_own, changes) for its_own, changes in json.loads(memo.get(_MEMO) or "[]")]
