"""Whose words each session holds. Forgetting a member erases the sessions that this says they have reached."""

from collections.abc import Iterable

from threadcrew.core.incoming import Quote
from threadcrew.core.records import Letter

from .crew import Crew

MAX_NOTES = 20


def pass_words(crew: Crew, to: Letter | str, *, members: Iterable[str] = (), sessions: Iterable[str] = ()) -> None:
    """Words of these members, or out of these sessions, reach a session. Nothing else fills an inbox.

    `to` is the letter that holds them, or the session's key where they arrive in a prompt or a tool's result.
    A model may repeat anything that it has read, so a session passes on all of its contributors.
    """
    store, target = crew.store, to if isinstance(to, str) else to.session
    with store.transaction():
        store.sessions.add_participants(target, members)
        for source in set(sessions) - {target}:
            store.sessions.share_participants(source, target)
        if isinstance(to, Letter):
            store.inbox.add(to)
            if to.run is None:
                store.inbox.keep_newest_notes(target, MAX_NOTES)


def pass_quote(crew: Crew, to: str, quote: Quote) -> None:
    """A member's message is their words. One of the bot's is those of the sessions that it speaks for.

    One that no session wrote, such as a reminder, mentions the member whose words it repeats.
    """
    if not quote.ours:
        pass_words(crew, to, members=[quote.author])
        return
    envelope = crew.store.posts.shown_as(quote.id)
    speakers = (envelope.session, *(run.session for run in crew.store.runs.on_card(envelope.id))) if envelope else ()
    pass_words(crew, to, members=() if any(speakers) else quote.mentioned, sessions=filter(None, speakers))
