"""A bare repository of the bot's own, in which a patch becomes a commit. No file of the patch is ever checked out."""

import asyncio
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from threadcrew.core.errors import Refusal
from threadcrew.core.files.forge import ContainsSecret, ForgeUnavailable, contains_secret
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.core.formatting import inline_code
from threadcrew.workdirs.git_remote import FETCH_DEPTH, GIT_SECONDS, GitRemote
from threadcrew.workdirs.process import ResourceLimits, run_program

_IDENTITY = ("-c", "user.name=threadcrew", "-c", "user.email=threadcrew@localhost")
_LIMITS = ResourceLimits(memory=2048)  # a small binary patch can unpack to any size
_MOST_READ_BYTES = 10 * MAX_FILE_BYTES
_FOR_GOOD = re.compile(r"could not read Username|Authentication failed|error: (30\d|40[1-4])|not found|remote rejected")
_LOST_A_RACE = re.compile(r"cannot lock ref|failed to update ref|reference already exists|incorrect old value")


@dataclass(frozen=True, slots=True)
class Clone:
    origin: GitRemote
    folder: Path

    async def start(self) -> tuple[str | None, dict[str, str]]:
        """The remote's default branch, and the head of each of its branches."""
        await self._git("init", "--quiet", "--bare", "--template=")
        listed = await self._remote("ls-remote", "--symref", "--", self.origin.repo.url, "HEAD", "refs/heads/*")
        default = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listed, re.M)
        heads = {name: head for head, name in re.findall(r"^([0-9a-f]{40})\trefs/heads/(\S+)$", listed, re.M)}
        return default[1] if default else None, heads

    async def history(self, branch: str, *, down_to: str) -> list[str]:
        """Newest first. All of it is fetched only if its latest commits do not reach `down_to`."""
        fetch = ("fetch", "--quiet", "--no-tags", "--no-auto-gc", "--no-recurse-submodules")
        for depth in (FETCH_DEPTH, 2**31 - 1):
            await self._remote(*fetch, f"--depth={depth}", "--", self.origin.repo.url, f"+refs/heads/{branch}:refs/tip")
            commits = (await self._git("rev-list", "--topo-order", "--max-count=100000", "refs/tip")).split()
            if down_to in commits:
                break
        return commits

    async def tree(self, start: str, patch: bytes) -> str:
        await self._git("read-tree", start)
        await asyncio.to_thread((self.folder / "patch").write_bytes, patch)
        await self._git("apply", "--cached", "--whitespace=nowarn", str(self.folder / "patch"))
        return await self._git("write-tree")

    async def difference(self, old: str, new: str) -> bytes:
        return await self._diff(old, new, "--binary", "-M")

    async def refuse_secrets(self, old: str, new: str, secrets: Collection[str]) -> None:
        """Reads binary files as text too, since a patch shows them compressed."""
        diff = await self._diff(old, new, "--text", "--unified=0", "--no-renames")

        def finds_one() -> bool:
            added = re.findall(rb"^(?:\+|diff --git )([^\n]*)", diff.replace(b"\r\n", b"\n"), re.M)
            return contains_secret(b"\n".join(added), secrets)  # without their marks, since a key may take many lines

        if await asyncio.to_thread(finds_one):
            raise ContainsSecret("The change")

    async def commit(self, tree: str, parent: str, message: str, at: float) -> str:
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"@{int(at)} +0000")
        return await self._git(*_IDENTITY, "commit-tree", "-p", parent, "-m", message, tree, env=dates)

    async def push(self, commit: str, branch: str) -> None:
        await self._remote("push", "--quiet", "--", self.origin.repo.url, f"{commit}:refs/heads/{branch}")

    async def _diff(self, old: str, new: str, *options: str) -> bytes:
        output = self.folder / "diff"
        await self._git("diff-tree", "--patch", *options, f"--output={output}", old, new)
        if output.stat().st_size > _MOST_READ_BYTES:
            raise Refusal(f"The changed files are over the limit of {_MOST_READ_BYTES // 2**20} MiB.")
        return await asyncio.to_thread(output.read_bytes)

    async def _remote(self, *arguments: str) -> str:
        try:
            return await self._git(*arguments)
        except Refusal as why:
            if "could not read Username" in str(why):
                raise Refusal("The repository does not exist, or `publish.token` is not valid for it.") from None
            if _FOR_GOOD.search(str(why)) and not _LOST_A_RACE.search(str(why)):
                raise
            raise ForgeUnavailable(str(why)) from None

    async def _git(self, *arguments: str, env: Mapping[str, str] | None = None) -> str:
        argv, env = ["git", f"--git-dir={self.folder}", *arguments], {**self.origin.env, **(env or {})}
        result = await run_program(argv, env=env, timeout=GIT_SECONDS, keep=MAX_FILE_BYTES, limits=_LIMITS)
        if result.exit_code != 0:
            raise Refusal(f"git failed: {inline_code(self.origin.describe_failure(result), 500)}")
        return result.output.strip()
