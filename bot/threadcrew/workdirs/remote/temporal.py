"""Sends calls to workers through Temporal, which queues them, picks a worker and notices failures."""

import asyncio
import contextlib
import logging
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from temporalio import exceptions, workflow
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import RetryPolicy
from temporalio.service import GrpcCompression, RPCError, RPCStatusCode, TLSConfig
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from threadcrew.config.sections.services import Temporal, Tls
from threadcrew.core.errors import Refusal

from .protocol import PLACE, SERVE, WorkerCall, worker_queue

log = logging.getLogger(__name__)

SILENCE_SECONDS = 10  # after this long without a sign of life, a worker or a bot counts as dead
ENQUEUED_CALL_SECONDS = 2  # a worker that takes longer over a posted call counts as away
MAX_CALL_TIME = timedelta(hours=2)  # with its wait for a slot
MAX_WORKER_ABSENCE = timedelta(days=90)  # how long a call to delete a directory waits for its worker
_POLL_AGE = timedelta(seconds=90)  # an idle worker asks for work once a minute


@dataclass(frozen=True)
class ActivityOptions:
    """Which activity `CallWorkflow` runs, on which queue, and with which timeouts."""

    activity: str
    queue: str
    argument: Any
    wait: float
    silence: float
    attempts: int


@workflow.defn(name="threadcrew-call")
class CallWorkflow:
    """Runs one activity.

    Never change this: a changed workflow sticks on replay. Whatever may differ goes in its options.
    """

    @workflow.run
    async def run(self, options: ActivityOptions) -> Any:
        return await workflow.execute_activity(
            options.activity,
            options.argument,
            task_queue=options.queue,
            schedule_to_start_timeout=timedelta(seconds=options.wait),
            start_to_close_timeout=MAX_CALL_TIME,
            heartbeat_timeout=timedelta(seconds=options.silence),
            retry_policy=RetryPolicy(timedelta(milliseconds=10), 1, maximum_attempts=options.attempts),
        )

    @workflow.query
    def wanted(self) -> bool:
        """Answer a worker that asks whether its call is still wanted.

        Only the bot that made the call runs this workflow, so any answer shows that it is alive.
        """
        return True


class TemporalUnreachable(Refusal):
    def __init__(self) -> None:
        super().__init__("Temporal, which carries calls to the workers, cannot be reached. Try again later.")


class WorkerTimeout(Exception):
    """No worker took the call in time, or if it had `started`, the worker stopped answering."""

    def __init__(self, *, started: bool) -> None:
        self.started = started


async def connect(config: Temporal, identity: str | None = None) -> Client:
    try:
        async with asyncio.timeout(config.wait_seconds):
            return await Client.connect(
                config.address,
                namespace=config.namespace,
                api_key=config.api_key.get_secret_value() if config.api_key else None,
                tls=_tls_config(config),
                identity=identity,
                grpc_compression=GrpcCompression.NONE,  # it costs large files more time than it saves
            )
    except (RuntimeError, ValueError, TimeoutError) as error:
        from_system = re.search(r'Os \{ code: .* message: "(.*?)"', str(error))  # the rest is a dump of Rust's types
        cause = from_system[1] if from_system else str(error) or "no answer"
        log.warning("Cannot connect to Temporal at %s: %s", config.address, cause)
        raise TemporalUnreachable from None


def _tls_config(config: Temporal) -> TLSConfig | bool:
    def read(path: Path | None) -> bytes | None:
        try:
            return path.read_bytes() if path else None
        except OSError as error:
            raise Refusal(f"workers.temporal.tls: cannot read {error.filename}: {error.strerror}.") from None

    if not isinstance(tls := config.tls, Tls):
        return tls or config.api_key is not None  # a key never travels in the clear
    return TLSConfig(
        server_root_ca_cert=read(tls.ca_file),
        client_cert=read(tls.cert_file),
        client_private_key=read(tls.key_file),
        domain=tls.server_name,
    )


async def _run_workflows(worker: Worker) -> None:
    try:
        await worker.run()
    except RuntimeError as error:
        log.warning("Temporal stopped serving this bot: %.200s", error)


