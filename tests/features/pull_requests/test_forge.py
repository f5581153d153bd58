import time

import pytest
from aiohttp import web
from yarl import URL

from tests.features.pull_requests.github import GitHub
from tests.runtimes.git_server import TOKEN
from threadcrew.config.sections.tools import Publish
from threadcrew.core.errors import Refusal
from threadcrew.features.pull_requests.forge import ForgeClient


@pytest.mark.parametrize(
    ("url", "forge", "pulls"),
    [
        ("https://github.com/acme/shop.git", None, "https://api.github.com/repos/acme/shop/pulls"),
        ("https://git.example.com/acme/shop", "github", "https://git.example.com/api/v3/repos/acme/shop/pulls"),
        (
            "https://example.com:3000/git/acme/shop.git/",
            None,
            "https://example.com:3000/git/api/v1/repos/acme/shop/pulls",
        ),
    ],
)
def test_the_api_is_found_from_the_clone_url(url, forge, pulls):
    assert str(ForgeClient(URL(url), Publish(token="t", forge=forge)).url) == pulls


async def test_the_calls_to_github_are_those_of_its_api_description(tmp_path):
    """Its operations pulls/list, pulls/create and pulls/get. Check a change to these against that description."""
    async with GitHub(tmp_path / "served").serving() as hub:
        pulls = ForgeClient(URL(hub.url("private")), Publish(token=TOKEN, forge="github"))
        assert await pulls.find_pull_request("threadcrew/a", "main", None) is None
        assert await pulls.open_draft("threadcrew/a", "main", "T", "B") == await pulls.find_pull_request(
            "threadcrew/a", "main", 1
        )
    path = "/api/v3/repos/private/app/pulls"
    assert hub.calls == [
        ("GET", path, {"head": "private:threadcrew/a", "state": "all"}, None),
        ("POST", path, {}, {"head": "threadcrew/a", "base": "main", "title": "T", "body": "B", "draft": True}),
        ("GET", f"{path}/1", {}, None),
    ]


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"Retry-After": "90"}, 90),
        ({}, 60),
        ({"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(int(time.time()) + 86400)}, None),
    ],
    ids=["stated", "unstated", "too long to wait"],
)
async def test_a_rate_limit_asks_for_the_wait_that_github_wants(tmp_path, headers, wait):
    async with GitHub(tmp_path / "served").serving() as hub:
        hub.failures.append(web.json_response({"message": "API rate limit exceeded"}, status=403, headers=headers))
        with pytest.raises(Refusal) as refusal:
            await ForgeClient(URL(hub.url("private")), Publish(token=TOKEN, forge="github")).open_draft(
                "a", "main", "T", "B"
            )
    assert getattr(refusal.value, "wait_seconds", None) == wait


async def test_a_forge_of_another_kind_is_not_blamed_on_the_token(tmp_path):
    async with GitHub(tmp_path / "served").serving() as hub:
        with pytest.raises(Refusal, match=r"publish\.forge"):
            await ForgeClient(URL(hub.url("private")), Publish(token=TOKEN)).open_draft("a", "main", "T", "B")
