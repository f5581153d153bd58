"""What a post says of the patches that it carries, and the buttons that publish them."""

from dataclasses import replace

from threadcrew.core.chat.posts import Button, File, Post
from threadcrew.core.formatting import close_code_block, inline_code, truncate
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import wording
from threadcrew.store.patches import Patch

LABEL = "Open pull request"
_MOST_BUTTONS = 10


def with_patch_notes(crew: Crew, post: Post, run: Run) -> Post:
    patches = [(file.name, patch) for file in post.files if (patch := crew.store.patches.get(file.id))]
    buttons = [
        Button(truncate(f"{LABEL}: {name}", 80) if patches[1:] else LABEL, "publish", str(patch.file), run.id, "good")
        for name, patch in patches
        if is_publishable(crew, patch) and not state_of(crew, patch)
    ]
    files = tuple(file for file in post.files if not _was_posted_and_published(crew, file))
    post = replace(post, buttons=(*wording.arrange_buttons(buttons[:_MOST_BUTTONS]), *post.buttons), files=files)
    return noted(crew, post, [line for name, patch in patches for line in about(crew, name, patch)])


def _was_posted_and_published(crew: Crew, file: File) -> bool:
    """The `publish` tool's request has shown it, and its note links to the pull request."""
    patch = crew.store.patches.get(file.id)
    publications = crew.store.publications.to_branch(patch.branch) if patch else ()
    return any(each.patch == file.id and each.question and each.url for each in publications)


def is_publishable(crew: Crew, patch: Patch) -> bool:
    return patch.repo in crew.settings.repos and crew.settings.repos[patch.repo].publish is not None


def state_of(crew: Crew, patch: Patch) -> str:
    """Why it needs no approval now. Empty if it does."""
    for each in crew.store.publications.to_branch(patch.branch):
        if each.patch == patch.file and (each.url or each.approver):
            return f"That patch is published already: <{each.url}>" if each.url else "That patch is being published."
    return ""


def noted(crew: Crew, post: Post, lines: list[str]) -> Post:
    """Under the text; or above one so long that its end goes into a file, out of sight."""
    if not (notes := "\n".join(lines)):
        return post
    below = replace(post, text=f"{close_code_block(post.text)}\n{notes}".lstrip("\n"))
    in_sight = any(page.text.endswith(lines[-1]) for page in crew.surface.courier.paginate(below))
    return below if in_sight else replace(post, text=f"{notes}\n{post.text}")


def about(crew: Crew, name: str, patch: Patch) -> list[str]:
    run, replaces = f"run #{patch.number}" * bool(patch.number), patch.replaces and f"replaces {patch.replaces}"
    facts = [inline_code(name), run, f"base commit `{patch.base[:10]}`", replaces]
    if not is_publishable(crew, patch):
        return [wording.format_subtext(*facts)]
    url = next((each.url for each in crew.store.publications.to_branch(patch.branch) if each.url), "")
    lines = [wording.format_subtext(*facts, f"for <{url}>" if url else f"for {inline_code(patch.repo)}")]
    if paths := ", ".join(map(inline_code, patch.workflows)):
        lines.append(f"⚠️ **{inline_code(name)} changes CI workflows**, which may run with secrets once pushed: {paths}")
    return lines
