"""The messages that answer one interaction."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from threadcrew.core.chat.posts import File, Post
from threadcrew.core.surface import TryAgain

from . import payloads, splitting, trimming
from .api import Api, Refused, file_name

_MESSAGE, _DEFERRED, _UPDATE = 4, 5, 7  # kinds of first response
_EPHEMERAL = 1 << 6
_FIRST_SECONDS, _LATER_SECONDS = 2, 120  # for retries; Discord allows three seconds, and then fifteen minutes
_ALREADY_ANSWERED = 40060


class Answer:
    """Its calls raise `Refused` or `TryAgain`."""

    def __init__(self, api: Api, application: int, interaction: int, token: str) -> None:
        self._api, self._callback = api, f"/interactions/{interaction}/{token}/callback"
        self._webhook = f"/webhooks/{application}/{token}"
        self.deferred = self._begun = False

    async def defer(self, *, private: bool = True) -> None:
        self.deferred = True
        await self._respond(_DEFERRED, {"flags": _EPHEMERAL * private})

    async def update(self, post: Post) -> None:
        """Answer a button by changing the message that it is on."""
        await self._respond(_UPDATE, payloads.message(post, editing=True))

    async def show(self, post: Post, *, private: bool) -> str | None:
        """The id of the message, if it was the first response."""
        first, *more = splitting.paginate(post)
        if first.files and not self.deferred:
            await self.defer(private=private)  # an upload would count towards the three seconds
        message = await self._show_page(first, private)
        for page in more:
            await self._show_page(page, private)
        return message

    async def _show_page(self, page: Post, private: bool) -> str | None:
        try:
            return await self._send(page, private)
        except Refused as refusal:
            if page.files and refusal.code in trimming.NO_UPLOADS:
                for each in _spelt_out(page, refusal.code):
                    await self._show_page(each, private)
                return None
            if page.files and trimming.may_blame_a_file(refusal):
                return await self._show_page(trimming.with_fewer_files(page, refusal.code), private)
            if not trimming.blames_words(refusal):
                raise
            if not private and trimming.has_links(page):
                return await self._show_page(trimming.without_links(page), private)
            await self._hand_over(page, refusal)
            return None

    async def _hand_over(self, page: Post, refusal: Refused) -> None:
        """Refused words go as a file, which only the one who asked sees."""
        if not (self.deferred or self._begun):
            await self.defer()
        files = (File("message.md", page.text.encode()), *page.files)
        await self._send(replace(page, text=f"-# {refusal}. The text is in the file.", files=files), private=True)

    async def _send(self, page: Post, private: bool) -> str | None:
        body, message = payloads.message(page, silent=True), None
        body["flags"] |= _EPHEMERAL * private
        if self._begun:
            await self._call("POST", self._webhook, body, page.files)
        elif self.deferred:
            listed = [{"id": str(index), "filename": file_name(file)} for index, file in enumerate(page.files)]
            body = payloads.message(page, editing=True) | {"attachments": listed}
            await self._call("PATCH", f"{self._webhook}/messages/@original", body, page.files)
        else:
            message = await self._respond(_MESSAGE, body)
        self._begun = True
        return message

    async def _respond(self, kind: int, data: dict[str, Any]) -> str | None:
        try:
            answer = await self._call("POST", self._callback, {"type": kind, "data": data})
        except Refused as refusal:
            if refusal.code != _ALREADY_ANSWERED:  # by an attempt whose reply was lost
                raise
            return None
        message: str | None = answer["interaction"].get("response_message_id")
        return message

    async def _call(self, method: str, path: str, body: dict[str, Any], files: Sequence[File] = ()) -> Any:
        first = path == self._callback
        query, pause = {"with_response": "true"} if first else None, 0.25
        deadline = time.monotonic() + (_FIRST_SECONDS if first else _LATER_SECONDS)
        while True:
            try:
                return await self._api.call(method, path, body, query=query, files=files, paced=False)
            except TryAgain as trouble:
                wait, pause = trouble.after or pause, 2 * pause
                if time.monotonic() + wait > deadline:
                    raise
            await asyncio.sleep(wait)


def _spelt_out(page: Post, code: int) -> list[Post]:
    """Where nothing can be uploaded, a file of text follows as messages: its end, if it is long."""
    texts = (file.data for file in page.files if file.name.endswith((".md", ".txt")))
    ends = (data[-splitting.MAX_PAGES * splitting.PAGE_CHARACTERS :].decode(errors="ignore") for data in texts)
    parts = [Post(part) for text in ends for part in splitting.split(text, splitting.PAGE_CHARACTERS)]
    return [trimming.with_fewer_files(page, code), *parts]
