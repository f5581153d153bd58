"""The same work through threadcrew and its peers, one JSON line each. Install the peers with install-peers."""

import argparse
import asyncio
import contextlib
import json
import sys
import time

from tests.rig import Prompt

from .bench import FAN, Bench, bench_for
from .contenders import CONTENDERS, PEERS
from .figures import Figures, median_ms, report
from .isolation import isolate

STEPS = ("reply", "delegate", "stop", "crash", "fan_out")
REPLIES, DELEGATIONS = 15, 7


class Comparison:
    """The pauses let each bot finish its background work, so that no sample pays for the one before."""

    def __init__(self, bench: Bench, children: int, patience: float) -> None:
        self.bench, self.world, self.children, self.patience = bench, bench.world, children, patience

    async def reply(self) -> Figures:
        times = []
        for _ in range(REPLIES):
            await asyncio.sleep(0.5)
            times.append(await self.bench.ping(self.world.dev))
        return {"reply_ms": median_ms(times), "idle_mib": self.bench.usage()[1]}

    async def delegate(self) -> Figures:
        self.bench.children_take(0)
        times, first = [], len(self.world.model.prompts)
        for _ in range(DELEGATIONS):
            began, (marker,) = time.monotonic(), self.bench.split(1)
            times.append((await self.world.sees(marker, timeout=self.patience)).at - began)
            await asyncio.sleep(1)
        prompts = self.world.model.prompts[first:]
        return {
            "delegate_ms": median_ms(times),
            "delegate_calls": len(prompts) / DELEGATIONS,
            "delegate_kib": sum(len(json.dumps(prompt.body)) for prompt in prompts) / DELEGATIONS / 1024,
        }

    async def stop(self) -> Figures:
        """From /stop until the connections of three children are closed; null if they ran on."""
        self.bench.children_take(25)
        self.bench.split(3, channel := next(self.bench.rooms))
        calls, began = await self._running(3), time.monotonic()
        with contextlib.suppress(AssertionError):  # a bot may stop without acknowledging the command
            await self.world.slash(self.world.member, channel, "stop")
        await self.world.until(lambda: not any(call.open for call in calls), 40)
        await asyncio.sleep(3)
        aborted = [call.aborted_at for call in calls]
        return {"stop_ms": (max(aborted) - began) * 1000 if all(aborted) else None}

    async def crash(self) -> Figures:
        """kill -9 with five children at the model; count the results that arrive unprompted."""
        self.bench.children_take(600)
        markers = self.bench.split(FAN)
        await self._running(FAN)
        await self.world.crash()
        self.bench.children_take(0)
        restart = await self.bench.start()
        return {"restart_s": restart, "crash_delivered_of_5": await self.bench.arrived(markers, self.patience)}

    async def fan_out(self) -> Figures:
        """Every child spends two seconds at the model, so two seconds is the floor."""
        self.bench.children_take(2)
        began, (cpu, self.bench.peak_mib) = time.monotonic(), self.bench.usage()
        markers = self.bench.fan_out(self.children)
        delivered = await self.bench.arrived(markers, self.patience * 4)
        return {
            "fan_children": len(markers),
            "fan_delivered": delivered,
            "fan_s": time.monotonic() - began,
            "fan_cpu_ms_per_child": (self.bench.usage()[0] - cpu) * 1000 / len(markers),
            "fan_peak_mib": self.bench.peak_mib,
        }

    async def _running(self, count: int) -> list[Prompt]:
        waiting = self.bench.children_at_the_model
        await self.world.until(lambda: len(waiting()) >= count, self.patience, "children at the model")
        await asyncio.sleep(2)
        return waiting()


async def measure(name: str, steps: list[str], children: int, patience: float) -> Figures:
    figures: Figures = {"name": name}
    try:
        async with bench_for(name, rooms=children // FAN + 40) as bench:
            figures["first_start_s"] = await bench.start()
            comparison = Comparison(bench, children, patience)
            for step in steps:
                figures |= await getattr(comparison, step)()
    except AssertionError as error:
        figures["failed"] = str(error)
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=CONTENDERS)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--children", type=int, default=100, help=f"in fan_out; a multiple of {FAN}")
    parser.add_argument("--patience", type=float, default=60, help="seconds to wait for one result")
    options = parser.parse_args()
    if options.children < FAN:
        parser.error(f"--children must be at least {FAN}")
    if peers := sorted({name.partition(":")[0] for name in options.names} - {"threadcrew"}):
        if missing := [name for name in peers if not (PEERS / name).exists()]:
            parser.error(f"not in {PEERS}; run: benchmarks/install-peers {' '.join(missing)}")
        isolate()
    failed = False
    for name in options.names:
        report(figures := asyncio.run(measure(name, options.steps, options.children, options.patience)))
        failed |= "failed" in figures
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
