"""Working directories on `threadcrew worker` processes. A session stays with the worker that took its first call."""

import asyncio
import contextlib
import hmac
import importlib
import importlib.util
import json
import logging
import secrets
import time
import uuid
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from threadcrew.config.sections.services import Temporal
from threadcrew.config.sections.tools import Repo
from threadcrew.config.settings import Agent
from threadcrew.core.errors import Refusal, Suspended
from threadcrew.core.files.workdir import (
    KEPT_BYTES,
    CheckoutBase,
    Diff,
    ExecResult,
    FileQuery,
    Memo,
    SlotUser,
    Workdirs,
)
from threadcrew.core.policy.access import find_repo_name

from .. import git_remote
from ..file_access import SANDBOX_ATTACHMENTS, WORKSPACE, list_notes, require_within_size_limit
from ..packages import describe_packages, get_package_name
from ..sandbox import describe_network
from .protocol import MISSING_EXTRA, PIECE_BYTES, WorkerCall, WorkerReply, decode_piece, encode_piece
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .temporal import Dispatcher

log = logging.getLogger(__name__)

MAX_ARGUMENT = 2**17  # Linux takes no longer command
POLL_SECONDS = 1  # how often a call that may be waiting for a slot asks whether it is
AWAY_SECONDS = 10  # a worker that is away costs one wait in this time, however many directories it holds

# Names in a session's memo.
WORKER = "worker"
_ALL_WORKERS = "workers"  # a lost worker may come back, with files that must still be deleted
_SENT_WORKSPACE = "workspace"
_HAS_CHECKOUTS = "checkouts"
_REPORTED_PROGRAMS = "programs"


class RemoteWorkdirs:
    """Opens and removes working directories on workers."""

    can_sandbox = True  # a worker refuses to start without bubblewrap
    sandbox_problem = None

    def __init__(
        self,
        temporal: Temporal,
        repos: Mapping[str, Repo],
        *,
        private: Iterable[Path] = (),
        local: Workdirs | None = None,
    ) -> None:
        """Paths in `private` are never sent to a worker, even if they lie in a workspace.

        `local` has the directories from before there were workers, which must still be erased.
        """
        self.config, self._local = temporal, local
        self.apply_settings(repos, private)
        self.problem = None if importlib.util.find_spec("temporalio") else MISSING_EXTRA
        if self.problem:
            log.error(self.problem)
        self._dispatcher: Dispatcher | None = None
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._away_until: dict[str, float] = {}
        self._salt = secrets.token_bytes()  # no id of a member may enter Temporal's history

    def apply_settings(self, repos: Mapping[str, Repo], private: Iterable[Path]) -> None:
        """Take the repositories and private paths of a new config."""
        self.repos = repos
        self.private = {path.resolve() for path in (*private, Path(".env"))}

    def open(
        self,
        name: str,
        agent: Agent,
        memo: Memo,
        *,
        sandboxed: bool,
        asker: SlotUser | None = None,
        with_notes: bool = False,
    ) -> "RemoteWorkdir":
        # A worker sandboxes every command. Those that would have run outside a sandbox keep their network.
        network, rules = agent.sandbox.network or not sandboxed, agent.sandbox.model_dump(exclude={"mode", "network"})
        asker = asker or SlotUser(name)
        member = hmac.digest(self._salt, asker.member.encode(), "sha256")[:8].hex()
        template = WorkerCall(name, "", cwd=str(agent.cwd or "") or None, network=network, rules=rules, member=member)
        lock = self._locks.setdefault(name, asyncio.Lock())
        return RemoteWorkdir(self, template, agent.workspace, memo, asker, lock, with_notes=with_notes)

    async def measure(self) -> dict[str, int]:
        return {}  # all are on the workers' disks

    async def remove(self, name: str, memo: Memo) -> None:
        if self._local:
            await self._local.remove(name, memo)
        await self._remove_everywhere(memo, WorkerCall(name, "remove"))

    async def remove_file(self, name: str, memo: Memo, path: str) -> None:
        if self._local:
            await self._local.remove_file(name, memo, path)
        await self._remove_everywhere(memo, WorkerCall(name, "remove_file", {"path": path}))

    async def link_file(self, name: str, path: str, target: Path) -> int:
        raise Refusal(f"{path} is on a worker's disk.")

    async def list_names(self, name: str) -> list[str]:
        return []

    async def _remove_everywhere(self, memo: Memo, call: WorkerCall) -> None:
        workers = (memo.get(_ALL_WORKERS) or "").split()
        if away := [worker for worker in workers if not await self._try_remove_on(worker, call)]:
            raise Refusal(f"Its worker, {' and '.join(away)}, is away.")

    async def _try_remove_on(self, worker: str, call: WorkerCall) -> bool:
        if time.monotonic() < self._away_until.get(worker, 0):
            return False
        if reply := await (await self.get_dispatcher()).enqueue(worker, call):
            WorkerReply(**reply).raise_refusal()
        else:
            self._away_until[worker] = time.monotonic() + AWAY_SECONDS
        return bool(reply)

    async def list_workers(self) -> list[str]:
        """Return the workers that asked for work lately, each as `name (capacity N)`.

        Raises a `Refusal` if Temporal cannot say.
        """
        return await (await self.get_dispatcher()).list_workers()

    async def close(self) -> None:
        if self._dispatcher:
            await self._dispatcher.close()

    async def get_dispatcher(self) -> "Dispatcher":
        if self.problem:
            raise Refusal(self.problem)
        if self._dispatcher is None:
            # The import is slow enough to hold up every run.
            temporal = await asyncio.to_thread(importlib.import_module, ".temporal", __package__)
            self._dispatcher = self._dispatcher or temporal.Dispatcher(self.config)
        return self._dispatcher


