"""Stops work, and drops what it was about to post, when its thread, its channel or its member is removed."""

from collections import Counter, OrderedDict
from collections.abc import Container
from functools import partial

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import DM_PREFIX, Envelope, Post, Purpose
from threadcrew.core.i18n import N_, _, ngettext
from threadcrew.core.records import ReportedBy, Run
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew

from . import threads
from .selector import Selector
from .stop import Stop, Stopped, stop

_THREAD_LOST = {
    "deleted": N_("Killed because its thread was deleted."),
    "locked": N_("Killed because its thread was locked."),
    "unknown": N_("Killed because its thread was deleted or locked."),
}
_BAN_SECONDS = 60


class RecentBans:
    """When members were banned, by server and member. Discord keeps them out afterwards, so it is soon forgotten."""

    def __init__(self) -> None:
        self.times = OrderedDict[tuple[str, str], float]()

    def add(self, guild: str, member: str, now: float) -> None:
        self.times[guild, member] = now
        self.times.move_to_end((guild, member))
        while now - next(iter(self.times.values())) >= _BAN_SECONDS:
            self.times.popitem(last=False)


def handle_thread_lost(crew: Crew, channel: str, how: str) -> None:
    """Stop the work in a thread that can take no more posts: what was asked for there, and its child."""

    def unbind(__: Stopped) -> None:
        if bound := crew.store.sessions.find_by_thread(channel):
            crew.store.sessions.update(bound, thread=None, closed=True, bound_at=0)
        if how == "deleted":
            crew.store.servers.remove_pause(channel)

    stop(crew, Stop(Selector(channel=channel), why=_THREAD_LOST[how]), then=unbind)
    if how == "deleted":
        crew.write_queue.submit(partial(_drop_dm_fallbacks, crew, channel), "wait")  # of the stop's notice too


def _drop_dm_fallbacks(crew: Crew, channel: str) -> None:
    """Keep what was owed to a deleted thread, which is mostly spam, from following anyone into their DMs."""
    with crew.store.transaction():
        for account in crew.settings.accounts:
            for envelope in crew.store.posts.pending_in(account, channel):
                kept = tuple(each for each in envelope.fallbacks if not each.startswith(DM_PREFIX))
                crew.store.posts.update(envelope, fallbacks=kept)


def handle_channel_deleted(crew: Crew, guild: str, channel: str) -> None:
    """Stop the work in a deleted channel and its threads, for which Discord sends no events of their own."""
    selector = Selector(guild=guild, channel=channel, with_threads=True)
    order = Stop(selector, why=_("Killed because its channel was deleted."))
    stop(crew, order, then=lambda __: crew.store.servers.remove_pause(channel))


def stop_outside_servers(crew: Crew, account: str, guilds: Container[str]) -> None:
    """Stop an account's work in any server but these, which it is in. No moderator could kill that any more."""
    outside = (run for run in crew.store.runs.live() if run.guild and run.guild not in guilds)
    if own := [run for run in outside if crew.store.requests[run.request].place.account == account]:
        stop(crew, Stop(Selector.of(own), why=_("Killed because the bot was removed from its server.")))


def handle_member_banned(crew: Crew, account: str, guild: str, member: str) -> None:
    """Stop a banned member's work in that server."""
    nowhere = Place(account=account, channel="", guild=guild)
    order = Stop(Selector(guild=guild, member=member), why=_("Killed because its member was banned."))
    is_repeat = was_just_banned(crew, guild, member)  # each account hears of it

    def drop_posts(stopped: Stopped) -> None:
        if stopped.runs or not is_repeat:  # or it would drop the notices of the first stop
            drop_member_posts(crew, nowhere, member, stopped.runs, "banned")

    crew.get_state(RecentBans).add(guild, member, crew.clock.now())
    stop(crew, order, then=drop_posts)


def was_just_banned(crew: Crew, guild: str, member: str) -> bool:
    """Whether the member was banned from that server within the last minute."""
    return crew.clock.now() - crew.get_state(RecentBans).times.get((guild, member), 0) < _BAN_SECONDS


def drop_member_posts(crew: Crew, place: Place, member: str, victims: list[Run], how: str) -> None:
    """Drop a blocked or banned member's unsent posts in this server, and say so once.

    `victims` are their runs, about to be killed.
    """
    posts = crew.store.posts
    for anchor in posts.pending_for_member(member, place.guild):
        if anchor.new_thread:  # first, as results may wait for it
            threads.handle_thread_refused(
                crew, anchor, _("the member is banned") if how == "banned" else _("the member is blocked")
            )
    dropped = [
        (each.account, each.channel) for each in posts.pending_for_member(member, place.guild) if _drop_post(crew, each)
    ]
    for child in (child for run in victims for child in crew.store.runs.children(run.id)):
        if not (child.status.live or child.reported_by):  # a turn holds its result back, and would post it as it ends
            crew.store.runs.update(child, reported_by=ReportedBy.NOTICE)
            dropped.append((crew.store.requests[child.request].place.account, child.asked_in))
    if dropped:
        where = Counter((account, channel) for account, channel in dropped if not channel.startswith(DM_PREFIX))
        account, channel = max(where, key=where.__getitem__, default=(place.account, place.channel))
        if how == "banned":
            notice = ngettext(
                "🚫 A moderator has banned <@{member}>, so the bot dropped {count} post for them.",
                "🚫 A moderator has banned <@{member}>, so the bot dropped {count} posts for them.",
                len(dropped),
                member=member,
            )
        else:
            notice = ngettext(
                "🚫 A moderator has blocked <@{member}>, so the bot dropped {count} post for them.",
                "🚫 A moderator has blocked <@{member}>, so the bot dropped {count} posts for them.",
                len(dropped),
                member=member,
            )
        if channel:
            crew.outbox.post(Place(account=account, channel=channel, guild=place.guild), Post(notice), sources=BOT)


def _drop_post(crew: Crew, envelope: Envelope) -> bool:
    """Drop one envelope, and return whether it counts as a lost post.

    What only tidies up, such as a card's last edit, still happens.
    """
    if envelope.redacted:
        return False
    unsent = envelope.message is None
    if envelope.purpose is Purpose.CARD and unsent and envelope.attempted_text is None:
        crew.outbox.update(envelope, due=None)
    stays_once_shown = envelope.purpose in (Purpose.QUESTION, Purpose.REMARK)
    if not (envelope.purpose in (Purpose.RESULT, Purpose.NOTICE) or (stays_once_shown and unsent)):
        return False
    if unsent and envelope.attempted_text in (None, envelope.post.text):
        crew.store.posts.remove(envelope)
    else:
        crew.outbox.retract(envelope)  # its draft is showing, or may be
    return True
