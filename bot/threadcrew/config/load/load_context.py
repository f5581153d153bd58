"""The state of one load of the config."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..errors import ConfigError, ConfigNote, closest_match
from .live_reload import FileStamps

MAX_GUESSES = 200  # each compares a word with every choice
MIN_SECRET_LENGTH = 6  # hiding "k" or "true" would garble a log and protect nothing
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.I)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")


@dataclass
class LoadContext:
    """Holds the environment for one load, and collects its notes, secrets and missing variables."""

    env: Mapping[str, str]
    need_token: bool
    need_model: bool
    feature_tools: tuple[str, ...] = field(default=(), kw_only=True)  # names that tool rules may use
    stamps: FileStamps = field(default_factory=FileStamps)
    notes: dict[ConfigNote, None] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    missing: dict[str, str] = field(default_factory=dict)  # variable -> the sentence that asks for it
    unsupported_apis: dict[str, str] = field(default_factory=dict)  # provider -> its api, which threadcrew lacks
    from_openclaw: bool = False
    _guesses: int = 0
    _hidden: set[str] = field(default_factory=set)

    def add_note(self, key: str, message: str, remedy: str, *, warn: bool = False) -> None:
        self.notes[ConfigNote(key, message, remedy, warn)] = None

    def guess_misspelling(self, word: str, choices: Iterable[str], cutoff: float) -> str | None:
        """Return the choice that `word` looks like a typo for, if any. It gives up after `MAX_GUESSES` calls."""
        self._guesses += 1
        return closest_match(word, choices, cutoff) if self._guesses <= MAX_GUESSES else None

    def record_secret(self, text: str) -> None:
        """Remember a secret, so that logs can hide it."""
        # The last word is the secret part of "Bearer …" and "Bot …".
        for secret in (text.strip(), *text.strip(" \n\"'“”‘’").split()[-1:]):
            if len(secret) >= MIN_SECRET_LENGTH:
                self.secrets.add(secret)

    def record_url_password(self, text: str) -> None:
        if match := _URL_PASSWORD.search(text):
            self.record_secret(match[1])

    def get_variable(self, name: str) -> str | None:
        """Return an environment variable, or None if it is blank.

        A value that looks like a secret is recorded as one.
        """
        value = self.env.get(name, "").strip()
        if _SECRET_NAME.search(name) and len(value) >= MIN_SECRET_LENGTH:
            self.record_secret(value)
            self._hidden.add(value)
        self.record_url_password(value)
        return value or None

    def parse_variable(self, name: str, kind: Any) -> Any:
        """Return an environment variable as a value of type `kind`, or None if it is unset."""
        if not (value := self.get_variable(name)):
            return None
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ConfigError(f"{name} (in .env or the environment): {cause}.") from None

    def redact(self, text: str) -> str:
        """Hide the secret variables' values in a message.

        A message never quotes a secret key's value, but a variable can carry a secret to any other key.
        """
        for secret in sorted(self._hidden, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text
