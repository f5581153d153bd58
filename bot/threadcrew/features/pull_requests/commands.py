"""Adds `Open pull request` under a patch, and handles its presses. Nothing else starts a publication."""

from dataclasses import replace
from functools import partial

from threadcrew.core.chat.people import Member, Place
from threadcrew.core.chat.posts import Button, Post, Reply
from threadcrew.core.errors import Forbidden, Refusal
from threadcrew.core.formatting import inline_code, truncate
from threadcrew.core.i18n import N_, _, localize
from threadcrew.core.records import APPROVE, DENY, ReportedBy, Run
from threadcrew.engine.commands.declaration import Invocation, command, is_moderator, text_reply
from threadcrew.engine.crew import Crew
from threadcrew.engine.policy import admission
from threadcrew.engine.policy.permissions import require_may_continue
from threadcrew.engine.posts import audit_log
from threadcrew.engine.posts.result_files import add_notes, list_patches
from threadcrew.engine.runs import questions
from threadcrew.engine.text import wording
from threadcrew.store.patches import Patch

from . import content, publishing
from .tables import Publication, Publications

BUTTON_LABEL = N_("Open pull request")
_MAX_BUTTONS = 10


def add_buttons(crew: Crew, post: Post, run: Run) -> Post:
    """Add a button for each of a result's patches that can be published, and drop those that a link replaces."""
    if not (patches := list_patches(crew, post.files)):
        return post
    offered = [
        (name, patch)
        for name, patch in patches
        if is_publishable(crew, patch) and not describe_publication(crew, patch)
    ][:_MAX_BUTTONS]
    buttons = [
        Button(_make_label(name, named=len(patches) > 1), "publish", str(patch.file), run.id, "good")
        for name, patch in offered
    ]
    linked = {patch.file for __, patch in patches if _was_published_by_tool(crew, patch)}
    post = replace(
        post,
        buttons=(*wording.arrange_buttons(buttons), *post.buttons),
        files=tuple(file for file in post.files if file.id not in linked),
    )
    notes = [note for name, patch in patches for note in format_notes(crew, name, patch)]
    notes += (
        _("Title for {name}: {title}", name=inline_code(name), title=inline_code(_make_title(crew, patch, run)))
        for name, patch in offered
    )
    return add_notes(crew, post, notes)


def _make_title(crew: Crew, patch: Patch, posted: Run) -> str:
    """Take the title from the result of the run that made the patch, or else from the one that it was posted with."""
    maker = crew.store.runs.get(patch.run)
    return content.make_default_title(
        maker if maker and maker.result and maker.reported_by is not ReportedBy.NOTICE else posted
    )


def _make_label(file_name: str, *, named: bool) -> str:
    return truncate(f"{localize(BUTTON_LABEL)}: {file_name}", 80) if named else localize(BUTTON_LABEL)


def _was_published_by_tool(crew: Crew, patch: Patch) -> bool:
    """Whether the `publish` tool has posted the patch already, and got its pull request."""
    publications = crew.store[Publications].of_branch(patch.branch)
    return any(each.patch == patch.file and each.question and each.url for each in publications)


def is_publishable(crew: Crew, patch: Patch) -> bool:
    """Whether the config allows pull requests to the patch's repository."""
    return patch.repo in crew.settings.repos and crew.settings.repos[patch.repo].publish is not None


def describe_publication(crew: Crew, patch: Patch) -> str:
    """Say that the patch is published or on its way. Return "" if it still needs an approval."""
    for each in crew.store[Publications].of_branch(patch.branch):
        if each.patch == patch.file and (each.url or each.approver):
            return (
                _("That patch is published already: <{url}>", url=each.url)
                if each.url
                else _("That patch is being published.")
            )
    return ""


