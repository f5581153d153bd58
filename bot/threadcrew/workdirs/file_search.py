"""The program behind `grep` and `find`. It is a process of its own, because no thread can be stopped mid-pattern."""

import codecs
import json
import os
import pickle
import posixpath
import re
import stat
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from pathspec import GitIgnoreSpec

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery
from threadcrew.core.formatting import pluralize, truncate

from .file_access import MAX_PATH, SANDBOX_ATTACHMENTS, SANDBOX_ROOT, WORKSPACE, FileAccess

if TYPE_CHECKING:
    from threadcrew.documents.reader import Document

LoadDocument = Callable[[str], "Document"]

MAX_DOCUMENTS = 5  # in one search, since each takes a process
_DOCUMENT_SUFFIXES = (".pdf", ".doc", ".docx", ".odt", ".xls", ".xlsx", ".xlsm", ".ods", ".ppt", ".pptx", ".odp")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".log")  # of files that people still save in other encodings than UTF-8
_DOCUMENT_SIGNATURES = (b"%PDF-", b"\xff\xfe", b"\xfe\xff")
_NEIGHBOUR_CHARACTERS = 150
_LINE_CHARACTERS = 300

_IGNORE_FILES = (".git/info/exclude", ".gitignore")
_READ_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK

IgnoreRules = list[tuple[str, GitIgnoreSpec]]  # each with the folder whose paths it judges, the innermost last
FoundFile = tuple[str, int, str]  # a file's path, an open folder, and the file's name in that


def _is_document(name: str, start: bytes) -> bool:
    if name.lower().endswith(_TEXT_SUFFIXES) and not _is_plain_utf8(start):
        return True
    return name.lower().endswith(_DOCUMENT_SUFFIXES) or start.startswith(_DOCUMENT_SIGNATURES)


def _is_plain_utf8(start: bytes) -> bool:
    return b"\0" not in start and "\ufffd" not in codecs.getincrementaldecoder("utf-8")("replace").decode(start)


