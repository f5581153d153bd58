"""Records which messages have been handled, so that neither a replay nor catching up repeats one."""

from threadcrew.core.chat.incoming import IncomingMessage

from .crew import Crew


def is_replay(crew: Crew, incoming: IncomingMessage) -> bool:
    """Whether this message has been handled already."""
    return crew.store.read_markers.has_seen(make_replay_key(incoming))


def was_handled(crew: Crew, incoming: IncomingMessage) -> bool:
    """Whether the message has been handled in any wording. An edit can add or remove the mention."""
    return any(
        crew.store.read_markers.has_seen(key) for key in (incoming.id, f"{incoming.id}:{incoming.place.account}")
    )


def mark_handled(crew: Crew, incoming: IncomingMessage) -> None:
    """Record that the message is handled, so that neither a replay nor catching up repeats it."""
    crew.store.read_markers.mark_seen(make_replay_key(incoming))
    crew.store.read_markers.start_cursor(incoming.place, incoming.id)
    if not incoming.follows_unread:
        crew.store.read_markers.advance_cursor(incoming.place, incoming.id)


def advance_cursor(crew: Crew, incoming: IncomingMessage) -> None:
    """Move the channel's read cursor past the message.

    What was ignored must not be caught up on later, when the config or a binding may have changed.
    """

    def write() -> None:
        with crew.store.transaction():
            crew.store.read_markers.advance_cursor(incoming.place, incoming.id)

    cursor = crew.store.read_markers.get_cursor(incoming.place.account, incoming.place.channel)
    if cursor not in (None, incoming.id) and not incoming.follows_unread:
        crew.write_queue.submit(write, "drop")


def make_replay_key(incoming: IncomingMessage) -> str:
    """Return the key under which the message counts as handled.

    Each account answers its own mention. A message that names none goes to whichever account is first.
    """
    return f"{incoming.id}:{incoming.place.account}" if incoming.addresses_bot else incoming.id
