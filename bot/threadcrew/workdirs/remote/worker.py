"""A worker: this machine's working directories, served to a bot as Temporal activities."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from temporalio import activity
from temporalio.client import Client, WorkflowQueryFailedError
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from threadcrew.config.sections.agents import Sandbox
from threadcrew.config.sections.hosting import Temporal
from threadcrew.config.sections.repos import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import KEPT_BYTES, CheckoutBase, Diff, FileExists, FileQuery, SlotUser

from ..local import LocalWorkdir, LocalWorkdirs
from ..tree import delete
from . import snapshot
from .temporal import SILENCE_SECONDS, CallWorkflow, connect
from .wire import PIECE_BYTES, PLACE, SERVE, Call, Reply, bytes_of, own_queue, piece_of

log = logging.getLogger(__name__)

HEARTBEAT = timedelta(seconds=0.25)  # a kill arrives as the answer to one
DECLINES = 3
CALLS_AT_ONCE = 1000  # commands wait for a slot inside their activity, so that the bot can tell busy from dead


async def work(config: Temporal, workdirs: LocalWorkdirs, name: str, capacity: int, stop: asyncio.Event) -> None:
    client = await connect(config, identity=f"{name} (capacity {capacity})")
    activities = _Activities(client, workdirs, name)
    # One placing at a time, so that a burst of new sessions is shared with the other workers.
    shared = Worker(client, task_queue=config.task_queue, activities=[activities.place], max_concurrent_activities=1)
    own = Worker(
        client,
        task_queue=own_queue(config.task_queue, name),
        activities=[activities.serve],
        workflows=[CallWorkflow],
        workflow_runner=UnsandboxedWorkflowRunner(),
        max_concurrent_activities=CALLS_AT_ONCE,
        max_heartbeat_throttle_interval=HEARTBEAT,
    )
    async with own, shared:
        log.info("Worker %s takes %d commands at once from %s at %s", name, capacity, config.task_queue, config.address)
        await stop.wait()


class _Activities:
    def __init__(self, client: Client, workdirs: LocalWorkdirs, name: str) -> None:
        self._client, self._workdirs, self._name = client, workdirs, name
        self._running: dict[asyncio.Task[Reply], Call] = {}
        self._waiting: dict[str, bool] = {}  # for a slot, by transfer

    @activity.defn(name=PLACE)
    async def place(self, _: None = None) -> str:
        if not self._workdirs.slots.is_open_to_all and activity.info().attempt <= DECLINES:
            raise ApplicationError("Busy: another worker may have room.", category=ApplicationErrorCategory.BENIGN)
        return self._name

    @activity.defn(name=SERVE)
    async def serve(self, call: Call) -> Reply:
        # A bot that has restarted, or deletes the directory, no longer wants what is still running in it.
        stale = [task for task, its in self._running.items() if its.directory == call.directory and its.bot != call.bot]
        task = asyncio.create_task(self._answer(call, stale), name=f"{call.operation} in {call.directory}")
        self._running[task] = call
        try:
            async with self._while_wanted(task):
                while not task.done():
                    await asyncio.wait([task], timeout=HEARTBEAT.total_seconds() / 2)
                    if not task.done():
                        activity.heartbeat()
            return Reply(refusal="The call was stopped, as the bot seemed gone.") if task.cancelled() else task.result()
        except asyncio.CancelledError as cancellation:
            if activity.cancellation_details():  # a kill or a shutdown, which Temporal would log as a crash
                raise ApplicationError("Stopped.", category=ApplicationErrorCategory.BENIGN) from cancellation
            raise
        finally:
            task.cancel()
            await asyncio.wait([task])
            del self._running[task]
            if call.operation != "waiting":
                self._waiting.pop(call.transfer, None)

    @contextlib.asynccontextmanager
    async def _while_wanted(self, task: asyncio.Task[Reply]) -> AsyncIterator[None]:
        """Temporal notices a dead worker, but not a dead caller: and a command must not outlive its bot."""
        handle = self._client.get_workflow_handle(activity.info().workflow_id or "")
        silence = activity.info().heartbeat_timeout or timedelta(seconds=SILENCE_SECONDS)

        async def watch() -> None:
            with contextlib.suppress(RPCError, WorkflowQueryFailedError):
                while True:
                    await asyncio.sleep(silence.total_seconds() / 2)
                    await handle.query(CallWorkflow.wanted, rpc_timeout=silence)
            task.cancel()

        watcher = asyncio.create_task(watch())
        try:
            yield
        finally:
            watcher.cancel()

    async def _answer(self, call: Call, stale: list[asyncio.Task[Reply]]) -> Reply:
        for task in stale:
            task.cancel()
        await asyncio.gather(*stale, return_exceptions=True)
        transit = self._workdirs.folder(call.directory) / "transit" / Path(call.transfer).name
        try:
            if call.operation == "waiting":
                return Reply(self._waiting.get(call.transfer))
            if call.operation == "get":
                return Reply(piece=piece_of(_take_piece(transit, call.offset)))
            data = bytes_of(call.piece)
            if call.operation == "put":
                _append(transit, data)
                return Reply()
            if call.offset:
                data = transit.read_bytes() + data
                transit.unlink()
            value, data = await self._perform(call, data)
            if len(data) > PIECE_BYTES:
                _append(transit, data)
            return Reply(value, programs=self._workdirs.sandbox_programs, size=len(data), piece=piece_of(data))
        except Refusal as refusal:
            return Reply(refusal=str(refusal), exists=isinstance(refusal, FileExists))
        except OSError as error:
            return Reply(refusal=f"The worker {self._name} failed: {error.strerror}.")

    async def _perform(self, call: Call, data: bytes) -> tuple[Any, bytes]:
        given, workspace = call.arguments, self._workdirs.folder(call.directory) / "workspace"
        cwd = Path(call.cwd) if call.cwd else None
        if cwd and not cwd.is_dir():
            raise Refusal(f"This agent's cwd is not on the worker {self._name}. The operator must mount it there.")
        rules = Sandbox(network=call.network, **call.rules)
        asker = SlotUser(call.member or call.directory, partial(self._waiting.__setitem__, call.transfer))
        workdir = LocalWorkdir(self._workdirs, call.directory, workspace, cwd, rules, asker, sandboxed=True)
        match call.operation:
            case "read":
                return None, await workdir.read(given["path"])
            case "look":
                found = await workdir.look(given["path"])
                return (False, found) if isinstance(found, bytes) else (True, "\n".join(found).encode())
            case "search":
                return None, (await workdir.search(FileQuery(**given))).encode()
            case "keep":
                return await workdir.keep(data), b""
            case "write" | "create":
                await workdir.write(given["path"], data, replace=call.operation == "write")
            case "execute":
                result = await workdir.execute(given["command"], given["timeout"], given.get("keep", KEPT_BYTES))
                return (result.exit_code, result.output), b""
            case "checkout" | "continue":
                start = Diff(data, CheckoutBase(**given["base"]), given["continues"]) if "base" in given else None
                return await workdir.checkout(given["repo"], given["ref"], start, self._repos(given)), b""
            case "diffs" | "patches":
                return _packed(await workdir.patches(), with_origins=call.operation == "diffs")
            case "workspace":
                await asyncio.to_thread(delete, workspace)
                await asyncio.to_thread(snapshot.unpack, data, workspace)
            case "remove":
                await self._workdirs.remove(call.directory)
            case _:
                raise Refusal(f"The worker {self._name} is older than the bot. The operator must update it.")
        return None, b""

    def _repos(self, given: dict[str, Any]) -> dict[str, Repo]:
        """Only what the bot's config lists: a name that this worker alone knows opens nothing."""
        name = given["repo"]
        if not given["named"]:
            return {}
        if given["shared"]:
            return {name: Repo(**given["shared"])}
        if name not in self._workdirs.repos:
            raise Refusal(f"{name} needs a login. The operator must add repos.{name} to {self._name}'s own config.")
        return {name: self._workdirs.repos[name]}


def _packed(diffs: dict[str, Diff], *, with_origins: bool) -> tuple[Any, bytes]:
    """An older bot takes only names and sizes."""
    rows = [(name, len(diff.data), diff.base and asdict(diff.base), diff.continues) for name, diff in diffs.items()]
    return [row if with_origins else row[:2] for row in rows], b"".join(diff.data for diff in diffs.values())


def _append(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(data)


def _take_piece(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        piece = file.read(PIECE_BYTES)
        if not file.read(1):
            path.unlink()
    return piece
