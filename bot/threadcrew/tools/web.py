"""The tools that fetch a page and search the web."""

import asyncio
import importlib
import re
from typing import TYPE_CHECKING, Any

from pydantic import Field

from threadcrew.config.sections.tools import WebSearch
from threadcrew.config.settings import Agent
from threadcrew.core.agent.tools import LeanForm, Tool, ToolArguments, ToolContext, ToolResult, define_tool
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.formatting import truncate
from threadcrew.core.llm.models import Models
from threadcrew.core.records import Session
from threadcrew.documents import reader
from threadcrew.documents.reader import html_to_markdown

from .paging import LineRange, cut_page, page_bytes, show_file

if TYPE_CHECKING:
    from httpx2 import Response

FETCH_BYTES = 5_000_000
FETCH_SECONDS = 30
MAX_RESULTS = 8
BRAVE_URL = "https://api.search.brave.com"
_HEADERS = {"User-Agent": "threadcrew", "Accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}


class Fetch(ToolArguments):
    """Fetch a public web page or document as Markdown."""

    url: str
    offset: int | None = Field(None, description="First line, to continue a long page")
    column: int | None = None


class Search(ToolArguments):
    """Search the web. Returns sources with their URLs."""

    query: str = Field(min_length=1)


async def fetch_page(ctx: ToolContext, args: Fetch) -> str | ToolResult:
    # These take a second to import, for which every other run would stand still.
    models = await asyncio.to_thread(importlib.import_module, "pydantic_ai.models")
    import httpx2

    hops: list[Any] = []  # the last is what the page's links are relative to; the response names only an address
    try:
        async with asyncio.timeout(FETCH_SECONDS):
            response = await models.safe_download(
                args.url.strip().strip("<>"),
                max_bytes=FETCH_BYTES,
                timeout=FETCH_SECONDS,
                headers=_HEADERS,
                per_request_headers=hops.append,
            )
    except TimeoutError:
        raise Refusal(f"The page did not arrive within {FETCH_SECONDS} seconds.") from None
    except httpx2.HTTPStatusError as error:
        raise Refusal(f"The server answered {error.response.status_code} {error.response.reason_phrase}.") from None
    except (ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        reason = str(error).partition(" Pass `allow_local")[0][:300] or "the connection failed"
        raise Refusal(f"Could not fetch it: {reason}") from None

    def cut(text: str, limit: int | None = None) -> str:
        return cut_page(text, page_bytes(ctx), args.offset, limit, column=args.column)

    if _needs_document_reader(response):
        return await show_file(ctx, truncate(args.url, 200), response.content, LineRange(cut, args.offset))
    text = await asyncio.to_thread(_page_text, response, hops[-1].url)
    return cut(text) if text.strip() else "The page has no text. It may need JavaScript."


def _needs_document_reader(response: "Response") -> bool:
    """Whether a response's bytes say more about how to read it than its headers do."""
    described = response.charset_encoding or "html" in response.headers.get("content-type", "").lower()
    return not described or reader.detect_kind("", response.content) != "text"


def _page_text(response: "Response", url: str) -> str:
    kind = response.headers.get("content-type", "text/plain").partition(";")[0].strip().lower()
    if "html" in kind:
        return html_to_markdown(response.text, url)
    if "\0" in response.text:
        raise Refusal(f"It is not a text page ({kind[:100]}, {len(response.content)} bytes).")
    return response.text


async def query_search_service(service: WebSearch, query: str) -> str:
    """Ask Brave or SearXNG, and return the results as text."""
    import aiohttp

    from threadcrew.core.proxy import ProxyConnector

    key = service.api_key.get_secret_value() if service.api_key else ""
    if service.provider == "brave":
        base, path, headers = service.base_url or BRAVE_URL, "/res/v1/web/search", {"X-Subscription-Token": key}
        params = {"q": query, "count": str(MAX_RESULTS), "text_decorations": "false"}
    else:
        base, path, headers = service.base_url or "", "/search", {"Authorization": f"Bearer {key}"} if key else {}
        params = {"q": query, "format": "json"}
    url = base.rstrip("/").removesuffix(path) + path
    try:
        async with (
            asyncio.timeout(FETCH_SECONDS),
            aiohttp.ClientSession(connector=ProxyConnector()) as session,
            # A redirect would carry the key to another host.
            session.get(
                url, params=params, headers=headers | {"Accept": "application/json"}, allow_redirects=False
            ) as response,
        ):
            if response.status != 200:
                raise Refusal(
                    f"The search service answered {response.status}. {_advice_for_status(service, response.status)}"
                )
            answer = await response.json(content_type=None)
        results = answer.get("web", {}).get("results", []) if service.provider == "brave" else answer["results"]
        return "\n\n".join(map(_format_result, results[:MAX_RESULTS])) or "No results. Try other words."
    except (aiohttp.ClientError, TimeoutError):
        raise Refusal("The search service could not be reached. Try again later, or use web_fetch.") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Refusal("The search service sent no list of results. The operator should check its baseUrl.") from None


def _advice_for_status(service: WebSearch, status: int) -> str:
    if status == 429 or status >= 500:
        return "Try again later."
    if status == 403 and service.provider == "searxng":
        return "The operator must add json to search.formats in SearXNG's settings."
    return "Try a shorter query. If that fails too, the operator should check tools.web.search."


def _format_result(result: dict[str, Any]) -> str:
    import html

    excerpt = result.get("description") or result.get("content") or ""
    title, excerpt = (html.unescape(re.sub(r"</?strong>", "", text[:1000])) for text in (result["title"], excerpt))
    return f"{title}\n{result['url']}\n{excerpt}".strip()


def web_tools(service: WebSearch, models: Models) -> list[Tool]:
    """Return `web_fetch` and `web_search`. With no search service, the model provider's own search is used."""

    def can_search(agent: Agent, session: Session) -> bool:
        return bool(service.provider) or models.traits(agent, (session.model or agent.model).primary).searches

    async def search(ctx: ToolContext, args: Search) -> str:
        if service.provider:
            return await query_search_service(service, args.query)
        try:
            return await models.search(ctx.agent, ctx.model.primary, args.query, ctx.meter)
        except RunFailed as failure:
            raise Refusal(f"The search failed. {failure}") from None

    lean_fetch, lean_search = LeanForm({"url": ""}, roles=("child",)), LeanForm({"query": ""})
    return [
        define_tool("web_fetch", Fetch, fetch_page, group="web", repeatable=True, overlaps=True, lean=lean_fetch),
        define_tool(
            "web_search",
            Search,
            search,
            group="web",
            repeatable=True,
            overlaps=True,
            usable=can_search,
            lean=lean_search,
        ),
    ]