class RemoteWorkdir:
    """One session's working directory on a worker."""

    def __init__(
        self,
        workdirs: RemoteWorkdirs,
        template: WorkerCall,
        workspace: Path,
        memo: Memo,
        asker: SlotUser,
        assignment_lock: asyncio.Lock,
        *,
        with_notes: bool,
    ) -> None:
        self._with_notes = with_notes
        self._workdirs, self._call_template, self._workspace, self._memo, self._assignment_lock = (
            workdirs,
            template,
            workspace,
            memo,
            assignment_lock,
        )
        self._asker, self._programs = asker, ""

    def describe(self) -> str:
        """Describe what the config says. The session has no worker yet, and a mere answer must not wait for one."""
        network = describe_network(self._call_template.rules["allow_hosts"], open_=self._call_template.network)
        packages = describe_packages([get_package_name(each) for each in self._call_template.rules["packages"]])
        return f"{network} The result of your first exec or checkout lists what is installed. {packages}".rstrip()

    def get_attachments_folder(self) -> str:
        return str(SANDBOX_ATTACHMENTS) if self._call_template.cwd else ""

    async def read(self, path: str) -> bytes:
        if WORKSPACE in path:
            await self._send_workspace()
        return (await self._call("read", path=path))[1]

    async def look(self, path: str) -> bytes | list[str]:
        if WORKSPACE in path:
            await self._send_workspace()
        is_directory, data = await self._call("look", path=path)
        return [name for name in data.decode().split("\n") if name] if is_directory else data

    async def search(self, search: FileQuery) -> str:
        await self._send_workspace()
        return (await self._call("search", **asdict(search)))[1].decode()

    async def list_versions(self) -> dict[str, str]:
        return dict(json.loads((await self._call("versions"))[1]))

    async def keep(self, output: bytes) -> str:
        require_within_size_limit("it", len(output))
        return str((await self._call("keep", output))[0])

    async def write(self, path: str, data: bytes, *, replace: bool = True) -> None:
        require_within_size_limit(path, len(data))
        await self._call("write" if replace else "create", data, path=path)

    async def execute(self, command: str, timeout: float, keep: int = KEPT_BYTES) -> ExecResult:
        await self._send_workspace()
        (exit_code, output), _ = await self._call("execute", command=command, timeout=timeout, keep=keep)
        return ExecResult(exit_code, output, self._take_unreported_programs())

    async def checkout(self, repo: str, ref: str | None, start: Diff | None = None) -> str:
        shared = None
        if name := find_repo_name(repo, self._workdirs.repos):
            # One with a login goes by name alone, and the worker finds it in its own config.
            known = self._workdirs.repos[name]
            shared = None if known.token or "@" in known.url else {"url": known.url, "setup": known.setup}
        else:
            git_remote.parse_public_url(repo, self._workdirs.repos)
        self._memo.set(_HAS_CHECKOUTS, "yes")
        given: dict[str, Any] = {"repo": name or repo, "ref": ref, "named": bool(name), "shared": shared}
        if start and start.base:
            given |= {"base": asdict(start.base), "continues": start.continues}
        report, _ = await self._call("checkout", start.data if start else b"", **given)
        return f"{self._take_unreported_programs()}\n{report}".lstrip()

    async def patches(self) -> dict[str, Diff]:
        if not (self._memo.get(_HAS_CHECKOUTS) and self._memo.get(WORKER)):
            return {}
        try:
            sizes, data = await self._call("diffs")
        except Refusal as refusal:
            return {"no-patch.txt": Diff(f"No patch could be made. {refusal}\n".encode())}
        patches = {}
        for name, size, base, continues in sizes:
            patches[name], data = Diff(data[:size], base and CheckoutBase(**base), continues), data[size:]
        return patches

    def _take_unreported_programs(self) -> str:
        if self._programs == (self._memo.get(_REPORTED_PROGRAMS) or ""):
            return ""
        self._memo.set(_REPORTED_PROGRAMS, self._programs)
        return self._programs

    async def _send_workspace(self) -> None:
        cwd = Path(self._call_template.cwd) if self._call_template.cwd else None
        private = self._workdirs.private | (set() if self._with_notes else list_notes(self._workspace))
        snapshot = await asyncio.to_thread(Snapshot.scan, self._workspace, private, cwd)
        if snapshot.fingerprint != self._memo.get(_SENT_WORKSPACE):
            await self._call("workspace", await asyncio.to_thread(snapshot.pack))
            self._memo.set(_SENT_WORKSPACE, snapshot.fingerprint)

    async def _call(self, operation: str, data: bytes = b"", **arguments: Any) -> tuple[Any, bytes]:
        """Run an operation on the session's worker, and return its value and data.

        Data goes ahead in pieces, the last with the call itself; the answer's data comes back the same way.
        """
        if any(isinstance(value, str) and len(value) > MAX_ARGUMENT for value in arguments.values()):
            raise Refusal(f"An argument is too long: it may have at most {MAX_ARGUMENT} characters.")
        dispatcher = await self._workdirs.get_dispatcher()
        worker = await self._assign_worker(dispatcher)
        call = replace(self._call_template, bot=dispatcher.identity, transfer=uuid.uuid4().hex)

        async def send(operation: str, offset: int, piece: str = "", /, **arguments: Any) -> WorkerReply:
            filled = replace(call, operation=operation, arguments=arguments, offset=offset, piece=piece)
            return await self._send(dispatcher, worker, filled)

        *earlier, last = range(0, len(data) or 1, PIECE_BYTES)
        for offset in earlier:
            await send("put", offset, encode_piece(data, offset))
        async with self._report_slot_wait(dispatcher, worker, replace(call, operation=operation)):
            reply = await send(operation, last, encode_piece(data, last), **arguments)
        self._programs = reply.programs
        rest = [await send("get", offset) for offset in range(PIECE_BYTES, reply.size, PIECE_BYTES)]
        return reply.value, b"".join(decode_piece(part.piece) for part in (reply, *rest))

    @contextlib.asynccontextmanager
    async def _report_slot_wait(self, dispatcher: "Dispatcher", worker: str, call: WorkerCall) -> AsyncIterator[None]:
        """Show when a slow command waits for a slot. A worker can only answer, so it is polled."""
        from .temporal import WorkerTimeout

        shown = False

        async def ask() -> None:
            nonlocal shown
            with contextlib.suppress(Refusal, WorkerTimeout, Suspended):  # the call itself will meet the same
                while call.operation in ("execute", "checkout"):
                    await asyncio.sleep(POLL_SECONDS)
                    waiting = (await dispatcher.call(worker, replace(call, operation="waiting")))["value"]
                    if bool(waiting) != shown:
                        self._asker.show_waiting(shown := not shown)
                    if not waiting:
                        return

        asking = asyncio.create_task(ask(), name=f"wait of {call.directory}")
        try:
            yield
        finally:
            asking.cancel()
            if shown:
                self._asker.show_waiting(False)

    async def _assign_worker(self, dispatcher: "Dispatcher") -> str:
        from .temporal import WorkerTimeout

        async with self._assignment_lock:
            if not (worker := self._memo.get(WORKER)):
                try:
                    worker = await dispatcher.pick_worker()
                except WorkerTimeout:
                    wait = self._workdirs.config.wait_seconds
                    raise Refusal(f"No worker took this call within {wait} seconds, so nothing was done.") from None
                self._memo.set(_ALL_WORKERS, " ".join({worker, *(self._memo.get(_ALL_WORKERS) or "").split()}))
                self._memo.set(WORKER, worker)
            return worker

    async def _send(self, dispatcher: "Dispatcher", worker: str, call: WorkerCall) -> WorkerReply:
        from .temporal import WorkerTimeout

        try:
            reply = WorkerReply(**await dispatcher.call(worker, call))
        except WorkerTimeout as silence:
            log.warning("Worker %s stopped answering, with the working directory %s", worker, call.directory)
            if self._memo.get(WORKER) == worker:
                for name in (WORKER, _SENT_WORKSPACE, _HAS_CHECKOUTS):
                    self._memo.set(name, None)
            raise Refusal(
                f"The worker {worker} stopped answering. This call "
                f"{'may have partly run, and its result is lost' if silence.started else 'did not run'}. "
                "The working directory is lost too, with its files, checkouts and changes. Your next call starts in "
                "an empty one on another worker: check out and write again what you need."
            ) from None
        reply.raise_refusal()
        return reply
