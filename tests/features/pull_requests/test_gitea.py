import pytest
from yarl import URL

from threadcrew.config.sections.tools import Publish
from threadcrew.core.errors import Refusal
from threadcrew.features.pull_requests.forge import ForgeClient, ForgeUnavailable

pytestmark = pytest.mark.gitea


async def test_a_pull_request_whose_answer_was_lost_is_found_again_open_or_closed(gitea):
    pulls, branches = ForgeClient(URL(gitea.url), Publish(token=gitea.token)), ("threadcrew/run-1", "release/1.0")
    for branch in branches:
        await gitea.api("POST", "branches", new_branch_name=branch)
    await gitea.commit({"NEWS": "news\n"}, branches[0])
    assert await pulls.find_pull_request(*branches, None) is None
    opened = await pulls.open_draft(*branches, "Title", "Body")
    with pytest.raises(ForgeUnavailable):
        await pulls.open_draft(*branches, "Title", "Body")
    assert await pulls.find_pull_request(*branches, None) == opened
    await gitea.api("PATCH", f"pulls/{opened.number}", state="closed")
    await gitea.api("DELETE", f"branches/{branches[0]}")
    assert not (await pulls.find_pull_request(*branches, None)).open
    with pytest.raises(Refusal, match=r"401.*publish\.token"):
        await ForgeClient(URL(gitea.url), Publish(token="wrong")).find_pull_request(*branches, None)
