"""For tests of erasing: what the home's files hold, and waiting for the work that goes on in the background."""

import asyncio
import subprocess


def files_with(office, marker):
    """In another process, since closing a file here would drop SQLite's locks on it. A search index has lower case."""
    found = subprocess.run(["grep", "-rilF", marker, "."], cwd=office.home, capture_output=True, text=True, check=False)
    assert not found.stderr
    return found.stdout.split()


async def until(office, condition):
    async with asyncio.timeout(30):
        while not condition():
            await office.settle()


def count(office, rows):
    return office.store._db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
