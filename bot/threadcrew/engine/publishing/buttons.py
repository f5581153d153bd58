"""`Open pull request`, under a result and under a model's request. Nothing else starts a publication."""

from functools import partial

from threadcrew.core import repos
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.records import APPROVE, DENY, Run
from threadcrew.core.text import clip, code
from threadcrew.store.patches import Patch
from threadcrew.store.publications import Publication

from ..declaring.declaration import command, moderators
from ..declaring.invocation import Invocation, reply
from ..policy import admission
from ..policy.rights import require_unmoderated
from ..posts import audit
from ..posts.patch_notes import state_of
from ..runs import questions
from ..text import wording
from . import description, work


def _publishes_somewhere(use: Invocation) -> bool:
    return any(repos.may_publish(repo, use.place, use.member) for repo in use.crew.settings.repos.values())


@command(button="publish", also_for=_publishes_somewhere)
def publish(use: Invocation) -> Reply:
    """The description is the result that the button stands under."""
    store = use.crew.store
    patch, shown = store.patches.get(use.command.target), store.runs.get(use.command.text("text"))
    if not (patch and shown):
        raise Refusal("That patch is no longer kept.")
    title, body = description.title_of(store.runs.get(patch.run) or shown), clip(shown.result, description.MAX_BODY)
    publication = Publication(
        patch=patch.file, branch=patch.branch, run=shown.id, place=use.place, title=title, body=body
    )
    return _approved(use, store.publications.add(publication), patch, shown)


@command(button="let_publish", also_for=lambda use: _publishes_somewhere(use) or moderators(use))
def let_publish(use: Invocation) -> Reply:
    crew, store = use.crew, use.crew.store
    question = store.questions.get(use.command.target)
    if not (question and not question.closed and (publication := store.publications.asked_by(question.id))):
        raise Refusal("That was already answered, or has expired.")
    patch, run = store.patches[publication.patch], store.runs[question.run]
    if use.command.text("text") == DENY:
        if not use.controls(run):
            _require_right(use, patch)
        questions.settle(crew, question, DENY, f"Denied by {use.member.name}")
        return reply("Denied.")
    answer = _approved(use, publication, patch, run)
    questions.settle(crew, question, APPROVE, f"Approved by {use.member.name}")
    return answer


def _approved(use: Invocation, publication: Publication, patch: Patch, run: Run) -> Reply:
    crew = use.crew
    _require_right(use, patch)
    admission.check_standing(crew, crew.store.requests[run.request].place, use.member)
    require_unmoderated(use.member, run)
    if state := state_of(crew, patch):
        raise Refusal(state)
    crew.store.publications.update(publication, approver=use.member, place=use.place)
    crew.store.after_commit(partial(work.begin, crew, publication.id))
    audit.record(crew, use.place, f"🔀 {use.member.mention} approved a pull request from {wording.handle(run)}.", run)
    return reply(f"Pushing to {code(patch.branch)}. The link follows here.")


def _require_right(use: Invocation, patch: Patch) -> None:
    if not repos.may_publish(use.crew.settings.repos.get(patch.repo), use.place, use.member):
        raise Forbidden(f"Only the people in `repos.{patch.repo}.publish` may decide on a pull request there.")
