"""What is left of a post once Discord has refused a part of it."""

import re
from dataclasses import replace

from threadcrew.core.posts import Post

from .api import TOO_LARGE

NO_FILES = "\n-# Discord refused files that go with this."
NO_LINKS = "\n-# Discord refused a link in this as harmful."
HARMFUL_LINK = 240000
REFUSED_WORDS = (HARMFUL_LINK, 200000)  # the second is AutoMod
NO_UPLOADS = (50013, 400001)  # the bot may not attach files here; nobody in this server may
BAD_FILE = (TOO_LARGE, 20009, 50045, 50046)  # then: explicit, too large again, invalid
_LINK = re.compile(r"https?://[^\s)>]+", re.IGNORECASE)


def has_links(post: Post) -> bool:
    return bool(_LINK.search(post.text))


def without_links(post: Post) -> Post:
    """All of them, as Discord does not say which. What stands in for a link is shorter, so the page still fits."""
    words = post.text.removesuffix(NO_FILES)
    return replace(post, text=_LINK.sub("[link]", words) + NO_LINKS + post.text[len(words) :])


def with_fewer_files(post: Post, code: int) -> Post:
    """Without any where none may be uploaded; else without the largest."""
    kept = () if code in NO_UPLOADS else tuple(sorted(post.files, key=lambda file: len(file.data))[:-1])
    return replace(post, text=post.text.removesuffix(NO_FILES) + NO_FILES, files=kept)
