"""Chooses the language of the bot's public words in a place."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Envelope
from threadcrew.core.i18n import ENGLISH, use_locale
from threadcrew.core.policy.access import find_guild_rule
from threadcrew.core.records import Run

from .crew import Crew

Subject = Place | Run | Envelope
S = TypeVar("S", bound=Subject)
P = ParamSpec("P")
T = TypeVar("T")


def find_locale(crew: Crew, place: Place) -> str:
    """Return the server's `locale`, else the top-level one, else the server's own language on the surface."""
    account, directory = crew.settings.accounts.get(place.account), crew.surface.directory
    if account and place.guild and any(rule.locale for rule in account.guilds.values()):
        if not place.guild_name:  # by which `guilds` may list it
            names = (
                server.guild_name for server in directory.list_servers(place.account) if server.guild == place.guild
            )
            place = replace(place, guild_name=next(names, ""))
        if (rule := find_guild_rule(account, place)) and rule.locale:
            return rule.locale
    return crew.settings.locale or directory.get_locale(place) or ENGLISH


def use_language_of(crew: Crew, subject: Subject) -> AbstractContextManager[None]:
    """Return a block in which messages are written for a place, or for the server of a run or a post."""
    if isinstance(subject, Run):
        request = crew.store.requests.get(subject.request)
        subject = request.place if request else Place(account="", channel=subject.channel)
    elif isinstance(subject, Envelope):
        subject = Place(account=subject.account, channel=subject.channel, guild=subject.guild)
    return use_locale(find_locale(crew, subject))


def in_public_language(function: Callable[Concatenate[Crew, S, P], T]) -> Callable[Concatenate[Crew, S, P], T]:
    """Have a function write in the language of its second argument, whoever's command or timer calls it."""

    @wraps(function)
    def call(crew: Crew, subject: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        with use_language_of(crew, subject):
            return function(crew, subject, *args, **kwargs)

    return call
