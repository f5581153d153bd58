"""The errors that stop a config from loading, the notes that do not, and spelling suggestions for both."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

CHOICES_SHOWN = 12


class ConfigError(Exception):
    """A fault in the config or the environment. The message is ready to print, and holds no secret."""


class MissingSetup(ConfigError):
    """The config is valid, but the bot token or a model key has not been given yet."""

    def __init__(self, message: str, missing: Iterable[str]) -> None:
        super().__init__(message)
        self.missing = tuple(missing)  # names of environment variables


@dataclass(frozen=True)
class ConfigNote:
    """A remark on one key that does not stop the load, with what to do about it."""

    key: str
    message: str
    remedy: str
    warn: bool = False  # worth a line at start-up; the others are for `doctor`

    def __str__(self) -> str:
        return f"{self.key}: {self.message} {self.remedy}"


def closest_match(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str | None:
    """Return the choice that is spelt most like `word`, if any is close enough. Letter case is ignored."""
    folded = {choice.casefold(): choice for choice in choices}
    if word.casefold() in folded:
        return folded[word.casefold()]
    from difflib import get_close_matches

    matches = get_close_matches(word.casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that offers the closest valid spelling, or else lists the choices."""
    choices = list(choices)
    if match := closest_match(word, choices):
        return f'Did you mean "{match}"?'
    more = ", …" if len(choices) > CHOICES_SHOWN else "."
    return f"Choose from: {', '.join(islice(choices, CHOICES_SHOWN))}{more}" if choices else ""
