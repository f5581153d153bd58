"""Stores what is to be said. `delivery` takes it from there."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from threadcrew.core.people import Place, PlaceKind
from threadcrew.core.posts import DM_PREFIX, Envelope, File, Post, Priority, Purpose
from threadcrew.core.records import Request, Run
from threadcrew.core.surface import Courier
from threadcrew.store.store import Store

EDIT_GAP_SECONDS = 2
_HEAD_START_SECONDS = 600


class Outbox:
    def __init__(self, store: Store, courier: Courier, on_due: Callable[[Envelope], None]) -> None:
        self._store, self._courier, self._on_due = store, courier, on_due

    def add(self, envelope: Envelope) -> Envelope:
        self._store.posts.add(envelope)
        self._store.after_commit(partial(self._on_due, envelope))
        return envelope

    def change(self, envelope: Envelope, **changes: object) -> None:
        self._store.posts.update(envelope, revision=envelope.revision + 1, **changes)
        self._store.after_commit(partial(self._on_due, envelope))

    def say(
        self,
        place: Place,
        post: Post,
        *,
        channel: str | None = None,
        fallbacks: tuple[str, ...] = (),
        purpose: Purpose = Purpose.NOTICE,
        run: Run | None = None,
        session: str | None = None,
    ) -> list[Envelope]:
        """One envelope for each message that the post takes. A run's draft becomes the first, where it can."""
        channel, session = channel or place.channel, run.session if run else session
        draft = self._store.posts.draft_of(run.id) if run else None
        envelopes = []
        for page in self._courier.paginate(post):
            page = replace(page, files=tuple(self._stored(file, session) for file in page.files))
            # An edit notifies nobody, so a post that must ping is sent anew.
            if (
                draft
                and draft.channel == channel
                and draft.post.persona == page.persona
                and not (page.ping or page.files)
            ):
                self.revise(draft, page, urgent=True, purpose=purpose, fallbacks=fallbacks)
                envelopes.append(draft)
                draft = None
                continue
            envelope = Envelope(purpose=purpose, account=place.account, channel=channel, fallbacks=fallbacks, post=page)
            envelope.session, envelope.run, envelope.due = session, run.id if run else None, time.time()
            envelopes.append(self.add(envelope))
            if draft:
                self.retract(draft)
                draft = None
        return envelopes

    def answer(self, request: Request, post: Post, *, run: Run, purpose: Purpose = Purpose.NOTICE) -> list[Envelope]:
        """Say it where the request was made."""
        return self.say(request.place, post, fallbacks=private_fallback(request), purpose=purpose, run=run)

    def revise(self, envelope: Envelope, post: Post, *, urgent: bool = False, **changes: object) -> None:
        if urgent and envelope.message is None:
            changes["priority"] = Priority.MESSAGE
        due = time.time() - _HEAD_START_SECONDS if urgent else next_edit(envelope)
        self.change(envelope, post=post, due=due, **changes)

    def retract(self, draft: Envelope) -> None:
        self.change(draft, purpose=Purpose.RETRACT, due=time.time())

    def _stored(self, file: File, session: str | None) -> File:
        return file if file.id else File(file.name, id=self._store.files.add(file.name, file.data, session))


def next_edit(envelope: Envelope) -> float:
    """Changes that come close together become one edit."""
    return envelope.due or max(time.time(), envelope.sent_at + EDIT_GAP_SECONDS)


def private_fallback(request: Request) -> tuple[str, ...]:
    return () if request.place.kind is PlaceKind.DM or request.member.bot else (DM_PREFIX + request.member.id,)
