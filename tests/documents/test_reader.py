import asyncio
from io import BytesIO

import pytest
from PIL import Image

from tests.documents.samples import SCAN, docx, pdf, picture, pptx, xlsx, zipped
from tests.workdirs.support import children_running
from threadcrew.core.errors import Refusal
from threadcrew.documents import reader
from threadcrew.documents.reader import SCANNED_PAGE_NOTE


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (b"\xef\xbb\xbfsee %PDF-1.4\r\nb", "see %PDF-1.4\nb"),
        (docx("Crème 漢字"), "Crème 漢字"),
        (pptx("one", "", "three"), "[Slide 1]\none\n[Slide 2]\n[Slide 3]\nthree"),
    ],
    ids=["text", "docx", "pptx"],
)
async def test_a_file_is_read_by_its_bytes_whatever_its_name(data, text):
    document = await reader.read_document("file.png", data)
    assert (document.text, document.note) == (text, "")


@pytest.mark.parametrize("sheets", [{"Costs": "bread"}, {"Costs": "bread", "Q_2": "milk"}])
async def test_a_workbook_is_read_by_sheet(sheets):
    parts = (await reader.read_document("a", xlsx(**sheets))).parts
    assert [part.label for part in parts] == [f"Sheet {name}" for name in sheets]
    assert all(cell in part.text for part, cell in zip(parts, sheets.values(), strict=True))


async def test_a_pdf_is_read_by_page_and_a_scan_can_be_drawn():
    data = pdf("one\ntwo", SCAN, "")
    document = await reader.read_document("a", data)
    assert document.text == f"[Page 1]\none\ntwo\n[Page 2]\n{SCANNED_PAGE_NOTE}\n[Page 3]"
    assert document.scanned_pages() == {4: 2}
    (page,) = await reader.render_pages(data, [2])
    assert Image.open(BytesIO(page.data)).convert("L").getpixel((600, 800)) == 128


async def test_text_that_is_not_utf8_is_decoded_and_says_so():
    document = await reader.read_document("a.log", "Zugriff verweigert: Größe\r\n".encode("utf-16"))
    assert document.text == "Zugriff verweigert: Größe\n" and "not UTF-8" in document.note
    for table in ("item;cost\ncrème brûlée;4€\ncafé;2\n", "name,city\nJosé,São Paulo\nFrançois,Besançon\n"):
        assert (await reader.read_document("a.csv", table.encode("cp1252"))).text == table


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
async def test_a_coloured_log_is_not_taken_for_binary(encoding):
    log = "\x1b[32m10:00:05\x1b[0m | \x1b[1mINFO\x1b[0m | Übertragung läuft für Müller\n" * 200
    assert (await reader.read_document("a.log", log.encode(encoding))).text == log


async def test_a_small_image_is_untouched_and_typed_by_its_bytes():
    shown = (await reader.read_document("a.png", data := picture("JPEG"))).picture
    assert (shown.media_type, shown.data) == ("image/jpeg", data)


async def test_a_large_photo_is_scaled_down_and_stands_upright():
    exif = Image.Exif()
    exif[274] = 6  # taken with the phone on end
    document = await reader.read_document("a", picture("JPEG", (4000, 1000), exif=exif))
    assert Image.open(BytesIO(document.picture.data)).size == (500, 2000) and "4000×1000" in document.note


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes(range(256)) * 9, "binary"),
        (zipped({"a.txt": "a"}), "binary"),
        (docx("a")[:200], "damaged"),
        (b"%PDF-1.7\nnothing", "PDF is damaged"),
        (picture("PNG", (90, 90))[:60], "image is damaged"),
    ],
    ids=["binary", "zip", "docx", "pdf", "png"],
)
async def test_a_file_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(Refusal, match=cause):
        await reader.read_document("a", data)


async def test_memory_is_capped(monkeypatch):
    monkeypatch.setattr(reader, "MAX_MEMORY_BYTES", 100 * 2**20)
    assert (await reader.read_document("a", picture("PNG"))).picture
    Image.new("1", (9000, 9000)).save(large := BytesIO(), "PNG")
    with pytest.raises(Refusal, match="100 MiB of memory"):
        await reader.read_document("a", large.getvalue())


def parsers():
    return children_running("threadcrew.documents.parser")


async def test_time_is_capped(monkeypatch):
    monkeypatch.setattr(reader, "MAX_SECONDS", 0)
    with pytest.raises(Refusal, match="more than 0 seconds"):
        await reader.read_document("a", pdf("a"))


async def test_a_reading_that_is_given_up_leaves_no_process():
    reading = asyncio.create_task(reader.read_document("a", pdf("a") + bytes(2**20)))
    while not parsers():  # noqa: ASYNC110 - a process that starts sets no event
        await asyncio.sleep(0)
    parsers()[0].suspend()
    for _ in range(20):
        await asyncio.sleep(0)
    reading.cancel()
    await asyncio.wait([reading], timeout=10)
    assert reading.cancelled() and not parsers()


async def test_a_png_with_a_wrong_checksum_on_its_metadata_is_mended():
    sound = picture("PNG", (9, 9))
    flawed = sound[:33] + b"\0\0\0\3tEXta\0b" + b"\0\0\0\0" + sound[33:]
    mended = (await reader.read_document("shot.png", flawed, "ann")).picture
    assert Image.open(BytesIO(mended.data)).size == (9, 9)


async def test_a_png_of_sixteen_bits_keeps_its_shades():
    Image.new("I;16", (9000, 9), 30_000).save(deep := BytesIO(), "PNG", dpi=(72, 72))
    shown = (await reader.read_document("scan.png", deep.getvalue())).picture
    assert Image.open(BytesIO(shown.data)).getpixel((0, 0)) == 30_000
