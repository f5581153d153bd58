"""The files that stay out of a session's reach: a workspace's notes, and other sessions' attachments."""
# ruff: noqa: F811 - the fixtures are imported

import pytest

from tests.workdirs.test_contract import fleet, run_ok, session, workdir, workdirs, workers  # noqa: F401
from threadcrew.core.errors import Refusal
from threadcrew.core.files.workdir import FileQuery


@pytest.fixture
def notes(tmp_path):
    (tmp_path / "workspace/memory").mkdir(parents=True)
    for name, text in (("MEMORY.md", "PRIVATE"), ("memory/day.md", "PRIVATE"), ("GUIDE.md", "PUBLIC")):
        (tmp_path / "workspace" / name).write_text(text)


@pytest.mark.parametrize("in_cwd", [False, True])
async def test_no_tool_reads_a_workspaces_notes(bubblewrap, notes, session, tmp_path, workers, in_cwd):
    if workers and in_cwd:
        pytest.skip("a worker's cwd is not the bot's workspace")
    workdir = session(cwd=tmp_path / "workspace" if in_cwd else None)
    for path in ("MEMORY.md", "workspace/MEMORY.md", "workspace/memory/day.md", "workspace/memory/../MEMORY.md"):
        with pytest.raises(Refusal):
            await workdir.read(path)
    found = await workdir.search(FileQuery(".", "", "P", False, 1, 50, 5000))
    printed = (await workdir.execute("cat MEMORY.md memory/* workspace/*.md workspace/memory/*", 60)).output
    assert all("PUBLIC" in each and "PRIVATE" not in each for each in (found, printed))


@pytest.mark.parametrize("path", ["workspace/MEMORY.md", "workspace/memory/new.md", "MEMORY.md", "memory/new.md"])
async def test_a_write_to_the_notes_names_memory_save(workdir, path):
    with pytest.raises(Refusal, match="memory_save"):
        await workdir.write(path, b"a fact")
