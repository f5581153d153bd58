"""The files that come with a run's result: its own, and those of the children whose results it stands in for."""

import itertools
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.posts import File, Post
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import close_code_block, inline_code
from threadcrew.core.i18n import _, ngettext
from threadcrew.core.records import Run, RunKind
from threadcrew.core.status import Status
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import wording
from threadcrew.store.patches import Patch
from threadcrew.store.stored_files import StagedContent

MAX_RESULT_FILES = 10


def attach_files(crew: Crew, run: Run, files: Sequence[File], contents: Sequence[StagedContent]) -> None:
    """Send these with the run's result, each in place of an earlier version of it."""
    store = crew.store
    files = [replace(file, name=_choose_name(crew, run, file)) for file in files]
    lists = (store.files.of_result, store.files.list_attached) if files else ()  # the second has those unchecked
    names = {file.name for list_files in lists for file in list_files(run.session, run.id)}
    if (new := {file.name for file in files} - names) and len(names | new) > MAX_RESULT_FILES:
        raise Refusal(
            ngettext(
                "A result can carry {count} file. Put the rest in an archive.",
                "A result can carry {count} files. Put the rest in an archive.",
                MAX_RESULT_FILES,
            )
        )
    for file, content in zip(files, contents, strict=True):
        store.files.detach(run.session, run.id, file.name)
        store.files.add(file.name, content, run.session, result_of=run.id, origin=file.origin)


def _choose_name(crew: Crew, run: Run, file: File) -> str:
    """Choose a file's name in the result. One whose name a file from another folder has taken gains its folder's."""
    if not file.origin:
        return file.name
    attached = {_normalize(each.origin): each.name for each in crew.store.files.list_attached(run.session, run.id)}
    if (path := _normalize(file.origin)) in attached:
        return attached[path]
    longer = PurePosixPath("-".join(path.parts[-2:]))
    numbered = (f"{longer.stem}-{number}{longer.suffix}" for number in itertools.count(2))
    return next(name for name in itertools.chain((file.name, longer.name), numbered) if name not in attached.values())


def _normalize(path: str) -> PurePosixPath:
    return PurePosixPath(posixpath.normpath(path).removeprefix("/work/").lstrip("/"))


def carry_over_files(crew: Crew, unfinished: Run, run: Run) -> None:
    """Give a run what the one that it continues had attached, since its model was told that this goes with its reply.

    No file passes to another member.
    """
    if run.member == unfinished.member:
        for file in crew.store.files.list_attached(run.session, unfinished.id):
            crew.store.files.move(file.id, run.id, unchecked=True)


def collect_result_files(crew: Crew, run: Run) -> tuple[File, ...]:
    """Return the files that go with the run's result.

    Of two children's files with one name, the later keeps it, and the earlier gains its run's number.
    """
    own = {file.name: file for file in crew.store.files.of_result(run.session, run.id)}
    files, versions = dict(own), set()
    for child in sorted(
        _list_covered_children(crew, run), key=lambda child: (child.ended_at, child.number), reverse=True
    ):
        for file in collect_result_files(crew, child):
            passed_on = file.name in own and own[file.name].id > file.id  # it attached the copy that it was given
            if passed_on and files[file.name].size == file.size and _is_copy_of_patch(crew, files[file.name], file):
                files[file.name] = file
            elif not passed_on and (child.session, file.name) not in versions:
                path = PurePosixPath(file.name)
                name = f"{path.stem}-{child.number}{path.suffix}" if file.name in files else file.name
                files.setdefault(name, replace(file, name=name))
            versions.add((child.session, file.name))
    return tuple(files.values())


def collect_result_patches(crew: Crew, run: Run) -> list[tuple[str, Patch]]:
    """Return the patches among the run's result files, each with its file name."""
    return list_patches(crew, collect_result_files(crew, run))


def list_patches(crew: Crew, files: Iterable[File]) -> list[tuple[str, Patch]]:
    """List the patches that the bot made among these files, each with its file name."""
    return [(file.name, patch) for file in files if (patch := crew.store.patches.get(file.id))]


def format_patch_note(name: str, patch: Patch) -> str:
    """Format the line that names a patch's run, its base commit and the patch that it replaces."""
    run = _("run #{number}", number=patch.number) if patch.number else ""
    return wording.format_subtext(
        inline_code(name), run, _("base commit `{base}`", base=patch.base[:10]), describe_replaced(patch)
    )


def describe_replaced(patch: Patch) -> str:
    """Say which patch this one replaces, or return ""."""
    if patch.replaced_number is None:
        return ""
    if patch.replaced_number == patch.number:
        return _("replaces its earlier patch")
    if patch.replaced_number:
        return _("replaces the patch of run #{number}", number=patch.replaced_number)
    return _("replaces an earlier patch")


def add_notes(crew: Crew, post: Post, lines: list[str]) -> Post:
    """Add lines under a post's text, or above a text so long that its end goes into a file, out of sight."""
    if not (notes := "\n".join(lines)):
        return post
    below = replace(post, text=f"{close_code_block(post.text)}\n{notes}".lstrip("\n"))
    in_sight = any(page.text.endswith(lines[-1]) for page in crew.surface.courier.paginate(below))
    return below if in_sight else replace(post, text=f"{notes}\n{post.text}")


def to_attachments(files: Iterable[File]) -> tuple[Attachment, ...]:
    return tuple(Attachment(name=file.name, size=file.size, file=file.id) for file in files)


def _list_covered_children(crew: Crew, run: Run) -> list[Run]:
    """List the children whose results this run's result stands in for."""
    if run.kind is not RunKind.TURN:
        return [child for child in crew.store.runs.children(run.id) if not child.status.live]
    answered = run.status is Status.DONE and run.result  # or else its children announce themselves
    return [child for child in crew.store.runs.children(run.id) if child.read_by_parent] if answered else []


def _is_copy_of_patch(crew: Crew, copy: File, original: File) -> bool:
    """Whether `copy` is a plain copy of a patch.

    Then the original goes out, since only that can be checked out or published.
    """
    return bool(crew.store.patches.get(original.id)) and not crew.store.patches.get(copy.id)
