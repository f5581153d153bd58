"""A worker: this machine's working directories, served to a bot as Temporal activities."""

import asyncio
import contextlib
import json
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
from threadcrew.config.sections.services import Temporal
from threadcrew.config.sections.tools import Repo
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import CheckoutBase, Diff, FileExists, FileQuery, FileTooLarge, SlotUser

from ..file_tree import delete_trees
from ..local import LocalWorkdir, LocalWorkdirs
from . import snapshot
from .protocol import PIECE_BYTES, PLACE, SERVE, WorkerCall, WorkerReply, decode_piece, encode_piece, worker_queue
from .temporal import SILENCE_SECONDS, CallWorkflow, connect

log = logging.getLogger(__name__)

HEARTBEAT = timedelta(seconds=0.25)  # a kill arrives as the answer to one
MAX_DECLINES = 3
CALLS_AT_ONCE = 1000  # commands wait for a slot inside their activity, so that the bot can tell busy from dead


async def run_worker(config: Temporal, workdirs: LocalWorkdirs, name: str, capacity: int, stop: asyncio.Event) -> None:
    """Serve the bot's calls until `stop` is set."""
    client = await connect(config, identity=f"{name} (capacity {capacity})")
    activities = _Activities(client, workdirs, name)
    # One new session at a time, so that a burst of them is shared with the other workers.
    shared = Worker(client, task_queue=config.task_queue, activities=[activities.place], max_concurrent_activities=1)
    own = Worker(
        client,
        task_queue=worker_queue(config.task_queue, name),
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
        self._running: dict[asyncio.Task[WorkerReply], WorkerCall] = {}
        self._waiting: dict[str, bool] = {}  # for a slot, by transfer

    @activity.defn(name=PLACE)
    async def place(self, _: None = None) -> str:
        """Accept a new session by returning this worker's name. A busy worker declines the first few times."""
        if not self._workdirs.slots.is_open_to_all and activity.info().attempt <= MAX_DECLINES:
            raise ApplicationError("Busy: another worker may have room.", category=ApplicationErrorCategory.BENIGN)
        return self._name

    @activity.defn(name=SERVE)
    async def serve(self, call: WorkerCall) -> WorkerReply:
        """Answer one call, with heartbeats until it is done."""
        # A bot that has restarted, or deletes the directory, no longer wants what is still running in it.
        stale = [task for task, its in self._running.items() if its.directory == call.directory and its.bot != call.bot]
        task = asyncio.create_task(self._answer(call, stale), name=f"{call.operation} in {call.directory}")
        self._running[task] = call
        try:
            async with self._cancel_if_bot_dies(task):
                while not task.done():
                    await asyncio.wait([task], timeout=HEARTBEAT.total_seconds() / 2)
                    if not task.done():
                        activity.heartbeat()
            return (
                WorkerReply(refusal="The call was stopped, as the bot seemed gone.")
                if task.cancelled()
                else task.result()
            )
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
    async def _cancel_if_bot_dies(self, task: asyncio.Task[WorkerReply]) -> AsyncIterator[None]:
        """Cancel the task once the bot stops answering.

        Temporal notices a dead worker but not a dead caller, and a command must not outlive its bot.
        """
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

    async def _answer(self, call: WorkerCall, stale: list[asyncio.Task[WorkerReply]]) -> WorkerReply:
        for task in stale:
            task.cancel()
        await asyncio.gather(*stale, return_exceptions=True)
        transit = self._workdirs.folder(call.directory) / "transit" / Path(call.transfer).name
        try:
            if call.operation == "waiting":
                return WorkerReply(self._waiting.get(call.transfer))
            if call.operation == "get":
                return WorkerReply(piece=encode_piece(_take_piece(transit, call.offset)))
            data = decode_piece(call.piece)
            if call.operation == "put":
                _append(transit, data)
                return WorkerReply()
            if call.offset:
                data = transit.read_bytes() + data
                transit.unlink()
            value, data = await self._perform(call, data)
            if len(data) > PIECE_BYTES:
                _append(transit, data)
            programs = self._workdirs.describe_sandbox(tuple(call.rules.get("packages", ())))
            return WorkerReply(value, programs=programs, size=len(data), piece=encode_piece(data))
        except Refusal as refusal:
            return WorkerReply(
                refusal=str(refusal),
                exists=isinstance(refusal, FileExists),
                too_large=isinstance(refusal, FileTooLarge),
            )
        except OSError as error:
            return WorkerReply(refusal=f"The worker {self._name} failed: {error.strerror}.")

    def _open_workdir(self, call: WorkerCall, workspace: Path) -> LocalWorkdir:
        cwd = Path(call.cwd) if call.cwd else None
        if cwd and not cwd.is_dir():
            raise Refusal(f"This agent's cwd is not on the worker {self._name}. The operator must mount it there.")
        rules = Sandbox(network=call.network, **call.rules)
        asker = SlotUser(call.member or call.directory, partial(self._waiting.__setitem__, call.transfer))
        # The bot sends the notes only where they may be read.
        return LocalWorkdir(
            self._workdirs, call.directory, workspace, cwd, rules, asker, sandboxed=True, with_notes=True
        )

    async def _perform(self, call: WorkerCall, data: bytes) -> tuple[Any, bytes]:
        arguments, workspace = call.arguments, self._workdirs.folder(call.directory) / "workspace"
        workdir = self._open_workdir(call, workspace)
        match call.operation:
            case "read":
                return None, await workdir.read(arguments["path"])
            case "look":
                found = await workdir.look(arguments["path"])
                return (False, found) if isinstance(found, bytes) else (True, "\n".join(found).encode())
            case "search":
                return None, (await workdir.search(FileQuery(**arguments))).encode()
            case "versions":
                return None, json.dumps(await workdir.list_versions()).encode()
            case "keep":
                return await workdir.keep(data), b""
            case "write" | "create":
                await workdir.write(arguments["path"], data, replace=call.operation == "write")
            case "execute":
                result = await workdir.execute(arguments["command"], arguments["timeout"], arguments["keep"])
                return (result.exit_code, (result.news and f"[{result.news}]\n") + result.output), b""
            case "checkout":
                start = (
                    Diff(data, CheckoutBase(**arguments["base"]), arguments["continues"])
                    if "base" in arguments
                    else None
                )
                return await workdir.checkout(
                    arguments["repo"], arguments["ref"], start, self._allowed_repos(arguments)
                ), b""
            case "diffs":
                return _pack_diffs(await workdir.patches())
            case "workspace":
                await asyncio.to_thread(delete_trees, workspace)
                await asyncio.to_thread(snapshot.unpack_snapshot, data, workspace)
            case "remove" | "remove_file":
                await self._remove(call.directory, arguments.get("path"))
            case _:
                raise Refusal(
                    f"The worker {self._name} has another version than the bot. The operator must update both."
                )
        return None, b""

    async def _remove(self, directory: str, path: str | None) -> None:
        await (self._workdirs.remove_file(directory, None, path) if path else self._workdirs.remove(directory))

    def _allowed_repos(self, arguments: dict[str, Any]) -> dict[str, Repo]:
        """Return the repository that a checkout names, if the bot's config lists it.

        A name that this worker alone knows opens nothing.
        """
        name = arguments["repo"]
        if not arguments["named"]:
            return {}
        if arguments["shared"]:
            return {name: Repo(**arguments["shared"])}
        if name not in self._workdirs.repos:
            raise Refusal(f"{name} needs a login. The operator must add repos.{name} to {self._name}'s own config.")
        return {name: self._workdirs.repos[name]}


def _pack_diffs(diffs: dict[str, Diff]) -> tuple[Any, bytes]:
    """Return the diffs as a list of their details and one run of bytes."""
    rows = [(name, len(diff.data), diff.base and asdict(diff.base), diff.continues) for name, diff in diffs.items()]
    return rows, b"".join(diff.data for diff in diffs.values())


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
