"""`checkout`, within the rights of the member who asked."""

import re

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.files.workdir import CheckoutBase, Diff
from threadcrew.core.policy import access
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import audience
from threadcrew.engine.policy.permissions import require_may_continue
from threadcrew.engine.posts.result_files import collect_result_patches
from threadcrew.engine.provenance import record_source
from threadcrew.engine.runs import threads
from threadcrew.store.patches import Patch

from . import received

_RUN = re.compile(r"run[/ #-]+(\d{1,9})", re.I | re.A)
_LOOKED_BACK = 20


async def checkout(crew: Crew, caller: RunContext, repo: str, ref: str | None) -> str:
    request, marks = caller.request, {received.CHECKS_OUT: "yes"}
    if name := access.find_repo_name(repo, crew.settings.repos):
        if not access.may_read_repo(crew.settings.repos[name], request.place, request.member):
            raise Forbidden(f"You cannot check out {access.describe_closed_repo(name, request.member)}.")
        marks[access.CHECKOUT_MEMO_PREFIX + name] = "yes"
    with caller.transaction_if_running():  # first, since even a checkout that is cut short may leave files
        crew.store.sessions.update(caller.session, memo={**caller.session.memo, **marks})
    if number := _RUN.fullmatch(ref or ""):
        report = await _result_of(crew, caller, name or repo, int(number[1]))
    else:
        report = await caller.workdir.checkout(repo, ref)
    return "\n".join(filter(None, [report, received.warning(caller.session)]))


async def _result_of(crew: Crew, caller: RunContext, repo: str, number: int) -> str:
    source = await _run_within_reach(crew, caller, number)
    patch = _patch_of(crew, source, repo)
    data = await crew.store.files.read(patch.file)
    with caller.transaction_if_running():
        if data is None or not crew.store.patches.get(patch.file):
            raise Refusal(f"The patch of run #{source.number} has been erased.")
        maker = crew.store.runs.get(patch.run) or source  # it may be a child's
        record_source(crew, caller.session.key, sessions=[source.session, maker.session])
    start = Diff(data, CheckoutBase(patch.repo, patch.base, patch.onto), continues=patch.file)
    report = await caller.workdir.checkout(repo, patch.base, start)
    await received.note(crew, caller, data)
    return report


async def _run_within_reach(crew: Crew, caller: RunContext, number: int) -> Run:
    store, request = crew.store, caller.request
    # A run that the asker may not see is answered like one that does not exist.
    missing = Refusal(f"There is no run #{number} here whose result may be shown to this run's readers.")
    if not (run := store.runs.find_by_number(threads.get_home_channel(crew, request.place), number)):
        raise missing
    places = {audience.get_session_place(store.sessions[run.session]), store.requests[run.request].place}
    elsewhere = {place for place in places if not _is_here(caller, place.channel)}
    if await audience.filter_admitted(crew, request, caller.session, elsewhere) != elsewhere:
        raise missing
    require_may_continue(request.member, run)
    if run.status.live:
        raise Refusal(f"Run #{number} has not ended, so it has no result yet.")
    return run


def _is_here(caller: RunContext, channel: str) -> bool:
    return channel == caller.request.place.channel == audience.get_session_place(caller.session).channel


def _patch_of(crew: Crew, run: Run, repo: str) -> Patch:
    def among(run: Run) -> list[Patch]:
        return [
            patch
            for _, patch in collect_result_patches(crew, run)
            if access.normalize_repo_url(patch.repo) == access.normalize_repo_url(repo)
        ]

    if found := among(run):
        return max(found, key=lambda patch: patch.file)
    earlier = [each for each in crew.store.runs.of_session(run.session)[-_LOOKED_BACK:] if among(each)]
    hint = f" The last in its session is that of run/{earlier[-1].number}." if earlier else ""
    raise Refusal(f"Run #{run.number} has no patch for that repository.{hint}")
