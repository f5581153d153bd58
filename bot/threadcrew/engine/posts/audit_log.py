"""The moderators' log channel. It names runs and people, never what they said, as its readers may not see that."""

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Post
from threadcrew.core.records import Run
from threadcrew.engine.crew import Crew
from threadcrew.engine.text import wording


def record(crew: Crew, place: Place, text: str, *about: Run) -> None:
    """Post a line in the server's log channel, if it has one, with the ids of the runs that it is about.

    A log channel is told nothing of DMs or of other servers.
    """
    channel = crew.store.servers.get_or_default(place.guild).log_channel or crew.settings.moderation.log_channel
    if channel and place.guild:
        subtext = wording.format_subtext(f"in <#{place.channel}>", *(f"`{run.id}`" for run in about))
        crew.outbox.post(place, Post(f"{text}\n{subtext}", only_in_guild=place.guild), channel=channel)


def notify_moderators(crew: Crew, text: str) -> None:
    """Post in each log channel, except those of servers that are served only because anyone may invite the bot."""
    settings = crew.settings
    channels: dict[str, str] = {}
    if settings.moderation.log_channel:
        channels[settings.moderation.log_channel] = settings.default_account
    for server in crew.store.servers.with_log_channel():
        listing = [name for name, account in settings.accounts.items() if server.guild in account.guilds]
        if server.log_channel and (listing or settings.accounts[settings.default_account].group_policy == "allowlist"):
            channels[server.log_channel] = next(iter(listing), settings.default_account)
    with crew.store.transaction():
        for channel, account in channels.items():
            crew.outbox.post(Place(account=account, channel=channel), Post(text))
