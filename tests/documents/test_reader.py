import asyncio
from io import BytesIO

import pytest
from PIL import Image

from tests.documents.samples import (
    SCAN,
    annotated_pdf,
    docx,
    marked_up_docx,
    open_document,
    pdf,
    picture,
    pptx,
    reviewed_docx,
    reviewed_pptx,
    sheet_data,
    xlsx,
    zipped,
)
from tests.workdirs.support import children_running
from threadcrew.core.errors import Refusal
from threadcrew.documents import reader
from threadcrew.documents.reader import SCANNED_PAGE_NOTE


@pytest.fixture(autouse=True)
def empty_cache():
    reader.cache.clear()


async def read(data):
    return await reader.read_document("a", data)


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


async def test_hidden_rows_columns_and_sheets_are_shown():
    rows = [["order", "state"], ["bolts", "open"], ["washers", "paid"]]
    orders = '<cols><col min="2" max="2" hidden="1"/></cols>' + sheet_data(rows, hidden=[3])
    document = await read(xlsx(Orders=orders, Rates="secret", hidden=["Rates"]))
    assert document.text.splitlines() == [
        *("[Sheet Orders]", "(3 rows × 2 columns)", "order,state", "bolts,open", "washers,paid"),
        *("[Sheet Rates]", "(Hidden sheet, 1 rows × 1 columns)", "secret"),
    ]
    assert "hidden or filtered" in document.note


async def test_a_cell_shows_its_value_on_one_line():
    cells = [('s="1"', 46450), ('s="2"', 1.5), ('t="e"', "#N/A"), 0.1 + 0.2, 1234567890123456, "a,\nb"]
    text = (await read(xlsx(Data=sheet_data([cells])))).text
    assert text.endswith('\n2027-03-04,36:00:00,#N/A,0.3,1234567890123456,"a,<br>b"')


async def test_a_documents_comments_headers_and_footers_are_shown():
    document = await read(reviewed_docx("Pay in a week.", "A fortnight.", "Draft", "Acme"))
    assert document.text.split("\n\n") == [
        *("Pay in a week.", "Header: Draft", "Footer: Acme"),
        'Comment by Ed on "Pay in a week.": A fortnight.',
    ]


@pytest.mark.parametrize(
    ("data", "note"),
    [
        (marked_up_docx('<w:del w:id="1"><w:r><w:delText>5</w:delText></w:r></w:del>'), "Tracked changes"),
        (marked_up_docx('<w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>3</w:t></w:r>'), "Superscripts"),
        (open_document("spreadsheet", '<table:table table:name="A"></table:table>'), "#N/A show as empty"),
    ],
    ids=["deletion", "superscript", "ods"],
)
async def test_a_note_says_what_the_text_does_not_show(data, note):
    assert note in (await read(data)).note


async def test_an_odts_comment_is_not_run_into_its_sentence():
    comment = '<office:annotation office:name="a"><text:p>Or 5</text:p></office:annotation>'
    document = await read(open_document("text", f"<text:p>Pay {comment}100.</text:p>"))
    assert document.text == "Pay 100." and "comments" in document.note


async def test_a_sheet_with_a_stray_far_cell_is_not_called_damaged():
    rows = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>2</v></c></row>'
    with pytest.raises(Refusal, match="far from"):
        await read(xlsx(Data=f"<sheetData>{rows}</sheetData>"))


async def test_a_slides_comments_and_footer_are_shown_with_it():
    document = await read(reviewed_pptx("second", "Cut this.", "Acme"))
    assert document.text == "[Slide 1]\nfirst\n[Slide 2]\nsecond\n\nFooter: Acme\n\nComment: Cut this."


async def test_an_empty_deck_is_not_called_damaged():
    assert (await read(pptx())).note == "It has no slides."


async def test_a_pdfs_fields_text_boxes_and_notes_are_shown():
    form = annotated_pdf(
        "/Subtype/Widget/FT/Tx/T(amount)/V(4817 EUR)",
        "/Subtype/Widget/FT/Btn/T(urgent)/V/Yes/AS/Yes/AP<</N<</Yes 4 0 R>>>>/F 2",
        "/Subtype/FreeText/Contents(See page 2)",
        "/Subtype/Text/T(Ed)/Contents(Too high)",
    )
    lines = (await read(form)).text.splitlines()
    assert lines[1] == "Amount:" and lines[2].startswith("4817 EUR")
    assert lines[-4:] == [
        "Field amount: 4817 EUR",
        "Field urgent: checked (Yes)",
        "Text box: See page 2",
        "Note by Ed: Too high",
    ]


