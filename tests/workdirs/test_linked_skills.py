"""Skills that the operator has linked into a workspace."""

import pytest

from tests.workdirs.support import FakeMemo, make_agent
from threadcrew.core.errors import Refusal
from threadcrew.workdirs.local import LocalWorkdirs
from threadcrew.workdirs.remote import snapshot

SHOWN = ["guide.md", "skills/own/SKILL.md", "skills/a/SKILL.md", "skills/a/run.sh", "skills/group/b/SKILL.md"]
SHOWN += ["skills/single/SKILL.md"]
HIDDEN = ["skills/a/leak", "skills/a/../secret", "skills/group/secret", "skills/plain/secret"]


@pytest.fixture
def agent(tmp_path):
    agent = make_agent(tmp_path)
    files = ["workspace/guide.md", "workspace/skills/own/SKILL.md", "mine/a/SKILL.md", "mine/a/run.sh", "mine/one.md"]
    for name in (*files, "theirs/b/SKILL.md", "mine/secret", "theirs/secret", "plain/secret"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("secret" if "secret" in name else "shown;")
    (agent.workspace / "skills/single").mkdir()
    links = {"a": "../../mine/a", "group": tmp_path / "theirs", "plain": tmp_path / "plain", "a/leak": "../secret"}
    for name, target in (links | {"single/SKILL.md": tmp_path / "mine/one.md"}).items():
        (agent.workspace / "skills" / name).symlink_to(target)
    return agent


@pytest.fixture
def workdir(agent, tmp_path):
    return LocalWorkdirs(tmp_path / "home/work", {}).open("s", agent, FakeMemo(), sandboxed=True)


async def test_a_linked_skill_can_be_read_and_nothing_around_it(workdir):
    for path in SHOWN:
        assert await workdir.read(f"workspace/{path}") == await workdir.read(f"/work/workspace/{path}") == b"shown;"
    for path in HIDDEN:
        with pytest.raises(Refusal):
            await workdir.read(f"workspace/{path}")
    with pytest.raises(Refusal, match="read-only"):
        await workdir.write("workspace/skills/a/run.sh", b"")


async def test_a_sandboxed_command_sees_the_same(bubblewrap, workdir):
    command = f"cd workspace; exec 2>/dev/null; echo x > skills/a/run.sh; cat {' '.join(SHOWN + HIDDEN)}"
    assert (await workdir.execute(command, 60)).output == "shown;" * len(SHOWN)


def test_a_worker_gets_the_same(agent, tmp_path):
    snapshot.unpack_snapshot(snapshot.Snapshot.scan(agent.workspace, [], None).pack(), copy := tmp_path / "copy")
    assert {str(path.relative_to(copy)) for path in copy.rglob("*") if path.is_file()} == set(SHOWN)
