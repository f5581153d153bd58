"""The program behind `grep` and `find`. It is a process of its own, because no thread can be stopped mid-pattern."""

import os
import pickle
import posixpath
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from pathspec import GitIgnoreSpec

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery

from . import document_search
from .files import MAX_PATH, SANDBOX_ROOT, WORKSPACE, Files

_IGNORE_FILES = (".git/info/exclude", ".gitignore")
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

Rules = list[tuple[str, GitIgnoreSpec]]  # each with the folder whose paths it judges, the innermost last
Found = tuple[str, int, str]  # a file's path, an open folder, and the file's name in that


class Tree:
    """The files that git would not ignore, in order. Of the links that it comes across, it follows only skills."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._private = [path.stat() for path in files.private if path.exists()]
        self._skills = sorted(f"{WORKSPACE}/{path}" for path in files.linked())

    def under(self, path: str) -> Iterator[Found]:
        with self._files.walk(path, writing=False) as (folder, name):
            shown = self.relative(path)
            if name != ".":
                os.stat(name, dir_fd=folder, follow_symlinks=False)
                yield shown, folder, name
                return
            above = [_prefix(str(parent)) for parent in reversed(PurePosixPath(shown).parents)]
            rules = [rule for prefix in above for rule in self._rules(prefix)]
            # Whoever names an ignored folder wants it searched.
            yield from self._inside(folder, _prefix(shown), [one for one in rules if not _ignored([one], f"{shown}/")])
            at_root = os.path.samestat(os.fstat(folder), self._files.root.stat())
        if at_root:
            with suppress(Refusal):  # an agent need not have one
                yield from self.under(WORKSPACE)

    def relative(self, path: str) -> str:
        given = PurePosixPath(posixpath.normpath(path))
        roots = (root for root in (self._files.root, SANDBOX_ROOT) if given.is_relative_to(root))
        return str(given.relative_to(root) if (root := next(roots, None)) else given)

    def _inside(self, folder: int, prefix: str, rules: Rules) -> Iterator[Found]:
        names = sorted(os.listdir(folder))
        if ".git" in names or ".gitignore" in names:
            rules = rules + self._rules(prefix)
        for name in names:
            if name == ".git" or (path := prefix + name) == WORKSPACE or len(path) > MAX_PATH:
                continue
            with suppress(OSError, Refusal):
                found = os.stat(name, dir_fd=folder, follow_symlinks=False)
                is_folder = stat.S_ISDIR(found.st_mode)
                if _ignored(rules, path + "/" * is_folder) or any(os.path.samestat(found, it) for it in self._private):
                    continue
                if is_folder:
                    inner = os.open(name, _READ | os.O_DIRECTORY, dir_fd=folder)
                    try:
                        yield from self._inside(inner, f"{path}/", rules)
                    finally:
                        os.close(inner)
                elif skills := [skill for skill in self._skills if f"{skill}/".startswith(f"{path}/")]:
                    yield from (file for skill in skills for file in self.under(skill))
                else:
                    yield path, folder, name

    def _rules(self, prefix: str) -> Rules:
        lines = []
        for name in _IGNORE_FILES:
            with suppress(Refusal):
                for line in self._files.read(prefix + name).decode("utf-8-sig", "replace").splitlines():
                    with suppress(ValueError, re.error):  # git passes over a broken line too
                        GitIgnoreSpec.from_lines([line])
                        lines.append(line)
        return [(prefix, GitIgnoreSpec.from_lines(lines))] if lines else []


def results(files: Files, search: FileQuery) -> Iterator[str]:
    try:
        pattern = None if search.pattern is None else re.compile(search.pattern, re.I if search.ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise Refusal(f"pattern is not a regular expression: {error}. Put \\ before a literal ( [ * + ?") from None
    tree = Tree(files)
    try:
        glob = GitIgnoreSpec.from_lines(_alternatives(search.glob or "*"))
    except (ValueError, re.error):
        raise Refusal(f"{search.glob!r:.100} is not a glob, as *.py and src/**/*.{{js,ts}} are.") from None
    start, documents = _prefix(tree.relative(search.path)), list[str]()
    for path, folder, name in tree.under(search.path):
        # Models write a glob from where they search as often as from the working directory.
        if glob.match_file(path.removeprefix(start)) or ("/" in search.glob and glob.match_file(path)):
            yield from _matches(pattern, (path, folder, name), documents) if pattern else [path]
    if pattern:
        yield from document_search.matches(files, pattern, documents)


def show(found: Iterable[str], search: FileQuery) -> None:
    room, number = search.size, 0
    for number, result in enumerate(found, 1):
        if number < search.offset:
            continue
        line = os.fsencode(result).decode(errors="replace").replace("\n", "\\n")
        room -= len(line.encode()) + 1
        if number >= search.offset + search.limit or (room < 0 and number > search.offset):
            print(f"[Results {search.offset}-{number - 1}. There are more: continue with offset {number}.]")
            return
        print(line, flush=True)  # so that it is not lost if the time runs out
    if not number:
        print("No matches.")
    elif number < search.offset:
        raise Refusal(f"offset {search.offset} is past the end: the last result is {number}.")


def _matches(pattern: re.Pattern[str], found: Found, documents: list[str]) -> Iterator[str]:
    """A document is slow to open, so it is only added to `documents`, for last."""
    path, folder, name = found
    with suppress(OSError):
        if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            return
        with os.fdopen(
            os.open(name, _READ, dir_fd=folder), encoding="utf-8-sig", errors="replace", newline="\n"
        ) as file:
            start = os.pread(file.fileno(), 8192, 0)
            if document_search.is_document(name, start):
                documents.append(path)
            elif b"\0" not in start:
                for number, line in enumerate(file, 1):
                    if match := pattern.search(line.rstrip("\r\n")):
                        yield f"{path}:{number}:{document_search.around(match)}"


def _alternatives(glob: str) -> list[str]:
    """The globs that `{a,b}` stands for. One that starts with ! excludes."""

    def expand(text: str) -> Iterator[str]:
        if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", text)):
            yield text
            return
        for choice in braces[1].split(","):
            yield from expand(text[: braces.start()] + choice + text[braces.end() :])

    return ["*"] * glob.startswith("!") + list(islice(expand(re.sub(r"^\./", "/", glob)), 256))


def _ignored(rules: Rules, path: str) -> bool:
    verdicts = (spec.check_file(path.removeprefix(prefix)).include for prefix, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _prefix(folder: str) -> str:
    return "" if folder == "." else f"{folder.rstrip('/')}/"


if __name__ == "__main__":
    given_files, given_search = pickle.loads(bytes.fromhex(sys.argv[1]))  # from the process that started this one
    try:
        show(results(given_files, given_search), given_search)
    except Refusal as refusal:
        print(refusal)
        sys.exit(2)
