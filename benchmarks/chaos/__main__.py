import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from tests.rig import Crew

from ..figures import Figures, report
from . import __doc__ as description
from .storm import Storm


async def run(home: Path, options: argparse.Namespace) -> Figures:
    async with Crew(home) as crew:
        return await Storm(crew, options.seed).run(options.kills, options.runs, options.patience)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=description)
    parser.add_argument("--seed", type=int, default=1, help="fixes the dice, though not the machine's timing")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--runs", type=int, default=200, help="child runs to ask for")
    parser.add_argument("--patience", type=float, default=300, help="seconds for the bot to finish after the last kill")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder to leave the log and database in")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    with tempfile.TemporaryDirectory() as scratch:
        figures = asyncio.run(run((options.keep or Path(scratch)).resolve(), options))
    report({"seed": options.seed, **figures})
    return int(bool(figures["problems"]))


sys.exit(main())
