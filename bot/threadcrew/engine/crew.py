"""The parts of a running bot. The engine's rules are functions that take this as their first argument."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from threadcrew.config.settings import Agent, Settings
from threadcrew.core.host import Runtime
from threadcrew.core.models import Models
from threadcrew.core.surface import Surface
from threadcrew.core.tools import Tool, ToolSource
from threadcrew.core.workdir import Workdirs
from threadcrew.store.store import Store

from .outbox import Outbox
from .scheduler import Scheduler
from .timers import Timers


@dataclass(kw_only=True)
class Crew:
    settings: Settings
    store: Store
    surface: Surface
    models: Models
    workdirs: Workdirs
    runtime_for: Callable[[Agent | None], Runtime]
    outbox: Outbox
    scheduler: Scheduler
    timers: Timers
    tools: list[Tool] = field(default_factory=list)
    tool_sources: Sequence[ToolSource] = ()

    # What may be lost in a restart.
    erased: asyncio.Event = field(default_factory=asyncio.Event)  # wakes the housekeeping
    totals: Counter[str] = field(default_factory=Counter)
    recent_requests: dict[str, deque[float]] = field(default_factory=dict)
    refused_at: dict[str, float] = field(default_factory=dict)
    bot_turns: Counter[str] = field(default_factory=Counter)
