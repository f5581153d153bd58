"""The moderators' log channel. It names runs and people, never what they said, as its readers may not see that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from threadcrew.core.chat.people import Place, format_mention
from threadcrew.core.chat.posts import Post
from threadcrew.core.i18n import ENGLISH, _, join, localize, ngettext
from threadcrew.core.records import Run
from threadcrew.core.sources import BOT
from threadcrew.engine.crew import Crew
from threadcrew.engine.language import in_public_language
from threadcrew.engine.text import wording

MAX_NAMED = 20  # runs or members in one line. With their ids, they fill one message
FIRST_SUM_SECONDS, LONGEST_SUM_SECONDS = 60, 3600


@dataclass(slots=True)
class _Tally:
    """The repeats of one event since its last line."""

    place: Place | None
    count: int = 0
    members: dict[str, None] = field(default_factory=dict)
    runs: list[Run] = field(default_factory=list)


class _Tallies(dict[tuple[str | None, str], _Tally]):
    """The events that have had a line lately, by server and wording. A restart loses their counts."""


@in_public_language
def record(crew: Crew, place: Place, text: str, *about: Run) -> None:
    """Post a line in the server's log channel, if it has one, with the ids of the runs that it is about.

    A log channel is told nothing of DMs or of other servers.
    """
    channel = crew.store.servers.get_or_default(place.guild).log_channel or crew.settings.moderation.log_channel
    if channel and place.guild:
        subtext = wording.format_subtext(
            _("in <#{channel}>", channel=place.channel), *(f"`{run.id}`" for run in about[:MAX_NAMED])
        )
        post = Post(f"{localize(text)}\n{subtext}", only_in_guild=place.guild)
        account = find_writer(crew, place, channel) or place.account
        crew.outbox.post(replace(place, account=account), post, sources=BOT, channel=channel)


def find_writer(crew: Crew, place: Place, channel: str) -> str | None:
    """Return an account that can post in a channel of the place's server, its own if possible.

    A private channel often lets in only one. That none can is said only of a channel that the surface knows.
    """
    directory, is_known = crew.surface.directory, False
    for account in dict.fromkeys([place.account, *crew.settings.accounts]):
        if directory.get_guild(there := Place(account=account, channel=channel)):
            is_known = True
            if directory.can_post(there):
                return account
    return None if is_known else place.account


def tally(crew: Crew, place: Place | None, what: str, *about: Run, member: str = "", line: str = "") -> None:
    """Log something that a raid or an outage can repeat: at once the first time, as `line` if given, and then in sums.

    Events with the same `what` are summed up, less often the longer they go on. With no place, every log channel is
    told. It writes nothing itself, so it also serves for a refusal that undoes its transaction.
    """
    key, tallies = (place.guild if place else None, localize(what, ENGLISH)), crew.get_state(_Tallies)
    if repeats := tallies.get(key):
        repeats.place, repeats.count = place, repeats.count + 1
        repeats.runs += about[: MAX_NAMED - len(repeats.runs)]
        repeats.members |= dict.fromkeys(filter(None, [member, *(run.member for run in about)]))
        return
    tallies[key] = _Tally(place)
    first = partial(_post_line, crew, place, line or what, about, key, FIRST_SUM_SECONDS)
    crew.timers.set(("log", key), crew.clock.now(), first)


def _post_line(
    crew: Crew, place: Place | None, text: str, about: Sequence[Run], key: tuple[str | None, str], wait: float
) -> None:
    """Post a line, and set the time of the next sum."""
    with crew.store.transaction():
        if place:
            record(crew, place, text, *about)
        else:
            notify_moderators(crew, text)
    crew.timers.set(("log", key), crew.clock.now() + wait, partial(_post_sum, crew, key, wait))


def _post_sum(crew: Crew, key: tuple[str | None, str], waited: float) -> None:
    tallies = crew.get_state(_Tallies)
    if not (repeats := tallies[key]).count:
        del tallies[key]
        return
    members, more = list(repeats.members)[:MAX_NAMED], len(repeats.members) - MAX_NAMED
    whose = join(" ", map(format_mention, members))
    if more > 0:
        whose = ngettext("{whose} and {count} other", "{whose} and {count} others", more, whose=whose)
    if members:
        summed = ngettext(
            "{count} more time since its last line, for {members}.",
            "{count} more times since its last line, for {members}.",
            repeats.count,
            members=whose,
        )
    else:
        summed = ngettext(
            "{count} more time since its last line.", "{count} more times since its last line.", repeats.count
        )
    text = join("\n", [key[1], summed])
    _post_line(crew, repeats.place, text, repeats.runs, key, min(2 * waited, LONGEST_SUM_SECONDS))
    tallies[key] = _Tally(repeats.place)


def notify_moderators(crew: Crew, text: str) -> None:
    """Post in each log channel, except those of servers that are served only because anyone may invite the bot."""
    settings = crew.settings
    places: dict[str, Place] = {}
    if channel := settings.moderation.log_channel:
        place = Place(account=settings.default_account, channel=channel)
        places[channel] = replace(place, guild=crew.surface.directory.get_guild(place))
    for server in crew.store.servers.with_log_channel():
        listing = [name for name, account in settings.accounts.items() if server.guild in account.guilds]
        if server.log_channel and (listing or settings.accounts[settings.default_account].group_policy == "allowlist"):
            account = next(iter(listing), settings.default_account)
            places[server.log_channel] = Place(account=account, channel=server.log_channel, guild=server.guild)
    with crew.store.transaction():
        for place in places.values():
            account = find_writer(crew, place, place.channel) or place.account
            crew.outbox.post(replace(place, account=account), Post(text), sources=BOT)
