"""What a result can do without is given up when Discord does not answer."""

import asyncio
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from threadcrew.core.chat.people import Place
from threadcrew.core.chat.posts import Envelope, NewThread, Persona, Post, Purpose
from threadcrew.discord import courier, persona_webhooks


def courier_without_an_answer_to(silent_path):
    async def call(method, path, body=None, **_):
        if silent_path in path:
            await asyncio.Future()
        return {"id": "9", "type": 11, "parent_id": "1"}

    bot = SimpleNamespace(account="a", rest=SimpleNamespace(call=call), get_channel=lambda _: None)
    return courier.DiscordCourier({"a": bot})


@pytest.fixture
def envelope():
    post = Post("RESULT", persona=Persona("coder"))
    return Envelope(purpose=Purpose.RESULT, account="a", channel="2", post=post, sources=(), attempted_at=float("inf"))


async def test_the_bot_speaks_itself_if_no_webhook_is_found_in_time(envelope, monkeypatch):
    monkeypatch.setattr(persona_webhooks, "_LOOK_UP_SECONDS", 0)
    sent = await courier_without_an_answer_to("/webhooks").send(envelope, envelope.post)
    assert sent.message == "9" and not sent.by_webhook


async def test_a_thread_is_open_though_its_member_is_not_added_in_time(envelope, monkeypatch):
    monkeypatch.setattr(courier, "_ADD_MEMBER_SECONDS", 0)
    envelope.message, opening = "7", NewThread(name="job", origin=Place(account="a", channel="2"), member="3")
    assert await courier_without_an_answer_to("/thread-members/").open_thread(envelope, opening) == "7"


async def test_deleting_a_draft_gives_way_to_results(envelope):
    rest = SimpleNamespace(call=AsyncMock())
    envelope.purpose, envelope.message = Purpose.RETRACT, "7"
    await courier.DiscordCourier({"a": SimpleNamespace(rest=rest)}).delete(envelope)
    assert rest.call.call_args.kwargs == {"urgent": False}
