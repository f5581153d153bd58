"""Measures and deletes what commands leave behind: any depth, any permissions, and never through a link."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from threadcrew.core.errors import Refusal

ENTRY_BYTES = 4096  # the least that a name counts for, or empty files would be free
_MAX_LISTED = 20_000
_FOLDER_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Entry = tuple[int, str, os.stat_result]  # an open folder, a name in it, and what has that name


def walk(top: Path) -> Iterator[Entry]:
    """Yield everything under `top`, each folder after its contents.

    It holds one folder open, and needs no whole path. What cannot be opened is passed over. If a command moves a folder
    that the walk is in, the walk ends there.
    """
    if (here := _open_folder(top, None)) is None:
        return
    try:
        trail = [("", os.fstat(here), os.listdir(here))]  # noqa: PTH208
        while True:
            name, found, pending = trail[-1]
            if pending:
                name = pending.pop()
                try:
                    found = os.stat(name, dir_fd=here, follow_symlinks=False)
                except OSError:
                    continue
                if stat.S_ISDIR(found.st_mode) and (inner := _open_folder(name, here)) is not None:
                    here = _replace_descriptor(here, inner)
                    trail.append((name, os.fstat(here), os.listdir(here)))  # noqa: PTH208
                    continue
            else:
                trail.pop()
                if not trail:
                    return
                here = _replace_descriptor(here, os.open("..", _FOLDER_FLAGS, dir_fd=here))
                if not os.path.samestat(os.fstat(here), trail[-1][1]):
                    return
            yield here, name, found
    except OSError:
        return
    finally:
        os.close(here)


def measure_tree(top: Path) -> int:
    """Return the space that a folder takes on disk. A file with several names counts once."""
    total, linked = 0, set()
    for _, _, found in walk(top):
        total += ENTRY_BYTES if found.st_ino in linked else entry_size(found)
        if found.st_nlink > 1 and stat.S_ISREG(found.st_mode):
            linked.add(found.st_ino)
    return total


def list_versions(top: Path) -> dict[str, str]:
    """Return the inode and time of change of each file outside `.git`, by its path from `top`."""
    versions, folders, seen = dict[str, str](), [""], 0
    while folders:
        with suppress(OSError), os.scandir(top / (folder := folders.pop())) as entries:
            for entry in entries:
                if (seen := seen + 1) > _MAX_LISTED:
                    raise Refusal(f"The working directory holds over {_MAX_LISTED:,} files.")
                if entry.is_file(follow_symlinks=False) and entry.name.isprintable():
                    versions[folder + entry.name] = f"{entry.inode()} {entry.stat(follow_symlinks=False).st_mtime_ns}"
                elif entry.is_dir(follow_symlinks=False) and entry.name.isprintable() and entry.name != ".git":
                    folders.append(f"{folder}{entry.name}/")
    return versions


def entry_size(found: os.stat_result) -> int:
    return max(found.st_blocks * 512, ENTRY_BYTES)


def delete_trees(*tops: Path) -> None:
    """Delete all that can be deleted of these folders, and then raise a `Refusal` if anything is left."""
    cause = None
    for top in tops:
        for folder, name, found in walk(top):
            failure = remove_entry(folder, name, found)
            cause = cause or failure
        with suppress(FileNotFoundError):  # the clean-up may be deleting it too
            failure = remove_entry(None, top, top.lstat())
            cause = cause or failure
    if cause:
        raise Refusal(f"Some files in a working directory could not be deleted: {cause}.")


def remove_entry(folder: int | None, name: Path | str, found: os.stat_result) -> str | None:
    """Remove one file or empty folder. Returns why it is still there, if it is."""
    operation = os.rmdir if stat.S_ISDIR(found.st_mode) else os.unlink
    try:
        try:
            operation(name, dir_fd=folder)
        except PermissionError:
            if folder is None:
                raise
            os.fchmod(folder, 0o700)  # Go leaves its module cache read-only
            operation(name, dir_fd=folder)
    except OSError as error:
        return None if isinstance(error, FileNotFoundError) else error.strerror
    return None


def _open_folder(name: Path | str, parent: int | None) -> int | None:
    """Open a folder, or return None.

    It takes back the owner's right to look inside, without which a folder's size would be hidden.
    """
    try:
        mode = os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode) and mode & 0o500 != 0o500:
            with suppress(PermissionError, NotImplementedError, ValueError):  # the last two: it is a link by now
                os.chmod(name, mode | 0o700, dir_fd=parent, follow_symlinks=False)
        return os.open(name, _FOLDER_FLAGS, dir_fd=parent)
    except OSError:
        return None


def _replace_descriptor(old: int, new: int) -> int:
    os.close(old)
    return new
