"""Names the taught pairs that an answer cites, in small print under it."""

import re

from threadcrew.core.chat.posts import Post
from threadcrew.core.i18n import _
from threadcrew.core.records import Run, RunKind
from threadcrew.engine.crew import Crew

from .tables import TaughtPairs

_MESSAGE_LINK = re.compile(r"https://discord\.com/channels/\d+/\d+/(\d+)")
_LINKS_READ, _PAIRS_NAMED = 20, 3


def name_cited_pairs(crew: Crew, post: Post, run: Run) -> Post:
    """Add a footnote for the pairs whose links are in a turn's reply.

    It gives their numbers. Their questions are members' words, which this place may not be allowed to see.
    """
    if run.kind is RunKind.TURN:
        links = {match[0]: match[1] for match in _MESSAGE_LINK.finditer(run.result)}
        found = map(crew.store[TaughtPairs].find_by_message, list(links.values())[:_LINKS_READ])
        cited = [pair for pair in found if pair and pair.guild == run.guild and pair.link in links]
        if names := [f"[{_('Taught answer {pair}', pair=pair.id)}]({pair.link})" for pair in cited[:_PAIRS_NAMED]]:
            crew.store.footnotes.add(run, f"🎓 {' · '.join(names)}")
    return post
