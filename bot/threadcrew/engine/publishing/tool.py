"""`publish`: a model asks for the click that a result's button would get. It can start nothing itself."""

import asyncio
from functools import partial

from pydantic import Field

from threadcrew.core.errors import Forbidden, Refusal, Suspended
from threadcrew.core.forge import HoldsSecret, holds_secret
from threadcrew.core.people import mention
from threadcrew.core.posts import Button, File, Post
from threadcrew.core.records import APPROVE, DENY, Question, Run
from threadcrew.core.text import code, fenced
from threadcrew.core.tools import Arguments, Caller, Tool, define
from threadcrew.store.patches import Patch
from threadcrew.store.publications import Publication

from ..crew import Crew
from ..patches.making import attach_patches
from ..posts import audit, patch_notes
from ..posts.result_files import patches_of
from ..runs import questions
from ..text import wording
from . import description, work


class Publish(Arguments):
    """Ask a maintainer to approve a draft pull request of your checkout's changes, or else of your child's, and wait
    for its link. Called again, it adds a commit."""

    title: str = Field(max_length=description.MAX_TITLE)
    body: str = Field("", max_length=description.MAX_BODY)


def publish_tool(crew: Crew) -> Tool:
    return define(
        "publish",
        Publish,
        partial(_publish, crew),
        group="runtime",
        repeatable=True,
        usable=lambda agent, session: any(repo.publish for repo in crew.settings.repos.values()),
    )


async def _publish(crew: Crew, caller: Caller, given: Publish) -> str:
    key = f"publish {caller.call_key}"  # not the call's own, which `tools.approve` may have used
    if question := crew.store.questions.asked_at(caller.run.id, key):
        return await _outcome(crew, question)
    if not (title := description.title(given.title)):
        raise Refusal("title is empty.")
    if holds_secret(f"{title}\n{given.body}".encode(), crew.settings.secrets):
        raise HoldsSecret("The title or body")
    name, patch = await _chosen(crew, caller)
    with caller.owning() as run:
        if not crew.store.patches.get(patch.file):
            raise Refusal("The patch has been erased.")
        place = caller.request.place
        asked = Publication(
            patch=patch.file, branch=patch.branch, run=run.id, place=place, title=title, body=given.body
        )
        asked.question = questions.seek(crew, run, key, partial(_request, crew, run, asked, name, patch)).id
        crew.store.publications.add(asked)
        audit.record(crew, place, f"🔐 {wording.handle(run)} waits for the approval of a pull request.", run)
    raise Suspended


async def _chosen(crew: Crew, caller: Caller) -> tuple[str, Patch]:
    """The newest that is yet to be published. So with changes to several repositories, each call takes one."""
    found = list((await attach_patches(crew, caller)).items())
    if not found:
        ended = (child for child in crew.store.runs.children(caller.run.id) if not child.status.live)
        found = [each for child in ended for each in patches_of(crew, child)]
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
    heading = f"🔐 {wording.handle(run)}, for {mention(run.member)}, wants to publish this to {code(patch.repo)}:"
    text = fenced(f"{asked.title}\n\n{asked.body}".strip())
    post = Post(f"{heading}\n{text}", wording.rows(buttons), (File(name, id=patch.file),))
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