async def _await_result(handle: WorkflowHandle[CallWorkflow, Any], hosting: asyncio.Task[None]) -> Any:
    """Return a workflow's result, unless the task that hosts it ends first.

    A workflow that nothing runs any longer would never end.
    """
    result = asyncio.create_task(handle.result())
    try:
        await asyncio.wait([result, hosting], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise TemporalUnreachable
        return result.result()
    finally:
        result.cancel()


class Dispatcher:
    """Sends the bot's calls to workers.

    The bot runs its calls' workflows itself, on a queue that dies with it. So a failure gets through when no worker is
    left, and no call of a crashed bot is started later.
    """

    def __init__(self, config: Temporal) -> None:
        self._config = config
        self.identity = uuid.uuid4().hex
        self._connecting: asyncio.Task[Client] | None = None
        self._host: tuple[Worker, asyncio.Task[None]] | None = None
        self._terminations: set[asyncio.Task[None]] = set()

    async def pick_worker(self) -> str:
        """Return the name of a worker that takes a new session."""
        # Picking changes nothing, so it may be retried: past a frozen worker, or one that declines as it is busy.
        options = ActivityOptions(
            PLACE, self._config.task_queue, None, self._config.wait_seconds, silence=3, attempts=10
        )
        return str(await self._run(options))

    async def call(self, worker: str, call: WorkerCall) -> Any:
        """Run a call on a worker, once, and return its reply."""
        wait = self._config.wait_seconds
        queue = worker_queue(self._config.task_queue, worker)
        return await self._run(ActivityOptions(SERVE, queue, call, wait, min(wait, SILENCE_SECONDS), attempts=1))

    async def enqueue(self, worker: str, call: WorkerCall) -> Any:
        """Leave a call that is safe to repeat in a worker's queue.

        Returns its reply, or None if the worker is not there now.
        """
        queue = worker_queue(self._config.task_queue, worker)
        options = ActivityOptions(SERVE, queue, call, MAX_WORKER_ABSENCE.total_seconds(), SILENCE_SECONDS, attempts=5)
        client, name = await self._client(), f"{queue}.{call.operation}.{call.directory}"
        try:
            handle = await self._start(client, options, name, queue, MAX_WORKER_ABSENCE)
        except exceptions.WorkflowAlreadyStartedError:
            handle = client.get_workflow_handle(name)
        with contextlib.suppress(TimeoutError, RPCError, WorkflowFailureError):
            return await asyncio.wait_for(handle.result(), ENQUEUED_CALL_SECONDS)
        return None

    async def list_workers(self) -> list[str]:
        request = DescribeTaskQueueRequest(
            namespace=self._config.namespace,
            task_queue=TaskQueue(name=self._config.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        service, wait = (await self._client()).workflow_service, timedelta(seconds=self._config.wait_seconds)
        try:
            answer = await service.describe_task_queue(request, timeout=wait)
        except RPCError as error:
            raise Refusal(f"Temporal cannot list the workers: {error.message}") from None
        since = datetime.now(UTC) - _POLL_AGE
        return sorted(poller.identity for poller in answer.pollers if poller.last_access_time.ToDatetime(UTC) > since)

    async def close(self) -> None:
        tasks: set[asyncio.Task[Any]] = set(self._terminations)
        if self._host and not self._host[1].done():
            tasks |= {asyncio.create_task(self._host[0].shutdown()), self._host[1]}
        if tasks:
            await asyncio.wait(tasks, timeout=2)
        for task in (*tasks, *filter(None, [self._connecting])):
            task.cancel()

    async def _client(self) -> Client:
        """Return the connection to Temporal. Calls that come together share one attempt to connect, and so one wait."""
        if self._connecting is None or (self._connecting.done() and self._connecting.exception()):
            self._connecting = asyncio.create_task(connect(self._config), name="connect to Temporal")
        return await asyncio.shield(self._connecting)

    async def _run(self, options: ActivityOptions) -> Any:
        client, name = await self._client(), str(uuid.uuid4())
        host, hosting = self._host_workflows(client)
        starting = asyncio.create_task(self._start(client, options, name, host.task_queue, MAX_CALL_TIME))
        try:
            return await _await_result(await asyncio.shield(starting), hosting)
        except WorkflowFailureError as failure:
            cause = failure.cause.__cause__
            if isinstance(cause, exceptions.TimeoutError):
                raise WorkerTimeout(started=cause.type is not exceptions.TimeoutType.SCHEDULE_TO_START) from None
            log.warning("A call to %s failed: %s", options.queue, cause or failure.cause)
            raise Refusal("The worker stopped or failed during this call, which may have partly run.") from None
        except BaseException as error:
            ending = asyncio.create_task(self._terminate(client, name, starting), name=f"end {name}")
            self._terminations.add(ending)
            ending.add_done_callback(self._terminations.discard)
            if isinstance(error, RPCError):
                raise Refusal("Temporal was lost during this call, which may have partly run. Try later.") from None
            raise

    def _host_workflows(self, client: Client) -> tuple[Worker, asyncio.Task[None]]:
        if self._host is None or self._host[1].done():
            # Always a new queue: a worker that failed to start keeps its claim on the old one.
            queue = f"{self._config.task_queue}.bot.{uuid.uuid4().hex[:12]}"
            worker = Worker(
                client, task_queue=queue, workflows=[CallWorkflow], workflow_runner=UnsandboxedWorkflowRunner()
            )
            self._host = worker, asyncio.create_task(_run_workflows(worker), name="Temporal workflows")
        return self._host

    async def _start(
        self, client: Client, options: ActivityOptions, name: str, queue: str, lifetime: timedelta
    ) -> WorkflowHandle[CallWorkflow, Any]:
        try:
            async with asyncio.timeout(self._config.wait_seconds):
                return await client.start_workflow(
                    CallWorkflow.run,
                    options,
                    id=name,
                    task_queue=queue,
                    execution_timeout=lifetime,
                    request_eager_start=True,
                )
        except (RPCError, TimeoutError) as error:
            log.warning("Temporal did not take a call: %s", str(error) or "no answer")
            raise TemporalUnreachable from None

    async def _terminate(self, client: Client, name: str, starting: asyncio.Task[Any]) -> None:
        """Terminate a call's workflow. The worker learns of this from its next heartbeat."""
        await asyncio.gather(starting, return_exceptions=True)  # or the start could overtake its own end
        for _ in range(60):
            try:
                await client.get_workflow_handle(name).terminate()
                return
            except RPCError as error:
                if error.status is RPCStatusCode.NOT_FOUND:
                    return
                await asyncio.sleep(1)
