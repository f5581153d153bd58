import asyncio
import re
from dataclasses import replace

import pytest

from tests.documents.samples import SCAN, pdf, picture
from threadcrew.core.incoming import Attachment
from threadcrew.core.workdir import MAX_FILE_BYTES


@pytest.fixture
async def send(office):
    """Ask with a file, and return the call that the model gets."""
    await office.open()

    async def send(name, data, media_type=""):
        office.wall.download = lambda attachment: asyncio.sleep(0, data)
        file = Attachment(name=name, size=len(data), media_type=media_type, url="url")
        await office.say("look", mentions_bot=True, attachments=(file,))
        await office.until_called("main")
        return office.open_calls("main")[0]

    return send


def with_eyes(office):
    traits = office.desk.traits
    office.desk.traits = lambda *model: replace(traits(*model), takes_images=True)


async def test_a_long_log_shows_its_ends_in_its_own_turn_only(office, send):
    call = await send("build.log", "".join(f"line {n} of the log\n" for n in range(1, 20_001)).encode())
    assert "\nline 1 of" in call.text and "line 20000 of" in call.text and len(call.text) < 32_000
    gap = re.search(r"line (\d+) of the log\n\[Lines (\d+)-(\d+) are left out.*\nline (\d+) of", call.text)
    before, first, last, after = map(int, gap.groups())
    assert (first, last) == (before + 1, after - 1)
    await office.answer("main", "It failed.")

    later = await send("note.txt", b"SHORT")
    assert "Saved as build.log" in later.text and "of the log" not in later.text
    await office.answer("main", "Yes.")
    await office.ask("and?")
    assert "SHORT" in office.open_calls("main")[0].text


async def test_a_file_too_large_to_compare_is_not_replaced(office, send):
    await send("dump.sql", b"first")
    await office.answer("main", "Yes.")
    (saved,) = office.home.rglob("dump.sql")
    saved.write_bytes(large := bytes(MAX_FILE_BYTES + 1))
    assert "Saved as dump-2.sql" in (await send("dump.sql", b"second")).text
    assert saved.read_bytes() == large


async def test_a_name_that_comes_again_and_again_is_still_saved(office, send):
    for number in range(12):
        await send("message.txt", b"%d" % min(number, 10))
        await office.answer("main", "Yes.")
    assert len(list(office.home.rglob("message*.txt"))) == 11


async def test_an_image_has_the_type_of_its_bytes(office, send):
    with_eyes(office)
    call = await send("shot.png", picture("JPEG"), "image/webp")
    assert [image.media_type for image in call.prompt.messages[-1].images] == ["image/jpeg"]


async def test_a_photo_too_large_to_save_is_still_shown(office, send):
    with_eyes(office)
    call = await send("photo.jpg", picture("JPEG") + bytes(MAX_FILE_BYTES), "image/jpeg")
    assert "Not saved" in call.text and len(call.prompt.messages[-1].images[0].data) < 1000


async def test_scanned_pages_are_pictures_for_a_model_that_sees(office, send):
    call = await send("a.pdf", pdf("Total 42", SCAN))
    assert "[Page 1]\nTotal 42" in call.text and "1 scanned page, which your model cannot see" in call.text
    await office.answer("main", "Yes.")
    with_eyes(office)
    call = await send("b.pdf", pdf(*[SCAN] * 6))
    assert len(call.prompt.messages[-1].images) == 5 and "offset 11 shows more" in call.text


async def test_the_model_is_told_why_a_file_is_not_shown_or_may_be_wrong(office, send):
    assert "skipped. The PDF is damaged." in (await send("a.pdf", b"%PDF-1.4")).text
    await office.answer("main", "Yes.")
    call = await send("a.log", "Access denied".encode("utf-16"))
    assert "not UTF-8" in call.text and "Access denied" in call.text
