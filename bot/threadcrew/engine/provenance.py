"""Records whose words each session holds. Forgetting a member erases the sessions that their words have reached."""

import asyncio
from collections.abc import Iterable

from threadcrew.core.agent.tools import RunContext
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.records import InboxItem
from threadcrew.search.tokenizer import uses_words_from

from .crew import Crew

MAX_NOTES = 20


def record_source(
    crew: Crew, to: InboxItem | str, *, members: Iterable[str] = (), sessions: Iterable[str] = ()
) -> None:
    """Record that words of these members, or out of these sessions, reach a session. Nothing else fills an inbox.

    `to` is the inbox item that holds them, which is stored too, or the session's key where they arrive in a prompt or a
    tool's result. A model may repeat anything that it has read, so a session passes on all of its contributors.
    """
    store, target = crew.store, to if isinstance(to, str) else to.session
    with store.transaction():
        store.sessions.add_participants(target, members)
        for source in set(sessions) - {target}:
            store.sessions.copy_participants(source, target)
        if isinstance(to, InboxItem):
            store.inbox.add(to)
            if to.run is None:
                store.inbox.keep_newest_notes(target, MAX_NOTES)


def record_message_source(crew: Crew, to: str, msg: ChatMessage) -> None:
    """Record whose words a chat message brings into a session.

    A member's message is their words. One of the bot's is those of the sessions that it speaks for. One that no session
    wrote, such as a reminder, mentions the member whose words it repeats.
    """
    if not msg.ours:
        record_source(crew, to, members=[msg.author])
        return
    envelope = crew.store.posts.find_by_message(msg.id)
    speakers = (envelope.session, *(run.session for run in crew.store.runs.on_card(envelope.id))) if envelope else ()
    record_source(crew, to, members=() if any(speakers) else msg.mentioned, sessions=filter(None, speakers))


async def draws_on_others(crew: Crew, ctx: RunContext, text: str) -> bool:
    """Whether the text has a word that the model has read, but not in the asker's own request.

    If so, it is erased when any member of the session is forgotten. Without this test, one member's leaving would erase
    what all the others had said of themselves in that channel.
    """
    run, session, member = ctx.run, ctx.session, ctx.request.member
    if set(crew.store.sessions.participants(session.key)) <= {member.id}:
        return False
    read = [session.summary, *(entry.message.text for entry in crew.store.transcript.window(session))]
    for feature in crew.features:
        read += await feature.words_of_others(crew, ctx) if feature.words_of_others else ()
    own_words = "" if run.parent or ctx.request.unattended else run.task  # a model may have written those
    return await asyncio.to_thread(uses_words_from, text, read, f"{member.name} {own_words}")
