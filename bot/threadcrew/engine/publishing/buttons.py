"""`Open pull request`, under a result and under a model's request. Nothing else starts a publication."""

from functools import partial

from threadcrew.core.chat.posts import Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import inline_code, truncate
from threadcrew.core.policy import access
from threadcrew.core.records import APPROVE, DENY, Run
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.engine.policy import admission
from threadcrew.engine.policy.permissions import require_may_continue
from threadcrew.engine.posts import audit_log
from threadcrew.engine.posts.patch_notes import state_of
from threadcrew.engine.runs import questions
from threadcrew.engine.text import wording
from threadcrew.store.patches import Patch
from threadcrew.store.publications import Publication

from . import description, work


def _publishes_somewhere(ctx: Invocation) -> bool:
    return any(access.may_publish(repo, ctx.place, ctx.member) for repo in ctx.crew.settings.repos.values())


@command(button="publish", also_for=_publishes_somewhere)
def publish(ctx: Invocation) -> Reply:
    """The description is the result that the button stands under."""
    store = ctx.crew.store
    patch, shown = store.patches.get(ctx.command.target), store.runs.get(ctx.command.text("text"))
    if not (patch and shown):
        raise Refusal("That patch is no longer kept.")
    title, body = description.title_of(store.runs.get(patch.run) or shown), truncate(shown.result, description.MAX_BODY)
    publication = Publication(
        patch=patch.file, branch=patch.branch, run=shown.id, place=ctx.place, title=title, body=body
    )
    return _approved(ctx, store.publications.add(publication), patch, shown)


@command(button="let_publish", also_for=lambda ctx: _publishes_somewhere(ctx) or is_moderator(ctx))
def let_publish(ctx: Invocation) -> Reply:
    crew, store = ctx.crew, ctx.crew.store
    question = store.questions.get(ctx.command.target)
    if not (question and not question.closed and (publication := store.publications.asked_by(question.id))):
        raise Refusal("That was already answered, or has expired.")
    patch, run = store.patches[publication.patch], store.runs[question.run]
    if ctx.command.text("text") == DENY:
        if not ctx.may_control(run):
            _require_right(ctx, patch)
        questions.close_question(crew, question, DENY, f"Denied by {ctx.member.name}")
        return text_reply("Denied.")
    answer = _approved(ctx, publication, patch, run)
    questions.close_question(crew, question, APPROVE, f"Approved by {ctx.member.name}")
    return answer


def _approved(ctx: Invocation, publication: Publication, patch: Patch, run: Run) -> Reply:
    crew = ctx.crew
    _require_right(ctx, patch)
    admission.require_unblocked(crew, crew.store.requests[run.request].place, ctx.member)
    require_may_continue(ctx.member, run)
    if state := state_of(crew, patch):
        raise Refusal(state)
    crew.store.publications.update(publication, approver=ctx.member, place=ctx.place)
    crew.store.after_commit(partial(work.begin, crew, publication.id))
    audit_log.record(
        crew, ctx.place, f"🔀 {ctx.member.mention} approved a pull request from {wording.format_name(run)}.", run
    )
    return text_reply(f"Pushing to {inline_code(patch.branch)}. The link follows here.")


def _require_right(ctx: Invocation, patch: Patch) -> None:
    if not access.may_publish(ctx.crew.settings.repos.get(patch.repo), ctx.place, ctx.member):
        raise Forbidden(f"Only the people in `repos.{patch.repo}.publish` may decide on a pull request there.")
