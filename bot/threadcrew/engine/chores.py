"""Work that comes round again for as long as the bot runs, whatever went wrong the last time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from threadcrew.core.errors import DiskTrouble

from .crew import Crew

Chore = Callable[[Crew], Awaitable[float | None]]  # returns the seconds until it is due again; None: until it is woken

log = logging.getLogger(__name__)


async def repeat(crew: Crew, chore: Chore, sooner: asyncio.Event, *, failure: str, retry_seconds: float) -> None:
    """If a round breaks, `failure` is logged, and the next follows in `retry_seconds`."""
    while True:
        sooner.clear()
        try:
            pause = await chore(crew)
        except DiskTrouble as trouble:
            pause = trouble.retry_seconds
        except Exception:
            log.exception("%s; the next round tries again", failure)
            pause = retry_seconds
        await crew.clock.wait(sooner, pause)
