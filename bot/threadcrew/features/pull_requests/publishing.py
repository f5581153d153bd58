"""Takes an approved patch to its pull request, in a task that can be stopped and whose every step can be repeated."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Unpack

from yarl import URL

from threadcrew.config.sections.tools import Repo
from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.errors import Refusal, Suspended, WriteFailed
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import ENGLISH, N_, _, fill_in, join, localize, ngettext
from threadcrew.core.policy.access import is_listed
from threadcrew.core.records import Run
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import dm_fallback
from threadcrew.engine.posts import audit_log
from threadcrew.store.patches import Patch

from . import content
from .forge import ForgeClient, ForgeUnavailable
from .git import Branch, Clones
from .tables import Publication, PublicationChanges, Publications

MAX_ATTEMPTS = 8
RETRY_SECONDS = (2, 6)
_PUBLISHED = N_("🔀 The pull request that {approver} approved is published.")
_STOPPED = N_("🔀 The pull request that {approver} approved was stopped.")
_FAILED = N_("🔀 The pull request that {approver} approved failed.")

log = logging.getLogger(__name__)


class PublishTasks(dict[int, asyncio.Task[None]]):
    """The tasks under way, by their publication's id."""


def may_publish(repo: Repo | None, place: Place, member: Member) -> bool:
    """Whether the member may approve a pull request. With no `users` or `roles`, only the bot's owner may."""
    if not (rule := repo and repo.publish):
        return False
    if rule.users is None and rule.roles is None:
        return member.owner
    return is_listed(rule.users, rule.roles, place, member)


def ensure_task(crew: Crew, publication_id: int) -> asyncio.Task[None]:
    """Return the task of an approved publication, starting it if need be."""
    tasks = crew.get_state(PublishTasks)
    if publication_id not in tasks:
        task = asyncio.create_task(_run_task(crew, publication_id), name=f"publication {publication_id}")
        task.add_done_callback(lambda __: tasks.pop(publication_id))
        tasks[publication_id] = task
    return tasks[publication_id]


async def supervise_tasks(crew: Crew) -> None:
    """Resume what the last exit left unfinished, and cancel all tasks at the next."""
    for publication in crew.store[Publications].pending():
        ensure_task(crew, publication.id)
    try:
        await crew.get_state(Clones).delete_leftovers(crew.settings.home)
        await asyncio.Future()
    finally:
        if tasks := list(crew.get_state(PublishTasks).values()):
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def stop_unpushed(crew: Crew, covers: Callable[[Run], bool], reason: str) -> str:
    """Stop the publications of these runs, unless their commit is pushed. Return what to say of that, or ""."""
    stopped = [each for each in _list_unpushed(crew) if any(map(covers, list_runs(crew, each)))]
    for publication in stopped:
        stop_publication(crew, publication, reason)
    return (
        ngettext(
            "⏹️ Stopped {count} pull request from being published.",
            "⏹️ Stopped {count} pull requests from being published.",
            len(stopped),
        )
        if stopped
        else ""
    )


def recheck_approvals(crew: Crew, guild: str | None) -> None:
    """Stop the unpushed publications whose approver has been blocked, or has lost the right to approve."""
    for publication in _list_unpushed(crew):
        try:
            _require_valid_approval(crew, publication)
        except Refusal as why:
            stop_publication(crew, publication, localize(why))


def stop_publication(crew: Crew, publication: Publication, reason: str) -> None:
    """Post that a pending publication was stopped, and cancel its task."""
    _end_unpublished(crew, publication, reason, stopped=True)
    if task := crew.get_state(PublishTasks).get(publication.id):
        crew.store.after_commit(task.cancel)


def list_runs(crew: Crew, publication: Publication) -> list[Run]:
    """List the run that showed the patch and the run that made it, as far as they are still stored."""
    ids = (publication.run, crew.store.patches[publication.patch].run)
    return [run for run in map(crew.store.runs.get, ids) if run]


def _list_unpushed(crew: Crew) -> list[Publication]:
    return [each for each in crew.store[Publications].pending() if not each.pushed]


