"""The task that takes an approved patch to its pull request. Any step of it can be repeated."""

import asyncio
import logging
from functools import partial
from typing import Unpack

from threadcrew.core.errors import Refusal, Suspended, WriteFailed
from threadcrew.core.files.forge import Branch, ContainsSecret, ForgeUnavailable, contains_secret
from threadcrew.core.files.workdir import CheckoutBase
from threadcrew.core.formatting import inline_code
from threadcrew.core.policy import access
from threadcrew.engine.crew import Crew
from threadcrew.engine.runs import publications
from threadcrew.store.patches import Patch
from threadcrew.store.publications import Publication, PublicationChanges

from . import description

MAX_ATTEMPTS = 8
RETRY_SECONDS = (2, 6)

log = logging.getLogger(__name__)


def begin(crew: Crew, publication: int) -> asyncio.Task[None]:
    if publication not in crew.publishing:
        task = asyncio.create_task(_work(crew, publication), name=f"publication {publication}")
        task.add_done_callback(lambda _: crew.publishing.pop(publication))
        crew.publishing[publication] = task
    return crew.publishing[publication]


def resume(crew: Crew) -> None:
    for publication in crew.store.publications.owed():
        begin(crew, publication.id)


async def suspend(crew: Crew, patience: float) -> None:
    if tasks := list(crew.publishing.values()):
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=patience)


async def _work(crew: Crew, key: int) -> None:
    while (publication := crew.store.publications.get(key)) and publication.approver:
        try:
            await _see_through(crew, publication)
        except Suspended:
            if not crew.store.publications.get(key):  # retention has taken it
                await crew.store.retry_until_stored(partial(_report_lost, crew, publication))
        except WriteFailed as write_error:
            await crew.clock.sleep(write_error.retry_seconds)


def _report_lost(crew: Crew, publication: Publication) -> None:
    with crew.store.transaction():
        publications.give_up(crew, publication, "Its patch has been erased.")


async def _see_through(crew: Crew, publication: Publication) -> None:
    _store(crew, publication, attempts=publication.attempts + 1)
    try:
        if publication.attempts > MAX_ATTEMPTS:
            raise Refusal(f"The bot was interrupted {MAX_ATTEMPTS} times during it.")
        await _persist(crew, publication)
    except Refusal as why:
        _fail(crew, publication, str(why))
    except Exception:
        log.exception("publication %s broke", publication.id)
        _fail(crew, publication, "Something broke inside the bot. Its log has the details.")


def _fail(crew: Crew, publication: Publication, reason: str) -> None:
    with crew.store.transaction():
        _require_owed(crew, publication)
        publications.give_up(crew, publication, reason)


async def _persist(crew: Crew, publication: Publication) -> None:
    for seconds in RETRY_SECONDS:
        try:
            return await _publish(crew, publication)
        except ForgeUnavailable as write_error:
            log.warning("publication %s will be tried again: %s", publication.id, write_error)
            await crew.clock.sleep(max(seconds, write_error.wait_seconds))
    return await _publish(crew, publication)


async def _publish(crew: Crew, publication: Publication) -> None:
    _require_owed(crew, publication)
    patch = crew.store.patches[publication.patch]
    _require_right(crew, publication, patch)
    if contains_secret(f"{publication.title}\n{publication.body}".encode(), crew.settings.secrets):
        raise ContainsSecret("Its title or description")
    repo, base = crew.settings.repos[patch.repo], CheckoutBase(patch.repo, patch.base, patch.onto)
    async with crew.forge.branch(repo, base, patch.branch) as branch:
        known = (each.number for each in crew.store.publications.to_branch(patch.branch) if each.number)
        pull = await branch.pull_request(next(known, None))
        if pull and not pull.open and not publication.pushed:
            raise Refusal(f"Its pull request, <{pull.url}>, is closed. Start a new run for a new one.")
        if pull:
            _store(crew, publication, number=pull.number)
        if not publication.pushed:
            await _push(crew, publication, patch, branch)
        pull = pull or await branch.open_draft(publication.title, description.body(publication.body, patch))
        with crew.store.transaction():
            _store(crew, publication, number=pull.number, url=pull.url)
            publications.end(crew, publication, _success(crew, publication, patch), summary="is published")


async def _push(crew: Crew, publication: Publication, patch: Patch, branch: Branch) -> None:
    """Patches hold all changes since their base, so the commit is the step from the last one on the branch."""
    store, history = crew.store, await branch.fetch()
    tried = (each for each in store.publications.to_branch(patch.branch) if history)
    landed = [store.patches[each.patch] for each in tried if each.pushed or each.head in history]
    last = max((each.file for each in landed if each.base == patch.base), default=0)
    if last > patch.file:
        raise Refusal("A later patch has taken its place in the pull request.")
    data, earlier = await store.files.read(patch.file), await store.files.read(last) if last else b""
    if data is None or earlier is None:
        raise Refusal("Its patch has been erased.")
    head = await branch.commit(data, earlier, publication.title, publication.created_at, crew.settings.secrets)
    _require_right(crew, publication, patch)
    _store(crew, publication, head=head)
    await branch.push(head)
    _store(crew, publication, pushed=True)


def _success(crew: Crew, publication: Publication, patch: Patch) -> str:
    others = (each for each in crew.store.publications.to_branch(patch.branch) if each.id != publication.id)
    news = "Added a commit to the" if any(each.url for each in others) else "Opened a draft"
    whose = f" from run #{patch.number}" if patch.number else ""
    return f"🔀 {news} pull request in {inline_code(patch.repo)}{whose}: <{publication.url}>"


def _require_right(crew: Crew, publication: Publication, patch: Patch) -> None:
    """The config may have changed since the approval."""
    assert publication.approver
    if not access.may_publish(crew.settings.repos.get(patch.repo), publication.place, publication.approver):
        raise Refusal(f"`repos.{patch.repo}.publish` no longer allows it.")


def _require_owed(crew: Crew, publication: Publication) -> None:
    if not ((stored := crew.store.publications.get(publication.id)) and stored.approver):
        raise Suspended


def _store(crew: Crew, publication: Publication, **changes: Unpack[PublicationChanges]) -> None:
    """Settles a stop against a step."""
    with crew.store.transaction():
        _require_owed(crew, publication)
        crew.store.publications.update(publication, **changes)


class Keeper:
    """A publication goes with its patch's session. One that is under way says so first."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew

    def forget(self, member: str, guild: str | None, batch: int) -> int:
        crew, count = self._crew, 0
        for publication in crew.store.publications.owed():
            runs = [run for run in publications.runs_of(crew, publication) if guild in (None, run.guild)]
            people = {each for run in runs for each in crew.store.sessions.participants(run.session)}
            if runs and publication.approver and member in {*people, publication.approver.id}:
                publications.cut_short(crew, publication, "Data that it needs is being erased.")
                count += 1
        return count or crew.store.publications.drop_unanswered(batch)

    def expire(self, cutoff: float, batch: int) -> int:
        return self._crew.store.publications.drop_unanswered(batch)
