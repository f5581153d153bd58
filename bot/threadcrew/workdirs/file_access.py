"""Reads and writes inside one directory, whatever a command does to it meanwhile.

A path is walked one name at a time from an open descriptor, and the kernel is never allowed to follow a link. So there
is no moment between a check and a use in which a link could be swapped in.
"""

import os
import stat
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES, FileExists, FileTooLarge

WORKSPACE = "workspace"
NOTES = ("MEMORY.md", "memory")  # where OpenClaw keeps its owner's private notes in a workspace
SANDBOX_ROOT = Path("/work")
SANDBOX_OUTPUTS = Path("/outputs")
SANDBOX_ATTACHMENTS = Path("/attachments")
MAX_PATH = 1024
MAX_LINKS = 40
MAX_LISTED = 200
MAX_ENTRIES = 100_000
NO_NOTES = "MEMORY.md and memory/ are not used here, and nothing was written. To remember a fact, call memory_save."
NOTES_CLOSED = "MEMORY.md and memory/ are the owner's private notes. Here, use memory_search and memory_save."


@dataclass(frozen=True, slots=True)
class FileAccess:
    """The files that one session's tools can reach: its directory, and read-only its workspace and saved outputs."""

    root: Path
    workspace: Path
    private: Sequence[Path] = ()
    linked: Callable[[], Mapping[Path, Path]] = dict  # where linked skills really are, by their paths in the workspace
    outputs: Path | None = None
    attachments: Path | None = None  # a folder of the session's own, where `root` is shared with others

    def read(self, path: str) -> bytes:
        with self.resolve(path, writing=False) as (folder, name):
            mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
            if stat.S_ISDIR(mode):
                raise Refusal(f"{path} is a directory. It holds: {self._describe_folder(folder)}")
            _require_regular(path, mode)
            # Without O_NONBLOCK, a pipe put here just now would hang the whole bot.
            with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                found = os.fstat(file.fileno())
                _require_regular(path, found.st_mode)
                require_within_size_limit(path, found.st_size)
                return file.read(found.st_size)

    def read_or_list(self, path: str) -> bytes | list[str]:
        """Return a file's bytes, or a directory's names."""
        with self.resolve(path, writing=False) as (folder, name):
            if name == ".":
                names = self._list_folder(folder, MAX_ENTRIES + 1)
                if len(names) > MAX_ENTRIES:
                    raise Refusal(f"{path} holds over {MAX_ENTRIES:,} names. Use find, with a pattern.")
                return names
        return self.read(path)

    def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        """Write a file atomically, creating the folders above it."""
        require_within_size_limit(path, len(data))
        with self.resolve(path, writing=True) as (folder, name):
            mode = 0o644
            with suppress(FileNotFoundError):
                mode = os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode
                if not replace:
                    raise FileExists(f"{path} exists already.")
                _require_regular(path, mode)
            # The old content stays until the new is whole: a full disk or a crash loses nothing.
            draft = f".{uuid.uuid4().hex}.tmp"
            try:
                with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=folder), "wb") as file:
                    os.fchmod(file.fileno(), mode & 0o777)
                    file.write(data)
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def link(self, path: str, target: Path) -> int:
        """Make `target` a hard link to a file that can be read, and return its size."""
        size = len(self.read(path))
        with self.resolve(path, writing=False) as (folder, name):
            os.link(name, target, src_dir_fd=folder, follow_symlinks=False)
            _require_regular(path, target.lstat().st_mode)  # it may have been swapped since it was read
        return size

    def delete(self, path: str) -> None:
        """Delete a file. One that is not there, or that a command has put out of reach, is left at that."""
        with suppress(Refusal), self.resolve(path, writing=False) as (folder, name):
            os.unlink(name, dir_fd=folder)

    @contextmanager
    def resolve(self, path: str, *, writing: bool) -> Iterator[tuple[int, str]]:
        """Yield an open folder and a name in it, which is `.` if the path leads to that folder.

        Every failure, in the block too, becomes a `Refusal`.
        """
        if len(path) > MAX_PATH:
            raise Refusal(f"A path may have at most {MAX_PATH} characters.")
        with ExitStack() as opened:
            folders: list[int] = []

            def enter(name: Path | str, parent: int | None = None) -> None:
                flags = os.O_RDONLY | os.O_DIRECTORY | (0 if parent is None else os.O_NOFOLLOW)
                folders.append(os.open(name, flags, dir_fd=parent))
                opened.callback(os.close, folders[-1])

            try:
                start, rest = self._starting_folder(path, writing=writing)
                enter(start)
                name = "."
                if not writing and (skill := self._linked_skill(path)):
                    enter(skill[0])
                    rest = skill[1]
                for step, last in self._steps(rest, folders):
                    if writing:
                        self._require_writable(path, step, folders)
                    if step == WORKSPACE and len(folders) == 1:
                        enter(self.workspace)
                    elif last and not _is_folder(step, folders[-1]):
                        name = step
                    else:
                        if writing and not _is_folder(step, folders[-1]):
                            os.mkdir(step, dir_fd=folders[-1])
                        enter(step, folders[-1])
                yield folders[-1], name
            except FileNotFoundError:
                nearby = f" The nearest directory holds: {self._describe_folder(folders[-1])}" if folders else ""
                raise Refusal(f"{path} does not exist.{nearby}") from None
            except (FileExistsError, NotADirectoryError):
                raise Refusal(f"{path} leads through a file as if it were a directory.") from None
            except (OSError, ValueError) as error:
                raise Refusal(f"Cannot use {path!r}: {getattr(error, 'strerror', error)}.") from None

    def _require_writable(self, path: str, step: str, folders: list[int]) -> None:
        """Refuse a write whose next step leads into the workspace, or to its notes."""
        if step == WORKSPACE and len(folders) == 1:
            is_note = not set(NOTES).isdisjoint(PurePosixPath(path).parts)
            elsewhere = f"{WORKSPACE}/ is read-only. Write somewhere else in the working directory."
            raise Refusal(NO_NOTES if is_note else elsewhere)
        if step in NOTES and self._is_workspace(folders[-1]):
            raise Refusal(NO_NOTES)

    def _is_workspace(self, folder: int) -> bool:
        """Whether an open folder is the workspace itself, which an agent's `cwd` may be or hold."""
        return self.workspace.exists() and os.path.samestat(os.fstat(folder), self.workspace.stat())

    def _starting_folder(self, path: str, *, writing: bool) -> tuple[Path, str]:
        """Return the folder that `path` starts from, and the way from there."""
        given = PurePosixPath(path)
        for top in (SANDBOX_OUTPUTS, self.outputs):
            if self.outputs and top and given.is_relative_to(top) and ".." not in given.parts:
                if writing:
                    raise Refusal(f"{top}/ is read-only. Write somewhere in the working directory.")
                return self.outputs, str(given.relative_to(top))
        for top in (SANDBOX_ATTACHMENTS, self.attachments):
            if self.attachments and top and given.is_relative_to(top) and ".." not in given.parts:
                if writing:
                    self.attachments.mkdir(mode=0o700, parents=True, exist_ok=True)
                return self.attachments, str(given.relative_to(top))
        return self.root, path

    def _linked_skill(self, path: str) -> tuple[Path, str] | None:
        """Return the real folder of the linked skill that the path leads into, and the path from there."""
        for root in (Path(), self.root, SANDBOX_ROOT):
            if (given := Path(path)).is_relative_to(root / WORKSPACE / "skills"):
                inner, linked = given.relative_to(root / WORKSPACE), self.linked()
                if link := next((each for each in (inner, *inner.parents) if each in linked), None):
                    real = linked[link]
                    if real.is_dir():
                        return real, str(inner.relative_to(link))
                    return (real.parent, real.name) if link == inner else None
        return None

    def _steps(self, path: str, folders: list[int]) -> Iterator[tuple[str, bool]]:
        """Yield each name to go to from the last of `folders`, and whether it ends the path.

        It resolves links and `..`.
        """
        outside = Refusal(f"{path} is outside the working directory. Use a relative path that stays inside it.")
        pending, links = self._split_path(path, folders, outside), 0
        while pending:
            name = pending.pop()
            if name == "..":
                folders.pop()
                if not folders:
                    raise outside
                continue
            if name in NOTES and self.workspace / name in self.private and self._is_workspace(folders[-1]):
                raise Refusal(NOTES_CLOSED)
            found = None
            if name != WORKSPACE or len(folders) > 1:
                with suppress(FileNotFoundError):
                    found = os.stat(name, dir_fd=folders[-1], follow_symlinks=False)
            if found and any(other.exists() and os.path.samestat(found, other.stat()) for other in self.private):
                raise outside
            if not found or not stat.S_ISLNK(found.st_mode):
                yield name, not pending
            elif (links := links + 1) > MAX_LINKS:
                raise Refusal(f"{path} leads through too many links.")
            else:
                pending += self._split_path(os.readlink(name, dir_fd=folders[-1]), folders, outside)

    def _split_path(self, path: str, folders: list[int], outside: Refusal) -> list[str]:
        """Return a path's names, the last first.

        An absolute path, as commands print them, starts again from the root.
        """
        given = PurePosixPath(path)
        if given.is_absolute():
            root = next((root for root in (self.root, SANDBOX_ROOT) if given.is_relative_to(root)), None)
            if root is None:
                raise outside
            given = given.relative_to(root)
            del folders[1:]
        return list(reversed(given.parts))

    def _describe_folder(self, folder: int) -> str:
        names = self._list_folder(folder, MAX_LISTED + 1)
        return ", ".join(names[:MAX_LISTED]) + (", and more" if len(names) > MAX_LISTED else "") or "nothing"

    def _list_folder(self, folder: int, most: int) -> list[str]:
        with os.scandir(folder) as entries:
            names = {entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in islice(entries, most)}
        if os.path.samestat(os.fstat(folder), self.root.stat()):
            names = names - {WORKSPACE} | {f"{WORKSPACE}/"}
        return sorted(os.fsencode(name).decode(errors="replace").replace("\n", "\\n") for name in names)


def list_notes(workspace: Path) -> set[Path]:
    """Return the paths of a workspace's private notes, and where they lead if they are links."""
    paths = [workspace.resolve() / name for name in NOTES]
    return {*paths, *(Path(os.path.realpath(path)) for path in paths)}


def require_within_size_limit(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FileTooLarge(
            f"{path} is over the limit of {MAX_FILE_BYTES // 2**20} MiB. Use exec to work on a part of it."
        )


def _require_regular(path: str, mode: int) -> None:
    if not stat.S_ISREG(mode):
        raise Refusal(f"{path} is {'a directory' if stat.S_ISDIR(mode) else 'a pipe, socket or device'}, not a file.")


def _is_folder(name: str, parent: int) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False
