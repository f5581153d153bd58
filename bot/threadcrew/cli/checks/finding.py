"""What a check has to say, and how it is shown."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from logging.handlers import BufferingHandler

import click

from threadcrew.cli.logs import Redactor

_INDENT = " " * 11


class Level(Enum):
    """Each value is a colour."""

    OK = "green"
    NOTE = "blue"
    WARNING = "yellow"
    ERROR = "red"


@dataclass(frozen=True)
class Finding:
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
def overheard() -> Iterator[list[logging.LogRecord]]:
    """The bot's parts keep a failure's cause from members, and tell it to the log. Here it is what is wanted."""
    handler, logger = BufferingHandler(capacity=10_000), logging.getLogger("threadcrew")
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
