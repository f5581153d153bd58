"""Turns the changes in a run's checkouts into patches that go out with its result."""

import asyncio
import hashlib
import secrets

from threadcrew.config.sections.tools import BRANCH_PREFIX
from threadcrew.core.agent.tools import RunContext
from threadcrew.core.files import diffs
from threadcrew.core.files.workdir import Diff
from threadcrew.core.records import Run, Session
from threadcrew.engine.crew import Crew
from threadcrew.store.patches import Patch

from . import received

_SENT, _LAST = "sent:", "patch:"  # in a session's memo, before a patch's name: the last one's digest, and its file
_MOST_WORKFLOWS = 5


async def attach_patches(crew: Crew, caller: RunContext) -> dict[str, Patch]:
    """Each checkout's changes, unless they have been sent already or are another's. Returns its patch, new or not."""
    current = {}
    for name, diff in (await caller.workdir.patches()).items():
        digest, memo = hashlib.sha256(diff.data).hexdigest(), caller.session.memo
        if memo.get(_SENT + name) == digest:
            patch = _last(crew, caller.session, name)
        elif _SENT + name not in memo and await received.is_all_of(caller.session, diff):
            patch = crew.store.patches.get(diff.continues)
        else:
            patch = await _attach(crew, caller, name, diff, digest)
        if patch:
            current[name] = patch
    return current


async def _attach(crew: Crew, caller: RunContext, name: str, diff: Diff, digest: str) -> Patch | None:
    store, session = crew.store, caller.session
    patch = await _described(crew, caller, name, diff)
    data = _heading(caller.run, patch) + diff.data if patch else diff.data
    async with store.files.stage([data]) as (content,):
        with caller.transaction_if_running() as run:
            # Past the limit on attached files too, as no model is left to be told.
            store.files.detach(run.session, run.id, name)
            file = store.files.add(name, content, run.session, result_of=run.id)
            store.sessions.update(session, memo={**session.memo, _SENT + name: digest, _LAST + name: str(file)})
            if patch:
                patch.file = file
                store.patches.add(patch)
    return patch


async def _described(crew: Crew, caller: RunContext, name: str, diff: Diff) -> Patch | None:
    if (base := diff.base) is None:
        return None
    run, workflows = caller.run, await asyncio.to_thread(diffs.find_workflow_files, diff.data)
    branch = base.branch if base.branch.startswith(BRANCH_PREFIX) else _new_branch(run)
    patch = Patch(
        file=0, run=run.id, number=run.number, repo=base.repo, base=base.commit, onto=base.branch, branch=branch
    )
    patch.workflows = tuple(path[:100] for path in workflows[:_MOST_WORKFLOWS])
    for earlier in (_last(crew, caller.session, name), crew.store.patches.get(diff.continues)):
        if earlier and (earlier.repo, earlier.base) == (patch.repo, patch.base):
            whose = f"the patch of run #{earlier.number}" if earlier.number else "an earlier patch"
            patch.branch, patch.replaces = earlier.branch, "its earlier patch" if earlier.run == run.id else whose
            break
    return patch


def _last(crew: Crew, session: Session, name: str) -> Patch | None:
    return crew.store.patches.get(session.memo.get(_LAST + name))


def _new_branch(run: Run) -> str:
    """Numbers repeat between channels, and no word of a member's or a model's belongs in a ref."""
    return f"{BRANCH_PREFIX}run-{run.number or 0}-{secrets.token_hex(4)}"


def _heading(run: Run, patch: Patch) -> bytes:
    """`git apply` and `patch` skip what stands before the first file."""
    lines = [f"Run: {f'#{run.number} ' if run.number else ''}{run.agent}", f"Base commit: {patch.base}"]
    if patch.replaces:
        lines.append(f"This replaces {patch.replaces}. Apply it to the base commit, not on top of that one.")
    return "\n".join([*lines, "", ""]).encode()
