"""Stores the posts that are to be sent. `delivery` takes them from there."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Unpack

from threadcrew.core.chat.people import AUTOMATION_ID, Member, Place, PlaceKind
from threadcrew.core.chat.posts import DM_PREFIX, Envelope, File, Post, Priority, Purpose, Quote, localize_post
from threadcrew.core.formatting import close_code_block
from threadcrew.core.i18n import use_locale
from threadcrew.core.records import Request, Run
from threadcrew.core.sources import BOT, Sources
from threadcrew.core.surface import Courier
from threadcrew.store.posts import EnvelopeChanges
from threadcrew.store.store import Store

EDIT_GAP_SECONDS = 2
_HEAD_START_SECONDS = 600


class Outbox:
    """Adds and changes envelopes inside the caller's transaction, and wakes delivery once that commits."""

    def __init__(
        self, store: Store, courier: Courier, on_due: Callable[[Envelope], None], find_locale: Callable[[Place], str]
    ) -> None:
        self._find_locale = find_locale
        self._store, self._courier, self._on_due = store, courier, on_due

    def add(self, envelope: Envelope) -> Envelope:
        """Store an envelope, and hand it to delivery once the transaction commits."""
        if not envelope.member and (run := self._store.runs.get(envelope.run)):
            envelope.member, envelope.guild = run.member, run.guild
        self._store.posts.add(envelope)
        self._store.after_commit(partial(self._on_due, envelope))
        return envelope

    def update(self, envelope: Envelope, **changes: Unpack[EnvelopeChanges]) -> None:
        """Change an envelope, and raise its revision so that a send under way does not hide the change."""
        changes["revision"] = envelope.revision + 1
        self._store.posts.update(envelope, **changes)
        self._store.after_commit(partial(self._on_due, envelope))

    def post(
        self,
        place: Place,
        post: Post,
        *,
        sources: Sources,
        quotes: Sequence[Quote] = (),
        channel: str | None = None,
        fallbacks: tuple[str, ...] = (),
        purpose: Purpose = Purpose.NOTICE,
        run: Run | None = None,
        session: str | None = None,
        member: str = "",
    ) -> list[Envelope]:
        """Queue a post, and return one envelope for each message that it takes.

        `sources` say whose words it is: `BOT` for the bot's own. `quotes` name the words of others that it repeats.
        A run's draft becomes the post, or else is deleted. The post is queued in the name of `member`, or else of the
        run's.
        """
        channel, session = channel or place.channel, run.session if run else session
        draft = self._store.posts.draft_of(run.id) if run else None
        post = replace(post, ping=None) if post.ping == AUTOMATION_ID else post
        with use_locale(self._find_locale(place)):
            post = localize_post(post)
            pages, envelopes = self._courier.paginate(post), []
        if len(pages) > 1:
            pages = [replace(page, page=number, pages=len(pages)) for number, page in enumerate(pages)]
        quotes = [quote for quote in quotes if quote.sources]
        if draft and draft.channel == channel and purpose is not Purpose.QUESTION and _can_reuse_draft(draft, pages):
            self._store.posts.update(draft, purpose=purpose, fallbacks=fallbacks, sources=sources, quotes=tuple(quotes))
            self.edit(draft, pages[0], urgent=True)
            return [draft]
        for page in pages:
            if page.files:
                page = replace(page, files=tuple(self._store_file(file, session, post, quotes) for file in page.files))
            envelope = Envelope(purpose=purpose, account=place.account, channel=channel, post=page, sources=sources)
            envelope.fallbacks, envelope.quotes = fallbacks, _list_quotes_on(page, pages, quotes)
            envelope.session, envelope.run, envelope.due = session, run.id if run else None, self._store.clock.now()
            envelope.member, envelope.guild = member or (run.member if run else ""), place.guild
            envelopes.append(self.add(envelope))
        if draft:
            self.retract(draft)
        return envelopes

    def post_answer(
        self,
        request: Request,
        post: Post,
        *,
        run: Run,
        sources: Sources | None = None,
        quotes: Sequence[Quote] = (),
        purpose: Purpose = Purpose.NOTICE,
        member: str = "",
    ) -> list[Envelope]:
        """Queue a post where the request was made, with its footnotes. Without `sources`, it is the run's answer.

        A child's public thread falls back on the channel it came from.
        """
        origin = () if run.channel == request.place.channel else (run.channel,)
        fallbacks = (*origin, *request_dm_fallback(request))
        if purpose is not Purpose.QUESTION and (footnotes := self._store.footnotes.render_pending(request.id)):
            noted = replace(post, text=f"{close_code_block(post.text)}\n{footnotes}".lstrip("\n"))
            if self._courier.paginate(noted)[-1].text.endswith(footnotes):  # and not in a file, out of sight
                post, quotes = noted, [*quotes, *self._store.footnotes.list_quotes(request.id)]
                self._store.footnotes.clear(request.id)
        sources = (run.answer_source,) if sources is None else sources
        return self.post(
            request.place,
            post,
            sources=sources,
            quotes=quotes,
            fallbacks=fallbacks,
            purpose=purpose,
            run=run,
            member=member,
        )

    def post_footnotes(self, request: Request, run: Run) -> None:
        """Post the request's footnotes that no answer has carried."""
        if footnotes := self._store.footnotes.render_pending(request.id):
            quotes, fallbacks = self._store.footnotes.list_quotes(request.id), request_dm_fallback(request)
            self._store.footnotes.clear(request.id)
            self.post(
                request.place, Post(footnotes), sources=(run.task_source,), quotes=quotes, fallbacks=fallbacks, run=run
            )

    def show_draft(self, run: Run, place: Place, post: Post, *, channel: str | None = None) -> None:
        """Show this as the run's one draft, which whatever it says next replaces."""
        if (draft := self._store.posts.draft_of(run.id)) is None:
            channel, sources = channel or place.channel, (run.answer_source,)
            draft = Envelope(purpose=Purpose.DRAFT, account=place.account, channel=channel, post=post, sources=sources)
            draft.priority, draft.session, draft.run = Priority.CARD, run.session, run.id
            draft.due = self._store.clock.now()
            self.add(draft)
        elif draft.post != post:
            self.edit(draft, post)

    def archive_thread(self, account: str, thread: str) -> None:
        """Archive the thread, after all that is queued for it has been posted."""
        now = self._store.clock.now()
        self.add(
            Envelope(purpose=Purpose.ARCHIVE, account=account, channel=thread, post=Post(""), sources=BOT, due=now)
        )

    def rename_thread(self, account: str, thread: str, name: str, sources: Sources) -> None:
        """Rename the thread. It goes as an edit, since the surface allows few renamings and nothing may wait for it."""
        renaming = Envelope(purpose=Purpose.RENAME, account=account, channel=thread, post=Post(name), sources=sources)
        renaming.priority, renaming.due = Priority.EDIT, self._store.clock.now()
        self.add(renaming)

    def edit(self, envelope: Envelope, post: Post, *, urgent: bool = False) -> None:
        """Replace the envelope's content. An `urgent` edit goes ahead of the others."""
        priority = Priority.MESSAGE if urgent and envelope.message is None else envelope.priority
        due = self._store.clock.now() - _HEAD_START_SECONDS if urgent else self.next_edit_time(envelope)
        self.update(envelope, post=post, due=due, priority=priority)

    def next_edit_time(self, envelope: Envelope) -> float:
        """Return when the envelope may next be edited. Changes that come close together become one edit."""
        return envelope.due or max(self._store.clock.now(), envelope.sent_at + EDIT_GAP_SECONDS)

    def retract(self, draft: Envelope) -> None:
        """Delete the envelope's message, if it has been sent."""
        self.update(draft, purpose=Purpose.RETRACT, due=self._store.clock.now())

    def _store_file(self, file: File, session: str | None, post: Post, quotes: Sequence[Quote]) -> File:
        """Store a post's file. One that holds the post's own long text gets no quotes, as it cannot be edited."""
        if file.id:
            return file
        data = file.data
        if quotes and data == post.text.encode():
            for quote in quotes:
                data = data.replace(quote.text.encode(), quote.instead.encode(), 1)
        return File(file.name, id=self._store.files.add(file.name, data, session))


def _list_quotes_on(page: Post, pages: list[Post], quotes: Sequence[Quote]) -> tuple[Quote, ...]:
    """List the quotes that a page holds. One that no page holds as it was written may be on any."""
    return tuple(
        quote for quote in quotes if quote.text in page.text or not any(quote.text in other.text for other in pages)
    )


def _can_reuse_draft(draft: Envelope, pages: list[Post]) -> bool:
    """Whether the draft can be edited into this post.

    An edit notifies nobody, and travels apart from the pages that would follow it.
    """
    first = pages[0]
    return len(pages) == 1 and draft.post.persona == first.persona and not (first.ping or first.files)


def request_dm_fallback(request: Request) -> tuple[str, ...]:
    """Return the requester's DM as a fallback channel, if it can be one."""
    return dm_fallback(request.place, request.member)


def dm_fallback(place: Place, member: Member) -> tuple[str, ...]:
    """Return the member's DM as a fallback channel, unless the place is that DM or they are a bot."""
    return () if place.kind is PlaceKind.DM or member.bot else (DM_PREFIX + member.id,)
