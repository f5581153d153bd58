"""The result of a check, and how it is printed."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from logging.handlers import BufferingHandler

import click

from ..log_setup import Redactor

_INDENT = " " * 11


class Level(Enum):
    """How serious a finding is. Each value is the colour that it is printed in."""

    OK = "green"
    NOTE = "blue"
    WARNING = "yellow"
    ERROR = "red"


@dataclass(frozen=True)
class Finding:
    """One result of a check, with what to do about it."""

    level: Level
    text: str
    remedy: str = ""

    def show(self, redact: Redactor) -> None:
        label = click.style(f"{self.level.name.lower():<8}", fg=self.level.value, bold=True)
        text = redact(f"{self.text}\n→ {self.remedy}" if self.remedy else self.text)
        click.echo(f"  {label} " + text.replace("\n", f"\n{_INDENT}"))


def ok(text: str) -> Finding:
    return Finding(Level.OK, text)


def note(text: str, remedy: str) -> Finding:
    return Finding(Level.NOTE, text, remedy)


def warning(text: str, remedy: str) -> Finding:
    return Finding(Level.WARNING, text, remedy)


def error(text: str, remedy: str) -> Finding:
    return Finding(Level.ERROR, text, remedy)


@contextmanager
def capture_log() -> Iterator[list[logging.LogRecord]]:
    """Collect the bot's log records while the block lasts.

    The bot hides a failure's cause from members and logs it, and a check needs that cause.
    """
    handler, logger = BufferingHandler(capacity=10_000), logging.getLogger("threadcrew")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
