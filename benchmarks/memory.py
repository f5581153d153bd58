"""Resident memory of one process over many runs, sampled at rest after each tenth of them."""

import argparse
import asyncio
import time

from .bench import FAN, bench_for
from .figures import Figures, report

SAMPLES, BATCH = 10, 100


async def measure(runs: int) -> Figures:
    async with bench_for("threadcrew", rooms=200) as bench:
        await bench.start()
        share, delivered, samples = runs // SAMPLES, 0, []
        for _ in range(SAMPLES):
            for done in range(0, share, BATCH):
                began = time.monotonic()
                delivered += await bench.arrived(bench.fan_out(min(BATCH, share - done)), 120, since=began)
            await bench.quiet()
            samples.append(bench.usage()[1])
            bench.world.model.prompts.clear()
            bench.world.rest.calls.clear()
        # Caches fill at first, so the slope is that of the second half.
        slope = (samples[-1] - samples[SAMPLES // 2 - 1]) * 1024 / (runs / 2)
        return {"runs": runs, "delivered": delivered, "mib": samples, "late_growth_kib_per_run": slope}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    options = parser.parse_args()
    if options.runs <= 0 or options.runs % (SAMPLES * FAN):
        parser.error(f"--runs must be a multiple of {SAMPLES * FAN}")
    report(asyncio.run(measure(options.runs)))


if __name__ == "__main__":
    main()
