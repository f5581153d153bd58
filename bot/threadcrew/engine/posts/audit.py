"""The moderators' log channel. It names runs and people, never what they said, as its readers may not see that."""

from threadcrew.core.people import Place
from threadcrew.core.posts import Post

from ..crew import Crew


def record(crew: Crew, place: Place, text: str) -> None:
    if channel := crew.store.servers.of(place.guild).log_channel or crew.settings.moderation.log_channel:
        where = f"<#{place.channel}>" if place.guild else "a DM"
        crew.outbox.say(place, Post(f"{text}\n-# in {where}"), channel=channel)
