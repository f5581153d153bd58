import asyncio
import re
from dataclasses import replace
from functools import partial

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.documents.samples import SCAN, pdf, picture, sheet_data, xlsx
from tests.engine.harness import BOB, spawn, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Audio, Tools
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.files.workdir import MAX_FILE_BYTES
from threadcrew.documents import reader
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
    assert "\nline 1 of" in call.text and "line 20000 of" in call.text and len(call.text) < 33_000
    gap = re.search(r"line (\d+) of the log\n\[Lines (\d+)-(\d+) are left out.*\nline (\d+) of", call.text)
    before, first, last, after = map(int, gap.groups())
    assert (first, last) == (before + 1, after - 1)
    await harness.answer("main", "It failed.")

    later = await send("note.txt", b"SHORT")
    assert "Saved as build.log" in later.text and "of the log" not in later.text
    await harness.answer("main", "Yes.")
    await harness.ask("and?")
    assert "SHORT" in harness.open_calls("main")[0].text


def attach(harness, **files):
    """Return attachments that the surface can download. In a name, `_` stands for the dot."""
    stored = getattr(harness, "downloads", {}) | files
    harness.downloads, harness.surface.download = stored, lambda file: asyncio.sleep(0, stored[file.url])
    return tuple(Attachment(name=name.replace("_", "."), size=len(data), url=name) for name, data in files.items())


async def ask_with(harness, **files):
    await harness.say("look", mentions_bot=True, attachments=attach(harness, **files))
    await harness.until_called("main")
    return harness.open_calls("main")[0].text


def shown_bytes(text):
    return sum(len(block[0].encode()) for block in re.finditer(r"<crew:(file|excerpt).*?</crew:\1>", text, re.S))


async def test_a_requests_files_share_32_kb_and_a_small_one_stays_whole(harness):
    await harness.open()
    logs = {f"{n}_log": (f"START{n}\n" + "日志 line\n" * 5000 + f"END{n}\n").encode() for n in range(4)}
    text = await ask_with(harness, **logs, note_txt=b"word " * 1000)
    assert 30_000 < shown_bytes(text) <= 32_000 and "word " * 1000 in text
    assert all(f"START{n}" in text and f"END{n}" in text for n in range(4))


async def test_a_small_models_files_share_less(harness):
    await harness.open()
    traits = harness.model.traits
    harness.model.traits = lambda *model: replace(traits(*model), context_window=12_000)
    assert 10_000 < shown_bytes(await ask_with(harness, a_log=b"line\n" * 4000, b_log=b"line\n" * 4000)) <= 12_000


async def test_a_large_table_shows_its_header_20_rows_and_its_size(harness):
    await harness.open()
    rows = [["id", "city"], *([n, "Manhattan"] for n in range(1, 5001))]
    table = "".join(f"{n},{city}\n" for n, city in rows).encode()
    text = await ask_with(harness, rides_csv=table, rides_xlsx=xlsx(Rides=sheet_data(rows), Notes="LAST"))
    assert text.count("id,city\n1,Manhattan") == 2 and text.count("Manhattan") == 40
    assert "5,001 lines" in text and "20,Manhattan\n[Lines 22-5001 are left out" in text
    assert "5,001 rows × 2 columns" in text and "20,Manhattan\n[Lines 24-5003 are left out" in text and "LAST" in text


async def test_an_agent_without_read_is_shown_more(harness):
    harness.surface.reader.keeps = True
    await harness.open(tools=Tools(deny=["read"]))
    await harness.say("mine", BOB, attachments=attach(harness, bobs_txt=b"NEARBY"))
    await harness.say("chatter", BOB)
    text = await ask_with(harness, rides_csv=b"1,Manhattan\n" * 5000)
    assert text.count("Manhattan") == 5000 and "NEARBY" in text


async def test_a_file_that_only_stood_nearby_is_named_and_not_shown_even_to_a_child(harness):
    harness.surface.reader.keeps = True
    await harness.open()
    await harness.say("theirs", BOB, attachments=attach(harness, far_txt=b"NEARBY"))
    await harness.say("mine", attachments=attach(harness, own_txt=b"OWN-FILE"))
    await harness.say("theirs", BOB, attachments=attach(harness, last_txt=b"JUST-BEFORE"))
    texts = [await ask_with(harness)]
    await harness.answer("main", spawn())
    await harness.until_called("coder")
    for text in (*texts, harness.open_calls("coder")[0].text):
        assert "Saved as far.txt" in text and "NEARBY" not in text and "OWN-FILE" in text and "JUST-BEFORE" in text


async def test_a_forget_drops_the_parsed_text_of_a_file(harness):
    await harness.open()
    await ask_with(harness, a_pdf=pdf("SECRET"))
    await harness.answer("main", "Yes.")
    assert reader.cache._entries
    await harness.command("/crew forget")
    await harness.settle()
    assert not reader.cache._entries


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
        while not harness.posts("1 model call for one request"):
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


async def test_an_attachment_is_not_saved_in_a_shared_cwd(harness, tmp_path_factory):
    cwd = tmp_path_factory.mktemp("shared")
    await harness.close()
    await harness.open(agents={"main": {"cwd": cwd}})
    await harness.say("see", mentions_bot=True, attachments=(Attachment(name="pay.txt", url="SALARY", size=6),))
    await harness.until_called("main")
    assert "Saved as /attachments/pay.txt" in harness.open_calls("main")[0].text and not list(cwd.iterdir())


async def test_an_agent_with_a_shared_cwd_can_pass_an_attachment_to_a_child(harness, tmp_path_factory):
    await harness.close()
    await harness.open(agents={"main": {"cwd": tmp_path_factory.mktemp("shared")}})
    await harness.say("see", mentions_bot=True, attachments=(Attachment(name="pay.txt", url="SALARY", size=6),))
    await harness.until_called("main")
    await harness.answer_slowly("main", spawn(files=["/attachments/pay.txt"]), then="coder")
    assert "Saved as pay.txt" in harness.open_calls("coder")[0].text


async def test_a_long_transcript_keeps_within_the_requests_room_and_is_saved_whole(harness, whisper):
    whisper.extra = {"text": "\n".join(["START", *["a line of talk"] * 3000, "MIDDLE", *["more talk"] * 3000, "END"])}
    await speak(harness, baseUrl=whisper.address)
    await harness.until_called("main")
    text = harness.open_calls("main")[0].text
    assert len(text.encode()) < 34_000 and "START" in text and "END" in text and "MIDDLE" not in text
    await harness.answer_slowly("main", tool("read", path="transcript.txt", offset=3002, limit=1), then="main")
    assert "MIDDLE" in harness.results("main")[0]
