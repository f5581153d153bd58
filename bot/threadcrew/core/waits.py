"""Lets code that knows nothing of runs say what the run that it works for is waiting on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# Set by each run's task, and so inherited by the tasks that it starts.
shown_by: ContextVar[Callable[[str], AbstractContextManager[None]]] = ContextVar("shown_by")


def waiting_for(what: str) -> AbstractContextManager[None]:
    """`what` is shown to members, after "waits for", if the block takes more than a few seconds."""
    show = shown_by.get(None)
    return show(what) if show else nullcontext()
