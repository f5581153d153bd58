"""Many children at the model at the same moment, against a tenth as many: results, memory and CPU per child."""

import argparse
import asyncio
import contextlib
import time

from .bench import FAN, bench_for
from .figures import Figures, report


async def measure(children: int, patience: float) -> Figures:
    async with bench_for("threadcrew", rooms=children // FAN + 1) as bench:
        await bench.start()
        await bench.arrived(bench.split(1), patience)
        await bench.quiet()
        release, waiting = asyncio.Event(), []

        async def held() -> None:
            waiting.append(None)
            await release.wait()

        bench.child_work = held
        began, (cpu, _) = time.monotonic(), bench.usage()
        markers = bench.fan_out(children)
        with contextlib.suppress(AssertionError):  # then `at_once` says how far it got
            await bench.world.until(lambda: len(waiting) >= len(markers), patience)
        await bench.quiet(patience)  # each request gets its card, however few they are
        at_once = len(bench.children_at_the_model())
        bench.usage()
        release.set()
        delivered = await bench.arrived(markers, patience)
        await bench.quiet(patience)
        return {
            "children": len(markers),
            "at_once": at_once,
            "delivered": delivered,
            "seconds": time.monotonic() - began,
            "cpu_ms_per_child": (bench.usage()[0] - cpu) * 1000 / len(markers),
            "peak_mib": bench.peak_mib,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--children", type=int, default=1000)
    parser.add_argument("--patience", type=float, default=240, help="seconds to wait for each phase")
    options = parser.parse_args()
    if options.children < 10 * FAN:
        parser.error(f"--children must be at least {10 * FAN}")
    few, many = (asyncio.run(measure(count, options.patience)) for count in (options.children // 10, options.children))
    report({"few": few, "many": many, "cpu_ratio": many["cpu_ms_per_child"] / few["cpu_ms_per_child"]})


if __name__ == "__main__":
    main()
