"""`publish`: a model asks for the click that a result's button would get. It can start nothing itself."""

import asyncio
from functools import partial

from pydantic import Field

from threadcrew.core.agent.tools import Tool, ToolArguments, ToolContext, define_tool
from threadcrew.core.chat.people import format_mention
from threadcrew.core.chat.posts import Button, File, Post
from threadcrew.core.errors import Forbidden, Refusal, Suspended
from threadcrew.core.files.forge import ContainsSecret, contains_secret
from threadcrew.core.formatting import code_block, inline_code
from threadcrew.core.records import APPROVE, DENY, Question, Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.patches.making import attach_patches
from threadcrew.engine.posts import audit_log, patch_notes
from threadcrew.engine.posts.result_files import collect_result_patches
from threadcrew.engine.runs import questions
from threadcrew.engine.text import wording
from threadcrew.store.patches import Patch
from threadcrew.store.publications import Publication

from . import description, work


class Publish(ToolArguments):
    """Ask a maintainer to approve a draft pull request of your checkout's changes, or else of your child's, and wait
    for its link. Called again, it adds a commit."""

    title: str = Field(max_length=description.MAX_TITLE)
    body: str = Field("", max_length=description.MAX_BODY)


def publish_tool(crew: Crew) -> Tool:
    return define_tool(
        "publish",
        Publish,
        partial(_publish, crew),
        group="runtime",
        repeatable=True,
        usable=lambda agent, session: any(repo.publish for repo in crew.settings.repos.values()),
    )


async def _publish(crew: Crew, caller: ToolContext, given: Publish) -> str:
    key = f"publish {caller.call_key}"  # not the call's own, which `tools.approve` may have used
    if question := crew.store.questions.find_by_key(caller.run.id, key):
        return await _outcome(crew, question)
    if not (title := description.title(given.title)):
        raise Refusal("title is empty.")
    if contains_secret(f"{title}\n{given.body}".encode(), crew.settings.secrets):
        raise ContainsSecret("The title or body")
    name, patch = await _chosen(crew, caller)
    with caller.transaction_if_running() as run:
        if not crew.store.patches.get(patch.file):
            raise Refusal("The patch has been erased.")
        place = caller.request.place
        asked = Publication(
            patch=patch.file, branch=patch.branch, run=run.id, place=place, title=title, body=given.body
        )
        asked.question = questions.request_custom_approval(
            crew, run, key, partial(_request, crew, run, asked, name, patch)
        ).id
        crew.store.publications.add(asked)
        audit_log.record(crew, place, f"🔐 {wording.format_name(run)} waits for the approval of a pull request.", run)
    raise Suspended


async def _chosen(crew: Crew, caller: ToolContext) -> tuple[str, Patch]:
    """The newest that is yet to be published. So with changes to several repositories, each call takes one."""
    found = list((await attach_patches(crew, caller)).items())
    if not found:
        ended = (child for child in crew.store.runs.children(caller.run.id) if not child.status.live)
        found = [each for child in ended for each in collect_result_patches(crew, child)]
    if not found:
        raise Refusal("There are no changes to publish. For an earlier run's, check out its result first.")
    found.sort(key=lambda each: each[1].file)
    latest = {patch.branch: (name, patch) for name, patch in found if patch_notes.is_publishable(crew, patch)}
    if not latest:
        raise Forbidden("The operator allows no pull requests to that repository. Your patch goes with your result.")
    states = {branch: patch_notes.state_of(crew, patch) for branch, (_, patch) in latest.items()}
    if waiting := [latest[branch] for branch, state in states.items() if not state]:
        return max(waiting, key=lambda each: each[1].file)
    raise Refusal(" ".join(states.values()))


def _request(crew: Crew, run: Run, asked: Publication, name: str, patch: Patch, question: str) -> Post:
    buttons = [
        Button(patch_notes.LABEL, "let_publish", question, APPROVE, style="good"),
        Button("Deny", "let_publish", question, DENY, style="danger"),
    ]
    heading = (
        f"🔐 {wording.format_name(run)}, for {format_mention(run.member)}, "
        f"wants to publish this to {inline_code(patch.repo)}:"
    )
    text = code_block(f"{asked.title}\n\n{asked.body}".strip())
    post = Post(f"{heading}\n{text}", wording.arrange_buttons(buttons), (File(name, id=patch.file),))
    return patch_notes.noted(crew, post, patch_notes.about(crew, name, patch))


async def _outcome(crew: Crew, question: Question) -> str:
    while (publication := crew.store.publications.asked_by(question.id)) and publication.approver:
        await asyncio.wait([work.begin(crew, publication.id)])
    if publication is None:
        raise Refusal("The patch has been erased.")
    if not publication.outcome:
        raise Forbidden(
            f"Nothing was published: {'it was denied' if question.answer else 'nobody approved it in time'}."
        )
    if not publication.url:
        raise Refusal(publication.outcome)
    return f"Published, and the link is posted: {publication.url}"
