"""The one access check in front of every command, and the one way to its handler."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import cast

from threadcrew.core.commands import Choice, Command
from threadcrew.core.errors import DatabaseLocked, DiskTrouble, Refusal
from threadcrew.core.posts import Reply
from threadcrew.core.records import Run
from threadcrew.core.text import one_line

from ..declaring.invocation import Invocation
from ..declaring.options import MOST_CHOICES, as_they_are
from ..policy import permits
from ..runs import killing
from .registry import DECLARATIONS

log = logging.getLogger(__name__)


class MassKill(DatabaseLocked):
    """Storing it takes long enough to notice, so it goes the way of a kill that meets a lock: the work stops first."""

    cause = "The bot cannot write just now"
    retry_seconds = 0.02  # for the connections to close


def is_allowed(use: Invocation) -> bool:
    also_for = DECLARATIONS[use.command.name].also_for
    return bool(permits.of(use.crew, use.place, use.member).grant or (also_for and also_for(use)))


def is_view(command: Command) -> bool:
    declared = DECLARATIONS[command.name]
    only_shows = declared.shows_without and not command.text(declared.shows_without).strip()
    return iscoroutinefunction(declared.handler) or bool(only_shows)


def check(use: Invocation) -> None:
    if checked := DECLARATIONS[use.command.name].check:
        checked(use)


def stops(use: Invocation) -> list[Run] | None:
    """The runs that the command would kill, or None if it is not one that stops work. Raises `Refusal`."""
    find = DECLARATIONS[use.command.name].stops
    with _boundary(use):
        return find(use) if find else None


async def view(use: Invocation) -> Reply:
    with _boundary(use):
        answer = DECLARATIONS[use.command.name].handler(use)
        return answer if isinstance(answer, Reply) else await answer


def act(use: Invocation, record: Callable[[Reply], None]) -> Reply:
    """`record` runs in the command's own transaction, to mark it as taken. Raises `Refusal` or `DiskTrouble`."""

    def commit() -> Reply:
        with use.crew.store.transaction():
            record(answer := cast(Reply, DECLARATIONS[use.command.name].handler(use)))
            return answer

    if not use.crew.backlog and len(stops(use) or ()) > killing.MASS_KILL_RUNS:
        raise MassKill
    with _boundary(use):
        try:
            return commit()
        except DiskTrouble:
            return commit()  # the failure may have freed the reserve


@contextmanager
def _boundary(use: Invocation) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception:
        log.exception("the command %s broke", use.command.name)
        raise Refusal("Something broke inside the bot, and nothing was done. Its log has the details.") from None


def complete(use: Invocation, name: str, typed: str) -> list[Choice]:
    option = next(option for option in DECLARATIONS[use.command.name].signature.options if option.name == name)
    choices = option.complete(use) if option.complete else as_they_are(option.choices)
    matching = (choice for choice in choices if typed.strip().casefold() in " ".join(choice).casefold())
    return [Choice(one_line(shown, 100), value) for shown, value in matching if len(value) <= 100][:MOST_CHOICES]
