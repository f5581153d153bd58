"""Turns a patch into a commit and pushes it, from a bare repository. No file of the patch is ever checked out."""

import asyncio
import hashlib
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from threadcrew.config.sections.tools import BRANCH_PREFIX, Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.core.formatting import inline_code
from threadcrew.core.i18n import _, localize
from threadcrew.store.patches import Patch
from threadcrew.workdirs.file_tree import delete_trees
from threadcrew.workdirs.git_remote import FETCH_DEPTH, GIT_SECONDS, GitRemote, resolve_remote
from threadcrew.workdirs.process import ResourceLimits, run_program

from .content import require_no_secrets
from .forge import ForgeUnavailable

_IDENTITY = ("-c", "user.name=threadcrew", "-c", "user.email=threadcrew@localhost")
_FOLDER = Path("work", ".publishing")  # in the home
_LIMITS = ResourceLimits(memory=2048)  # a small binary patch can unpack to any size
_MAX_DIFF_BYTES = 10 * MAX_FILE_BYTES
_FATAL = re.compile(r"could not read Username|Authentication failed|error: (30\d|40[1-4])|not found|remote rejected")
_LOST_RACE = re.compile(r"cannot lock ref|failed to update ref|reference already exists|incorrect old value")


class Clones:
    """Hands out temporary clones, one at a time for each repository."""

    def __init__(self) -> None:
        self._locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def delete_leftovers(self, home: Path) -> None:
        """Delete the clones that a crash has left. They hold members' patches, and no erasure looks there."""
        for folder in await asyncio.to_thread(list, (home / _FOLDER).glob("*")):
            async with self._locks[folder]:
                with suppress(Refusal):
                    await asyncio.to_thread(delete_trees, folder)

    @asynccontextmanager
    async def open_branch(self, home: Path, repo: Repo, patch: Patch) -> AsyncIterator["Branch"]:
        """Yield the patch's branch in a fresh clone of `repo`."""
        remote = await resolve_remote(patch.repo, {patch.repo: repo})
        folder = home / _FOLDER / hashlib.sha256(repo.url.encode()).hexdigest()[:16]
        async with self._locks[folder]:
            try:
                await asyncio.to_thread(delete_trees, folder)
                folder.mkdir(mode=0o700, parents=True)
                clone = _BareClone(remote, folder)
                await clone.init()
                yield Branch(clone, patch, *await clone.list_branches())
            except OSError as error:
                raise Refusal(_("The bot could not use its disk: {strerror}.", strerror=error.strerror)) from None
            finally:
                with suppress(Refusal):
                    await asyncio.to_thread(delete_trees, folder)


class Branch:
    """One of the bot's branches, which need not exist yet. `target` is the one that it is to be merged into."""

    def __init__(self, clone: "_BareClone", patch: Patch, default: str | None, heads: dict[str, str]) -> None:
        if not patch.branch.startswith(BRANCH_PREFIX) or patch.branch == default:
            raise Refusal(_("The bot does not push to {branch}.", branch=inline_code(patch.branch)))
        self.name = patch.branch
        self.target = (patch.onto if patch.onto != self.name else "") or default or "main"
        self._clone, self._heads = clone, heads
        self._base = self._parent = patch.base

    async def fetch(self) -> Collection[str]:
        """Fetch the branch and return its latest commits. If it does not exist, fetch its target and return none."""
        exists = self.name in self._heads
        source = self.name if exists else self.target
        history = await self._clone.fetch_history(source, down_to=self._base) if source in self._heads else []
        if self._base not in history:  # then commits that nobody approved would go with the patch
            raise Refusal(
                _(
                    "Its base commit is not on the branch {source}. Make the change on that branch.",
                    source=inline_code(source),
                )
            )
        self._parent = history[0] if exists else self._base
        return history if exists else ()

    async def commit(self, patch: bytes, earlier: bytes, message: str, at: float, secrets: Collection[str]) -> str:
        """Commit `patch` in place of `earlier`, and return the new head. The same arguments make the same commit."""
        clone, parent = self._clone, self._parent
        try:
            before = await clone.apply_patch(self._base, earlier) if earlier else self._base
            after = await clone.apply_patch(self._base, patch)
        except Refusal as why:
            raise Refusal(
                _("The patch does not apply to its base commit, as when `setup` alters a file. {why}", why=why)
            ) from None
        if not (step := await clone.diff_trees(before, after, "--binary", "-M")):
            return parent
        try:
            tree = after if before == parent else await clone.apply_patch(parent, step)
        except Refusal as why:
            advice = _("Have the change made on a checkout of {name}.", name=inline_code(self.name))
            raise Refusal(
                _("It conflicts with commits that someone else has pushed. {advice} {why}", advice=advice, why=why)
            ) from None
        # Binary files are read as text too, since a patch shows them compressed.
        diff = await clone.diff_trees(parent, tree, "--text", "--unified=0", "--no-renames")
        await asyncio.to_thread(
            lambda: require_no_secrets(
                _extract_additions(diff), secrets, _("The change holds one of the bot's secrets.")
            )
        )
        return await clone.commit_tree(tree, parent, message, at)

    async def push(self, commit: str) -> None:
        """Push the commit, without force."""
        if commit != self._heads.get(self.name):
            await self._clone.push(commit, self.name)


