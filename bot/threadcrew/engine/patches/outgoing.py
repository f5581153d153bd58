"""Turns the changes in a run's checkouts into patches that go out with its result."""

import asyncio
import hashlib
import secrets

from threadcrew.config.sections.tools import BRANCH_PREFIX
from threadcrew.core.agent.tools import RunContext
from threadcrew.core.errors import Refusal
from threadcrew.core.files import diffs
from threadcrew.core.files.disk import NO_ROOM
from threadcrew.core.files.workdir import Diff, Memo
from threadcrew.core.i18n import ENGLISH, _, localize
from threadcrew.core.records import ReportedBy, Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import disk_space
from threadcrew.engine.posts.result_files import describe_replaced
from threadcrew.store.patches import Patch

from . import received
from .checkout import ClosedWorkdir

_SENT, _LAST = "sent:", "patch:"  # in a directory's memo, before a patch's name: the last one's digest, and its file
_MAX_WORKFLOWS = 5


async def attach_patches(crew: Crew, ctx: RunContext) -> dict[str, Patch]:
    """Attach each checkout's changes to the run's result, unless they have been sent already or are another's.

    Returns each checkout's current patch, new or not, by file name.
    """
    current = {}
    if ctx.session.depth and isinstance(ctx.workdir, ClosedWorkdir):  # or the patch would be missing without a word
        with ctx.transaction_if_running() as run:
            closed = _("This conversation holds files that may not be shown here. Start a new run instead.")
            crew.store.footnotes.add(run, closed)
    for name, diff in (await ctx.workdir.patches()).items():
        if not diff.data:
            _withdraw_patch(crew, ctx, name)
            continue
        digest, memo = hashlib.sha256(diff.data).hexdigest(), ctx.memo
        if memo.get(_SENT + name) == digest:
            _take_over_unposted(crew, ctx, name)
            patch = _find_last_patch(crew, ctx.memo, name)
        elif not memo.get(_SENT + name) and await received.is_received_work(memo, diff):
            patch = crew.store.patches.get(diff.continues)
        else:
            patch = await _store_patch(crew, ctx, name, diff, digest)
        if patch:
            current[name] = patch
    return current


def _take_over_unposted(crew: Crew, ctx: RunContext, name: str) -> None:
    """Send the last patch with this run's result, if it was left with a run of the same member's that was killed."""
    store, file = crew.store, int(ctx.memo.get(_LAST + name) or 0)
    holder = store.runs.get(store.files.find_run(file))
    if holder and holder.reported_by is ReportedBy.NOTICE and holder.member == ctx.run.member:
        with ctx.transaction_if_running() as run:
            store.files.move(file, run.id)


def _withdraw_patch(crew: Crew, ctx: RunContext, name: str) -> None:
    """Take a patch whose changes have been undone out of the run's result."""
    if ctx.memo.get(_SENT + name):
        with ctx.transaction_if_running() as run:
            crew.store.files.detach(run.session, run.id, name)
            ctx.memo.set(_SENT + name, None)


async def _store_patch(crew: Crew, ctx: RunContext, name: str, diff: Diff, digest: str) -> Patch | None:
    store = crew.store
    patch = await _describe_diff(crew, ctx, name, diff)
    data = _format_heading(ctx.run, patch) + diff.data if patch else diff.data
    if await disk_space.make_room(crew, ctx.run.member, len(data)):
        with ctx.transaction_if_running() as run:
            store.footnotes.add(run, _("⚠️ Its patch could not be attached, as the bot's disk is nearly full."))
        raise Refusal(f"There is no room for the patch: {NO_ROOM}.")
    async with store.files.stage([data]) as (content,):
        with ctx.transaction_if_running() as run:
            # Past the limit on attached files too, as no model is left to be told.
            store.files.detach(run.session, run.id, name)
            file = store.files.add(name, content, run.session, result_of=run.id)
            ctx.memo.set(_SENT + name, digest)
            ctx.memo.set(_LAST + name, str(file))
            if patch:
                patch.file = file
                store.patches.add(patch)
    return patch


async def _describe_diff(crew: Crew, ctx: RunContext, name: str, diff: Diff) -> Patch | None:
    """Build the record of a diff, or return None if its base commit is not known."""
    if (base := diff.base) is None:
        return None
    run, workflows = ctx.run, await asyncio.to_thread(diffs.find_workflow_files, diff.data)
    branch = base.branch if base.branch.startswith(BRANCH_PREFIX) else _make_branch_name(run)
    patch = Patch(
        file=0, run=run.id, number=run.number, repo=base.repo, base=base.commit, onto=base.branch, branch=branch
    )
    patch.workflows = tuple(path[:100] for path in workflows[:_MAX_WORKFLOWS])
    for earlier in (_find_last_patch(crew, ctx.memo, name), crew.store.patches.get(diff.continues)):
        if earlier and (earlier.repo, earlier.base) == (patch.repo, patch.base):
            patch.branch, patch.replaced_number = earlier.branch, earlier.number or 0
            break
    return patch


def _find_last_patch(crew: Crew, memo: Memo, name: str) -> Patch | None:
    return crew.store.patches.get(memo.get(_LAST + name))


def _make_branch_name(run: Run) -> str:
    """Make a branch's name. It is partly random, as numbers repeat between channels, and holds nobody's words."""
    return f"{BRANCH_PREFIX}run-{run.number or 0}-{secrets.token_hex(4)}"


def _format_heading(run: Run, patch: Patch) -> bytes:
    """Format a patch's first lines. `git apply` and `patch` skip what stands before the first file."""
    lines = [f"Run: {f'#{run.number} ' if run.number else ''}{run.agent}", f"Base commit: {patch.base}"]
    if replaces := localize(describe_replaced(patch), ENGLISH):
        lines.append(f"This {replaces}. Apply it to the base commit, not on top of that one.")
    return "\n".join([*lines, "", ""]).encode()
