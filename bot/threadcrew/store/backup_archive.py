"""Writes and restores backups: a gzipped tar of a manifest, a copy of the database and some of the home's files."""

import gzip
import io
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from .database import DATABASE_FILE, StoreError, lock_home
from .inspection import check_database, open_read_only
from .stored_files import list_content_files

_MANIFEST = "threadcrew-backup"  # the first member; it holds the archive's format, and its comment names the home
_FORMAT = 1
_STAGING = ".restoring"
# A home is still empty with these: our own leftovers, a checkout's example, and what a fresh volume has.
STATELESS_NAMES = {
    _STAGING,
    "lock",
    "index",
    "eval.json",
    "test-spend.jsonl",
    "threadcrew.example.json5",
    "lost+found",
    ".env",
}


async def write_archive(target: Path, home: Path, files: Iterable[Path]) -> None:
    """Back up the database, its stored files and `files`, which lie in the home.

    Raises `FileExistsError` rather than overwrite.
    """
    with target.open("xb") as out:
        try:
            os.fchmod(out.fileno(), 0o600)
            # Beside the target, so that a home on a full disk can still be saved elsewhere.
            with tempfile.TemporaryDirectory(prefix=".threadcrew-", dir=target.parent) as scratch:
                members = {file.relative_to(home).as_posix(): file for file in files}
                if (home / DATABASE_FILE).exists():
                    members[DATABASE_FILE] = Path(scratch, DATABASE_FILE).absolute()
                    async with open_read_only(home / DATABASE_FILE) as db:  # one transaction, which holds up no writer
                        await db.execute("VACUUM INTO ?", (str(members[DATABASE_FILE]),))
                    members |= {file.relative_to(home).as_posix(): file for file in list_content_files(home)}
                _pack(out, members, home)
            out.flush()
            os.fsync(out.fileno())
        except BaseException:
            target.unlink()
            raise


async def restore_archive(source: Path, home: Path) -> Path | None:
    """Restore a backup into an empty home, and return the home in which it was made, if it names that.

    Nothing reaches its place until the whole archive has been read and checked.
    """
    _require_empty(home)
    with lock_home(home):
        _require_empty(home)
        staging = home / _STAGING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            made_in = _unpack(source, staging)
            if (staging / DATABASE_FILE).exists():
                try:
                    await check_database(staging / DATABASE_FILE)
                except StoreError as error:
                    raise StoreError(str(error).replace(str(staging / DATABASE_FILE), str(source))) from None
            for entry in list(staging.iterdir()):
                entry.rename(home / entry.name)
        finally:
            shutil.rmtree(staging)
    return made_in


def _require_empty(home: Path) -> None:
    if home.exists() and (present := sorted({entry.name for entry in home.iterdir()} - STATELESS_NAMES)):
        raise StoreError(
            f"{home} is not empty: it holds {', '.join(present[:5])}. "
            "Stop the bot and point THREADCREW_HOME at a new folder, "
            "or move this one away and run `threadcrew restore FILE OLD_HOME`."
        )


def _pack(out: io.BufferedWriter, members: dict[str, Path], home: Path) -> None:
    with tarfile.open(fileobj=out, mode="w:gz", compresslevel=6, dereference=True) as archive:
        manifest, text = tarfile.TarInfo(_MANIFEST), f"{_FORMAT}\n".encode()
        manifest.size, manifest.pax_headers = len(text), {"comment": str(home.absolute())}
        archive.addfile(manifest, io.BytesIO(text))
        for name, file in members.items():
            with suppress(FileNotFoundError):  # the running bot has erased it meanwhile
                archive.add(file, name, recursive=False)


def _unpack(source: Path, folder: Path) -> Path | None:
    try:
        with gzip.open(source) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            made_in = _read_manifest(archive, source)
            while member := archive.next():
                _extract(archive, member, folder)
            while stream.read(2**20):  # gzip checks its sum only at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise StoreError(f"{source} is damaged, or is not a threadcrew backup: {error}.") from None
    return made_in


def _read_manifest(archive: tarfile.TarFile, source: Path) -> Path | None:
    """Check the archive's format, and return the home that it names."""
    first = archive.next()
    if not (first and first.name == _MANIFEST and first.isfile() and (content := archive.extractfile(first))):
        raise ValueError("it has no manifest")
    if int(content.read(20)) > _FORMAT:
        raise StoreError(f"{source} was written by a newer threadcrew. Upgrade threadcrew to restore it.")
    return Path(home) if (home := first.pax_headers.get("comment")) else None


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """Write one member of the archive into the folder.

    A backup holds only plain files, so no link can lead a later member out of the folder.
    """
    name = PurePosixPath(member.name)
    inside = name.parts and not name.is_absolute() and ".." not in name.parts and name.parts[0] not in STATELESS_NAMES
    if not (inside and member.isfile() and (content := archive.extractfile(member))):
        raise ValueError(f"it holds {member.name}, which no backup does")
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        shutil.copyfileobj(content, file)
    path.chmod(0o600 | member.mode & 0o100)
