"""A session's checkouts, and the patches that come out of them.

Each has two git directories. The agent gets a copy as `.git`, to do with as it likes; we never read that one again.
Ours stays out of its reach, so its hooks, config and filters never run when we look for its changes.
"""

import asyncio
import itertools
import json
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES, CheckoutBase, Diff, ExecResult
from threadcrew.core.formatting import truncate

from .file_access import WORKSPACE, FileAccess
from .file_tree import delete_trees
from .git_remote import ISOLATED_GIT_ENV, GitRemote, Revision
from .quota import Quota

_EXCLUDED_PATTERNS = ("__pycache__/", "*.egg-info/", ".pytest_cache/", ".venv/", "/venv/", ".tox/", "node_modules/")
_LISTING_CHARACTERS = 2000
_GUIDE_BYTES = 8000
_HISTORY_SECONDS, _HISTORY_MEGABYTES = 60, 500
_HISTORY_SHARE = 4  # of the free space: the history is stored twice, and the work needs room too
_SHALLOW = (
    "The whole history could not be fetched within the limits, so this is a shallow clone. "
    "git log and git blame credit all older work to its oldest commit."
)
_GIT_CONFIG = "[core]\nbare = false\n[user]\nname = threadcrew\nemail = threadcrew@localhost\n"

# Scripts start in the working directory, with the checkout's folder as $1 and our git directory as $2.
_ENTER = f"""
export {" ".join(f"{name}={value}" for name, value in ISOLATED_GIT_ENV.items())} HOME={os.devnull}
test ! -L "$1" && cd "./$1" && export GIT_DIR="$2" GIT_WORK_TREE="$PWD" || exit
"""
_UNPACK = """git read-tree --reset -u HEAD && cp -R "$2" .git && git log -1 --format='%h %<(100,trunc)%s'"""
# Git runs `git status` in each nested repository that the index names, under that repository's own config.
_STAGE = """
git ls-files --stage | sed -n 's/^160000 /0 /p' | git update-index --index-info || exit
git add --all --ignore-errors || test $? = 1 || exit
"""
# Git takes a folder with its own `.git` for a plain one once the index names a file in it. Staging then drops that
# made-up file. Submodules, and what the set-up cloned, are in the index here, and so stay out.
_INCLUDE_NESTED = r"""
git ls-tree -r HEAD | sed -n '/^160000 /p' | git update-index --index-info || exit
empty=$(git hash-object --stdin < /dev/null) || exit
for depth in 1 2 3 4 5; do
    nested=$(git ls-files --others --exclude-standard | sed -n 's|/\("*\)$|/.threadcrew\1|p')
    test -n "$nested" || break
    printf '%s\n' "$nested" | while IFS= read -r path; do printf '100644 %s\t%s\n' "$empty" "$path"; done |
        git update-index --index-info || exit
done
"""
_RECORD_BASE = _STAGE + _INCLUDE_NESTED + _STAGE + """git write-tree > "$2/base" """
_APPLY = """git apply --whitespace=nowarn "$2/start" && git apply --stat "$2/start" | tail -n 30 && rm "$2/start" """
# A file that the set-up changed, and the agent put back as the commit has it, is no change: the patch would not apply.
_SKIP_RESTORED = r"""
{ git diff-tree -r HEAD "$(cat "$2/base")" --; git diff-index --cached -R "$(cat "$2/base")"; } | LC_ALL=C sort |
    uniq -d | sed 's/^:[0-7]* \([0-7]*\) [0-9a-f]* \([0-9a-f]*\) [A-Z]/\1 \2/' | git update-index --index-info || exit
"""
# Changes are staged in a folder that is then deleted, so that a file that is erased later leaves no copy with us.
_DIFF = f"""
export GIT_INDEX_FILE="$2/scratch/index" GIT_OBJECT_DIRECTORY="$2/scratch/objects"
rm -rf "$2/scratch" && mkdir -p "$GIT_OBJECT_DIRECTORY/info" && cp -p "$2/index" "$GIT_INDEX_FILE" || exit
echo ../../objects > "$GIT_OBJECT_DIRECTORY/info/alternates" || exit
{_INCLUDE_NESTED}{_STAGE}{_SKIP_RESTORED}
git diff-index --cached --patch --binary -M --ignore-submodules "$(cat "$2/base")" > "$2/scratch/patch"
"""

