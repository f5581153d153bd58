"""Carries stored envelopes to the surface: in order within a channel, each once, whatever fails on the way."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from threadcrew.core.errors import DiskTrouble
from threadcrew.core.posts import DM_PREFIX, Envelope, Post, Priority, Purpose
from threadcrew.core.surface import Sent, TryAgain, Undeliverable
from threadcrew.store.posts import EnvelopeChanges

from .crew import Crew
from .outbox import EDIT_GAP_SECONDS
from .posts import cards
from .runs import killing, threads
from .timers import DISK_RETRY_SECONDS

GIVE_UP_SECONDS = 24 * 3600
_LONGEST_BACKOFF_SECONDS = 30
_ROOM_FOR_A_NOTE = 1800
_DISPOSABLE = (Purpose.CARD, Purpose.DRAFT, Purpose.RETRACT, Purpose.ARCHIVE)

log = logging.getLogger(__name__)


class _Line(NamedTuple):
    """Each has a worker of its own while it has work, so a stuck one holds up no other."""

    account: str
    channel: str
    edits: bool


class Delivery:
    def __init__(self, crew: Crew) -> None:
        self._crew, self._store, self._courier = crew, crew.store, crew.surface.courier
        self._workers: dict[_Line, asyncio.Task[None]] = {}
        self._resting: dict[_Line, asyncio.Event] = {}
        self._closed = False

    def notice(self, envelope: Envelope) -> None:
        self._wake(_Line(envelope.account, envelope.channel, envelope.priority is Priority.EDIT), envelope.due)

    async def close(self) -> None:
        self._closed = True
        workers = list(self._workers.values())
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)

    def _wake(self, line: _Line, due: float | None) -> None:
        if stirred := self._resting.get(line):
            stirred.set()
        if due is not None and line not in self._workers:
            # By timer even when it is due now, so that the connections of killed runs close before their notice goes.
            self._crew.timers.set(line, due, partial(self._start, line))

    def _start(self, line: _Line) -> None:
        if not self._closed and line not in self._workers:
            self._workers[line] = asyncio.create_task(self._work(line), name=f"posts to {line.channel}")

    async def _work(self, line: _Line) -> None:
        failures = 0
        try:
            while envelope := self._store.posts.next_due(line.account, line.channel, edits=line.edits):
                try:
                    pause = await self._attempt(envelope, failures)
                except DiskTrouble:
                    pause = DISK_RETRY_SECONDS
                failures = 0 if pause is None else failures + 1
                if pause:
                    await self._rest(line, envelope, pause)
        finally:
            del self._workers[line]
        self._wake(line, self._store.posts.earliest_due(line.account, line.channel, edits=line.edits))

    async def _rest(self, line: _Line, stuck: Envelope, seconds: float) -> None:
        """Only while it is first in line: a result does not wait for a thread or a card that has to."""
        stirred = self._resting[line] = asyncio.Event()
        try:
            with suppress(TimeoutError):
                async with self._crew.clock.timeout(seconds):
                    while first := self._store.posts.next_due(line.account, line.channel, edits=line.edits):
                        if (first.id, first.purpose) != (stuck.id, stuck.purpose):
                            return
                        await stirred.wait()
                        stirred.clear()
        finally:
            del self._resting[line]

    async def _attempt(self, envelope: Envelope, failures: int) -> float | None:
        """None once the envelope is dealt with; else the seconds to wait."""
        try:
            await self._deliver(envelope)
        except Undeliverable as refusal:
            self._reroute(envelope, refusal)
        except Exception as error:
            if self._crew.clock.now() - (envelope.due or 0) > GIVE_UP_SECONDS:
                self._reroute(envelope, Undeliverable(f"a day of retries ({error})"), for_good=True)
                return None
            if isinstance(error, TryAgain) and error.after is not None:
                return error.after
            log.warning(
                "post %d to %s: %s", envelope.id, envelope.channel, error, exc_info=not isinstance(error, TryAgain)
            )
            return float(min(2 ** min(failures, 10) / 2, _LONGEST_BACKOFF_SECONDS))
        return None

    async def _deliver(self, envelope: Envelope) -> None:
        if envelope.message is None and envelope.tried is not None and await self._recover(envelope):
            return None
        if envelope.purpose is Purpose.ARCHIVE:
            await self._courier.archive(envelope)
        elif envelope.purpose is Purpose.RETRACT:
            if envelope.message:
                await self._courier.delete(envelope)
        elif envelope.message is None:
            return await self._send(envelope)
        elif envelope.opens:
            thread = await self._courier.open_thread(envelope, envelope.opens)
            return threads.opened(self._crew, envelope.id, thread)
        elif (post := self._content(envelope)) != envelope.post or envelope.purpose is not Purpose.CARD:
            await self._courier.edit(envelope, post)
            return self._record(envelope, post)
        return self._record(envelope, None)

    async def _send(self, envelope: Envelope) -> None:
        post = self._content(envelope)
        unsure_before, since = envelope.tried, envelope.tried_at
        with self._store.transaction():
            self._store.posts.update(
                envelope, tried=post.text, tried_at=self._crew.clock.now() if unsure_before is None else since
            )
        try:
            sent = await self._courier.send(envelope, replace(post, files=await self._store.files.loaded(post.files)))
        except TryAgain as error:
            if error.after is not None:
                with self._store.transaction():
                    self._store.posts.update(envelope, tried=unsure_before)
            raise
        self._crew.totals["posts"] += 1
        # The surface may have answered with an earlier attempt that arrived late.
        self._record(envelope, post, sent, stale=unsure_before not in (None, post.text))

    async def _recover(self, envelope: Envelope) -> bool:
        """Whether the attempt of unknown fate did arrive. A twin that another envelope owns does not count."""
        for sent in await self._courier.find(envelope):
            if self._store.posts.shown_as(sent.message) is None:
                stale = envelope.purpose in _DISPOSABLE or envelope.tried != envelope.post.text
                self._record(envelope, Post(""), sent, stale=stale)
                return True
        return False

    def _content(self, envelope: Envelope) -> Post:
        return cards.draw(self._crew, envelope) if envelope.purpose is Purpose.CARD else envelope.post

    def _record(self, envelope: Envelope, shown: Post | None, sent: Sent | None = None, *, stale: bool = False) -> None:
        with self._store.transaction():
            if (current := self._store.posts.get(envelope.id)) is None:
                return
            now = self._crew.clock.now()
            changes: EnvelopeChanges = {"due": None}
            if shown:
                changes["sent_at"] = now
            if shown and current.purpose is Purpose.CARD:
                changes["post"] = Post("") if stale else shown
            if sent:
                changes |= {"channel": sent.channel, "message": sent.message, "by_webhook": sent.by_webhook}
                changes |= {"tried": None, "priority": current.priority if current.opens else Priority.EDIT}
            if sent and sent.without_files:
                self._send_files_privately(current)
            if stale or current.opens or current.revision != envelope.revision:
                unhurried = current.purpose is Purpose.DRAFT or cards.is_in_progress(self._crew, current)
                changes["due"] = now + EDIT_GAP_SECONDS if unhurried and not current.opens else now
            self._crew.outbox.change(current, **changes)

    def _send_files_privately(self, envelope: Envelope) -> None:
        for channel in envelope.fallbacks:
            if channel.startswith(DM_PREFIX):
                post = Post(f"-# The bot may not attach these in <#{envelope.channel}>.", files=envelope.post.files)
                self._crew.outbox.add(
                    replace(
                        envelope, id=0, channel=channel, fallbacks=(), post=post, tried=None, due=self._crew.clock.now()
                    )
                )

    def _reroute(self, envelope: Envelope, refusal: Undeliverable, *, for_good: bool = False) -> None:
        log.warning("post %d to %s was refused: %s", envelope.id, envelope.channel, refusal)
        with self._store.transaction():
            if (current := self._store.posts.get(envelope.id)) is None:
                return
            anew: EnvelopeChanges = {
                "message": None,
                "tried": None,
                "priority": Priority.MESSAGE,
                "due": self._crew.clock.now(),
            }
            if current.opens:
                threads.refused(self._crew, current, str(refusal))
            elif current.purpose is not envelope.purpose:
                pass  # a draft was refused, and has become the answer meanwhile, which gets an attempt of its own
            elif current.message and current.purpose in (Purpose.RESULT, Purpose.NOTICE):
                # Its draft cannot be edited, but the answer is still owed.
                self._crew.outbox.add(replace(current, id=0, purpose=Purpose.RETRACT, fallbacks=()))
                self._crew.outbox.change(current, **anew)
            elif current.fallbacks and current.purpose not in _DISPOSABLE and not (current.message or for_good):
                channel, *rest = current.fallbacks
                post = _displaced(current, channel)
                anew |= {"channel": channel, "fallbacks": tuple(rest), "post": post}
                self._crew.outbox.change(current, **anew)
            else:
                self._crew.outbox.change(current, due=None, tried=None)
            if refusal.gone:
                killing.thread_lost(self._crew, envelope.channel, "deleted or locked")


def _displaced(envelope: Envelope, channel: str) -> Post:
    """A DM out of nowhere says where it belongs."""
    text = envelope.post.text
    if channel.startswith(DM_PREFIX) and len(text) < _ROOM_FOR_A_NOTE:
        text = f"-# The bot could not post this in <#{envelope.channel}>.\n{text}"
    return replace(envelope.post, text=text, reply_to=None)
