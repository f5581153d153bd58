"""The interface to a session's working directory, which may be on this machine or another.

Every failure that a model can act on is a `Refusal`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from threadcrew.core.errors import Refusal

from .disk import MakeRoom

if TYPE_CHECKING:  # every search starts a process that imports this module
    from threadcrew.config.settings import Agent

MAX_FILE_BYTES = 10 * 2**20
MAX_EXEC_SECONDS = 600
KEPT_BYTES = 15_000


class FileExists(Refusal):
    """A file of that name exists already."""


class FileTooLarge(Refusal):
    """A file is over `MAX_FILE_BYTES`."""


class Memo(Protocol):
    """A few strings that are stored with a session, and so outlive a restart."""

    def get(self, name: str) -> str | None: ...

    def set(self, name: str, value: str | None) -> None: ...


class ReadOnlyMemo:
    """The memo of a directory in which no run is working."""

    def __init__(self, values: dict[str, str]) -> None:
        self.get = values.get

    def set(self, name: str, value: str | None) -> None:
        """Do nothing: deleting learns nothing that would need keeping."""


@dataclass(frozen=True, slots=True)
class ExecResult:
    """The exit code and output of a shell command."""

    exit_code: int | None  # None: it ran out of time
    output: str
    news: str = ""  # of the machine, if the model could not be told before


@dataclass(frozen=True, slots=True)
class FileQuery:
    """What `grep` or `find` looks for, and which page of the results is wanted."""

    path: str
    glob: str
    pattern: str | None  # None: list the files rather than their lines
    ignore_case: bool
    offset: int  # of the first result, from 1
    limit: int
    size: int  # most bytes
    context: int = 0  # lines to show before and after each matching one


@dataclass(frozen=True, slots=True)
class CheckoutBase:
    """The repository and commit that a checkout came from."""

    repo: str  # a name in `repos`, or a URL
    commit: str
    branch: str = ""


@dataclass(frozen=True, slots=True)
class Diff:
    """The changes made in one checkout."""

    data: bytes
    base: CheckoutBase | None = None  # None: it is not known, or `data` only says why there is no patch
    continues: int = 0  # the stored patch that the checkout began with


@dataclass(frozen=True, slots=True)
class SlotUser:
    """The member whom a shell command runs for. Members take turns at the slots for commands."""

    member: str
    show_waiting: Callable[[bool], None] = lambda waiting: None  # told when a wait for a slot begins, and ends
    make_room: MakeRoom | None = None  # near the disk's floor. Without it, nothing is deleted


class Workdir(Protocol):
    """One session's files and shell."""

    def describe(self) -> str:
        """Describe what commands can reach and run. The text never changes, as it goes into the system prompt."""

    def get_attachments_folder(self) -> str:
        """Return the path under which to write attachments, so that no other session reaches them."""

    async def read(self, path: str) -> bytes:
        """Read a file of at most `MAX_FILE_BYTES`."""

    async def look(self, path: str) -> bytes | list[str]:
        """Read a file, or list a directory in order. The names of folders end in a slash."""

    async def search(self, search: FileQuery) -> str:
        """Return one page of results, and how to get the next."""

    async def list_versions(self) -> dict[str, str]:
        """Return for each file's path a text that a write changes and a move does not. Refuses for very many files."""

    async def keep(self, output: bytes) -> str:
        """Save a long output outside every patch, and give the path by which tools reach it."""

    async def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Write a file. Without `replace`, raises `FileExists` if the name is taken."""

    async def execute(self, command: str, timeout: float, keep: int = KEPT_BYTES) -> ExecResult:
        """Run a shell command. Cancelling ends its whole process tree.

        Output over `keep` bytes is saved as it comes, and an excerpt says where.
        """

    async def checkout(self, repo: str, ref: str | None, start: Diff | None = None) -> str:
        """Bring in a repository by URL or configured name, with `start` applied, and say where it is."""

    async def patches(self) -> dict[str, Diff]:
        """Return each checkout's changes, which may be empty, by file name. Costs nothing where there is none."""


class Workdirs(Protocol):
    """Opens and deletes working directories."""

    @property
    def can_sandbox(self) -> bool: ...

    def open(
        self,
        name: str,
        agent: "Agent",
        memo: Memo,
        *,
        sandboxed: bool,
        asker: SlotUser | None = None,
        with_notes: bool = False,
    ) -> Workdir:
        """Return a handle on the directory. Nothing is created until it is used.

        Only `with_notes` do its tools reach the workspace's `MEMORY.md` and `memory/`.
        """

    async def measure(self) -> dict[str, int]:
        """Return the size of each directory on this machine's disk, by name."""

    async def remove(self, name: str, memo: Memo) -> None:
        """Delete the directory, if there is one, or raise a `Refusal`. An agent's own `cwd` is never deleted."""

    async def remove_file(self, name: str, memo: Memo, path: str) -> None:
        """Delete one saved attachment or output, if it is there, or raise a `Refusal`."""

    async def link_file(self, name: str, path: str, target: Path) -> int:
        """Give a file a second name on this machine, which takes no room. Return its size, or raise a `Refusal`."""

    async def list_names(self, name: str) -> list[str]:
        """List the names at the top of the directory, if it is on this machine."""
