"""With Discord's rate limits on, many members ask at once in one channel, each for five children in threads.

Meanwhile a moderator lists, starts and kills runs from another channel. At five messages in five seconds,
the default size takes over seven minutes.
"""

import argparse
import asyncio
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.rig import Crew, Gate, Prompt, spawn
from tests.rig.scripts import Reply

from .bench import FAN
from .contenders import QUOTAS
from .figures import Figures, median_ms, report

CHILD_SECONDS = 2
RESULT = re.compile(r"RESULT-\d+\.")


class Crowd:
    def __init__(self, crew: Crew, members: int) -> None:
        self.crew, self.runs = crew, members * FAN
        self.members = [crew.guild.add_user(f"member-{n}") for n in range(members)]
        self.finished: dict[str, float] = {}
        self.kills: list[float] = []
        self._tasks = iter(range(self.runs))

    def parent(self, prompt: Prompt) -> Reply:
        if prompt.body["messages"][-1]["role"] == "tool" or not prompt.tools:  # with none, a summary is wanted
            return "On it."
        return [spawn(f"TASK-{next(self._tasks)}", thread=True) for _ in range(FAN)]

    async def child(self, prompt: Prompt) -> Reply:
        await asyncio.sleep(CHILD_SECONDS)
        result = f"RESULT-{re.search(r'TASK-([0-9]+)', prompt.said)[1]}."
        self.finished[result] = time.monotonic()
        return result

    def announces(self) -> list[tuple[str, float]]:
        return [
            (found, post.at) for post in self.crew.shown("", self.crew.general) for found in RESULT.findall(post.text)
        ]

    async def moderate(self) -> None:
        crew = self.crew
        await crew.slash(crew.moderator, crew.staff, "subagents list", scope="server")
        await crew.delegate("stall", crew.moderator, crew.staff, agent="reviewer")
        call = (await crew.calls("reviewer", len(self.kills) + 1))[-1]
        kill = await crew.slash(crew.moderator, crew.staff, "subagents kill", target="last")
        self.kills.append(await crew.until(lambda: call.aborted_at, what="the kill") - kill.at)

    async def measure(self, patience: float) -> Figures:
        crew = self.crew
        await crew.start(main=self.parent, coder=self.child, reviewer=Gate("never"))
        await crew.quiet()
        crew.rest.calls.clear()
        crew.rest.interactions.clear()
        began = time.monotonic()
        for member in self.members:
            crew.ask(member, crew.general, "look into this")
        while len(dict(self.announces())) < self.runs and time.monotonic() < began + patience:
            await self.moderate()
            await asyncio.sleep(1.5)
        await crew.quiet(timeout=patience)
        return self._delivery(began) | self._traffic()

    def _delivery(self, began: float) -> Figures:
        announces = self.announces()
        waits = [at - self.finished[result] for result, at in announces]
        return {
            "members": len(self.members),
            "runs": self.runs,
            "threads": len(self.crew.guild.threads),
            "lost": self.runs - len(dict(announces)),
            "duplicated": len(announces) - len(dict(announces)),
            "seconds": max((at for _, at in announces), default=began) - began,
            "result_wait_max_s": max(waits, default=None),
        }

    def _traffic(self) -> Figures:
        """The moderator's own requests are left out of the counts."""
        crew = self.crew
        calls = [call for call in crew.rest.calls if "interaction" not in call.path and crew.staff not in call.path]
        routes = Counter(f"{call.method} {re.sub(r'[0-9]{9,}x*', '', call.path).replace('//', '/')}" for call in calls)
        acks = [i.acknowledged_at - i.at for i in crew.rest.interactions.values() if not i.probe]
        return {
            "requests_per_run": len(calls) / self.runs,
            "by_route": {route: count / self.runs for route, count in routes.most_common()},
            "refused_429": sum(call.status == 429 for call in calls),
            "ack_ms": median_ms(acks),
            "ack_max_ms": max(acks) * 1000,
            "kill_ms": median_ms(self.kills),
            "kill_max_ms": max(self.kills) * 1000,
        }


async def measure(members: int, patience: float) -> Figures:
    with tempfile.TemporaryDirectory() as home:
        async with Crew(Path(home)) as crew:
            crew.limits |= dict.fromkeys(QUOTAS, 0)
            crew.subagents["maxConcurrent"] = members * FAN + 1
            crew.rest.rate_limited = crew.rest.globally_limited = True
            return await Crowd(crew, members).measure(patience)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--members", type=int, default=40)
    parser.add_argument("--patience", type=float, default=900, help="seconds to wait for all results")
    options = parser.parse_args()
    report(asyncio.run(measure(options.members, options.patience)))


if __name__ == "__main__":
    main()
