import asyncio
import re
from dataclasses import replace
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.documents.samples import SCAN, pdf, picture
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Audio, Tools
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.providers.http_pool import HttpPool
from threadcrew.providers.transcription import transcribe

MINUTE = bytes(240_000)


@pytest.fixture
async def send(harness):
    """Ask with a file, and return the call that the model gets."""
    await harness.open()

    async def send(name, data, media_type=""):
        harness.surface.download = lambda attachment: asyncio.sleep(0, data)
        file = Attachment(name=name, size=len(data), media_type=media_type, url="url")
        await harness.say("look", mentions_bot=True, attachments=(file,))
        await harness.until_called("main")
        return harness.open_calls("main")[0]

    return send


def enable_images(harness):
    traits = harness.model.traits
    harness.model.traits = lambda *model: replace(traits(*model), takes_images=True)


async def test_a_long_log_shows_its_ends_in_its_own_turn_only(harness, send):
    call = await send("build.log", "".join(f"line {n} of the log\n" for n in range(1, 20_001)).encode())
    assert "\nline 1 of" in call.text and "line 20000 of" in call.text and len(call.text) < 32_000
    gap = re.search(r"line (\d+) of the log\n\[Lines (\d+)-(\d+) are left out.*\nline (\d+) of", call.text)
    before, first, last, after = map(int, gap.groups())
    assert (first, last) == (before + 1, after - 1)
    await harness.answer("main", "It failed.")

    later = await send("note.txt", b"SHORT")
    assert "Saved as build.log" in later.text and "of the log" not in later.text
    await harness.answer("main", "Yes.")
    await harness.ask("and?")
    assert "SHORT" in harness.open_calls("main")[0].text


async def test_a_file_too_large_to_compare_is_not_replaced(harness, send):
    await send("dump.sql", b"first")
    await harness.answer("main", "Yes.")
    (saved,) = harness.home.rglob("dump.sql")
    saved.write_bytes(large := bytes(MAX_FILE_BYTES + 1))
    assert "Saved as dump-2.sql" in (await send("dump.sql", b"second")).text
    assert saved.read_bytes() == large


async def test_a_name_that_comes_again_and_again_is_still_saved(harness, send):
    for number in range(12):
        await send("message.txt", b"%d" % min(number, 10))
        await harness.answer("main", "Yes.")
    assert len(list(harness.home.rglob("message*.txt"))) == 11


async def test_an_image_has_the_type_of_its_bytes(harness, send):
    enable_images(harness)
    call = await send("shot.png", picture("JPEG"), "image/webp")
    assert [image.media_type for image in call.prompt.messages[-1].images] == ["image/jpeg"]


async def test_a_photo_too_large_to_save_is_still_shown(harness, send):
    enable_images(harness)
    call = await send("photo.jpg", picture("JPEG") + bytes(MAX_FILE_BYTES), "image/jpeg")
    assert "Not saved" in call.text and len(call.prompt.messages[-1].images[0].data) < 1000


async def test_scanned_pages_are_pictures_for_a_model_that_sees(harness, send):
    call = await send("a.pdf", pdf("Total 42", SCAN))
    assert "[Page 1]\nTotal 42" in call.text and "1 scanned page, which your model cannot see" in call.text
    await harness.answer("main", "Yes.")
    enable_images(harness)
    call = await send("b.pdf", pdf(*[SCAN] * 6))
    assert len(call.prompt.messages[-1].images) == 5 and "offset 11 shows more" in call.text


async def test_the_model_is_told_why_a_file_is_not_shown_or_may_be_wrong(harness, send):
    assert "skipped. The PDF is damaged." in (await send("a.pdf", b"%PDF-1.4")).text
    await harness.answer("main", "Yes.")
    call = await send("a.log", "Access denied".encode("utf-16"))
    assert "not UTF-8" in call.text and "Access denied" in call.text


@pytest.fixture
async def whisper(harness):
    async def answer(request):
        form = await request.post()
        server.forms.append({**form, "file": (form["file"].filename, form["file"].file.read()), **request.headers})
        if form["model"] == "gone":
            return web.json_response({"error": "no"}, status=401)
        return web.json_response({"text": "Restart the proxy.", **server.extra})

    app = web.Application()
    app.router.add_post("/v1/audio/transcriptions", answer)
    connections = HttpPool()
    harness.model.transcribe = partial(transcribe, connections)
    async with TestServer(app) as server:
        server.forms, server.extra, server.address = [], {}, str(server.make_url("/v1"))
        yield server
    await connections.close()


async def speak(harness, count=1, limits=None, name="voice-message.ogg", **audio):
    await harness.open(tools=Tools(media={"audio": audio}), limits=limits or Limits())
    harness.surface.download = lambda attachment: asyncio.sleep(0, MINUTE)
    file = Attachment(name=name, size=len(MINUTE), media_type="audio/ogg", url="url")
    await harness.say("", mentions_bot=True, attachments=(file,) * count)


@pytest.mark.parametrize(
    ("extra", "price", "usd"),
    [({}, {}, 0.006), ({"usage": {"type": "duration", "seconds": 30}}, {"usdPerMinute": 1}, 0.5)],
)
async def test_it_is_transcribed_on_the_requests_budget(harness, whisper, extra, price, usd):
    whisper.extra = extra
    models = [{"model": "gone"}, {"model": "whisper-1", **price}]
    await speak(harness, baseUrl=whisper.address, apiKey="KEY", language="en", models=models)
    await harness.until_called("main")
    (call,), (_, form) = harness.open_calls("main"), whisper.forms
    assert "Restart the proxy." in call.text and not harness.posts()
    assert (form["file"], form["language"], form["Authorization"]) == (("audio.ogg", MINUTE), "en", "Bearer KEY")
    assert harness.store.runs[call.run].usage.usd == pytest.approx(usd)


async def test_nothing_is_sent_past_the_budget(harness, whisper):
    await speak(harness, 3, Limits(callsPerRequest=1), baseUrl=whisper.address)
    async with asyncio.timeout(20):
        while not harness.posts("model calls for one request"):
            await harness.settle()
    assert len(whisper.forms) == 1 and not harness.model.calls


@pytest.mark.parametrize(("model", "cause"), [(None, "tools.media.audio"), ("gone", "API key")])
async def test_a_member_who_was_not_heard_is_told_why(harness, whisper, model, cause):
    await speak(harness, **({"baseUrl": whisper.address, "model": model} if model else {}))
    await harness.until_called("main")
    await harness.settle()
    assert len(harness.posts(cause)) == 1 and "has been told" in harness.open_calls("main")[0].text


@pytest.mark.parametrize(
    ("audio", "count"),
    [({"enabled": True}, 1), ({"enabled": False, "model": "m"}, 0), ({"enabled": True, "models": [{}]}, 0)],
)
def test_what_turns_it_on(audio, count):
    assert len(Audio(**audio).transcribers) == count


async def test_openai_gets_its_current_model_a_list_of_languages_and_a_file_name_that_it_knows(harness, whisper):
    await speak(harness, name="note.OPUS", baseUrl=whisper.address, provider="openai", language="de")
    await harness.until_called("main")
    (form,) = whisper.forms
    assert (form["model"], form["languages[]"], form["file"][0]) == ("gpt-transcribe", "de", "audio.ogg")
    assert "language" not in form
