"""The interface to git and a forge, for opening pull requests. Every failure is a `Refusal` that holds no token."""

from collections.abc import Collection, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal

from .workdir import CheckoutBase

_MAX_WORD = 15


class ForgeUnavailable(Refusal):
    """A failure that may pass. What was asked may have been done all the same."""

    def __init__(self, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


class ContainsSecret(Refusal):
    """What was to be published contains one of the bot's secrets."""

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
        """Return the pull request from this branch, open or not."""

    async def fetch(self) -> Collection[str]:
        """Fetch the branch, and return its latest commits if it exists."""

    async def commit(self, patch: bytes, earlier: bytes, message: str, at: float, secrets: Collection[str]) -> str:
        """Commit `patch` in place of `earlier`, and return the new head. The same arguments make the same commit."""

    async def push(self, commit: str) -> None:
        """Push the commit, without force."""

    async def open_draft(self, title: str, body: str) -> PullRequest:
        """Open a draft pull request from this branch."""


class Forge(Protocol):
    """A git host with pull requests, such as GitHub or Gitea."""

    def branch(self, repo: Repo, base: CheckoutBase, name: str) -> AbstractAsyncContextManager[Branch]: ...


def contains_secret(text: bytes, secrets: Iterable[str]) -> bool:
    """Whether the text contains one of the secrets.

    A mere word, such as a local server's key `ollama` or an MCP server's `production`, is none.
    """
    return any(secret.encode() in text for secret in secrets if len(secret) > _MAX_WORD or not secret.isalpha())