def _extract_additions(diff: bytes) -> bytes:
    """Return a diff's file names and added lines. Their `+` is left off, since a key may take many lines."""
    return b"\n".join(re.findall(rb"^(?:\+|diff --git )([^\n]*)", diff.replace(b"\r\n", b"\n"), re.M))


@dataclass(frozen=True, slots=True)
class _BareClone:
    """Runs git's commands in a bare repository. Every failure is a `Refusal` that holds no token."""

    remote: GitRemote
    folder: Path

    async def init(self) -> None:
        await self._run("init", "--quiet", "--bare", "--template=")

    async def list_branches(self) -> tuple[str | None, dict[str, str]]:
        """Return the remote's default branch, and the head of each of its branches."""
        listed = await self._run_online("ls-remote", "--symref", "--", self.remote.repo.url, "HEAD", "refs/heads/*")
        default = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listed, re.M)
        heads = {name: head for head, name in re.findall(r"^([0-9a-f]{40})\trefs/heads/(\S+)$", listed, re.M)}
        return default[1] if default else None, heads

    async def fetch_history(self, branch: str, *, down_to: str) -> list[str]:
        """Fetch a branch and list its commits, newest first. All are fetched only if the latest lack `down_to`."""
        fetch = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-recurse-submodules")
        refspec = f"+refs/heads/{branch}:refs/tip"
        for depth in (FETCH_DEPTH, 2**31 - 1):
            await self._run_online(*fetch, f"--depth={depth}", "--", self.remote.repo.url, refspec)
            commits = (await self._run("rev-list", "--topo-order", "--max-count=100000", "refs/tip")).split()
            if down_to in commits:
                break
        return commits

    async def apply_patch(self, start: str, patch: bytes) -> str:
        """Apply a patch to a commit or a tree, and return the new tree."""
        await self._run("read-tree", start)
        await asyncio.to_thread((self.folder / "patch").write_bytes, patch)
        await self._run("apply", "--cached", "--whitespace=nowarn", str(self.folder / "patch"))
        return await self._run("write-tree")

    async def diff_trees(self, old: str, new: str, *options: str) -> bytes:
        output = self.folder / "diff"
        await self._run("diff-tree", "--patch", *options, f"--output={output}", old, new)
        if output.stat().st_size > _MAX_DIFF_BYTES:
            raise Refusal(
                _(
                    "The changed files are over the limit of {max_diff_bytes} MiB.",
                    max_diff_bytes=_MAX_DIFF_BYTES // 2**20,
                )
            )
        return await asyncio.to_thread(output.read_bytes)

    async def commit_tree(self, tree: str, parent: str, message: str, at: float) -> str:
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{int(at)} +0000")
        return await self._run(*_IDENTITY, "commit-tree", "-p", parent, "-m", message, tree, env=dates)

    async def push(self, commit: str, branch: str) -> None:
        await self._run_online("push", "--quiet", "--", self.remote.repo.url, f"{commit}:refs/heads/{branch}")

    async def _run_online(self, *arguments: str) -> str:
        """Run a command that talks to the forge, and raise `ForgeUnavailable` for a failure that may pass."""
        try:
            return await self._run(*arguments)
        except Refusal as why:
            if "could not read Username" in str(why):
                raise Refusal(_("The repository does not exist, or `publish.token` is not valid for it.")) from None
            if _FATAL.search(str(why)) and not _LOST_RACE.search(str(why)):
                raise
            raise ForgeUnavailable(localize(why)) from None

    async def _run(self, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        argv, env = ["git", f"--git-dir={self.folder}", *arguments], {**self.remote.env, **(env or {})}
        result = await run_program(argv, env=env, timeout=GIT_SECONDS, keep=MAX_FILE_BYTES, limits=_LIMITS)
        if result.exit_code != 0:
            raise Refusal(_("git failed: {failure}", failure=inline_code(self.remote.describe_failure(result), 500)))
        return result.output.strip()
