"""A session's working directory, which may be on this machine or another.

Every failure that a model can act on is a `Refusal`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from threadcrew.config.settings import Agent

from .errors import Refusal

MAX_FILE_BYTES = 10 * 2**20
MAX_EXEC_SECONDS = 600


class Exists(Refusal):
    """The name is taken."""


class Memo(Protocol):
    """A few strings that are stored with a session, and so outlive a restart."""

    def get(self, name: str) -> str | None: ...

    def set(self, name: str, value: str | None) -> None: ...


@dataclass(frozen=True, slots=True)
class Executed:
    exit_code: int | None  # None: it ran out of time
    output: str


@dataclass(frozen=True, slots=True)
class Asker:
    """Whom a command runs for. Members take turns at the slots for commands."""

    member: str
    show_waiting: Callable[[bool], None] = lambda waiting: None  # told when a wait for a slot begins, and ends


class Workdir(Protocol):
    async def read(self, path: str) -> bytes:
        """A file of at most `MAX_FILE_BYTES`."""

    async def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Without `replace`, raises `Exists` if the name is taken."""

    async def execute(self, command: str, timeout: float) -> Executed:
        """Run a shell command. Cancelling ends its whole process tree."""

    async def checkout(self, repo: str, ref: str | None) -> str:
        """Bring in a repository by URL or configured name, and say where it is."""

    async def patches(self) -> dict[str, bytes]:
        """The changes to each checkout, by file name. Costs nothing where there is no checkout."""


class Workdirs(Protocol):
    @property
    def can_sandbox(self) -> bool: ...

    def open(self, name: str, agent: Agent, memo: Memo, *, sandboxed: bool, asker: Asker | None = None) -> Workdir:
        """A handle; nothing is created until it is used."""

    async def remove(self, name: str, memo: Memo) -> None:
        """Delete the directory, if there is one, or raise a `Refusal`. An agent's own `cwd` is never deleted."""
