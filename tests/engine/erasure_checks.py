"""For tests of erasing: what the home's files hold, and waiting for the work that goes on in the background."""

import asyncio
import subprocess


def files_with(harness, marker):
    """List the home's files that hold the marker, in any case.

    `grep` does it, since closing a file in this process would drop SQLite's locks on it.
    """
    found = subprocess.run(
        ["grep", "-rilF", marker, "."], cwd=harness.home, capture_output=True, text=True, check=False
    )
    assert not found.stderr
    return found.stdout.split()


async def settle_until(harness, condition):
    async with asyncio.timeout(30):
        while not condition():
            await harness.settle()


def count_rows(harness, rows):
    return harness.store._db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
