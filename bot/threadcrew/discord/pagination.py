"""Cuts Markdown into messages at paragraph, line or word ends, with every code block closed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from threadcrew.core.chat import markdown_tables
from threadcrew.core.chat.posts import File, Post
from threadcrew.core.i18n import _

# Discord takes 2,000. The rest is room for a speaker's name or a note that is added later.
PAGE_CHARACTERS = 1900
MAX_PAGES = 4
_EXCERPT_CHARACTERS = 1200
_MAX_SPLIT_CHARACTERS = (
    4 * MAX_PAGES * PAGE_CHARACTERS
)  # a table can lose much padding; a longer text is a file in any case
_FILES_PER_MESSAGE, _BYTES_PER_MESSAGE = 10, 24 * 2**20
_FENCE = re.compile(r"```([\w+#.-]{1,20}(?=\n))?")
_CLOSING_FENCE = "\n```"


def paginate(post: Post) -> list[Post]:
    """Split a post into messages that Discord accepts; a very long text becomes a file.

    The ping and the reply go with the first message; buttons and files with the last of the text.
    """
    too_long = len(post.text) > _MAX_SPLIT_CHARACTERS
    text = markdown_tables.redraw_tables(post.text[: 4 * _EXCERPT_CHARACTERS] if too_long else post.text)
    pages, files = list(islice(split_text(text, PAGE_CHARACTERS), MAX_PAGES + 1)), post.files
    if pages == [post.text] and not files:
        return [post]
    if len(pages) > MAX_PAGES or too_long:
        pages = [f"{next(split_text(text, _EXCERPT_CHARACTERS), '')}\n" + _("-# The whole text is in the file.")]
        files = (File("message.md", post.text.encode()), *files)
    posts = [
        Post(page, persona=post.persona, only_in_guild=post.only_in_guild, is_bulk=post.is_bulk)
        for page in pages or [""]
    ]
    first_batch, *more = _batch_files(files)
    posts[0] = replace(posts[0], ping=post.ping, ping_role=post.ping_role, reply_to=post.reply_to)
    posts[-1] = replace(posts[-1], buttons=post.buttons, menu=post.menu, files=first_batch)
    return [*posts, *(Post("", files=batch, persona=post.persona) for batch in more)]


def split_text(text: str, limit: int) -> Iterator[str]:
    """Cut Markdown into pieces of at most `limit` characters, closing and reopening code blocks."""
    position, reopening = 0, ""
    while position < len(text):
        room = limit - len(reopening) - len(_CLOSING_FENCE)
        end = len(text) if len(text) - position <= room else _find_page_end(text, position, room, bool(reopening))
        page = reopening + text[position:end]
        fence = _find_unclosed_fence(page)
        reopening, position = f"{fence[0]}\n" if fence else "", end + (text[end : end + 1] in (" ", "\n"))
        if fence and text.startswith("```\n", position):
            reopening, position = "", position + 4  # only the block's end was left, and we add that ourselves
        if page.strip():
            yield page + _CLOSING_FENCE if fence else page.strip("\n")


def _find_page_end(text: str, start: int, room: int, in_code: bool) -> int:
    end = start + room
    opening = "```\n" * in_code
    fence = _find_unclosed_fence(opening + text[start:end])
    if fence and (at := start + fence.start() - len(opening)) > start:
        # A block that would fit on a page of its own moves there whole.
        if text.find("```", at + 3, at + room) > 0:
            return at
        start = min(at + len(fence[0]) + 1, end)
    if (paragraph := text.rfind("\n\n", start, end + 1)) > end - room // 2:
        return paragraph
    line = text.rfind("\n", start, end + 1)
    if line > end - room // 2 or (
        line > start and "\n" in text[line + 1 : line + room] + "\n" * (line + room > len(text))
    ):
        return line
    if (word := text.rfind(" ", start, end + 1)) > end - room // 2:
        return word
    return end - min(3, len(text[start:end]) - len(text[start:end].rstrip("`")))


def _find_unclosed_fence(text: str) -> re.Match[str] | None:
    """Return the fence of a code block that the text leaves open.

    Discord opens and closes a block at any three backticks, wherever they stand in a line.
    """
    fences = list(_FENCE.finditer(text))
    return fences[-1] if len(fences) % 2 else None


def _batch_files(files: tuple[File, ...]) -> list[tuple[File, ...]]:
    batches: list[tuple[File, ...]] = [()]
    for file in files:
        size = sum(each.size or len(each.data) for each in (*batches[-1], file))
        if len(batches[-1]) == _FILES_PER_MESSAGE or size > _BYTES_PER_MESSAGE:
            batches.append(())
        batches[-1] += (file,)
    return batches
