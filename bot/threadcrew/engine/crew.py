"""The parts of a running bot. The engine's rules are functions that take this as their first argument."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.clock import Clock
from threadcrew.core.forge import Forge
from threadcrew.core.host import Runtime
from threadcrew.core.models import Models
from threadcrew.core.people import Member, Place
from threadcrew.core.permit import Permit
from threadcrew.core.records import Run
from threadcrew.core.spending import InFlight
from threadcrew.core.surface import Surface
from threadcrew.core.tools import Tool, ToolSource
from threadcrew.core.turnstile import Turnstile
from threadcrew.core.workdir import Workdirs
from threadcrew.search.library import Library
from threadcrew.store.store import Store

from .backlog import Backlog
from .outbox import Outbox
from .scheduler import Scheduler
from .throttle import Throttle
from .timers import Timers


class Keeper(Protocol):
    """A feature that stores something of members outside their sessions, and so has to erase it itself.

    Each method runs inside a transaction, deletes at most `batch` rows, and is called until it returns 0.
    """

    def forget(self, member: str, guild: str | None, batch: int) -> int:
        """What holds this member's words in one server, or with None everywhere."""

    def expire(self, cutoff: float, batch: int) -> int:
        """What retention takes, being older than `cutoff`."""


@dataclass(kw_only=True)
class Crew:
    settings: Settings
    clock: Clock
    store: Store
    surface: Surface
    models: Models
    workdirs: Workdirs
    forge: Forge
    runtime_for: Callable[[Agent | None], Runtime]
    outbox: Outbox
    backlog: Backlog
    scheduler: Scheduler
    timers: Timers
    throttle: Throttle
    library: Library
    tools: list[Tool] = field(default_factory=list)
    tool_sources: Sequence[ToolSource] = ()
    keepers: list[Keeper] = field(default_factory=list)
    on_ending: list[Callable[[Run], None]] = field(default_factory=list)  # inside the transaction that ends a run

    # What may be lost in a restart.
    erased: asyncio.Event = field(default_factory=asyncio.Event)  # wakes the housekeeping
    rescheduled: asyncio.Event = field(default_factory=asyncio.Event)  # wakes the watch over the schedules
    awaited_erasures: dict[int, asyncio.Future[str]] = field(default_factory=dict)  # by the commands that asked
    turnstile: Turnstile = field(default_factory=Turnstile)  # for runs that start or end
    in_flight: InFlight = field(default_factory=InFlight)
    waits: dict[str, dict[object, str]] = field(default_factory=dict)  # by run, what its task has long waited for
    publishing: dict[int, asyncio.Task[None]] = field(default_factory=dict)  # by publication
    permits: dict[tuple[Place, Member], tuple[Permit, dict[str, float]]] = field(default_factory=dict)
    warnings: set[tuple[str, str]] = field(default_factory=set)  # of models, with the server that has been told
    starts_in_reasoning: set[str] = field(default_factory=set)  # models whose chat template opens their reasoning
    totals: Counter[str] = field(default_factory=Counter)
