"""What publishing asks of git and of a forge. Every failure is a `Refusal` that holds no token."""

from collections.abc import Collection, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from threadcrew.config.sections.repos import Repo

from .errors import Refusal
from .workdir import Base

_LONGEST_WORD = 15


class ForgeTrouble(Refusal):
    """It may pass, and what was asked may have been done all the same."""

    def __init__(self, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


class HoldsSecret(Refusal):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} holds one of the bot's secrets. Take it out, and have the operator replace it.")


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    url: str
    open: bool


class Branch(Protocol):
    """One of the bot's branches, which need not exist yet."""

    async def pull_request(self, number: int | None) -> PullRequest | None:
        """The one from this branch, open or not."""

    async def fetch(self) -> Collection[str]:
        """Its latest commits, if it exists."""

    async def commit(self, patch: bytes, earlier: bytes, message: str, at: float, secrets: Collection[str]) -> str:
        """Its new head, with `patch` in place of `earlier`. The same arguments make the same commit."""

    async def push(self, commit: str) -> None:
        """Only ever forwards."""

    async def open_draft(self, title: str, body: str) -> PullRequest: ...


class Forge(Protocol):
    def branch(self, repo: Repo, base: Base, name: str) -> AbstractAsyncContextManager[Branch]: ...


def holds_secret(text: bytes, secrets: Iterable[str]) -> bool:
    """A mere word, such as a local server's key `ollama` or an MCP server's `production`, is none."""
    return any(secret.encode() in text for secret in secrets if len(secret) > _LONGEST_WORD or not secret.isalpha())
