"""The console in a real Chromium."""

from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.console.browser import ENTER, TAB, open_browser
from tests.engine.harness import ANN

pytestmark = pytest.mark.browser


@pytest.fixture
async def browser(link):
    async with open_browser() as browser:
        await browser.visit(link)
        yield browser


async def test_on_every_page_text_stays_text_and_nothing_overflows_a_phone(harness, link, browser):
    origin = link.partition("/open/")[0]
    await harness.command("/crew resume", replace(ANN, name="<b id=name>Ann</b>"))
    markup = f'<script>document.title="RAN"</script><img src="{origin}/picture"> {"W" * 300}'
    table = "| a |\n|--:|\n| 1 |"
    await harness.ask(markup, replace(ANN, name="<b id=name>Ann</b>"))
    await harness.answer("main", f"{markup} ![x]({origin}/picture) [y](javascript:void(0))\n\n{table}")
    await browser.set_screen(375)
    for path in ("/", "/requests", "/spend", "/quality", "/automation", "/requests?show=refused", "/requests/1"):
        await browser.visit(origin + path)
        assert not await browser.evaluate("document.querySelector('main :is(script, img, #name, [href^=java])')")
        assert await browser.evaluate("document.documentElement.scrollWidth") <= 375, path
        assert await browser.read_errors() == []
    assert "<script>" in await browser.evaluate("document.querySelector('.prose:has(table)').innerText")
    assert await browser.evaluate("document.cookie") == ""


async def test_another_local_server_gets_neither_the_cookie_nor_its_path(link, browser):
    seen = []

    async def record(request):
        seen.append(request.headers)
        return web.Response(text="other")

    async with RawTestServer(record) as other:
        await browser.evaluate(f"location.assign('{other.make_url('/')}')")
        await browser.wait_for("document.body?.innerText == 'other'")
    assert seen and not any("Cookie" in headers or link.split("/")[3] in str(headers) for headers in seen)
    await browser.visit(link)
    assert await browser.evaluate("document.title") == "Overview · threadcrew"


async def test_a_request_is_found_by_keyboard_and_followed_without_a_reload(harness, browser):
    await harness.ask("other")
    await harness.answer("main", "hello")
    await harness.say("@coder needle")
    await browser.type(TAB * 4 + ENTER)
    await browser.wait_for("location.pathname.endsWith('/requests') && document.readyState == 'complete'")
    await browser.type("/needle" + ENTER)
    await browser.wait_for("location.search == '?q=needle' && document.readyState == 'complete'")
    await browser.type("j" + ENTER)
    await browser.wait_for("document.querySelector('.run .running') && (window.stayed = true)")
    await harness.answer("coder", "RESULT")
    await browser.wait_for("document.querySelector('.prose')?.innerText == 'RESULT'")
    assert await browser.evaluate("window.stayed")
