"""The `publish` tool, with which a model asks a maintainer for a pull request. It can start none itself."""

import asyncio
from functools import partial

from pydantic import Field

from threadcrew.core.agent.tools import Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Button, File, Post
from threadcrew.core.errors import Forbidden, Refusal, Suspended
from threadcrew.core.formatting import code_block, inline_code
from threadcrew.core.i18n import _
from threadcrew.core.records import APPROVE, DENY, Question, Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.patches.outgoing import attach_patches
from threadcrew.engine.posts import audit_log
from threadcrew.engine.posts.result_files import add_notes, collect_result_patches, format_patch_note
from threadcrew.engine.runs import questions
from threadcrew.engine.text import wording
from threadcrew.store.patches import Patch

from . import commands, content, publishing
from .tables import Publication, Publications


class PublishArguments(ToolArguments):
    """Ask a maintainer to approve a draft pull request of your checkout's changes, or else of your child's, and wait
    for its link. Called again, it adds a commit."""

    title: str = Field(max_length=content.MAX_TITLE)
    body: str = Field("", max_length=content.MAX_BODY)


def make_publish_tool(crew: Crew) -> Tool:
    return define_tool(
        "publish",
        PublishArguments,
        partial(_request_pull_request, crew),
        group="runtime",
        repeatable=True,
        usable=lambda agent, session: any(repo.publish for repo in crew.settings.repos.values()),
    )


async def _request_pull_request(crew: Crew, ctx: ToolContext, args: PublishArguments) -> str:
    """Post the request and suspend the run. Called again after the answer, return the outcome."""
    key = f"publish {ctx.call.key}"  # not the call's own, which `tools.approve` may have used
    if question := crew.store.questions.find_by_key(ctx.run.id, key):
        return await _wait_for_outcome(crew, question)
    if not (title := content.format_title(args.title)):
        raise Refusal("title is empty.")
    content.require_no_secrets(
        f"{title}\n{args.body}".encode(), crew.settings.secrets, "The title or body holds one of the bot's secrets."
    )
    name, patch = await _choose_patch(crew, ctx)
    with ctx.transaction_if_running() as run:
        if not crew.store.patches.get(patch.file):
            raise Refusal("The patch has been erased.")
        place = ctx.request.place.without_title()
        publication = Publication(
            patch=patch.file, branch=patch.branch, run=run.id, place=place, title=title, body=args.body
        )
        build_post = partial(_build_request_post, crew, run, publication, name, patch)
        publication.question = questions.request_custom_approval(crew, run, key, ctx.call.position, build_post).id
        crew.store[Publications].add(publication)
        audit_log.record(
            crew, place, _("🔐 {run} waits for the approval of a pull request.", run=wording.format_name(run)), run
        )
    raise Suspended


async def _choose_patch(crew: Crew, ctx: ToolContext) -> tuple[str, Patch]:
    """Return the newest patch that is yet to be published, with its file name.

    So with changes to several repositories, each call takes one.
    """
    found = list((await attach_patches(crew, ctx)).items())
    if not found:
        ended = (child for child in crew.store.runs.children(ctx.run.id) if not child.status.live)
        found = [each for child in ended for each in collect_result_patches(crew, child)]
    if not found:
        raise Refusal("There are no changes to publish. For an earlier run's, check out its result first.")
    found.sort(key=lambda each: each[1].file)
    latest = {patch.branch: (name, patch) for name, patch in found if commands.is_publishable(crew, patch)}
    if not latest:
        raise Forbidden("The operator allows no pull requests to that repository. Your patch goes with your result.")
    states = {branch: commands.describe_publication(crew, patch) for branch, (__, patch) in latest.items()}
    if unpublished := [latest[branch] for branch, state in states.items() if not state]:
        return max(unpublished, key=lambda each: each[1].file)
    raise Refusal(" ".join(states.values()))


def _build_request_post(crew: Crew, run: Run, publication: Publication, name: str, patch: Patch, target: str) -> Post:
    buttons = [
        Button(commands.BUTTON_LABEL, "let_publish", target, APPROVE, style="good"),
        Button(_("Deny"), "let_publish", target, DENY, style="danger"),
    ]
    heading = _(
        "🔐 {run}, for {member}, wants to publish this to {repo}:",
        run=wording.format_name(run),
        member=format_mention(run.member),
        repo=inline_code(patch.repo),
    )
    text = code_block(f"{publication.title}\n\n{publication.body}".strip())
    post = Post(f"{heading}\n{text}", wording.arrange_buttons(buttons), (File(name, id=patch.file),))
    return add_notes(crew, post, [format_patch_note(name, patch), *commands.format_notes(crew, name, patch)])


async def _wait_for_outcome(crew: Crew, question: Question) -> str:
    while (publication := crew.store[Publications].find_by_question(question.id)) and publication.approver:
        await asyncio.wait([publishing.ensure_task(crew, publication.id)])
    if publication is None:
        raise Refusal("The patch has been erased.")
    if not publication.outcome:
        raise Forbidden(
            f"Nothing was published: {'it was denied' if question.answer else 'nobody approved it in time'}."
        )
    if not publication.url:
        raise Refusal(publication.outcome)
    return f"Published, and the link is posted: {publication.url}"