async def _run_task(crew: Crew, publication_id: int) -> None:
    """Work until the publication has an outcome. After a failed write, go on from what was stored."""
    table = crew.store[Publications]
    while (publication := table.get(publication_id)) and publication.approver:
        try:
            await _publish_or_fail(crew, publication)
        except Suspended:
            if not table.get(publication_id):  # retention has deleted it
                await crew.store.retry_until_stored(partial(_report_erased, crew, publication))
        except WriteFailed as write_error:
            await crew.clock.sleep(write_error.retry_seconds)


def _report_erased(crew: Crew, publication: Publication) -> None:
    with crew.store.transaction():
        _end_unpublished(crew, replace(publication), _("Its patch has been erased."))  # a retry needs it unchanged


async def _publish_or_fail(crew: Crew, publication: Publication) -> None:
    _save_progress(crew, publication, attempts=publication.attempts + 1)
    try:
        if publication.attempts > MAX_ATTEMPTS:
            raise Refusal(
                ngettext(
                    "The bot was interrupted {count} time during it.",
                    "The bot was interrupted {count} times during it.",
                    MAX_ATTEMPTS,
                )
            )
        await _publish_with_retries(crew, publication)
        return
    except Refusal as why:
        reason = localize(why)
    except Exception:
        log.exception("publication %s broke", publication.id)
        reason = _("Something broke inside the bot. Its log has the details.")
    with crew.store.transaction():
        _require_pending(crew, publication)
        _end_unpublished(crew, publication, reason)


async def _publish_with_retries(crew: Crew, publication: Publication) -> None:
    for seconds in RETRY_SECONDS:
        try:
            return await _publish(crew, publication)
        except ForgeUnavailable as error:
            log.warning("publication %s will be tried again: %s", publication.id, error)
            await crew.clock.sleep(max(seconds, error.wait_seconds))
    return await _publish(crew, publication)


async def _publish(crew: Crew, publication: Publication) -> None:
    """Push the commit and open the pull request, skipping whichever is there already."""
    _require_pending(crew, publication)
    _require_valid_approval(crew, publication)
    words = f"{publication.title}\n{publication.body}".encode()
    content.require_no_secrets(
        words, crew.settings.secrets, _("Its title or description holds one of the bot's secrets.")
    )
    patch = crew.store.patches[publication.patch]
    repo = crew.settings.repos[patch.repo]
    assert repo.publish
    url = URL(repo.url).with_user(None)
    forge, writable = ForgeClient(url, repo.publish), Repo(url=str(url), token=repo.publish.token)
    async with crew.get_state(Clones).open_branch(crew.settings.home, writable, patch) as branch:
        numbers = (each.number for each in crew.store[Publications].of_branch(patch.branch) if each.number)
        pull = await forge.find_pull_request(branch.name, branch.target, next(numbers, None))
        if pull and not pull.open and not publication.pushed:
            raise Refusal(_("Its pull request, <{url}>, is closed. Start a new run for a new one.", url=pull.url))
        if pull:
            _save_progress(crew, publication, number=pull.number)
        if not publication.pushed:
            await _push_patch(crew, publication, patch, branch)
        body = content.format_body(publication.body, patch)
        pull = pull or await forge.open_draft(branch.name, branch.target, publication.title, body)
        with crew.store.transaction():
            _save_progress(crew, publication, number=pull.number, url=pull.url)
            _end_publication(crew, publication, _format_success(crew, publication, patch), summary=_PUBLISHED)


