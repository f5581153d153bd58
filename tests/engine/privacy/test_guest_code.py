"""What a guest adds to the owner's checkout leaves no copy behind when the guest is forgotten."""

import zlib
from contextlib import nullcontext
from unittest.mock import patch

import pytest

from tests.engine.erasure_checks import files_with
from tests.engine.harness import BOB
from tests.engine.patches.coding import checkout, edit, finish, follow_up, write
from tests.features.pull_requests.github import GitHub
from tests.runtimes.git_server import TOKEN
from threadcrew.config.sections.tools import Repo
from threadcrew.workdirs import checkouts


@pytest.mark.parametrize("is_cut_off", [False, True], ids=["made", "left by a crash"])
async def test_a_forgotten_guests_file_stays_in_no_patch_or_git_object(harness, tmp_path_factory, is_cut_off):
    async with GitHub(tmp_path_factory.mktemp("hub") / "served").serving() as hub:
        await harness.open(repos={"app": Repo(url=hub.url("private"), token=TOKEN, users=["*"])})
        await harness.say("@coder fix add")
        await finish(harness, "coder", checkout(), edit(), saying="FIRST")
    await follow_up(harness, "FIRST", member=BOB)
    await harness.until_called("coder")
    with patch.object(checkouts, "delete_trees") if is_cut_off else nullcontext():
        result = await finish(harness, "coder", write("BOBS-NAME", "BOBS-CODE\n"), saying="SECOND")
    assert b"BOBS-CODE" in result.files[0].data
    assert "Erased" in await harness.command("/crew forget", BOB)
    objects = [zlib.decompress(path.read_bytes()) for path in harness.home.glob("work/**/objects/??/*")]
    assert not any(b"BOBS-" in each for each in objects)
    assert files_with(harness, "BOBS-") == []
