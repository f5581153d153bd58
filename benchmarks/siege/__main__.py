import argparse
import asyncio
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tests.rig import Crew

from ..figures import Figures, report
from ..isolation import isolate
from . import __doc__ as description
from . import floods, machine, shares, spending
from .siege import Load, Siege

GROUPS: dict[str, tuple[Load, ...]] = {
    "together": (*machine.LOADS, *spending.LOADS, *floods.LOADS),
    "shares": shares.LOADS,
}
LOADS = {load.__name__: load for group in GROUPS.values() for load in group}
KILL_MS, BYSTANDER_S, PRICE_RATIO, SPEND_PERCENT = 250, 6, 5, 102
ALONE_S, TOGETHER_S = 5, 25  # the least time for which kills and questions go on


async def measure(name: str) -> Figures:
    """A bot of its own for each, as the metric of lag remembers a minute."""
    loads, seconds = (list(GROUPS[name]), TOGETHER_S) if name in GROUPS else ([LOADS[name]], ALONE_S)
    with tempfile.TemporaryDirectory() as home:
        async with Crew(Path(home)) as crew, Siege(crew, default_limits=loads[0] in shares.LOADS) as siege:
            figures = await siege.measure(loads, seconds)
            if figures["broke"]:
                print(
                    *(line for line in crew.log.splitlines() if not re.search("INFO|discord.http", line)),
                    sep="\n",
                    file=sys.stderr,
                )
            return figures


def misses(figures: Figures) -> Iterator[str]:
    yield from figures.pop("broke")
    for key, most in (
        ("kill_max_ms", KILL_MS),
        ("bystander_max_s", BYSTANDER_S),
        ("bystander_price_ratio", PRICE_RATIO),
    ):
        if figures[key] > most:
            yield f"{key} is over {most}"
    for limit, percent in figures.get("percent_of_limit", {}).items():
        if percent > SPEND_PERCENT:
            yield f"spend is over {limit}"


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.siege",
        description=description,
        epilog="\n".join(f"{name:10} {load.__doc__}" for name, load in LOADS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "loads", nargs="*", metavar="LOAD", help=f"those below, or {' or '.join(GROUPS)}; by default all"
    )
    names = parser.parse_args().loads or [*LOADS, *GROUPS]
    if unknown := set(names) - {*LOADS, *GROUPS}:
        parser.error(f"there is no load {', '.join(sorted(unknown))}")
    isolate()
    held = True
    for name in names:
        figures = asyncio.run(measure(name))
        missed = list(misses(figures))
        report({"load": name, **figures, "missed": missed})
        held = held and not missed
    return int(not held)


sys.exit(main())
