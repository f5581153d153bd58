"""Near the disk's floor, whoever holds most gives way."""

import shutil
from dataclasses import replace

import pytest

from tests.acp.harnesses import Scripted
from tests.engine.harness import ANN, BOB, tool
from tests.workdirs.support import eventually
from threadcrew.config.sections.agents import AcpLaunch
from threadcrew.config.settings import DocumentRoot
from threadcrew.core.files import disk
from threadcrew.core.status import Status
from threadcrew.engine.policy import disk_space
from threadcrew.search.index import open_index
from threadcrew.search.indexer import update_index
from threadcrew.store.patches import Patch
from threadcrew.workdirs.file_tree import measure_tree

MIB = 2**20


@pytest.fixture
async def small_disk(harness, monkeypatch):
    """A disk on which working directories and stored files have 10 MiB."""
    harness.model.window = 10**8
    await harness.open()
    usage = shutil.disk_usage(harness.home)
    folders = [harness.home / name for name in ("work", "contents")]
    free = disk.MIN_FREE_BYTES + disk._DATABASE_BYTES + 10 * MIB

    def measure(_):
        return usage._replace(free=free - sum(measure_tree(folder) for folder in folders if folder.exists()))

    monkeypatch.setattr(shutil, "disk_usage", measure)
    return harness


async def write(harness, member, megabytes, *, agent="coder", ends=True):
    await harness.say(f"@{agent} job", member)
    call = tool("write", path="big", content="x" * int(megabytes * MIB))
    await harness.answer_slowly(agent, call, then=agent)
    (result,) = harness.results(agent)
    if ends:
        await harness.answer(agent, "done")
    return result


def list_sizes(harness):
    return sorted(round(file.stat().st_size / MIB, 1) for file in harness.home.glob("work/*/files/big"))


async def test_the_idle_files_of_whoever_holds_most_go_first_and_they_are_told(small_disk):
    for member, megabytes in ((BOB, 1), (ANN, 3), (ANN, 4), (BOB, 2)):
        await write(small_disk, member, megabytes)
    assert list_sizes(small_disk) == [1, 2, 4]
    assert [post.ping for post in small_disk.posts("deleted 3.0 MiB")] == [ANN.id]


async def test_only_whoever_holds_most_is_refused_and_nothing_in_use_or_of_others_goes(small_disk):
    await write(small_disk, BOB, 1)
    await write(small_disk, ANN, 7.5, agent="reviewer", ends=False)
    assert "nearly full" in await write(small_disk, ANN, 1)
    assert "nearly full" not in await write(small_disk, BOB, 1)
    assert list_sizes(small_disk) == [1, 1, 7.5]


async def test_patches_go_last(small_disk):
    await write(small_disk, ANN, 3)
    store, run = small_disk.store, small_disk.run(1)
    with store.transaction():
        patch, other = (store.files.add(name, bytes(3 * MIB), run.session, result_of=run.id) for name in "ab")
        store.patches.add(Patch(file=patch, run=run.id, number=1, repo="r", base="b", onto="", branch="x"))
    assert await disk_space.make_room(small_disk.crew, BOB.id, 5 * MIB) == 0
    assert (list_sizes(small_disk), await store.files.read(other)) == ([], None) and await store.files.read(patch)


async def test_a_command_loses_what_it_wrote_past_the_floor(small_disk):
    await small_disk.say("@coder job")
    workdir = small_disk.crew.workdirs.open("d", small_disk.settings.agents["coder"], None, sandboxed=False)
    result = await workdir.execute("head -c 12000000 /dev/zero > big", 30)
    assert "nearly full" in result.output and disk.measure_room(small_disk.home) > 0


async def test_an_attached_file_that_has_outgrown_the_room_arrives_as_it_was_with_a_note(small_disk):
    await write(small_disk, ANN, 0.001, ends=False)
    await small_disk.answer_slowly("coder", tool("attach", path="big"), then="coder")
    next(small_disk.home.glob("work/*/files/big")).write_bytes(bytes(6 * MIB))
    await small_disk.answer("coder", "RESULT")
    await eventually(lambda: small_disk.posts("RESULT"))
    assert disk.measure_room(small_disk.home) > 0 and small_disk.posts("latest changes")
    assert len(small_disk.posts("RESULT")[0].files[0].data) < MIB


async def test_nothing_goes_when_another_program_has_filled_the_disk(small_disk):
    await write(small_disk, ANN, 1)
    (small_disk.home / "contents").mkdir()
    (small_disk.home / "contents/foreign").write_bytes(bytes(12 * MIB))
    await disk_space.make_room(small_disk.crew, None, 0)
    assert list_sizes(small_disk) == [1]


async def test_the_index_leaves_out_a_document_for_which_there_is_no_room(small_disk, tmp_path_factory, caplog):
    (folder := tmp_path_factory.mktemp("documents")).joinpath("a.md").write_text("some words")
    await update_index(small_disk.home, [DocumentRoot(folder, "*.md")])
    with open_index(small_disk.home) as index:
        ((problem, failed_at),) = index.execute("SELECT problem, failed_at FROM documents")
    assert "nearly full" in problem and failed_at


async def test_an_external_agent_is_stopped_at_the_floor(small_disk, tmp_path_factory):
    launch = AcpLaunch(**Scripted(tmp_path_factory.mktemp("acp") / "harness").launch)
    agents = small_disk.settings.agents
    await small_disk.reconfigure(agents=agents | {"coder": replace(agents["coder"], acp=launch)})
    await small_disk.say("@coder do:fill")
    await eventually(lambda: small_disk.posts("nearly full"))
    assert small_disk.run(1).status is Status.FAILED
