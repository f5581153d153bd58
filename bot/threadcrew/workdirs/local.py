"""Working directories on this machine.

Under the root, each session has `files/`, which is all that its tools see of the host; `home/` and `tmp/` for its
sandbox; `outputs/`, which tools can only read; `attachments/`, if its agent has a shared `cwd`; and `git/`, which
is ours.
"""

import asyncio
import json
import os
import pickle
import re
import shutil
import socket
import sys
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from threadcrew.config.sections.agents import DATA_PACKAGES, Sandbox
from threadcrew.config.sections.tools import Repo
from threadcrew.config.settings import Agent
from threadcrew.config.skills import find_skills
from threadcrew.core.agent.tool_output import NOTES_BYTES
from threadcrew.core.errors import Refusal
from threadcrew.core.files.slots import Slots
from threadcrew.core.files.workdir import KEPT_BYTES, MAX_EXEC_SECONDS, Diff, ExecResult, FileQuery, Memo, SlotUser

from .file_access import NO_NOTES, SANDBOX_ATTACHMENTS, FileAccess, list_notes, require_within_size_limit
from .file_tree import delete_trees, list_versions, measure_tree
from .packages import Packages, describe_packages, find_installed
from .process import ResourceLimits, find_delegated_cgroup, minimal_environment, run_program
from .quota import Quota
from .reaper import KILLED
from .sandbox import SANDBOX_PATH, describe_network, describe_programs, find_sandbox_problem, is_visible_in_sandbox
from .shell import Shell

if TYPE_CHECKING:
    from .checkouts import Checkouts

COMMANDS_AT_ONCE = 4
SEARCHES_AT_ONCE = 4

SEARCH_SECONDS = 10
SEARCH_MEGABYTES = 512
_NOTE_PATH = re.compile(r"(\./|/work/)?(MEMORY|memory/[^/]+)\.md")
_SEARCH_REFUSED = 2  # the exit code of `file_search`


class LocalWorkdirs:
    """Opens and removes the working directories under one root, and shares the slots for commands among them."""

    def __init__(
        self,
        root: Path,
        repos: Mapping[str, Repo],
        *,
        private: Iterable[Path] | None = None,
        capacity: int = COMMANDS_AT_ONCE,
        packages: Path | None = None,
    ) -> None:
        """No tool sees `private` paths, wherever they lie. By default those are the root's parent and `.env`."""
        self.root = root.resolve()
        self.apply_settings(repos, [self.root.parent] if private is None else private)
        self.packages = Packages(packages or self.root.parent / "packages")
        self.slots = Slots(capacity)
        self.search_slots = Slots(SEARCHES_AT_ONCE)  # their own, so that none waits behind a long command
        self.sizes: dict[Path, int] = {}
        self.patching: list[Path] = []  # the folders in which a patch is being made
        self.cgroup = find_delegated_cgroup()

    def apply_settings(self, repos: Mapping[str, Repo], private: Iterable[Path]) -> None:
        """Take the repositories and private paths of a new config."""
        self.repos = repos
        self.private = [path.resolve() for path in (*private, self.root, Path(".env"))]

    @cached_property
    def sandbox_problem(self) -> str | None:
        """Why commands cannot be sandboxed on this machine, or None if they can."""
        return find_sandbox_problem()

    @property
    def can_sandbox(self) -> bool:
        return self.sandbox_problem is None

    @cached_property
    def _sandbox_programs(self) -> str:
        return describe_programs(SANDBOX_PATH, lambda path: is_visible_in_sandbox(path, self.private))

    def describe_sandbox(self, packages: tuple[str, ...]) -> str:
        """Tell an agent which programs and Python packages its sandbox has."""
        return f"{self._sandbox_programs} {self.packages.describe(packages)}".rstrip()

    def install_packages(self, agents: Iterable[Agent]) -> None:
        """Start to install, in the background, the packages that these agents' sandboxes have."""
        lists = [agent.sandbox.packages for agent in agents if agent.sandbox.packages and not agent.acp]
        if lists and self.can_sandbox:
            self.packages.start_installing(lists)

    @cached_property
    def host_programs(self) -> str:
        python = shutil.which("python3")
        packages = describe_packages(find_installed(Path(python) if python else None, DATA_PACKAGES))
        return f"{describe_programs(os.environ.get('PATH', os.defpath))} {packages}".rstrip()

    def open(
        self,
        name: str,
        agent: Agent,
        memo: Memo,
        *,
        sandboxed: bool,
        asker: SlotUser | None = None,
        with_notes: bool = False,
    ) -> "LocalWorkdir":
        asker = asker or SlotUser(name)
        return LocalWorkdir(
            self,
            name,
            agent.workspace,
            agent.cwd,
            agent.sandbox,
            asker,
            sandboxed=sandboxed,
            with_notes=with_notes,
            is_external=bool(agent.acp),
        )

    async def measure(self) -> dict[str, int]:
        folders = await asyncio.to_thread(lambda: [each for each in self.root.glob("*") if each.is_dir()])
        for folder in folders:
            if folder not in self.sizes:
                self.sizes.setdefault(folder, await asyncio.to_thread(measure_tree, folder))
        return {folder.name: self.sizes.get(folder, 0) for folder in folders}

    async def remove(self, name: str, memo: Memo | None = None) -> None:
        self.sizes.pop(folder := self.folder(name), None)
        if os.path.lexists(folder):
            await asyncio.to_thread(delete_trees, folder)

    async def remove_file(self, name: str, memo: Memo | None, path: str) -> None:
        """Delete a file, and any copy of it that a crash has left while a patch was being made."""
        self.sizes.pop(folder := self.folder(name), None)
        self._own_files(name).delete(path)
        # A patch that is under way tidies up by itself.
        if folder not in self.patching and (leftovers := list(folder.glob("git/*/scratch"))):
            await asyncio.to_thread(delete_trees, *leftovers)

    async def link_file(self, name: str, path: str, target: Path) -> int:
        return await asyncio.to_thread(self._own_files(name).link, path, target)

    def _own_files(self, name: str) -> FileAccess:
        folder = self.folder(name)
        return FileAccess(
            folder / "files", folder / "empty", outputs=folder / "outputs", attachments=folder / "attachments"
        )

    async def list_names(self, name: str) -> list[str]:
        return sorted(await asyncio.to_thread(lambda: [path.name for path in self.folder(name).glob("files/*")]))

    async def close(self) -> None:
        await self.packages.close()

    def folder(self, name: str) -> Path:
        if not re.fullmatch(r"\w[\w.-]*", name):
            raise ValueError(f"{name!r} cannot name a working directory")
        return self.root / name


