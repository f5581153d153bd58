"""The log: one readable line an event, on standard error, with no secrets."""

import asyncio
import logging
import re
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .boundary import printable

HIDDEN = "[secret]"
# These tokens are Discord's to hand out, so the config does not know them. They appear in URLs.
_URL_TOKEN = re.compile(r"(/(?:webhooks|interactions)/\d+/)[\w.=%-]+")


class Redactor:
    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets: list[str] = []
        self.add(secrets)

    def add(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({*self._secrets, *secrets}, key=len, reverse=True)  # one may hold another

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return printable(_URL_TOKEN.sub(rf"\1{HIDDEN}", text))


class LogFormatter(logging.Formatter):
    def __init__(self, redact: Redactor) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(source)s%(message)s", "%Y-%m-%d %H:%M:%S")
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        library = "" if record.name.startswith("threadcrew") else f"{record.name}: "
        record.source = ("" if record.getMessage().startswith("run ") else _current_run()) + library
        # Indented, a line from a provider or a member cannot pass for an event.
        return self._redact(super().format(record)).replace("\n", "\n    ")


redacted = Redactor(())  # the log's own, which never forgets a secret: a call that began with one may still quote it


def start_logging(secrets: Iterable[str]) -> None:
    redacted.add(secrets)
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormatter(redacted))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # no line shows them
    sys.unraisablehook = threading.excepthook = _log_stray_error
    for name in ("threadcrew", "threadcrew_cogs", "discord.gateway"):
        logging.getLogger(name).setLevel(logging.INFO)


def _log_stray_error(stray: Any) -> None:
    """Python would print it past the formatter, secrets and all."""
    logging.getLogger(__name__).error("an error reached no handler", exc_info=stray.exc_value)


def _current_run() -> str:
    """Providers and tools know no runs, but the task that calls them is named after one."""
    with suppress(RuntimeError):
        if (task := asyncio.current_task()) and task.get_name().startswith("run "):
            return f"{task.get_name()}: "
    return ""
