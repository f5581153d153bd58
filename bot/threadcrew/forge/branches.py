"""The bot's branches on a repository's forge."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from yarl import URL

from threadcrew.config.sections.tools import BRANCH_PREFIX, Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.forge import PullRequest
from threadcrew.core.files.workdir import CheckoutBase
from threadcrew.core.formatting import inline_code
from threadcrew.workdirs import git_remote
from threadcrew.workdirs.file_tree import delete_trees

from .api import Pulls
from .clone import Clone


class Forges:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def branch(self, repo: Repo, base: CheckoutBase, name: str) -> AsyncIterator["RemoteBranch"]:
        """One at a time for each repository, in a folder from which the next clears what a crash has left."""
        assert repo.publish
        url = URL(repo.url).with_user(None)
        source = await git_remote.resolve_remote(base.repo, {base.repo: Repo(url=str(url), token=repo.publish.token)})
        folder = self._scratch / hashlib.sha256(str(url).encode()).hexdigest()[:16]
        async with self._locks[folder.name]:
            try:
                await asyncio.to_thread(delete_trees, folder)
                folder.mkdir(mode=0o700, parents=True)
                clone = Clone(source, folder)
                yield RemoteBranch(clone, Pulls(url, repo.publish), base, name, *await clone.start())
            except OSError as error:
                raise Refusal(f"The bot could not use its disk: {error.strerror}.") from None
            finally:
                with suppress(Refusal):
                    await asyncio.to_thread(delete_trees, folder)


class RemoteBranch:
    def __init__(
        self, clone: Clone, pulls: Pulls, base: CheckoutBase, name: str, default: str | None, heads: dict[str, str]
    ) -> None:
        if not name.startswith(BRANCH_PREFIX) or name == default:
            raise Refusal(f"The bot does not push to {inline_code(name)}.")
        self._clone, self._pulls, self._base, self._name = clone, pulls, base.commit, name
        self._target = (base.branch if base.branch != name else "") or default or "main"
        self._heads, self._parent = heads, base.commit

    async def pull_request(self, number: int | None) -> PullRequest | None:
        return await self._pulls.find(self._name, self._target, number)

    async def fetch(self) -> Collection[str]:
        exists = self._name in self._heads
        source = self._name if exists else self._target
        history = await self._clone.history(source, down_to=self._base) if source in self._heads else []
        if self._base not in history:  # then commits that nobody approved would go with the patch
            raise Refusal(
                f"Its base commit is not on the branch {inline_code(source)}. Make the change on that branch."
            )
        self._parent = history[0] if exists else self._base
        return history if exists else ()

    async def commit(self, patch: bytes, earlier: bytes, message: str, at: float, secrets: Collection[str]) -> str:
        clone, parent = self._clone, self._parent
        try:
            before = await clone.tree(self._base, earlier) if earlier else self._base
            shown = await clone.tree(self._base, patch)
        except Refusal as why:
            raise Refusal(
                f"The patch does not apply to its base commit, as when `setup` alters a file. {why}"
            ) from None
        if not (step := await clone.difference(before, shown)):
            return parent
        try:
            tree = shown if before == parent else await clone.tree(parent, step)
        except Refusal as why:
            way_on = f"Have the change made on a checkout of {inline_code(self._name)}."
            raise Refusal(f"It conflicts with commits that someone else has pushed. {way_on} {why}") from None
        await clone.refuse_secrets(parent, tree, secrets)
        return await clone.commit(tree, parent, message, at)

    async def push(self, commit: str) -> None:
        if commit != self._heads.get(self._name):
            await self._clone.push(commit, self._name)

    async def open_draft(self, title: str, body: str) -> PullRequest:
        return await self._pulls.open_draft(self._name, self._target, title, body)
