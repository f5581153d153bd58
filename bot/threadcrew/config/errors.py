"""What loading has to tell the operator: errors that stop it, and notes that do not."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

CHOICES_SHOWN = 12


class ConfigError(Exception):
    """The message is ready to print, and holds no secret."""


class MissingSetup(ConfigError):
    """Nothing is wrong, but the bot token or a model key has not been given yet."""

    def __init__(self, message: str, missing: Iterable[str]) -> None:
        super().__init__(message)
        self.missing = tuple(missing)  # names of environment variables


@dataclass(frozen=True)
class Note:
    key: str
    message: str
    remedy: str
    warn: bool = False  # worth a line at start-up; the others are for `doctor`

    def __str__(self) -> str:
        return f"{self.key}: {self.message} {self.remedy}"


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    folded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest valid spelling, else with the choices."""
    choices = list(choices)
    if match := nearest(word, choices):
        return f'Did you mean "{match}"?'
    more = ", …" if len(choices) > CHOICES_SHOWN else "."
    return f"Choose from: {', '.join(islice(choices, CHOICES_SHOWN))}{more}" if choices else ""
