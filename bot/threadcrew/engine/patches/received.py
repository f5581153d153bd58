"""Remembers the patches that a session was given, so that applying one is not taken for work of its own."""

import asyncio
import json
import re

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.files import diffs
from threadcrew.core.files.workdir import Diff, Memo
from threadcrew.engine.crew import Crew

SUFFIXES = (".patch", ".diff")
CHECKS_OUT = "checks out"  # in the memo of a session that has asked for a checkout
_MEMO = "received patches"
_MAX_PATCHES, _MAX_FILES = 5, 200
_AUTHOR = re.compile(rb"Run: (?:#\d+ )?(\S+)\n")


async def record_patch(crew: Crew, ctx: RunContext, patch: bytes) -> str:
    """Record a patch that the session was given, and return a warning for the model, or ""."""
    changes = list(await asyncio.to_thread(diffs.hash_changes, patch))
    if len(changes) > _MAX_FILES:
        return ""
    author = _AUTHOR.match(patch)
    its_own = bool(author and author[1] == ctx.agent.id.encode())
    with ctx.transaction_if_running():
        kept = [*_list_received(ctx.memo), (its_own, changes)][-_MAX_PATCHES:]
        ctx.memo.set(_MEMO, json.dumps(kept))
    return "" if its_own else format_warning(ctx.memo)


def format_warning(memo: Memo) -> str:
    """Return the warning for an agent that has both a checkout and another's patch, or ""."""
    if not memo.get(CHECKS_OUT) or all(its_own for its_own, _ in _list_received(memo)):
        return ""
    return "If you only add new files to the patch you were given, they count as scratch: attach any that matter."


async def is_received_work(memo: Memo, diff: Diff) -> bool:
    """Whether the diff is only a patch that the session was given, with at most some new files.

    New files do count when an agent goes on from its own patch.
    """
    received = [(its_own, changes) for its_own, changes in _list_received(memo) if diff.continues or not its_own]
    if not received:
        return False
    made = await asyncio.to_thread(diffs.hash_changes, diff.data)

    def explains(its_own: bool, changes: set[str]) -> bool:
        rest = (is_new and not its_own for change, is_new in made.items() if change not in changes)
        return changes <= made.keys() and all(rest)

    together = (any(its_own for its_own, _ in received), [change for _, changes in received for change in changes])
    return any(explains(its_own, set(changes)) for its_own, changes in (*received, together))


def _list_received(memo: Memo) -> list[tuple[bool, list[str]]]:
    return [(its_own, changes) for its_own, changes in json.loads(memo.get(_MEMO) or "[]")]
