"""Reply, start-up and idle CPU with many stored schedules, against none."""

import argparse
import asyncio
import time

import psutil

from tests.rig import World
from threadcrew.core.chat.people import Place
from threadcrew.features.schedules.tables import Job, Schedules
from threadcrew.store.store import open_store

from .bench import bench_for
from .figures import Figures, median_ms, report

STARTS, REPLIES, IDLE_S = 7, 40, 10


async def seed(world: World, count: int) -> None:
    """Ten for each member, in the channel that is measured, and all due between one and two days from now."""
    place, now = Place(account="default", channel=world.general, guild=world.guild.id), time.time()
    async with open_store(world.home / "data") as store:
        with store.transaction():
            for number in range(count):
                due, owner = now + 86400 * (1 + number / count), str(1 + number // 10)
                job = Job(
                    member=owner, guild=place.guild, place=place, task="Sum up the day.", cron="0 9 * * *", zone="UTC",
                    due=due, wake_at=due, planned_at=now,
                )  # fmt: skip
                store[Schedules].add(job)


async def measure(count: int) -> Figures:
    async with bench_for("threadcrew") as bench:
        world = bench.world
        await seed(world, count)
        starts, replies = [], []
        for _ in range(STARTS):
            await world.crash()
            starts.append(await bench.start())
            await bench.quiet()
        for _ in range(REPLIES):
            replies.append(await bench.ping(world.general))
            await asyncio.sleep(0.2)
        await asyncio.sleep(2)  # for the last checkpoint
        process = psutil.Process(world.process.pid)
        cpu, calls = sum(process.cpu_times()[:2]), len(world.model.prompts)
        await asyncio.sleep(IDLE_S)
        return {
            "start_ms": median_ms(starts),
            "reply_ms": median_ms(replies),
            "resident_mib": process.memory_info().rss / 2**20,
            "idle_cpu_ms": (sum(process.cpu_times()[:2]) - cpu) * 1000,
            "idle_model_calls": len(world.model.prompts) - calls,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=10_000)
    jobs = parser.parse_args().jobs
    report({"jobs": jobs, "empty": asyncio.run(measure(0)), "full": asyncio.run(measure(jobs))})


if __name__ == "__main__":
    main()
