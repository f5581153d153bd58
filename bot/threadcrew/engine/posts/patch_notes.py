"""What a post says of the patches that it carries."""

from dataclasses import replace

from threadcrew.core.posts import Post
from threadcrew.core.records import Run
from threadcrew.core.text import closed, code
from threadcrew.store.patches import Patch

from ..crew import Crew
from ..text import wording


def with_patch_notes(crew: Crew, post: Post, run: Run) -> Post:
    patches = [(file.name, patch) for file in post.files if (patch := crew.store.patches.get(file.id))]
    return noted(crew, post, [about(name, patch) for name, patch in patches])


def noted(crew: Crew, post: Post, lines: list[str]) -> Post:
    """Under the text; or above one so long that its end goes into a file, out of sight."""
    if not (notes := "\n".join(lines)):
        return post
    below = replace(post, text=f"{closed(post.text)}\n{notes}".lstrip("\n"))
    in_sight = any(page.text.endswith(lines[-1]) for page in crew.surface.courier.paginate(below))
    return below if in_sight else replace(post, text=f"{notes}\n{post.text}")


def about(name: str, patch: Patch) -> str:
    run, replaces = f"run #{patch.number}" * bool(patch.number), patch.replaces and f"replaces {patch.replaces}"
    return wording.small_print(code(name), run, f"base commit `{patch.base[:10]}`", replaces)