class LocalWorkdir:
    """One session's working directory on this machine."""

    def __init__(
        self,
        workdirs: LocalWorkdirs,
        name: str,
        workspace: Path,
        cwd: Path | None,
        rules: Sandbox,
        asker: SlotUser,
        *,
        sandboxed: bool,
        with_notes: bool,
        is_external: bool = False,
    ) -> None:
        """An external agent has tools of its own, which take only real paths."""
        self._with_notes, self._is_external = with_notes, is_external
        self._workdirs, self._workspace, self._cwd = workdirs, workspace, cwd
        self._rules, self._asker, self._sandboxed = rules, asker, sandboxed
        self._name = name

    @cached_property
    def _folder(self) -> Path:
        return self._workdirs.folder(self._name)

    @cached_property
    def _quota(self) -> Quota:
        return Quota(self._folder, self._cwd, self._rules.disk_mb, self._workdirs.sizes, self._asker.make_room)

    def describe(self) -> str:
        if not self._sandboxed:
            attachments = f" In exec, write $ATTACHMENTS for {SANDBOX_ATTACHMENTS}." if self._cwd else ""
            return f"{describe_network((), open_=True)} {self._workdirs.host_programs}{attachments}"
        network = describe_network(self._rules.allow_hosts, open_=self._rules.network)
        return f"{network} {self._workdirs.describe_sandbox(self._rules.packages)}"

    def get_attachments_folder(self) -> str:
        if not self._cwd:
            return ""
        return str(self._folder / "attachments" if self._is_external else SANDBOX_ATTACHMENTS)

    async def read(self, path: str) -> bytes:
        return await asyncio.to_thread(self._files().read, path)

    async def look(self, path: str) -> bytes | list[str]:
        return await asyncio.to_thread(self._files().read_or_list, path)

    async def search(self, search: FileQuery) -> str:
        async with self._workdirs.search_slots.acquire(self._asker):
            return await run_search(self._files(), search, self._asker.member)

    async def list_versions(self) -> dict[str, str]:
        return await asyncio.to_thread(list_versions, self._folder / "files")

    async def keep(self, output: bytes) -> str:
        await self._quota.reserve(len(output))
        spool = self._shell().new_spool()
        await asyncio.to_thread(spool.add, output)
        return spool.finish()

    async def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        if replace and not self._cwd and _NOTE_PATH.fullmatch(path):
            raise Refusal(NO_NOTES)  # a persona written for OpenClaw would believe that it had remembered something
        require_within_size_limit(path, len(data))
        await self._quota.reserve(len(data))
        self._files().write(path, data, replace=replace)

    async def execute(self, command: str, timeout: float, keep: int = KEPT_BYTES) -> ExecResult:
        if self._sandboxed and (problem := self._workdirs.sandbox_problem):
            raise Refusal(f"Commands must run in a sandbox here, but {problem}")
        news = await self._workdirs.packages.wait_for(self._rules.packages) if self._sandboxed else ""
        timeout, stop = min(timeout, MAX_EXEC_SECONDS), asyncio.Event()
        async with self._workdirs.slots.acquire(self._asker), self._quota.watch(stop.set) as report:
            result = await self._shell().run_command(command, timeout, keep, stop, network=self._rules.network)
        return ExecResult(KILLED, f"{result.output}\n[{report.text}]") if report.text else replace(result, news=news)

    async def checkout(
        self, repo: str, ref: str | None, start: Diff | None = None, repos: Mapping[str, Repo] | None = None
    ) -> str:
        from . import git_remote

        remote = await git_remote.resolve_remote(repo, self._workdirs.repos if repos is None else repos)
        async with self._workdirs.slots.acquire(self._asker):
            return await self._checkouts().add(remote, ref, start)

    async def patches(self) -> dict[str, Diff]:
        if not os.access(f"{self._workdirs.root}/{self._name}/git", os.F_OK):  # every run asks, and few have one
            return {}
        self._workdirs.patching.append(self._folder)
        try:
            return await self._checkouts().patches()
        finally:
            self._workdirs.patching.remove(self._folder)
            self._quota.invalidate()

    async def wait_for_floor(self) -> None:
        await self._quota.wait_for_floor()

    def root(self) -> Path:
        """Return the folder that the session works in, creating it if need be."""
        root = self._cwd or self._folder / "files"
        try:
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Refusal(f"The working directory cannot be created: {error.strerror}.") from None
        return root.resolve()

    def _files(self) -> FileAccess:
        workspace = self._safe_workspace()
        private = [*self._workdirs.private, *(() if self._with_notes else list_notes(workspace))]
        attachments = self._folder / "attachments" if self._cwd else None
        return FileAccess(self.root(), workspace, private, self._linked_skills, self._folder / "outputs", attachments)

    def _linked_skills(self) -> Mapping[Path, Path]:
        return find_skills(self._safe_workspace(), self._cwd).linked

    def _safe_workspace(self) -> Path:
        """Return the real workspace, or an empty folder in its place.

        One that lies inside the agent's `cwd` may have been replaced there by a link to anywhere.
        """
        real = self._workspace.resolve()
        if self._cwd and self._workspace.is_relative_to(self._cwd) and not real.is_relative_to(self._cwd.resolve()):
            return self._folder / "empty"
        return real

    def _shell(self) -> Shell:
        limits = ResourceLimits(self._rules.memory_mb, self._rules.disk_mb, self._workdirs.cgroup)
        hosts = self._rules.allow_hosts
        packages = partial(self._workdirs.packages.get_additions, self._rules.packages)
        return Shell(self._folder, self._files(), limits, hosts, self._sandboxed, self._workdirs.can_sandbox, packages)

    def _checkouts(self) -> "Checkouts":
        from .checkouts import Checkouts

        shell = self._shell()
        return Checkouts(shell.files, self._folder / "git", self._quota, shell.run_script, shell.run_setup)


