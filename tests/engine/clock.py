"""Time and threads that a test can see the end of."""

import asyncio
import heapq
import itertools
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from threadcrew.core.clock import Clock

START = 1_781_085_600  # 10:00 UTC on a Wednesday, so that no test meets the end of a day by chance


@dataclass(order=True)
class Alarm:
    at: float
    number: int
    action: object = field(compare=False)

    def cancel(self):
        self.action = None


class StoppedClock(Clock):
    """It moves when it is told to, and by a microsecond at each reading, so that no two things tie."""

    def __init__(self):
        self.time, self.readings, self._alarms, self._numbers = START, 0, [], itertools.count()
        self.error = 0  # by how much the machine's clock has been set wrong
        super().__init__()

    def now(self):
        return self.monotonic() + self.error

    def monotonic(self):
        self.readings += 1
        self.time += 1e-6
        return self.time

    def call_later(self, seconds, action):
        if seconds <= 0:
            return asyncio.get_running_loop().call_soon(action)
        heapq.heappush(self._alarms, alarm := Alarm(self.time + seconds, next(self._numbers), action))
        return alarm

    def advance(self, seconds):
        self.time += seconds
        while self._alarms and self._alarms[0].at <= self.time:
            if action := heapq.heappop(self._alarms).action:
                action()


class WatchedThreads(ThreadPoolExecutor):
    """As the loop's default executor, it knows what `asyncio.to_thread` has yet to finish."""

    def __init__(self):
        super().__init__()
        self.jobs = []

    def submit(self, *arguments, **options):
        self.jobs.append(job := super().submit(*arguments, **options))
        return job

    def watching(self, call):
        """For a coroutine function that waits for a thread of its own."""

        async def watched(*arguments):
            self.jobs.append(job := Future())
            try:
                return await call(*arguments)
            finally:
                job.set_result(None)

        return watched

    async def finish(self):
        """Whether there was any job."""
        jobs, self.jobs = self.jobs, []
        if jobs:
            await asyncio.wait([asyncio.gather(*map(asyncio.wrap_future, jobs), return_exceptions=True)], timeout=30)
        return bool(jobs)
