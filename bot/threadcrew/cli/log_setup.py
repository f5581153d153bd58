"""Sets up the log: one readable line for each event, on standard error, with no secrets."""

import asyncio
import logging
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from threadcrew.core.i18n import ENGLISH, Text, localize

from .output import escape_controls

SECRET_PLACEHOLDER = "[secret]"
# These tokens are Discord's to hand out, so the config does not know them. They appear in URLs.
_URL_TOKEN = re.compile(r"(/(?:webhooks|interactions)/\d+/)[\w.=%-]+")


class Redactor:
    """A callable that replaces secrets in text, and escapes control characters."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets: list[str] = []
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({*self._secrets, *secrets}, key=len, reverse=True)  # one may hold another

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, SECRET_PLACEHOLDER)
        return escape_controls(_URL_TOKEN.sub(lambda url: url[1] + SECRET_PLACEHOLDER, text))


class LogFormatter(logging.Formatter):
    """Formats a record with the run or library that it came from, in English, and hides secrets."""

    def __init__(self, redact: Redactor) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(source)s%(message)s", "%Y-%m-%d %H:%M:%S")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        if isinstance(record.args, tuple):
            record.args = tuple(
                [localize(each, ENGLISH) if isinstance(each, (Text, Exception)) else each for each in record.args]
            )
        library = "" if record.name.startswith("threadcrew") else f"{record.name}: "
        record.source = ("" if record.getMessage().startswith("run ") else _current_run_prefix()) + library
        # Indented, a line from a provider or a member cannot pass for an event.
        return self._redact(super().format(record)).replace("\n", "\n    ")


log_redactor = Redactor(
    ()
)  # the log's own, which never forgets a secret: a call that began with one may still quote it


def start_logging(secrets: Iterable[str]) -> None:
    """Send the log and uncaught errors to standard error, with `secrets` hidden."""
    log_redactor.add(secrets)
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(log_redactor))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # No line shows a thread, a process or a caller. The logging HOWTO names these switches.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    sys.unraisablehook = threading.excepthook = _log_uncaught_error
    for name in ("threadcrew", "threadcrew_cogs", "discord.gateway"):
        logging.getLogger(name).setLevel(logging.INFO)


def _log_uncaught_error(stray: Any) -> None:
    """Log an error that reached no handler. Python would print it past the formatter, secrets and all."""
    logging.getLogger(__name__).error("an error reached no handler", exc_info=stray.exc_value)


def _current_run_prefix() -> str:
    """Return `run ID: ` for the current task's run, if it has one.

    Providers and tools know no runs, but the task that calls them is named after one.
    """
    with suppress(RuntimeError):
        if (task := asyncio.current_task()) and task.get_name().startswith("run "):
            return f"{task.get_name()}: "
    return ""