async def _push_patch(crew: Crew, publication: Publication, patch: Patch, branch: Branch) -> None:
    """Commit and push the step from the branch's last patch to this one, since each holds all changes from its base."""
    store, history = crew.store, await branch.fetch()
    tried = store[Publications].of_branch(patch.branch) if history else []
    pushed = [store.patches[each.patch] for each in tried if each.pushed or each.head in history]
    last = max((each.file for each in pushed if each.base == patch.base), default=0)
    if last > patch.file:
        raise Refusal(_("A later patch has taken its place in the pull request."))
    data, earlier = await store.files.read(patch.file), await store.files.read(last) if last else b""
    if data is None or earlier is None:
        raise Refusal(_("Its patch has been erased."))
    head = await branch.commit(data, earlier, publication.title, publication.created_at, crew.settings.secrets)
    _require_pending(crew, publication)
    _require_valid_approval(crew, publication)  # a full write queue drops the call of `recheck_approvals`
    _save_progress(crew, publication, head=head)
    await branch.push(head)
    _save_progress(crew, publication, pushed=True)


def _require_valid_approval(crew: Crew, publication: Publication) -> None:
    """Raise a `Refusal` if the config or a block has voided the approval since it was given."""
    assert publication.approver
    approver, name = publication.approver, crew.store.patches[publication.patch].repo
    if not may_publish(crew.settings.repos.get(name), publication.place, approver):
        raise Refusal(_("`repos.{name}.publish` no longer allows it.", name=name))
    servers = (crew.store.servers.get_or_default(run.guild) for run in list_runs(crew, publication))
    if not publication.pushed and any(approver.id in server.blocked for server in servers):
        raise Refusal(_("A moderator has blocked {approver}.", approver=approver.mention))


def _require_pending(crew: Crew, publication: Publication) -> None:
    """Raise `Suspended` if the publication has been stopped or deleted."""
    if not ((stored := crew.store[Publications].get(publication.id)) and stored.approver):
        raise Suspended


def _save_progress(crew: Crew, publication: Publication, **changes: Unpack[PublicationChanges]) -> None:
    """Store a step, unless a stop was stored first. This settles the race between the two."""
    with crew.store.transaction():
        _require_pending(crew, publication)
        crew.store[Publications].update(publication, **changes)


def _format_success(crew: Crew, publication: Publication, patch: Patch) -> str:
    others = (each for each in crew.store[Publications].of_branch(patch.branch) if each.id != publication.id)
    repo = (
        _("{repo} from run #{number}", repo=inline_code(patch.repo), number=patch.number)
        if patch.number
        else inline_code(patch.repo)
    )
    if any(each.url for each in others):
        return _("🔀 Added a commit to the pull request in {repo}: <{url}>", repo=repo, url=publication.url)
    return _("🔀 Opened a draft pull request in {repo}: <{url}>", repo=repo, url=publication.url)


def _end_unpublished(crew: Crew, publication: Publication, reason: str, *, stopped: bool = False) -> None:
    """End a publication that failed or was stopped, and say what it has left on the forge."""
    branch = inline_code(publication.branch)
    left = (
        _("The commit is on {branch}.", branch=branch)
        if publication.pushed
        else _("The commit may be on {branch}.", branch=branch)
    )
    heading = _("⏹️ Publishing was stopped.") if stopped else _("❌ Publishing failed.")
    outcome = join("\n", [join(" ", [heading, reason]), left if publication.head else _("Nothing was pushed.")])
    _end_publication(crew, publication, outcome, summary=_STOPPED if stopped else _FAILED)


def _end_publication(crew: Crew, publication: Publication, outcome: str, *, summary: str) -> None:
    """Post the outcome, and erase the title, the body and the approver. `summary` is for the moderators' log."""
    assert publication.approver
    place, approver, run = publication.place, publication.approver, crew.store.runs.get(publication.run)
    people = join(" ", dict.fromkeys([approver.mention, *([format_mention(run.member)] if run else [])]))
    ping = run.member if run and run.member != AUTOMATION_ID and publication.url else approver.id
    crew.outbox.post(
        place, Post(join("\n-# ", [outcome, people]), ping=ping), sources=BOT, fallbacks=dm_fallback(place, approver)
    )
    entry = fill_in(summary, approver=approver.mention)
    audit_log.record(crew, place, entry, *filter(None, [run]))
    crew.store[Publications].update(publication, outcome=localize(outcome, ENGLISH), approver=None, title="", body="")