_UNFINISHED = "+"  # before a folder's name, a file beside our git directories that says its checkout has not ended
_under_way: set[Path] = set()  # those files, where this process is at work. A crash has left any other


@dataclass(frozen=True, slots=True)
class Checkouts:
    """The repositories in one session's working directory."""

    files: FileAccess
    git_dirs: Path
    quota: Quota
    run_script: Callable[[str, str, Path], Awaitable[ExecResult]]  # given the script, the folder and our git directory
    run_setup: Callable[[str, str], Awaitable[str]]  # given the command and the folder, says what the model should know

    async def add(self, remote: GitRemote, ref: str | None, start: Diff | None = None) -> str:
        """Check out a revision in a new folder, run its set-up and apply `start`. Returns a report for the model."""
        revision = await remote.resolve_revision(ref)
        source = f"{remote.name} {revision.commit}{f' {start.continues}' if start else ''}"
        for git_dir in self._complete_git_dirs():
            if (git_dir / "source").read_text() == source:
                return f"That commit is already in {git_dir.name}/, with any changes made since."
        await self._delete_unfinished(remote)
        folder = self._create_folder(remote.name)
        git_dir = self.git_dirs / folder
        _under_way.add(mark := self.git_dirs / f"{_UNFINISHED}{folder}")
        try:
            self.git_dirs.mkdir(parents=True, exist_ok=True)
            mark.write_text(remote.key)
            await asyncio.to_thread(delete_trees, git_dir)
            async with self.quota.enforce():
                await remote.fetch(revision, git_dir)
                is_whole = not (git_dir / "shallow").exists() or await self._fetch_history(remote, revision, git_dir)
                with (git_dir / "config").open("a") as config:
                    config.write(_GIT_CONFIG)
                (git_dir / "info").mkdir(exist_ok=True)
                (git_dir / "info/exclude").write_text("\n".join(_EXCLUDED_PATTERNS) + "\n")
                commit = await self._run_git_script(_UNPACK, git_dir)
                note = await self.run_setup(remote.repo.setup, folder) if remote.repo.setup else "No set-up ran."
                await self._run_git_script(
                    _RECORD_BASE, git_dir
                )  # after the set-up, whose files are not the agent's changes
                if start:
                    await asyncio.to_thread((git_dir / "start").write_bytes, start.data)
                    note += f"\nThe run's patch is applied, uncommitted:\n{await self._run_git_script(_APPLY, git_dir)}"
            _record_origin(git_dir, remote, revision, start)
            (git_dir / "source").write_text(source)
        except BaseException:
            with suppress(Refusal):  # the first failure is the one to report
                await asyncio.to_thread(delete_trees, git_dir, self.files.root / folder)
            self.quota.invalidate()
            raise
        finally:
            _under_way.discard(mark)
            mark.unlink(missing_ok=True)
        lines = [f"Checked out {remote.name} in {folder}/ at {commit}", note]
        if not is_whole:
            lines.append(_SHALLOW)
        if start:
            lines.append(f"Any file that you add or change joins that patch, so keep scratch files outside {folder}/.")
        if (branch := revision.default_branch) and revision.ref != f"refs/heads/{branch}" and not start:
            lines.append(f"To see its own changes, run there: git diff origin/{branch}...HEAD")
        return "\n".join([*lines, *await asyncio.to_thread(self._describe_contents, folder)])

    async def _delete_unfinished(self, remote: GitRemote) -> None:
        """Delete what a crash has left of a checkout of this repository."""
        for mark in self._list_abandoned_marks():
            if mark.read_text() == remote.key:
                mark.unlink()
                folder = mark.name.removeprefix(_UNFINISHED)
                ours = self.git_dirs / folder, self.git_dirs / f".{folder}"
                await asyncio.to_thread(delete_trees, self.files.root / folder, *ours)
                self.quota.invalidate()
                return

    def _list_abandoned_marks(self) -> list[Path]:
        return [mark for mark in self.git_dirs.glob(f"{_UNFINISHED}*") if mark not in _under_way]

    async def _fetch_history(self, remote: GitRemote, revision: Revision, git_dir: Path) -> bool:
        """Replace a shallow repository with a whole one, if that fits the limits. Returns whether it did."""
        megabytes = int(min(await self.quota.measure_free_megabytes() / _HISTORY_SHARE, _HISTORY_MEGABYTES))
        if megabytes < 1:
            return False
        whole = git_dir.with_name(f".{git_dir.name}")  # apart, so that a fetch that is cut off spoils nothing
        try:
            await asyncio.to_thread(delete_trees, whole)
            whole.mkdir()
            async with asyncio.timeout(_HISTORY_SECONDS), Quota(whole, None, megabytes, {}).enforce():
                await remote.fetch(revision, whole, whole=True)
        except (Refusal, TimeoutError):
            return False
        else:
            await asyncio.to_thread(delete_trees, git_dir)
            whole.rename(git_dir)
            return not (git_dir / "shallow").exists()  # the server's own copy may be shallow
        finally:
            await asyncio.to_thread(delete_trees, whole)

    async def patches(self) -> dict[str, Diff]:
        """Return each checkout's patch by file name, or a note on why none could be made."""
        for mark in self._list_abandoned_marks():
            mark.unlink()  # a run has gone on without checking out again, so the folder may hold its work
        patches = {}
        for git_dir in self._complete_git_dirs():
            try:
                await self._run_git_script(_DIFF, git_dir)
                if (git_dir / "scratch/patch").stat().st_size > MAX_FILE_BYTES:
                    raise Refusal(f"The changes are over the limit of {MAX_FILE_BYTES // 2**20} MiB.")
                patch = (git_dir / "scratch/patch").read_bytes()
                patches[f"{git_dir.name}.patch"] = _diff_with_origin(git_dir, patch) if patch else Diff(b"")
            except Refusal as refusal:
                patches[f"{git_dir.name}.no-patch.txt"] = Diff(f"No patch could be made. {refusal}\n".encode())
            finally:
                with suppress(Refusal):  # the next diff tries again
                    await asyncio.to_thread(delete_trees, git_dir / "scratch")
        return patches

    def _describe_contents(self, folder: str) -> list[str]:
        lines = []
        with suppress(Refusal):  # an AGENTS.md may be a link to anywhere
            names = [str(name) for name in self.files.read_or_list(folder) if name != ".git/"]
            lines.append(f"Top level: {truncate(', '.join(names), _LISTING_CHARACTERS) or 'nothing'}")
            for name in [name for name in names if name.lower() == "agents.md"][:1]:
                guide = self.files.read(f"{folder}/{name}")
                lines += [f"Its {name}:", guide[:_GUIDE_BYTES].decode("utf-8-sig", "ignore").replace("\r\n", "\n")]
                if len(guide) > _GUIDE_BYTES:
                    lines.append(f"[Cut. Read {folder}/{name} for the rest.]")
        return lines

    def _complete_git_dirs(self) -> list[Path]:
        git_dirs = sorted(source.parent for source in self.git_dirs.glob("*/source"))
        return [git_dir for git_dir in git_dirs if os.path.lexists(self.files.root / git_dir.name)]

    def _create_folder(self, name: str) -> str:
        """Create an empty folder under a free name: what is there already may be someone's work."""
        stem = re.sub(r"[^\w.-]+", "-", name)[:60].strip(".-") or "repo"
        for folder in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
            if folder != WORKSPACE and not os.path.lexists(self.files.root / folder):
                break
        (self.files.root / folder).mkdir()
        return folder

    async def _run_git_script(self, script: str, git_dir: Path) -> str:
        result = await self.run_script(_ENTER + script, git_dir.name, git_dir)
        if result.exit_code != 0:
            reason = "it took too long" if result.exit_code is None else result.output.strip()[-500:]
            raise Refusal(f"git failed in {git_dir.name}/: {reason or 'it is no longer a directory'}")
        return result.output.strip()


def _record_origin(git_dir: Path, remote: GitRemote, revision: Revision, start: Diff | None) -> None:
    commit = (git_dir / "HEAD").read_text().strip()
    base = start.base if start and start.base else CheckoutBase(remote.key, commit, revision.branch)
    (git_dir / "origin.json").write_text(json.dumps([asdict(base), start.continues if start else 0]))


def _diff_with_origin(git_dir: Path, patch: bytes) -> Diff:
    try:
        base, continues = json.loads((git_dir / "origin.json").read_text())
    except FileNotFoundError:  # an earlier release checked it out
        return Diff(patch)
    return Diff(patch, CheckoutBase(**base), continues)
