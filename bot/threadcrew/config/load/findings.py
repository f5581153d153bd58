"""What one load collects on its way through the files and the environment."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..errors import ConfigError, Note, nearest
from .stamps import Stamps

MAX_GUESSES = 200  # each compares a word with every choice
SHORTEST_SECRET = 6  # hiding "k" or "true" would garble a log and protect nothing
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL", re.I)
_URL_PASSWORD = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")


@dataclass
class Findings:
    env: Mapping[str, str]
    need_token: bool
    need_model: bool
    stamps: Stamps = field(default_factory=Stamps)
    notes: dict[Note, None] = field(default_factory=dict)
    secrets: set[str] = field(default_factory=set)
    missing: dict[str, str] = field(default_factory=dict)  # variable -> the sentence that asks for it
    unspoken: dict[str, str] = field(default_factory=dict)  # provider -> its api, which threadcrew lacks
    from_openclaw: bool = False
    _guesses: int = 0
    _hidden: set[str] = field(default_factory=set)

    def note(self, key: str, message: str, remedy: str, *, warn: bool = False) -> None:
        self.notes[Note(key, message, remedy, warn)] = None

    def misspelling(self, word: str, choices: Iterable[str], cutoff: float) -> str | None:
        """The choice that a word, which would be no error otherwise, looks like a slip for."""
        self._guesses += 1
        return nearest(word, choices, cutoff) if self._guesses <= MAX_GUESSES else None

    def keep_secret(self, text: str) -> None:
        # The last word is the secret part of "Bearer …" and "Bot …".
        for secret in (text.strip(), *text.strip(" \n\"'“”‘’").split()[-1:]):
            if len(secret) >= SHORTEST_SECRET:
                self.secrets.add(secret)

    def keep_url_password(self, text: str) -> None:
        if match := _URL_PASSWORD.search(text):
            self.keep_secret(match[1])

    def variable(self, name: str) -> str | None:
        value = self.env.get(name, "").strip()
        if _SECRET_NAME.search(name) and len(value) >= SHORTEST_SECRET:
            self.keep_secret(value)
            self._hidden.add(value)
        self.keep_url_password(value)
        return value or None

    def checked_variable(self, name: str, kind: Any) -> Any:
        """The variable as a value of `kind`, or None if it is unset."""
        if not (value := self.variable(name)):
            return None
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            cause = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise ConfigError(f"{name} (in .env or the environment): {cause}.") from None

    def redact(self, text: str) -> str:
        """A message never quotes a secret key's value, but a variable can carry a secret to any other key."""
        for secret in sorted(self._hidden, key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text