@asynccontextmanager
async def _serve_documents(files: FileAccess, member: str) -> AsyncIterator[int]:
    """Yield a socket on which a search can ask for documents, so that it shares the cache and parsers of `read`."""
    from threadcrew.documents import reader

    async def serve() -> None:
        with suppress(ConnectionError):
            while line := await requests.readline():
                path, answer = json.loads(line), object()
                try:
                    answer = await reader.read_document(path, await asyncio.to_thread(files.read, path), member)
                except Refusal as why:
                    answer = str(why)
                answers.write(await asyncio.to_thread(pickle.dumps, answer))

    ours, theirs = socket.socketpair()
    with ours, theirs:
        requests, answers = await asyncio.open_connection(sock=ours)
        serving = asyncio.create_task(serve())
        try:
            yield theirs.fileno()
        finally:
            answers.transport.abort()
            serving.cancel()
            await asyncio.wait([serving])


async def run_search(files: FileAccess, wanted: FileQuery, member: str = "") -> str:
    """Run `file_search` as a process with bounded time and memory, and return its page of results."""
    files = replace(files, linked=partial(dict, await asyncio.to_thread(files.linked)))  # so that it can be pickled
    argv = [sys.executable, "-P", "-m", f"{__package__}.file_search", pickle.dumps((files, wanted)).hex()]
    path = os.pathsep.join(str(Path(folder).absolute()) for folder in sys.path if folder)
    env = minimal_environment() | {"PYTHONPATH": path, "PYTHONUTF8": "1", "PYTHONWARNINGS": "ignore"}
    limits = ResourceLimits(SEARCH_MEGABYTES)
    async with _serve_documents(files, member) as channel:
        argv, keep = [*argv, str(channel)], wanted.size + NOTES_BYTES
        result = await run_program(argv, env=env, timeout=SEARCH_SECONDS, keep=keep, limits=limits, pass_fds=[channel])
    if result.exit_code == 0:
        return result.output.rstrip("\n")
    if result.exit_code == _SEARCH_REFUSED:
        raise Refusal(result.output.strip())
    advice = "Use a simpler pattern, or a narrower path."
    if result.exit_code is not None:
        raise Refusal(f"The search was too much for this machine. {advice}")
    if not result.output:
        raise Refusal(f"The search was stopped after {SEARCH_SECONDS} s, with no match so far. {advice}")
    return f"{result.output}[Stopped after {SEARCH_SECONDS} s, so there may be more. {advice}]"
