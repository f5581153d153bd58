"""The parts of a running bot. The engine's rules are functions that take this as their first argument."""

import asyncio
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.agent.interfaces import Runtime
from threadcrew.core.agent.tools import Tool, ToolLoader
from threadcrew.core.chat.people import Member, Place
from threadcrew.core.clock import Clock, Timers
from threadcrew.core.files.workdir import Workdirs
from threadcrew.core.llm.models import Models
from threadcrew.core.pacer import Pacer
from threadcrew.core.policy.permit import Permit
from threadcrew.core.policy.spending import CallsInFlight
from threadcrew.core.records import Run, RunKind
from threadcrew.core.surface import Surface
from threadcrew.search.library import DocumentLibrary
from threadcrew.store.store import Store

from .outbox import Outbox
from .rate_limiter import RateLimiter
from .scheduler import Scheduler
from .write_queue import WriteQueue

if TYPE_CHECKING:
    from .feature import Feature

T = TypeVar("T")


@dataclass(kw_only=True)
class Crew:
    """The settings, services and in-memory state of one running bot."""

    settings: Settings
    clock: Clock
    store: Store
    surface: Surface
    models: Models
    workdirs: Workdirs
    runtime_for: Callable[[Agent | None], Runtime]
    find_task: Callable[[str, Mapping[str, str]], str]  # in a message's text, given its roles' names
    outbox: Outbox
    write_queue: WriteQueue
    scheduler: Scheduler
    timers: Timers
    rate_limiter: RateLimiter
    library: DocumentLibrary
    features: "tuple[Feature, ...]" = ()  # a reload may add some, and removes none
    tools: list[Tool] = field(default_factory=list)
    tool_loaders: Sequence[ToolLoader] = ()
    on_run_end: list[Callable[[Run], None]] = field(default_factory=list)  # inside the transaction that ends a run

    # What may be lost in a restart.
    down_since: float = 0  # when the bot was last up before this start
    resumed_requests: Container[int] = ()  # those that had live runs at this start
    cleanup_needed: asyncio.Event = field(default_factory=asyncio.Event)  # wakes `privacy.retention`
    awaited_erasures: dict[int, asyncio.Future[str]] = field(default_factory=dict)  # by the commands that asked
    pacer: Pacer = field(default_factory=Pacer)  # for children that start, call a tool or end
    in_flight: CallsInFlight = field(default_factory=CallsInFlight)
    waits: dict[str, dict[object, str]] = field(default_factory=dict)  # by run, what its task has long waited for
    permits: dict[tuple[Place, Member], tuple[Permit, dict[str, float]]] = field(default_factory=dict)
    warnings: set[tuple[str, str]] = field(default_factory=set)  # of models, with the server that has been told
    starts_in_reasoning: set[str] = field(default_factory=set)  # models whose chat template opens their reasoning
    totals: Counter[str] = field(default_factory=Counter)
    _feature_state: dict[type, Any] = field(default_factory=dict)

    @property
    def zone(self) -> str:
        """The config's time zone, or else UTC. Messages are stamped in it, since a member's own is private."""
        return self.settings.timezone or "UTC"

    async def pace_child(self, run: Run | None) -> None:
        """Wait for the pacer, as children work in crowds. A channel's turn does not queue behind them."""
        if run and run.kind is not RunKind.TURN:
            await self.pacer.wait_turn()

    def get_state(self, kind: type[T]) -> T:
        """Return what a feature keeps in memory: this bot's one instance of a class, made at first use."""
        if kind not in self._feature_state:
            self._feature_state[kind] = kind()
        return cast(T, self._feature_state[kind])
