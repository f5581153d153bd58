"""Where a run may read an OpenClaw workspace's private notes."""

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.harness import ANN, OWNER, tool


@pytest.mark.parametrize(("member", "place", "shown"), [(OWNER, DM, True), (OWNER, CHANNEL, False), (ANN, DM, False)])
async def test_the_notes_are_read_only_in_the_owners_dm(harness, tmp_path_factory, member, place, shown):
    workspace = tmp_path_factory.mktemp("workspace")
    (workspace / "MEMORY.md").write_text("DIAGNOSIS")
    await harness.open(agents={"main": {"workspace": workspace}})
    await harness.ask("what is in your notes?", member, place)
    await harness.answer_slowly("main", tool("read", path="workspace/MEMORY.md"), then="main")
    assert ("DIAGNOSIS" in harness.results("main")[0]) == shown
