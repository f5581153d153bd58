"""What is left of a post once Discord has refused a part of it."""

import re
from dataclasses import replace

from threadcrew.core.chat.posts import Post

from .api import TOO_LARGE, Refused

NO_FILES = "\n-# Discord refused files that go with this."
NO_LINKS = "\n-# Discord refused a link in this as harmful."
HARMFUL_LINK = 240000
_REFUSED_WORDS = (HARMFUL_LINK, 200000)  # the second is AutoMod
# No DMs, no text channel, another type of channel, an archived thread, a locked one, an answered interaction.
_WRONG_PLACE = (50007, 50008, 50024, 50083, 160005, 40060)
NO_UPLOADS = (50013, 400001)  # the bot may not attach files here; nobody in this server may
_BAD_FILE = (TOO_LARGE, 20009, 50045, 50046)  # then: explicit, too large again, invalid
_LINK = re.compile(r"https?://[^\s)>]+", re.IGNORECASE)


def blames_words(refusal: Refused) -> bool:
    """Discord adds filters, so any bad request that does not blame the place is taken to blame what was sent."""
    return refusal.code in _REFUSED_WORDS or (refusal.status == 400 and refusal.code not in _WRONG_PLACE)


def may_blame_a_file(refusal: Refused) -> bool:
    return refusal.code in _BAD_FILE or (blames_words(refusal) and refusal.code not in _REFUSED_WORDS)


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
