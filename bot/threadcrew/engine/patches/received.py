"""The patches that a session was given, so that applying one is not taken for work of its own."""

import asyncio
import json
import re

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.files import diffs
from threadcrew.core.files.workdir import Diff
from threadcrew.core.records import Session
from threadcrew.engine.crew import Crew

SUFFIXES = (".patch", ".diff")
CHECKS_OUT = "checks out"  # in the memo of a session that has asked for a checkout
_MEMO = "received patches"
_MOST_PATCHES, _MOST_FILES = 5, 200
_AUTHOR = re.compile(rb"Run: (?:#\d+ )?(\S+)\n")


async def note(crew: Crew, caller: RunContext, patch: bytes) -> str:
    """Returns what the model should know."""
    changes = list(await asyncio.to_thread(diffs.hash_changes, patch))
    if len(changes) > _MOST_FILES:
        return ""
    author = _AUTHOR.match(patch)
    its_own = bool(author and author[1] == caller.agent.id.encode())
    with caller.transaction_if_running():
        kept = [*_received(caller.session), (its_own, changes)][-_MOST_PATCHES:]
        crew.store.sessions.update(caller.session, memo={**caller.session.memo, _MEMO: json.dumps(kept)})
    return "" if its_own else warning(caller.session)


def warning(session: Session) -> str:
    """For an agent that has both a checkout and another's patch."""
    if CHECKS_OUT not in session.memo or all(its_own for its_own, _ in _received(session)):
        return ""
    return "If you only add new files to the patch you were given, they count as scratch: attach any that matter."


async def is_all_of(session: Session, diff: Diff) -> bool:
    """Whether the diff is one of them, with at most new files. An agent that goes on with its own work means those."""
    received = [(its_own, changes) for its_own, changes in _received(session) if diff.continues or not its_own]
    if not received:
        return False
    made = await asyncio.to_thread(diffs.hash_changes, diff.data)

    def explains(its_own: bool, changes: set[str]) -> bool:
        rest = (is_new and not its_own for change, is_new in made.items() if change not in changes)
        return changes <= made.keys() and all(rest)

    together = (any(its_own for its_own, _ in received), [change for _, changes in received for change in changes])
    return any(explains(its_own, set(changes)) for its_own, changes in (*received, together))


def _received(session: Session) -> list[tuple[bool, list[str]]]:
    return [(its_own, changes) for its_own, changes in json.loads(session.memo.get(_MEMO, "[]"))]
