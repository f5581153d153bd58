"""Checks out a repository or a run's result, within the rights of the member who asked."""

import re
from dataclasses import dataclass
from typing import NoReturn

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.files.workdir import CheckoutBase, Diff
from threadcrew.core.policy import access
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.policy.permissions import require_may_continue
from threadcrew.engine.posts.result_files import collect_result_patches
from threadcrew.engine.runs import threads
from threadcrew.store.patches import Patch

from . import received

_RUN_REF = re.compile(r"run[/ #-]+(\d{1,9})", re.I | re.A)
_RUNS_SEARCHED = 20


async def checkout(crew: Crew, ctx: RunContext, repo: str, ref: str | None) -> str:
    """Check out a repository, and return the report for the model. The ref `run/3` is that run's result."""
    request = ctx.request
    if name := access.find_repo_name(repo, crew.settings.repos):
        if not access.may_read_repo(crew.settings.repos[name], request.place, request.member):
            raise Forbidden(access.describe_closed_repo(name, request.member))
        with ctx.transaction_if_running():  # first, since even a checkout that is cut short may leave files
            ctx.memo.set(access.CHECKOUT_MEMO_PREFIX + name, "yes")
    if number := _RUN_REF.fullmatch(ref or ""):
        return await _check_out_result(crew, ctx, name or repo, int(number[1]))
    return await ctx.workdir.checkout(repo, ref)


async def _check_out_result(crew: Crew, ctx: RunContext, repo: str, number: int) -> str:
    source = await _find_visible_run(crew, ctx, number)
    patch = _find_patch(crew, source, repo)
    data = await crew.store.files.read(patch.file)
    if data is None or not crew.store.patches.get(patch.file):
        raise Refusal(f"The patch of run #{source.number} has been erased.")
    start = Diff(data, CheckoutBase(patch.repo, patch.base, patch.onto), continues=patch.file)
    report = await ctx.workdir.checkout(repo, patch.base, start)
    await received.record_patch(crew, ctx, data)
    return report


async def _find_visible_run(crew: Crew, ctx: RunContext, number: int) -> Run:
    """Return the ended run with this number, if its result may be shown to this run's readers."""
    store, request = crew.store, ctx.request
    # A run that the asker may not see is answered like one that does not exist.
    missing = Refusal(f"There is no run #{number} here whose result may be shown to this run's readers.")
    if not (run := store.runs.find_by_number(threads.get_home_channel(crew, request.place), number)):
        raise missing
    places = {audience.get_session_place(store.sessions[run.session]), store.requests[run.request].place}
    elsewhere = {place for place in places if not _is_here(ctx, place.channel)}
    if await audience.filter_admitted(crew, request, ctx.session, elsewhere) != elsewhere:
        raise missing
    require_may_continue(request.member, run)
    if run.status.live:
        raise Refusal(f"Run #{number} has not ended, so it has no result yet.")
    return run


def _is_here(ctx: RunContext, channel: str) -> bool:
    return channel == ctx.request.place.channel == audience.get_session_place(ctx.session).channel


def _find_patch(crew: Crew, run: Run, repo: str) -> Patch:
    """Return the newest patch for this repository in the run's result."""

    def list_matching(run: Run) -> list[Patch]:
        return [
            patch
            for _, patch in collect_result_patches(crew, run)
            if access.normalize_repo_url(patch.repo) == access.normalize_repo_url(repo)
        ]

    if found := list_matching(run):
        return max(found, key=lambda patch: patch.file)
    earlier = [each for each in crew.store.runs.of_session(run.session)[-_RUNS_SEARCHED:] if list_matching(each)]
    hint = f" The last in its session is that of run/{earlier[-1].number}." if earlier else ""
    raise Refusal(f"Run #{run.number} has no patch for that repository.{hint}")


@dataclass(frozen=True, slots=True)
class ClosedWorkdir:
    """Stands in for the working directory when it holds a checkout or a file that the asker may not read."""

    description: str  # the open one's, to keep the cached prefix
    why: str

    def describe(self) -> str:
        return self.description

    def get_attachments_folder(self) -> str:
        return ""

    async def patches(self) -> dict[str, Diff]:
        return {}

    async def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Forbidden(self.why)

    read = look = search = list_versions = keep = write = execute = checkout = _refuse
