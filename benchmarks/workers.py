"""What workers add to a tool call, how soon a kill reaches one, and throughput with one, two and four of them.

Needs bubblewrap, and `temporal` on PATH. Everything runs on this machine, so the commands sleep instead of computing:
they fill a worker's slots as builds would, without competing for the same cores.
"""

import argparse
import asyncio
import os
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

import psutil

from tests.workdirs.support import FakeMemo, UniqueSleep, WorkerFleet, eventually, make_agent, temporal_server
from threadcrew.core.files.workdir import MAX_FILE_BYTES, Workdir, Workdirs
from threadcrew.workdirs.local import LocalWorkdirs
from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs

from .figures import Figures, median_ms, report

CAPACITY, COMMANDS_PER_SESSION = 2, 4


def session(workdirs: Workdirs, folder: Path, name: str) -> Workdir:
    return workdirs.open(name, make_agent(folder), FakeMemo(), sandboxed=True)


async def timed(call: Callable[[], Awaitable[object]], times: int) -> float:
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        await call()
        samples.append(time.perf_counter() - began)
    return median_ms(samples)


async def kill_ms(work: Workdir) -> float:
    sleep = UniqueSleep()
    call = asyncio.create_task(work.execute(str(sleep), 600))
    processes = await eventually(sleep.running)
    began = time.perf_counter()
    call.cancel()
    await asyncio.to_thread(psutil.wait_procs, processes)
    return (time.perf_counter() - began) * 1000


async def latency(work: Workdir, calls: int) -> Figures:
    large = os.urandom(MAX_FILE_BYTES)
    return {
        "write_1_kb_ms": await timed(lambda: work.write("small", bytes(1000)), calls),
        "read_1_kb_ms": await timed(lambda: work.read("small"), calls),
        "exec_true_ms": await timed(lambda: work.execute("true", 60), calls),
        "write_10_mib_ms": await timed(lambda: work.write("large", large), 3),
        "slowest_of_10_kills_ms": max([await kill_ms(work) for _ in range(10)]),
    }


async def commands_per_second(workdirs: Workdirs, folder: Path, slots: int, seconds: float) -> float:
    """Twice as many sessions as slots, each followed by a new one, so that placing counts too."""
    deadline, finished = time.monotonic() + seconds, 0

    async def member() -> None:
        nonlocal finished
        while True:
            work = session(workdirs, folder, os.urandom(8).hex())
            for _ in range(COMMANDS_PER_SESSION):
                result = await work.execute("sleep 1", 60)
                if time.monotonic() > deadline:
                    return
                finished += result.exit_code == 0

    await asyncio.gather(*(member() for _ in range(2 * slots)))
    return finished / seconds


async def measure(address: str, folder: Path, calls: int, seconds: float) -> Figures:
    figures: Figures = {"local": await latency(session(LocalWorkdirs(folder / "home/work", {}), folder, "s"), calls)}
    with WorkerFleet(address, folder / "fleet") as fleet:
        remote = RemoteWorkdirs(fleet.config, {})
        await fleet.add(CAPACITY)
        figures["remote"] = await latency(session(remote, folder, "s"), calls)
        for count in (1, 2, 4):
            await asyncio.gather(*(fleet.add(CAPACITY) for _ in range(count - len(fleet.processes))))
            rate = await commands_per_second(remote, folder, count * CAPACITY, seconds)
            figures[f"commands_per_second_with_{count}"] = rate
        await remote.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=50, help="for each median")
    parser.add_argument("--seconds", type=float, default=30, help="for each number of workers")
    options = parser.parse_args()
    with temporal_server() as address, tempfile.TemporaryDirectory() as folder:
        report(asyncio.run(measure(address, Path(folder), options.calls, options.seconds)))


if __name__ == "__main__":
    main()
