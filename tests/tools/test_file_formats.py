"""`read` and MCP results, for what is not plain UTF-8 text."""

import asyncio
from base64 import b64encode

import pytest
from mcp import types

from tests.documents.samples import SCAN, docx, pdf, picture
from threadcrew.core.errors import Refusal
from threadcrew.documents import reader
from threadcrew.tools import mcp_results


@pytest.fixture(autouse=True)
def blind(runner):
    runner.takes_images = False


async def test_text_that_is_not_utf8_says_so(runner):
    await runner.workdir.write("notes.txt", "会议改到周五下午".encode("gbk"))
    shown = await runner("read", path="notes.txt")
    assert "not UTF-8" in shown and "周五" in shown


async def test_an_image_is_shown_to_a_model_that_sees(runner):
    await runner.workdir.write("plot", data := picture("PNG"))
    with pytest.raises(Refusal, match="your model cannot take"):
        await runner("read", path="plot")
    runner.takes_images = True
    assert [image.data for image in (await runner("read", path="plot")).images] == [data]


async def test_every_scanned_page_can_be_reached(runner):
    await runner.workdir.write("a.pdf", pdf("Cover", *[SCAN] * 6))
    assert "cannot see its scanned pages" in await runner("read", path="a.pdf")
    runner.takes_images = True
    first, second = await runner("read", path="a.pdf"), await runner("read", path="a.pdf", offset=13)
    assert len(first.images) == 5 and "pages 2, 3, 4, 5, 6 follow" in first.text and "offset 13" in first.text
    assert len(second.images) == 1 and "[Page 7]" in second.text


@pytest.mark.parametrize(
    ("text", "structured", "shown"),
    [
        ("1 order", {"ids": ["é"]}, '1 order\n{"ids": ["é"]}'),
        ('{\n"a": 1}', {"a": 1}, '{\n"a": 1}'),
        ("plain", {"result": "plain"}, "plain"),
    ],
)
async def test_structured_content_is_kept_once(runner, text, structured, shown):
    result = types.CallToolResult(content=[types.TextContent(text=text)], structured_content=structured)
    assert await mcp_results.convert_result(runner, result) == shown


async def test_an_mcp_image_is_saved_and_shown(runner):
    data = picture("JPEG")
    result = types.CallToolResult(content=[types.ImageContent(data=b64encode(data).decode(), mime_type="image/png")])
    name = (await mcp_results.convert_result(runner, result)).split()[5]
    assert await runner.workdir.read(name) == data
    runner.takes_images = True
    assert [image.media_type for image in (await mcp_results.convert_result(runner, result)).images] == ["image/jpeg"]


async def test_one_members_files_do_not_hold_up_anothers(runner, monkeypatch):
    start, stuck = asyncio.create_subprocess_exec, asyncio.Event()

    async def stuck_on_pdfs(*argv, **options):
        if "pdf" in argv:
            stuck.set()
            await asyncio.Event().wait()
        return await start(*argv, **options)

    monkeypatch.setattr(asyncio, "create_subprocess_exec", stuck_on_pdfs)
    await runner.workdir.write("a.docx", docx("served"))
    others = [asyncio.create_task(reader.read_document("a.pdf", pdf("a"))) for _ in range(3)]
    try:
        await stuck.wait()
        assert "served" in await asyncio.wait_for(runner("read", path="a.docx"), 20)
    finally:
        for task in others:
            task.cancel()
        await asyncio.wait(others)