POLISH = "imię;miasto\nŁukasz;Łódź\nMałgorzata;Świętochłowice\nGrzegorz;Częstochowa\n"
LOG = "12:00:00 INFO 服务已启动\n" * 50


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (POLISH.encode("cp1250"), POLISH),
        (POLISH.replace("\n", "\r").encode(), POLISH),
        (f"{LOG}败".encode()[:-1], f"{LOG}\ufffd"),
        (f"{LOG}peer=\0\n".encode(), f"{LOG}peer=\ufffd\n"),
        (b"tick\n" * 50_000 + LOG.encode()[:-2], "tick\n" * 50_000 + f"{LOG[:-2]}\ufffd"),
    ],
    ids=["cp1250", "cr", "cut", "nul", "late"],
)
async def test_text_keeps_its_letters(data, text):
    assert (await read(data)).text == text


@pytest.fixture
def parses(monkeypatch):
    """The jobs that parsers were started for."""
    jobs, run = [], reader._run_process
    monkeypatch.setattr(reader, "_run_process", lambda data, job: jobs.append(job) or run(data, job))
    return jobs


async def test_a_document_is_parsed_once_even_by_reads_that_overlap(parses):
    await asyncio.gather(read(pdf("one")), read(pdf("one")))
    assert (await read(pdf("one"))).text == "[Page 1]\none" and len(parses) == 1
    assert (await read(pdf("two"))).text == "[Page 1]\ntwo"


@pytest.mark.parametrize("limit", ["CACHE_SECONDS", "CACHE_CHARACTERS", "CACHE_DOCUMENTS"])
async def test_parsed_text_is_not_kept_past_the_caches_limits(parses, monkeypatch, limit):
    monkeypatch.setattr(reader, limit, 0)
    await read(pdf("one"))
    await read(pdf("one"))
    assert len(parses) == 2


async def test_a_pdf_is_read_by_page_and_a_scan_can_be_drawn():
    data = pdf("one\ntwo", SCAN, "")
    document = await reader.read_document("a", data)
    assert document.text == f"[Page 1]\none\ntwo\n[Page 2]\n{SCANNED_PAGE_NOTE}\n[Page 3]"
    assert document.scanned_pages() == {4: 2}
    (page,) = await reader.render_pages(data, [2])
    assert Image.open(BytesIO(page.data)).convert("L").getpixel((600, 800)) == 128


async def test_text_that_is_not_utf8_is_decoded_and_says_so():
    document = await reader.read_document("a.log", "Zugriff verweigert: Größe\r\n".encode("utf-16"))
    assert document.text == "Zugriff verweigert: Größe\n" and "a guess" in document.note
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
        (zipped({"a.txt": "a"}), "ZIP archive"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIC photo"),
        (xlsx(Costs="<sheetData><row><c><v>1</x></c>"), "workbook is damaged"),
        (docx("a")[:200], "damaged"),
        (b"%PDF-1.7\nnothing", "PDF is damaged"),
        (picture("PNG", (90, 90))[:60], "image is damaged"),
    ],
    ids=["binary", "zip", "heic", "xlsx", "docx", "pdf", "png"],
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


async def test_a_parser_that_is_killed_is_logged_and_the_next_read_tries_again(caplog):
    reading = asyncio.create_task(read(data := pdf("a") + bytes(2**20)))
    while not parsers():  # noqa: ASYNC110 - a process that starts sets no event
        await asyncio.sleep(0)
    parsers()[0].kill()
    with pytest.raises(reader.ParserFailed, match="killed"):
        await reading
    assert "the parser failed" in caplog.text
    assert (await read(data)).text == "[Page 1]\na"


async def test_a_png_with_a_wrong_checksum_on_its_metadata_is_mended():
    sound = picture("PNG", (9, 9))
    flawed = sound[:33] + b"\0\0\0\3tEXta\0b" + b"\0\0\0\0" + sound[33:]
    mended = (await reader.read_document("shot.png", flawed, "ann")).picture
    assert Image.open(BytesIO(mended.data)).size == (9, 9)


async def test_a_png_of_sixteen_bits_keeps_its_shades():
    Image.new("I;16", (9000, 9), 30_000).save(deep := BytesIO(), "PNG", dpi=(72, 72))
    shown = (await reader.read_document("scan.png", deep.getvalue())).picture
    assert Image.open(BytesIO(shown.data)).getpixel((0, 0)) == 30_000
