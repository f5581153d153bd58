"""Knowing, without sleeping, that the bot has done all that it is going to do."""

import contextlib
import sqlite3
import time
from pathlib import Path

from .world import World

CALM_ROUNDS = 3  # taking a message in can cost the bot several turns of its event loop
WORKING = """
    SELECT count(*) FROM runs WHERE ended_at IS NULL AND status = 'running' AND session NOT LIKE '%:acp:%'
    AND awaits IS NOT 'budget'
    AND (id NOT IN (SELECT run FROM steps) OR tool IN ('', 'read', 'write', 'edit', 'attach') OR tool LIKE 'sessions%')
"""


async def round_trip(world: World) -> None:
    """Events arrive in order, so a bot that answers this one has read all before it."""
    probe = await world.enter(world.guild.owner, world.general, "subagents info", focused="target", target="")
    probe.probe = True
    await world.acknowledged(probe)


async def settle(world: World, database: Path, timeout: float) -> None:
    """Return once the bot owes nothing, and round trips through it stir neither the rig nor its database."""
    deadline, calm = time.monotonic() + timeout, 0
    with contextlib.closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:

        def progress() -> tuple[int, int, int]:
            return len(world.rest.calls), len(world.model.prompts), db.execute("PRAGMA data_version").fetchone()[0]

        while calm < CALM_ROUNDS:
            before = progress()
            await round_trip(world)
            while debt := _owed(world, db):
                assert time.monotonic() < deadline, f"the bot still owes {debt}"
                await world.activity.wait()
            calm = calm + 1 if progress() == before else 0
            assert time.monotonic() < deadline, "the bot does not come to rest"


def _owed(world: World, db: sqlite3.Connection) -> str:
    """A run held up by the model, others' holds, a slow tool or an external agent owes nothing: a test ends those."""
    (posts,) = db.execute("SELECT count(*) FROM posts WHERE due IS NOT NULL").fetchone()
    (working,) = db.execute(WORKING).fetchone()
    steps = max(0, working - sum(prompt.open for prompt in world.model.prompts))
    return f"{posts} posts and the next step of {steps} runs" if posts or steps else ""
