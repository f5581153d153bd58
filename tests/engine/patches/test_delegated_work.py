"""Checkouts and patches of children that a parent has spawned."""

import re

from tests.engine.harness import spawn, tool, yield_turn
from tests.engine.patches.coding import call, checkout, edit, posted
from tests.workdirs.support import eventually
from threadcrew.config.sections.tools import Repo


async def test_a_waiting_parent_can_read_its_childs_patch(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.ask("have it fixed, then check")
    await harness.answer("main", spawn("fix"), yield_turn())
    await call(harness, "coder", checkout(), edit())
    await harness.answer_slowly("coder", "FIXED", then="main")
    path = re.search(r"[\w./#-]*app[\w-]*\.patch", harness.open_calls("main")[0].text)[0]
    assert "+    return a + b" in (await call(harness, "main", tool("read", path=path)))[0]


async def test_three_coders_change_one_repository_at_once_without_colliding(harness, origin):
    await harness.open(repos={"app": Repo(url=origin.url())})
    await harness.ask("try three fixes")
    await harness.answer("main", *(spawn(f"JOB{number}") for number in range(3)))
    await harness.answer("main", "STARTED")
    await eventually(lambda: len(harness.open_calls()) == 3)
    for each in harness.open_calls():
        await harness.answer(each, checkout(), edit(new=re.search(r"JOB\d", each.text)[0]))
    await eventually(lambda: len(harness.open_calls()) == 3)
    for each in harness.open_calls():
        job = re.search(r"JOB\d", each.text)[0]
        await harness.answer(each, f"DONE-{job}")
        (patch,) = (await posted(harness, f"DONE-{job}")).files
        assert (origin.applied(patch.data) / "calc.py").read_text().endswith(f"return {job}\n")
