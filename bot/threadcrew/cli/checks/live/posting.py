"""Does in one channel what a threaded run does, with the courier that the bot uses, and takes it all back."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Button, Envelope, File, NewThread, Persona, Post, Purpose
from threadcrew.core.formatting import pluralize
from threadcrew.core.surface import Courier, SentMessage
from threadcrew.discord.api import Refused
from threadcrew.discord.client import CrewBot

from ..finding import overheard
from .steps import TROUBLES, Failed, Steps, anonymous, patiently

_TEXT = "threadcrew doctor is checking this channel. It deletes this in a moment."
_BUTTONS = ((Button("Check", "doctor", ""),),)  # only a webhook that the application owns may send one


def _allow(permissions: str) -> str:
    return f"Allow the bot {permissions} there, under Edit Channel, Permissions."


class Rehearsal:
    def __init__(self, bot: CrewBot, courier: Courier, place: Place) -> None:
        self._bot, self._courier, self._place = bot, courier, place
        self._envelopes: list[Envelope] = []
        self._thread: str | None = None
        self._webhooks_before: set[str] | None = None

    async def run(self, steps: Steps) -> None:
        try:
            if await steps.run("Post", self._post, _allow("View Channel and Send Messages")):
                await self._build_on_the_post(steps)
            else:
                steps.skip("Edit", "History", "Upload", "Thread", "Webhook")
        finally:
            await steps.run("Clean-up", self._clean_up, "Delete what is left by hand.", seconds=60)

    async def _build_on_the_post(self, steps: Steps) -> None:
        await steps.run("Edit", self._edit, "See whether AutoMod or another bot acts on the bot's messages.")
        await steps.run("History", self._find, _allow("Read Message History"))
        await steps.run("Upload", self._upload, _allow("Attach Files") + " Discord may also limit a server's uploads.")
        if await steps.run("Thread", self._open_thread, _allow("Create Public Threads and Send Messages in Threads")):
            two_factor = " If the server demands two-factor authentication, the bot's owner needs it too."
            await steps.run("Webhook", self._speak_as_agent, _allow("Manage Webhooks") + two_factor)
        else:
            steps.skip("Webhook")

    async def _post(self) -> str:
        await self._send(self._place.channel, Post(_TEXT, _BUTTONS))
        return "sent a message with a button"

    async def _edit(self) -> str:
        await self._change(self._envelopes[0])
        return "changed it"

    async def _find(self) -> str:
        first = self._envelopes[0]
        if first.message not in [sent.message for sent in await patiently(partial(self._courier.find, first))]:
            raise Failed("the bot cannot find its own message, so a crash could double one")
        return "found it again, as after a crash"

    async def _upload(self) -> str:
        sent = await self._send(self._place.channel, Post(_TEXT, files=(File("doctor.txt", _TEXT.encode()),)))
        if sent.without_files:
            raise Failed("Discord took the message only without its file")
        with suppress(Refused):  # reading it back needs Read Message History
            if not (await self._call("GET", f"/channels/{sent.channel}/messages/{sent.message}"))["attachments"]:
                raise Failed("the file did not arrive")
        return "attached a file"

    async def _open_thread(self) -> str:
        anchor = self._envelopes[0]
        self._thread = anchor.message  # a thread has its message's id, and may open though the call fails
        opening = NewThread(name="threadcrew doctor", origin=self._place, member=str(self._bot.user_id))
        thread = await patiently(partial(self._courier.open_thread, anchor, opening))
        await self._send(thread, Post(_TEXT))
        return "opened one and wrote in it"

    async def _speak_as_agent(self) -> str:
        assert self._thread
        self._webhooks_before = await self._own_webhooks()
        with overheard() as log:
            sent = await self._send(self._thread, Post(_TEXT, _BUTTONS, persona=Persona("doctor")))
        if not sent.by_webhook:
            why = anonymous(log[-1].getMessage().rpartition(": ")[2]) if log else "rate limited"
            raise Failed(f"the bot had to speak under its own name ({why})")
        await self._change(self._envelopes[-1])
        return "spoke under an agent's name, and changed that message"

    async def _send(self, channel: str, post: Post) -> SentMessage:
        now = time.time()
        envelope = Envelope(purpose=Purpose.NOTICE, account=self._place.account, channel=channel, post=post)
        envelope.tried, envelope.tried_at, envelope.created_at = post.text, now, now
        self._envelopes.append(envelope)
        sent = await patiently(partial(self._courier.send, envelope, post))
        envelope.message, envelope.by_webhook = sent.message, sent.by_webhook
        return sent

    async def _change(self, envelope: Envelope) -> None:
        text = f"{_TEXT} It can edit it, too."
        await patiently(partial(self._courier.edit, envelope, replace(envelope.post, text=text)))
        envelope.tried = text

    async def _clean_up(self) -> str:
        """Each part is tried, whatever became of those before it."""
        if not self._envelopes[0].message:
            await self._delete(self._envelopes[0])
            return "nothing was left"
        first, *later = self._envelopes
        parts: list[tuple[str, Callable[[], Awaitable[None]]]] = [
            *(("a message", partial(self._delete, envelope)) for envelope in reversed(later)),
            ("the webhook", self._delete_new_webhooks),
            ("the thread", self._close_thread),
            ("a message", partial(self._delete, first)),
        ]
        left = []
        for what, remove in parts:
            try:
                await remove()
            except TROUBLES as trouble:
                left.append(f"{what} ({anonymous(str(trouble))})")
        if left:
            raise Failed(f"could not remove {', '.join(dict.fromkeys(left))}")
        deleted = pluralize(sum(bool(envelope.message) for envelope in self._envelopes), "message")
        archived = ". The empty thread is archived, as deleting one takes Manage Threads" if self._thread else ""
        return f"deleted {deleted}{archived}"

    async def _delete(self, envelope: Envelope) -> None:
        copies = [envelope]
        if envelope.message is None:  # it may have arrived though its call failed
            known = {other.message for other in self._envelopes}
            found = await patiently(partial(self._courier.find, envelope))
            copies = [
                replace(envelope, message=s.message, by_webhook=s.by_webhook) for s in found if s.message not in known
            ]
        for copy in copies:
            await patiently(partial(self._courier.delete, copy))

    async def _close_thread(self) -> None:
        if self._thread is None:
            return
        try:
            await self._call("DELETE", f"/channels/{self._thread}")
        except Refused as refusal:
            if refusal.status != 404:
                await patiently(partial(self._courier.archive, replace(self._envelopes[0], channel=self._thread)))
                return
        self._thread = None

    async def _delete_new_webhooks(self) -> None:
        if self._webhooks_before is not None:
            for webhook in await self._own_webhooks() - self._webhooks_before:
                await self._call("DELETE", f"/webhooks/{webhook}")

    async def _own_webhooks(self) -> set[str]:
        listed = await self._call("GET", f"/channels/{self._place.channel}/webhooks")
        return {webhook["id"] for webhook in listed if webhook.get("application_id") == self._bot.about.id}

    async def _call(self, method: str, path: str) -> Any:
        return await patiently(partial(self._bot.api.call, method, path))