def format_notes(crew: Crew, name: str, patch: Patch) -> list[str]:
    """Return the lines that tell an approver where a patch goes, and whether it changes CI workflows."""
    if not is_publishable(crew, patch):
        return []
    url = next((each.url for each in crew.store[Publications].of_branch(patch.branch) if each.url), "")
    notes = [
        wording.format_subtext(
            _("{name} is for {value}", name=inline_code(name), value=f"<{url}>" if url else inline_code(patch.repo))
        )
    ]
    if paths := ", ".join(map(inline_code, patch.workflows)):
        notes.append(
            _(
                "⚠️ **{name} changes CI workflows**, which may run with secrets once pushed: {paths}",
                name=inline_code(name),
                paths=paths,
            )
        )
    return notes


def _is_maintainer(ctx: Invocation) -> bool:
    return any(publishing.may_publish(repo, ctx.place, ctx.member) for repo in ctx.crew.settings.repos.values())


@command(button="publish", also_for=_is_maintainer)
def handle_publish(ctx: Invocation) -> Reply:
    """Publish a result's patch, with that result as its description."""
    store = ctx.crew.store
    patch, run = store.patches.get(ctx.command.target), store.runs.get(ctx.command.text("text"))
    if not (patch and run):
        raise Refusal(_("That patch is no longer kept."))
    title, body = _make_title(ctx.crew, patch, run), truncate(run.result, content.MAX_BODY)
    publication = Publication(
        patch=patch.file, branch=patch.branch, run=run.id, place=ctx.place.without_title(), title=title, body=body
    )
    return _approve_publication(ctx, store[Publications].add(publication), patch, run)


@command(button="let_publish", also_for=lambda ctx: _is_maintainer(ctx) or is_moderator(ctx))
def handle_publish_request(ctx: Invocation) -> Reply:
    """Approve or deny what the `publish` tool has asked for."""
    crew, store = ctx.crew, ctx.crew.store
    question = store.questions.get(ctx.command.target)
    if not (question and not question.closed and (publication := store[Publications].find_by_question(question.id))):
        raise Refusal(_("That was already answered, or has expired."))
    patch, run = store.patches[publication.patch], store.runs[question.run]
    if ctx.command.text("text") == DENY:
        if not ctx.may_control(run):
            _require_maintainer(ctx, patch)
        questions.close_approval(crew, question, DENY, ctx.member)
        return text_reply(_("Denied."))
    reply = _approve_publication(ctx, publication, patch, run)
    questions.close_approval(crew, question, APPROVE, ctx.member)
    return reply


def _approve_publication(ctx: Invocation, publication: Publication, patch: Patch, run: Run) -> Reply:
    crew = ctx.crew
    _require_maintainer(ctx, patch)
    admission.require_unblocked(crew, crew.store.requests[run.request].place, ctx.member)  # a button may be in a DM
    require_may_continue(ctx.member, run)
    if state := describe_publication(crew, patch):
        raise Refusal(state)
    crew.store[Publications].update(publication, approver=ctx.member, place=ctx.place.without_title())
    crew.store.after_commit(partial(publishing.ensure_task, crew, publication.id))
    audit_log.record(
        crew,
        ctx.place,
        _("🔀 {member} approved a pull request from {run}.", member=ctx.member.mention, run=wording.format_name(run)),
        run,
    )
    return text_reply(_("Pushing to {branch}. The link follows here.", branch=inline_code(patch.branch)))


def _require_maintainer(ctx: Invocation, patch: Patch) -> None:
    if not publishing.may_publish(ctx.crew.settings.repos.get(patch.repo), ctx.place, ctx.member):
        raise Forbidden(
            _("Only the people in `repos.{repo}.publish` may decide on a pull request there.", repo=patch.repo)
        )


def describe_help(crew: Crew, place: Place, member: Member) -> str:
    if not any(publishing.may_publish(repo, place, member) for repo in crew.settings.repos.values()):
        return ""
    return _("**Pull requests**\nThe button under a run's patch opens it as a draft pull request.")
