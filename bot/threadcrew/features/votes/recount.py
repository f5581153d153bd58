"""Reads the reactions to the latest answers again after a gap, since the surface replays none."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping

from threadcrew.core.chat.incoming import Reaction
from threadcrew.core.surface import TryAgain, Undeliverable
from threadcrew.engine import reactions
from threadcrew.engine.crew import Crew
from threadcrew.engine.privacy import deletion

from .rules import IS_UP
from .tables import Answers, Votes

_DELAY_SECONDS = 30  # the messages that were missed go first
_POSTS = 200  # each may cost a call

log = logging.getLogger(__name__)


class _Gap(asyncio.Event):
    """Set while a recount is owed."""

    ended_at: float = 0


def note_gap(crew: Crew) -> None:
    gap = crew.get_state(_Gap)
    gap.ended_at = crew.clock.now()
    gap.set()


async def recount_after_gaps(crew: Crew) -> None:
    """Recount after the start, and after each later gap."""
    note_gap(crew)
    gap = crew.get_state(_Gap)
    while True:
        await crew.clock.sleep(_DELAY_SECONDS)
        gap.clear()
        by_channel = defaultdict[tuple[str, str], list[str]](list)
        for account, channel, message in await crew.store[Answers].list_posts(gap.ended_at, _POSTS):
            by_channel[account, channel].append(message)
        for (account, channel), messages in by_channel.items():
            try:
                await _recount_channel(crew, account, channel, sorted(messages, key=int, reverse=True))
            except (TryAgain, Undeliverable) as error:
                log.info("cannot read the reactions in channel %s: %s", channel, error)
        await gap.wait()


async def _recount_channel(crew: Crew, account: str, channel: str, messages: list[str]) -> None:
    while messages:
        checked = await deletion.check_messages(crew, account, channel, messages)
        messages = [message for message in messages if message not in checked]
        for message, found in checked.items():
            if found and found.reactions is not None:
                await _recount_post(crew, account, channel, message, found.reactions)


async def _recount_post(crew: Crew, account: str, channel: str, message: str, counts: Mapping[str, int]) -> None:
    """Ask who has reacted with each thumb whose count is not the stored one, and handle the difference."""
    store, votes = crew.store, crew.store[Votes].list_on(message)
    for emoji in {vote.emoji for vote in votes} | {emoji for emoji in counts if emoji[:1] in IS_UP}:
        known = {vote.member for vote in votes if vote.emoji == emoji}
        if counts.get(emoji, 0) != len(known) and (post := store.posts.find_by_message(message)):
            members = set(await crew.surface.courier.list_reactors(account, channel, message, emoji))
            for member in members ^ known:
                if store.eraser.forgotten_at(member, post.guild) < post.created_at or member in known:
                    reactions.handle_reaction(crew, Reaction(message, member, emoji, added=member in members))
