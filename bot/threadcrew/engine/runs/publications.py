"""How a publication ends. It can outlive its run, so whatever stops work stops it here."""

from collections.abc import Callable

from threadcrew.core.chat.people import AUTOMATION_ID, format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.formatting import inline_code
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.outbox import dm_fallback
from threadcrew.engine.posts import audit_log
from threadcrew.store.publications import Publication


def end(crew: Crew, publication: Publication, outcome: str, *, summary: str) -> None:
    """Its words and its approver are kept no longer. `summary` is for the moderators' log."""
    assert publication.approver
    place, approver, run = publication.place, publication.approver, crew.store.runs.get(publication.run)
    people = " ".join(dict.fromkeys([approver.mention, *([format_mention(run.member)] if run else [])]))
    ping = run.member if run and run.member != AUTOMATION_ID and publication.url else approver.id
    post = Post(f"{outcome}\n-# {people}", ping=ping)
    crew.outbox.post(place, post, fallbacks=dm_fallback(place, approver))
    audit_log.record(
        crew, place, f"🔀 The pull request that {approver.mention} approved {summary}.", *filter(None, [run])
    )
    crew.store.publications.update(publication, outcome=outcome, approver=None, title="", body="")


def give_up(crew: Crew, publication: Publication, reason: str, *, stopped: bool = False) -> None:
    branch = inline_code(publication.branch)
    left = f"The commit {'is' if publication.pushed else 'may be'} on {branch}." if publication.head else ""
    heading = "⏹️ Publishing was stopped." if stopped else "❌ Publishing failed."
    outcome = f"{heading} {reason}\n{left or 'Nothing was pushed.'}"
    end(crew, publication, outcome, summary="was stopped" if stopped else "failed")


def stop(crew: Crew, meant: Callable[[Publication, Run], bool], reason: str) -> int:
    """Those that are not yet pushed. `meant` is asked of the run that made the patch, and of the one that showed it."""
    unpushed = (each for each in crew.store.publications.owed() if not each.pushed)
    doomed = [each for each in unpushed if any(meant(each, run) for run in runs_of(crew, each))]
    for publication in doomed:
        cut_short(crew, publication, reason)
    return len(doomed)


def cut_short(crew: Crew, publication: Publication, reason: str) -> None:
    give_up(crew, publication, reason, stopped=True)
    if task := crew.publishing.get(publication.id):
        crew.store.after_commit(task.cancel)


def runs_of(crew: Crew, publication: Publication) -> list[Run]:
    ids = (publication.run, crew.store.patches[publication.patch].run)
    return [run for run in map(crew.store.runs.get, ids) if run]
