"""A channel's memories are never all one member's."""

import pytest

from tests.engine.harness import ANN, BOB, MOD
from threadcrew.config.sections.limits import Limits
from threadcrew.features.memory import rules
from threadcrew.features.memory.tables import Memories


@pytest.fixture
async def save(harness, monkeypatch):
    monkeypatch.setattr(rules, "MAX_SHARED", 20)
    await harness.open(limits=Limits(requestsPerMinute=0), agents={"main": {"memory_group": "main"}})

    async def save(member, count):
        for number in range(count):
            await harness.command(f"/memory add --scope channel fact {number} of {member.name}", member)
        return len(harness.store[Memories].written_by(member.id))

    return save


async def test_one_member_leaves_the_last_tenth_to_the_others(save):
    assert (await save(ANN, 20), await save(BOB, 1)) == (18, 1)


async def test_a_blocked_members_memories_do_not_count(harness, save):
    await save(ANN, 18)
    await harness.command(f"/crew block <@{ANN.id}>", MOD)
    assert await save(BOB, 18) == 18
