"""What one REST attempt makes of each answer that Discord, or a proxy in front of it, can give."""

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from threadcrew.core.chat.posts import File
from threadcrew.core.surface import TryAgain
from threadcrew.discord.rest import TOO_LARGE, RestClient, RestError

PATH = "/channels/1/messages"


@pytest.fixture
async def api():
    """Gives the answers in `api.answers` in turn, and keeps each request's form in `api.forms`."""

    async def serve(request):
        client.forms.append(await request.post())
        return client.answers.pop(0)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", serve)
    async with TestServer(app) as server, aiohttp.ClientSession() as session:
        client = RestClient(session, "token", str(server.make_url("/")))
        client.answers, client.forms = [], []
        yield client


@pytest.mark.parametrize(
    ("answer", "wait"),
    [
        ({"status": 429, "body": b'{"retry_after": 7.5}', "content_type": "application/json"}, 7.5),
        ({"status": 429, "text": "error code: 1015", "headers": {"Retry-After": "40"}}, 40),
        ({"status": 400, "body": b'{"code": 40003}', "content_type": "application/json"}, 5),
        ({"status": 502, "text": "<html>"}, None),
        ({"status": 403, "text": "<html>"}, None),
        ({"status": 200, "body": b'{"id": "1', "content_type": "application/json"}, None),
    ],
)
async def test_a_passing_failure_names_a_wait_only_if_nothing_was_done(api, answer, wait):
    api.answers.append(web.Response(**answer))
    with pytest.raises(TryAgain) as failure:
        await api.call("POST", PATH)
    assert failure.value.after == wait


async def test_an_upload_that_a_proxy_finds_too_large_is_not_tried_again(api):
    api.answers.append(web.Response(status=413, text="<html>"))
    with pytest.raises(RestError) as refusal:
        await api.call("POST", PATH, {}, files=[File('../a"\r\nb.txt', b"data")])
    assert refusal.value.code == TOO_LARGE
    assert api.forms[0]["files[0]"].filename == "a_b.txt"
    api.forms[0]["files[0]"].file.close()


async def test_a_spent_bucket_holds_back_its_own_route_and_channel_alone(api):
    spent = {"X-RateLimit-Limit": "5", "X-RateLimit-Remaining": "0", "X-RateLimit-Reset-After": "60"}
    api.answers += [web.json_response({}, headers=spent), web.json_response({}), web.json_response({})]
    await api.call("PATCH", f"{PATH}/7")
    with pytest.raises(TryAgain):
        await api.call("PATCH", f"{PATH}/8")
    await api.call("POST", PATH)
    await api.call("PATCH", "/channels/2/messages/9")
    assert len(api.forms) == 3


async def test_under_the_global_limit_cards_give_way_without_a_request(api):
    api.answers.append(web.json_response({"retry_after": 60, "global": True}, status=429))
    for path in (PATH, "/channels/2/messages"):
        with pytest.raises(TryAgain):
            await api.call("POST", path, urgent=False)
    assert len(api.forms) == 1


@pytest.mark.parametrize(("code", "remaining"), [(30046, "0"), (0, "4")])
async def test_a_limit_on_one_message_leaves_its_route_open(api, code, remaining):
    headers = {"X-RateLimit-Limit": "5", "X-RateLimit-Remaining": remaining, "X-RateLimit-Reset-After": "60"}
    api.answers += [web.json_response({"retry_after": 60, "code": code}, status=429, headers=headers)]
    api.answers += [web.json_response({})]
    with pytest.raises(TryAgain):
        await api.call("PATCH", f"{PATH}/7")
    assert await api.call("PATCH", f"{PATH}/8") == {}
