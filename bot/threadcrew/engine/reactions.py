"""Passes reactions to the bot's own posts on to the features."""

from collections import deque
from functools import partial

from threadcrew.core.chat.incoming import Reaction

from .crew import Crew
from .feature import call_hook


class _Unmatched:
    """The latest reactions to unknown messages. One can arrive before the reply that names a new post's message."""

    def __init__(self) -> None:
        self.reactions = deque[Reaction](maxlen=100)


def handle_reaction(crew: Crew, reaction: Reaction) -> None:
    """Call each feature's `on_reaction` if the message is the bot's. For any other it writes nothing."""
    if crew.store.posts.find_by_message(reaction.message):
        crew.write_queue.submit(partial(_notify_features, crew, reaction), "wait")
    else:
        crew.get_state(_Unmatched).reactions.append(reaction)


def handle_early_reactions(crew: Crew, message: str) -> None:
    """Handle the reactions that came before this message was known to be the bot's."""
    unmatched = crew.get_state(_Unmatched).reactions
    for reaction in [each for each in unmatched if each.message == message]:
        unmatched.remove(reaction)
        handle_reaction(crew, reaction)


def _notify_features(crew: Crew, reaction: Reaction) -> None:
    with crew.store.transaction():
        if envelope := crew.store.posts.find_by_message(reaction.message):
            for feature in crew.features:
                if feature.on_reaction:
                    call_hook(feature.on_reaction, crew, reaction, envelope)
