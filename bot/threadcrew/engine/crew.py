"""The parts of a running bot. The engine's rules are functions that take this as their first argument."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.clock import Clock
from threadcrew.core.host import Runtime
from threadcrew.core.models import Models
from threadcrew.core.surface import Surface
from threadcrew.core.tools import Tool, ToolSource
from threadcrew.core.workdir import Workdirs
from threadcrew.store.store import Store

from .outbox import Outbox
from .scheduler import Scheduler
from .throttle import Throttle
from .timers import Timers


@dataclass(kw_only=True)
class Crew:
    settings: Settings
    clock: Clock
    store: Store
    surface: Surface
    models: Models
    workdirs: Workdirs
    runtime_for: Callable[[Agent | None], Runtime]
    outbox: Outbox
    scheduler: Scheduler
    timers: Timers
    throttle: Throttle
    tools: list[Tool] = field(default_factory=list)
    tool_sources: Sequence[ToolSource] = ()

    # What may be lost in a restart.
    erased: asyncio.Event = field(default_factory=asyncio.Event)  # wakes the housekeeping
    totals: Counter[str] = field(default_factory=Counter)
