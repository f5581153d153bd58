"""Where every command meets the terminal: the `--config` option, errors without tracebacks, and safe text."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from threadcrew.config.errors import ConfigError

INCURABLE = 2  # the systemd unit does not restart after this exit code

# Controls that a terminal obeys, those that reverse the direction of text, and halves of characters.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The config file. Default: threadcrew.json5 in the home.",
)


class Failure(click.ClickException):
    """Ends a command with a message for the operator."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(printable(self.message), err=True)


@contextmanager
def explained(config_exit_code: int = 1) -> Iterator[None]:
    """Turns what the operator can mend into a `Failure`: a bad config, a home that is in use, a file's trouble."""
    from threadcrew.store.database import StoreError

    try:
        yield
    except ConfigError as error:
        raise Failure(str(error), config_exit_code) from None
    except StoreError as error:
        raise Failure(str(error)) from None
    except BrokenPipeError:  # `| head`, which click ends quietly
        raise
    except OSError as error:
        cause = error.strerror or str(error)
        raise Failure(f"{error.filename}: {cause}." if error.filename else f"{cause}.") from None


def columns(rows: Sequence[Sequence[str]], *, numbers: int = 0) -> str:
    """A table, whose last `numbers` columns are set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust] * (len(widths) - numbers) + [str.rjust] * numbers
    lines = ("  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)) for row in rows)
    return printable("\n".join(map(str.rstrip, lines)))


def printable(text: str) -> str:
    """Text from members, models or servers, with what a terminal would obey spelt out instead."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
