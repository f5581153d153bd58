import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.documents.samples import pdf
from threadcrew.config.sections.tools import Tools
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.tools import web as web_tools

PRIVATE_CHECK = "pydantic_ai._ssrf.is_private_ip"


@pytest.fixture
def public(monkeypatch):
    """Loopback passes for the internet."""
    monkeypatch.setattr(PRIVATE_CHECK, lambda address: False)


def handler_returning(requests=None, **response):
    async def handler(request):
        if requests is not None:
            requests.append(request)
        return web.Response(**response)

    return handler


def use_search_service(runner, provider, url):
    runner.configure(tools=Tools(web={"search": {"provider": provider, "apiKey": "KEY", "baseUrl": url}}))


async def test_a_page_becomes_markdown_with_whole_links(runner, serve, public):
    page = "<title>T</title><script>hidden()</script><h1>Café</h1><p>See <a href='/docs'>docs</a>.</p>"
    url = await serve(handler_returning(text=page, content_type="text/html", charset="latin-1"))
    moved = await serve(handler_returning(status=301, headers={"Location": url}))
    assert (await runner("web_fetch", url=f"<{moved}/a>")).strip() == f"# Café\n\nSee [docs]({url}/docs)."


async def test_a_long_text_page_can_be_continued(runner, serve, public):
    url = await serve(handler_returning(text="".join(f"line {number}\n" for number in range(1, 10_001))))
    assert "Continue with offset" in await runner("web_fetch", url=url)
    assert await runner("web_fetch", url=url, offset=10_000) == "line 10000\n"


@pytest.mark.parametrize("declared", ["application/octet-stream", "text/html"])
async def test_a_pdf_is_read_whatever_its_server_calls_it(runner, serve, public, declared):
    url = await serve(handler_returning(body=pdf("one", "two"), content_type=declared))
    assert await runner("web_fetch", url=url, offset=3) == "[Page 2]\ntwo"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"status": 404}, "404 Not Found"),
        ({"body": b"%PDF-1.4", "content_type": "application/pdf"}, "PDF is damaged"),
        ({"body": b"\0\1" * 1000, "content_type": "text/html"}, "not readable"),
        ({"text": "x" * 5_000_001}, "maximum size"),
        ({"status": 302, "headers": {"Location": "/"}}, "redirects"),
    ],
)
async def test_a_page_that_cannot_be_used_is_refused_with_the_cause(runner, serve, public, response, cause):
    with pytest.raises(Refusal, match=cause):
        await runner("web_fetch", url=await serve(handler_returning(**response)))


async def test_a_server_that_never_answers_is_given_up(runner, serve, public, monkeypatch):
    monkeypatch.setattr(web_tools, "FETCH_SECONDS", 0.05)
    with pytest.raises(Refusal, match="did not arrive"):
        await runner("web_fetch", url=await serve(lambda request: asyncio.Future()))


async def test_private_addresses_and_other_schemes_are_refused(runner, serve, tmp_path):
    url = await serve(handler_returning(requests := []))
    for spelling in ("127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"):
        with pytest.raises(Refusal, match=r"private.*blocked\.$"):
            await runner("web_fetch", url=url.replace("127.0.0.1", spelling))
    for other in (tmp_path.as_uri(), "not a url", "http://", "http://127.0.0.1:port/"):
        with pytest.raises(Refusal, match="Could not fetch"):
            await runner("web_fetch", url=other)
    assert not requests


async def test_a_redirect_to_a_private_address_is_not_followed(runner, serve, monkeypatch):
    verdicts = iter([False, True])
    monkeypatch.setattr(PRIVATE_CHECK, lambda address: next(verdicts))
    inner = await serve(handler_returning(requests := []))
    with pytest.raises(Refusal, match="private"):
        await runner("web_fetch", url=await serve(handler_returning(status=302, headers={"Location": inner})))
    assert not requests


async def test_brave_gets_its_key_in_a_header_and_the_query_as_text(runner, serve):
    result = {"title": "A &amp; B", "url": "https://a.example", "description": "<strong>x</strong>"}
    body = json.dumps({"web": {"results": [result]}})
    use_search_service(runner, "brave", await serve(handler_returning(requests := [], text=body)))
    assert await runner("web_search", query="c++ &count=1 #é") == "A & B\nhttps://a.example\nx"
    assert (requests[0].path, requests[0].query["q"]) == ("/res/v1/web/search", "c++ &count=1 #é")
    assert requests[0].headers["X-Subscription-Token"] == "KEY"


async def test_searxng_is_asked_for_json(runner, serve):
    body = '{"results": [{"title": "A", "url": "https://a.example", "content": "about"}]}'
    use_search_service(runner, "searxng", await serve(handler_returning(requests := [], text=body)) + "/searx/")
    assert await runner("web_search", query="q") == "A\nhttps://a.example\nabout"
    assert requests[0].path_qs == "/searx/search?q=q&format=json"


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"status": 403}, "search.formats"),
        ({"status": 429}, "later"),
        ({"text": "<html>"}, "baseUrl"),
        ({"text": "[]"}, "baseUrl"),
    ],
)
async def test_a_failing_search_service_is_refused_with_the_remedy(runner, serve, response, cause):
    use_search_service(runner, "searxng", await serve(handler_returning(**response)))
    with pytest.raises(Refusal, match=cause):
        await runner("web_search", query="q")


async def test_without_a_service_the_providers_own_search_is_used_where_it_has_one(runner):
    async def search(agent, model, query, meter):
        if query == "fail":
            raise RunFailed("It is overloaded.")
        return f"{model} found {query}"

    traits = SimpleNamespace(searches=False)
    runner.configure(SimpleNamespace(traits=lambda agent, model: traits, search=search))
    assert not runner.tools["web_search"].usable(runner.agent, runner.session)
    traits.searches = True
    assert runner.tools["web_search"].usable(runner.agent, runner.session)
    assert await runner("web_search", query="queues") == "p/m found queues"
    with pytest.raises(Refusal, match="overloaded"):
        await runner("web_search", query="fail")
