"""The moderators' log channel. It names runs and people, never what they said, as its readers may not see that."""

from threadcrew.core.people import Place
from threadcrew.core.posts import Post
from threadcrew.core.records import Run

from ..crew import Crew
from ..text import wording


def record(crew: Crew, place: Place, text: str, *about: Run) -> None:
    if channel := crew.store.servers.of(place.guild).log_channel or crew.settings.moderation.log_channel:
        where = f"<#{place.channel}>" if place.guild else "a DM"
        small_print = wording.small_print(f"in {where}", *(f"`{run.id}`" for run in about))
        crew.outbox.say(place, Post(f"{text}\n{small_print}"), channel=channel)
