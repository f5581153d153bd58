"""Lets code that knows nothing of runs report what the current run is waiting for."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# Set by each run's task, and so inherited by the tasks that it starts.
wait_reporter: ContextVar[Callable[[str], AbstractContextManager[None]]] = ContextVar("shown_by")


def report_wait(what: str) -> AbstractContextManager[None]:
    """Show members `what`, such as "waits for a free slot", if the block takes more than a few seconds."""
    show = wait_reporter.get(None)
    return show(what) if show else nullcontext()