def _excerpt(match: re.Match[str]) -> str:
    """Return the matching line, or the part of a long one around the match."""
    line = match.string
    start = max(min(match.start() - _LINE_CHARACTERS // 3, len(line) - _LINE_CHARACTERS), 0)
    end = start + _LINE_CHARACTERS
    return f"{'…' * bool(start)}{line[start:end]}{'…' * (end < len(line))}"


def _select_lines(
    pattern: re.Pattern[str], lines: Iterable[str], context: int
) -> Iterator[tuple[int, str, re.Match[str] | None]]:
    """Yield each line that matches or is within `context` lines of a match, once, with its index and its match."""
    before, last_shown = deque[tuple[int, str, None]](maxlen=context), -1
    for index, line in enumerate(lines):
        if match := pattern.search(line):
            yield from before
            before.clear()
            last_shown = index + context
        if index <= last_shown:
            yield index, line, match
        elif context:
            before.append((index, line, None))


def _format_context(path: str, number: int, line: str) -> str:
    """Format a line beside a match as grep does, with dashes for colons."""
    return f"{path}-{number}-{truncate(line, _LINE_CHARACTERS)}"


def _grep_documents(load: LoadDocument, pattern: re.Pattern[str], paths: Sequence[str], context: int) -> Iterator[str]:
    """Search PDFs, Office files and text in other encodings as the text that `read` shows, with the same line numbers.

    It says what it could not search, so that a lack of matches is not misread.
    """
    for path in paths[:MAX_DOCUMENTS]:
        try:
            yield from _grep_document(pattern, path, load(path), context)
        except Refusal as why:
            yield f"[{path} was not searched. {why}]"
    if rest := paths[MAX_DOCUMENTS:]:
        yield f"[Not searched: {pluralize(len(rest), 'more document')}, from {rest[0]} on. Narrow path or glob.]"


def _request_document(channel: int, path: str) -> "Document":
    """Get a document from the process that started this one, which has the parsers and what they have read lately."""
    os.write(channel, f"{json.dumps(path)}\n".encode())
    with open(channel, "rb", closefd=False) as answers:
        answer: Document | str = pickle.load(answers)
    if isinstance(answer, str):
        raise Refusal(answer)
    return answer


def _grep_document(pattern: re.Pattern[str], path: str, document: "Document", context: int) -> Iterator[str]:
    first = 1
    for part in document.parts:
        lines, label = part.labelled_text.split("\n"), part.label and f"[{part.label}] "
        for index, line, match in _select_lines(pattern, lines, context):
            if not match:
                yield _format_context(path, first + index, line)
            else:
                shown = _excerpt(match)
                if document.kind == "pdf" and not context:  # its lines end in mid-sentence
                    before = lines[index - 1][-_NEIGHBOUR_CHARACTERS:] if index > 1 else ""
                    after = "".join(lines[index + 1 : index + 2])[:_NEIGHBOUR_CHARACTERS]
                    shown = f"{before} {shown} {after}".strip()
                yield f"{path}:{first + index}:{label * bool(index)}{shown}"
        first += len(lines)
    if scans := list(document.scanned_pages()):
        yield f"[Not searched: {pluralize(len(scans), 'scanned page')} of {path}, from line {scans[0]} on.]"


class FileWalker:
    """Walks the files that git would not ignore, in order.

    Of the links that it comes across, it follows only skills.
    """

    def __init__(self, files: FileAccess) -> None:
        self._files = files
        self._private = [path.stat() for path in files.private if path.exists()]
        self._skills = sorted(f"{WORKSPACE}/{path}" for path in files.linked())

    def files_under(self, path: str) -> Iterator[FoundFile]:
        with self._files.resolve(path, writing=False) as (folder, name):
            shown = self.relative_path(path)
            if name != ".":
                os.stat(name, dir_fd=folder, follow_symlinks=False)
                yield shown, folder, name
                return
            above = [_folder_prefix(str(parent)) for parent in reversed(PurePosixPath(shown).parents)]
            rules = [rule for prefix in above for rule in self._read_ignore_rules(prefix)]
            # Whoever names an ignored folder wants it searched.
            yield from self._walk_folder(
                folder, _folder_prefix(shown), [one for one in rules if not _is_ignored([one], f"{shown}/")]
            )
            at_root = os.path.samestat(os.fstat(folder), self._files.root.stat())
        if at_root:
            with suppress(Refusal):  # an agent need not have one
                yield from self.files_under(WORKSPACE)
            with suppress(Refusal):  # nor need a session have these
                yield from self.files_under(str(SANDBOX_ATTACHMENTS))

    def relative_path(self, path: str) -> str:
        given = PurePosixPath(posixpath.normpath(path))
        roots = (root for root in (self._files.root, SANDBOX_ROOT) if given.is_relative_to(root))
        return str(given.relative_to(root) if (root := next(roots, None)) else given)

    def _walk_folder(self, folder: int, prefix: str, rules: IgnoreRules) -> Iterator[FoundFile]:
        names = sorted(os.listdir(folder))
        if ".git" in names or ".gitignore" in names:
            rules = rules + self._read_ignore_rules(prefix)
        for name in names:
            if name == ".git" or (path := prefix + name) == WORKSPACE or len(path) > MAX_PATH:
                continue
            with suppress(OSError, Refusal):
                found = os.stat(name, dir_fd=folder, follow_symlinks=False)
                is_folder = stat.S_ISDIR(found.st_mode)
                if _is_ignored(rules, path + "/" * is_folder) or any(
                    os.path.samestat(found, it) for it in self._private
                ):
                    continue
                if is_folder:
                    inner = os.open(name, _READ_FLAGS | os.O_DIRECTORY, dir_fd=folder)
                    try:
                        yield from self._walk_folder(inner, f"{path}/", rules)
                    finally:
                        os.close(inner)
                elif skills := [skill for skill in self._skills if f"{skill}/".startswith(f"{path}/")]:
                    yield from (file for skill in skills for file in self.files_under(skill))
                else:
                    yield path, folder, name

    def _read_ignore_rules(self, prefix: str) -> IgnoreRules:
        lines = []
        for name in _IGNORE_FILES:
            with suppress(Refusal):
                for line in self._files.read(prefix + name).decode("utf-8-sig", "replace").splitlines():
                    with suppress(ValueError, re.error):  # git passes over a broken line too
                        GitIgnoreSpec.from_lines([line])
                        lines.append(line)
        return [(prefix, GitIgnoreSpec.from_lines(lines))] if lines else []


def find_matches(files: FileAccess, search: FileQuery, load: LoadDocument) -> Iterator[str]:
    """Yield the matching lines, or with no pattern the matching paths."""
    try:
        pattern = None if search.pattern is None else re.compile(search.pattern, re.I if search.ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise Refusal(f"pattern is not a regular expression: {error}. Put \\ before a literal ( [ * + ?") from None
    tree = FileWalker(files)
    try:
        glob = GitIgnoreSpec.from_lines(_expand_braces(search.glob or "*"))
    except (ValueError, re.error):
        raise Refusal(f"{search.glob!r:.100} is not a glob, as *.py and src/**/*.{{js,ts}} are.") from None
    start, documents = _folder_prefix(tree.relative_path(search.path)), list[str]()
    for path, folder, name in tree.files_under(search.path):
        # Models write a glob from where they search as often as from the working directory.
        if glob.match_file(path.removeprefix(start)) or ("/" in search.glob and glob.match_file(path)):
            yield from _grep_file(pattern, (path, folder, name), documents, search.context) if pattern else [path]
    if pattern:
        yield from _grep_documents(load, pattern, documents, search.context)


def print_page(found: Iterable[str], search: FileQuery) -> None:
    """Print the wanted page of the results, and how to get the next."""
    remaining, number = search.size, 0
    for number, result in enumerate(found, 1):
        if number < search.offset:
            continue
        line = os.fsencode(result).decode(errors="replace").replace("\n", "\\n")
        remaining -= len(line.encode()) + 1
        if number >= search.offset + search.limit or (remaining < 0 and number > search.offset):
            print(f"[Results {search.offset}-{number - 1}. There are more: continue with offset {number}.]")
            return
        print(line, flush=True)  # so that it is not lost if the time runs out
    if not number:
        print("No matches.")
    elif number < search.offset:
        raise Refusal(f"offset {search.offset} is past the end: the last result is {number}.")


def _grep_file(pattern: re.Pattern[str], found: FoundFile, documents: list[str], context: int) -> Iterator[str]:
    """Yield a text file's matching lines.

    A document is slow to open, so it is only added to `documents`, to be searched last.
    """
    path, folder, name = found
    with suppress(OSError):
        if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            return
        with os.fdopen(
            os.open(name, _READ_FLAGS, dir_fd=folder), encoding="utf-8-sig", errors="replace", newline="\n"
        ) as file:
            start = os.pread(file.fileno(), 8192, 0)
            if _is_document(name, start):
                documents.append(path)
            elif b"\0" not in start:
                for index, line, match in _select_lines(pattern, (each.rstrip("\r\n") for each in file), context):
                    yield f"{path}:{index + 1}:{_excerpt(match)}" if match else _format_context(path, index + 1, line)


def _expand_braces(glob: str) -> list[str]:
    """Return the globs that `{a,b}` stands for. One that starts with ! excludes."""

    def expand(text: str) -> Iterator[str]:
        if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", text)):
            yield text
            return
        for choice in braces[1].split(","):
            yield from expand(text[: braces.start()] + choice + text[braces.end() :])

    return ["*"] * glob.startswith("!") + list(islice(expand(re.sub(r"^\./", "/", glob)), 256))


def _is_ignored(rules: IgnoreRules, path: str) -> bool:
    verdicts = (spec.check_file(path.removeprefix(prefix)).include for prefix, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _folder_prefix(folder: str) -> str:
    return "" if folder == "." else f"{folder.rstrip('/')}/"


if __name__ == "__main__":
    given_files, given_search = pickle.loads(bytes.fromhex(sys.argv[1]))  # from the process that started this one
    try:
        print_page(find_matches(given_files, given_search, partial(_request_document, int(sys.argv[2]))), given_search)
    except Refusal as refusal:
        print(refusal)
        sys.exit(2)
