"""Voice messages, through the engine, the real transcription client and a loopback server."""

import asyncio
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Audio, Tools
from threadcrew.core.incoming import Attachment
from threadcrew.providers.connections import Connections
from threadcrew.providers.transcription import transcribe

MINUTE = bytes(240_000)


@pytest.fixture
async def whisper(office):
    async def answer(request):
        form = await request.post()
        server.forms.append({**form, "file": (form["file"].filename, form["file"].file.read()), **request.headers})
        if form["model"] == "gone":
            return web.json_response({"error": "no"}, status=401)
        return web.json_response({"text": "Restart the proxy.", **server.extra})

    app = web.Application()
    app.router.add_post("/v1/audio/transcriptions", answer)
    connections = Connections()
    office.desk.transcribe = partial(transcribe, connections)
    async with TestServer(app) as server:
        server.forms, server.extra, server.address = [], {}, str(server.make_url("/v1"))
        yield server
    await connections.close()


async def speak(office, count=1, limits=None, name="voice-message.ogg", **audio):
    await office.open(tools=Tools(media={"audio": audio}), limits=limits or Limits())
    office.wall.download = lambda attachment: asyncio.sleep(0, MINUTE)
    file = Attachment(name=name, size=len(MINUTE), media_type="audio/ogg", url="url")
    await office.say("", mentions_bot=True, attachments=(file,) * count)


@pytest.mark.parametrize(
    ("extra", "price", "usd"),
    [({}, {}, 0.006), ({"usage": {"type": "duration", "seconds": 30}}, {"usdPerMinute": 1}, 0.5)],
)
async def test_it_is_transcribed_on_the_requests_budget(office, whisper, extra, price, usd):
    whisper.extra = extra
    models = [{"model": "gone"}, {"model": "whisper-1", **price}]
    await speak(office, baseUrl=whisper.address, apiKey="KEY", language="en", models=models)
    await office.until_called("main")
    (call,), (_, form) = office.open_calls("main"), whisper.forms
    assert "Restart the proxy." in call.text and not office.shown()
    assert (form["file"], form["language"], form["Authorization"]) == (("audio.ogg", MINUTE), "en", "Bearer KEY")
    assert office.store.runs[call.run].usd == pytest.approx(usd)


async def test_nothing_is_sent_past_the_budget(office, whisper):
    await speak(office, 3, Limits(callsPerRequest=1), baseUrl=whisper.address)
    async with asyncio.timeout(20):
        while not office.shown("callsPerRequest"):
            await office.settle()
    assert len(whisper.forms) == 1 and not office.desk.calls


@pytest.mark.parametrize(("model", "cause"), [(None, "tools.media.audio"), ("gone", "API key")])
async def test_a_member_who_was_not_heard_is_told_why(office, whisper, model, cause):
    await speak(office, **({"baseUrl": whisper.address, "model": model} if model else {}))
    await office.until_called("main")
    await office.settle()
    assert len(office.shown(cause)) == 1 and "has been told" in office.open_calls("main")[0].text


@pytest.mark.parametrize(
    ("audio", "count"),
    [({"enabled": True}, 1), ({"enabled": False, "model": "m"}, 0), ({"enabled": True, "models": [{}]}, 0)],
)
def test_what_turns_it_on(audio, count):
    assert len(Audio(**audio).transcribers) == count


async def test_openai_gets_its_current_model_a_list_of_languages_and_a_file_name_that_it_knows(office, whisper):
    await speak(office, name="note.OPUS", baseUrl=whisper.address, provider="openai", language="de")
    await office.until_called("main")
    (form,) = whisper.forms
    assert (form["model"], form["languages[]"], form["file"][0]) == ("gpt-transcribe", "de", "audio.ogg")
    assert "language" not in form
