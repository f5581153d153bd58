"""What the commands share: errors without tracebacks, tables, text that is safe to print, and the `--config` option."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click

from threadcrew.config.errors import ConfigError

EXIT_NO_RESTART = 2  # the systemd unit does not restart after this exit code

# Controls that a terminal obeys, those that reverse the direction of text, and halves of characters.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The config file. Default: threadcrew.json5 in the home.",
)


class CommandError(click.ClickException):
    """An error that ends a command with a message for the operator, and no traceback."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]

    def show(self, file: IO[Any] | None = None) -> None:
        click.echo(escape_controls(self.message), err=True)


@contextmanager
def explain_errors(config_exit_code: int = 1) -> Iterator[None]:
    """Turn errors that the operator can fix into a `CommandError`: a bad config, a home in use, a file error."""
    from threadcrew.store.database import StoreError

    try:
        yield
    except ConfigError as error:
        raise CommandError(str(error), config_exit_code) from None
    except StoreError as error:
        raise CommandError(str(error)) from None
    except BrokenPipeError:  # `| head`, which click ends quietly
        raise
    except OSError as error:
        cause = error.strerror or str(error)
        raise CommandError(f"{error.filename}: {cause}." if error.filename else f"{cause}.") from None


def format_table(rows: Sequence[Sequence[str]], *, numbers: int = 0) -> str:
    """Lay rows out as a table, whose last `numbers` columns are aligned to the right."""
    from rich.cells import cell_len  # a Chinese character or an emoji takes two cells

    def pad(cell: str, column: int) -> str:
        fill = " " * (widths[column] - cell_len(cell))
        return cell + fill if column < len(widths) - numbers else fill + cell

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(pad(cell, column) for column, cell in enumerate(row)) for row in rows)
    return escape_controls("\n".join(map(str.rstrip, lines)))


def escape_controls(text: str) -> str:
    """Escape the characters that a terminal would obey, in text from members, models or servers."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
