"""A blocked member's backlog is not posted."""

from collections import Counter

from threadcrew.core.people import Place
from threadcrew.core.posts import DM_PREFIX, Envelope, Post, Purpose
from threadcrew.core.records import Run, Told
from threadcrew.core.text import counted

from ..crew import Crew
from . import threads


def drop_owed(crew: Crew, place: Place, member: str, doomed: list[Run]) -> None:
    """Drop what the member is owed in this server, and say so once. `doomed` are their runs, about to be killed."""
    posts = crew.store.posts
    for anchor in posts.owed_to(member, place.guild):
        if anchor.opens:  # first, as results may wait for it
            threads.refused(crew, anchor, "the member is blocked")
    dropped = [(each.account, each.channel) for each in posts.owed_to(member, place.guild) if _drop(crew, each)]
    for child in (child for run in doomed for child in crew.store.runs.children(run.id)):
        if not (child.status.live or child.told):  # a turn holds its result back, and would post it as it ends
            crew.store.runs.update(child, told=Told.NOTICE)
            dropped.append((crew.store.requests[child.request].place.account, child.asked_in))
    if dropped:
        where = Counter((account, channel) for account, channel in dropped if not channel.startswith(DM_PREFIX))
        account, channel = max(where, key=where.__getitem__, default=(place.account, place.channel))
        notice = f"🚫 A moderator has blocked <@{member}>, so the bot dropped {counted(len(dropped), 'post')} for them."
        crew.outbox.say(Place(account=account, channel=channel, guild=place.guild), Post(notice))


def _drop(crew: Crew, envelope: Envelope) -> bool:
    """What only tidies up, such as a card's last edit, still happens."""
    unsent = envelope.message is None
    if envelope.purpose is Purpose.CARD and unsent and envelope.tried is None:
        crew.outbox.change(envelope, due=None)
    if not (envelope.purpose in (Purpose.RESULT, Purpose.NOTICE) or (envelope.purpose is Purpose.QUESTION and unsent)):
        return False
    if unsent and envelope.tried in (None, envelope.post.text):
        crew.store.posts.remove(envelope)
    else:
        crew.outbox.retract(envelope)  # its draft is showing, or may be
    return True
