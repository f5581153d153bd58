"""Whose call goes when an account nears Discord's limit on all of its calls."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from discord.http import Route

from threadcrew.core.surface import RateLimited
from threadcrew.discord.bot import CrewBot
from threadcrew.discord.global_limit import GlobalLimit
from threadcrew.discord.rest import AppInfo, RestClient

RAIDED, QUIET = "/channels/10/messages", "/channels/20/messages"


@pytest.fixture
def limit():
    limit = GlobalLimit()
    limit.find_server = lambda channel: channel // 10
    return limit


def find_wait(limit, path):
    with pytest.raises(RateLimited) as refusal:
        limit.require_room(path)
    return refusal.value.after


async def test_servers_take_turns(limit):
    limit.back_off(0.01)
    order = []

    async def call(path, thread=""):
        await limit.wait_turn(path, thread)
        order.append(path)

    await asyncio.gather(call(RAIDED), call("/webhooks/1/token", "11"), call("/channels/12"), call(QUIET))
    assert order.index(QUIET) == 1


async def test_calls_that_gave_way_return_one_by_one_and_not_behind_another_servers(limit):
    limit.back_off(0.5)
    waits = [find_wait(limit, RAIDED) for _ in range(500)]
    assert waits[-1] > 10 > find_wait(limit, QUIET)


@pytest.fixture
async def refused_bot(monkeypatch):
    """A bot whose one call through discord.py has met the global limit, and has then been cancelled."""
    slept = asyncio.Event()

    async def serve(request):
        if request.path != RAIDED:
            return web.json_response({})
        headers = {"Via": "1.1 google", "X-RateLimit-Global": "true", "Retry-After": "60"}
        body = b'{"retry_after": 60, "global": true}'
        return web.Response(status=429, body=body, headers=headers, content_type="application/json")

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", serve)
    monkeypatch.setattr("discord.http._log.warning", lambda *_: slept.set())
    async with TestServer(app) as server:
        monkeypatch.setattr(Route, "BASE", str(server.make_url("")))
        info = AppInfo(id="1", owners=frozenset(), has_content_intent=False)
        async with CrewBot("a", None, RestClient(None, "token", None), info, []) as bot:
            monkeypatch.setattr("discord.http.json_or_text", lambda response: response.json())
            await bot.http.static_login("token")
            await bot.setup_hook()
            call = asyncio.create_task(bot.http.logs_from(10, 1))
            await slept.wait()
            call.cancel()
            await asyncio.wait([call])
            yield bot


async def test_a_limit_that_discord_py_meets_holds_for_the_outbox(refused_bot):
    assert find_wait(refused_bot.rest.global_limit, QUIET) > 30


async def test_discord_py_waits_its_turn_and_goes_on_after_a_waiting_call_is_cancelled(refused_bot):
    turns = []

    async def wait_turn(path):
        turns.append(path)

    refused_bot.rest.global_limit.wait_turn = wait_turn
    assert await asyncio.wait_for(refused_bot.http.logs_from(20, 1), 10) == {}
    assert turns == [QUIET]
