"""Calls the pull request API of GitHub, and that of Gitea and Forgejo, which differs in little."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from threadcrew.config.sections.tools import Publish
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import format_duration, inline_code
from threadcrew.core.i18n import _, join
from threadcrew.core.proxy import ProxyConnector

_TIMEOUT_SECONDS = 30
_DEFAULT_WAIT_SECONDS, _MAX_WAIT_SECONDS = 60, 600
_GITHUB_HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
_GITHUB_HOSTS = ("github.com", "www.github.com")


class ForgeUnavailable(Refusal):
    """A failure that may pass. What was asked may have been done all the same."""

    def __init__(self, message: str, wait_seconds: float = 0) -> None:
        super().__init__(message)
        self.wait_seconds = wait_seconds


@dataclass(frozen=True, slots=True)
class PullRequest:
    number: int
    url: str
    open: bool


class ForgeClient:
    """Finds and opens one repository's pull requests. Every failure is a `Refusal` that holds no token."""

    def __init__(self, url: URL, publish: Publish) -> None:
        *prefix, self._owner, name = url.path.rstrip("/").removesuffix(".git").split("/")
        self._token = publish.token.get_secret_value()
        self._github = publish.forge == "github" or (publish.forge is None and url.host in _GITHUB_HOSTS)
        root = url.origin().with_path("/".join([*prefix, "api", "v3" if self._github else "v1"]))
        self.url = (URL("https://api.github.com") if url.host in _GITHUB_HOSTS else root) / "repos" / self._owner
        self.url = self.url / name / "pulls"

    async def find_pull_request(self, head: str, base: str, number: int | None) -> PullRequest | None:
        """Return the pull request from the branch `head`, open or not."""
        if number:
            found = await self._call("GET", self.url / str(number))
        elif self._github:
            listed = await self._call("GET", self.url.with_query(head=f"{self._owner}:{head}", state="all"))
            found = next((each for each in listed or () if _is_from_branch(each, head)), None)
        else:
            found = await self._call("GET", self.url.joinpath(quote(base, safe=""), quote(head), encoded=True))
        return _parse_pull_request(found) if found else None

    async def open_draft(self, head: str, base: str, title: str, body: str) -> PullRequest:
        # Gitea knows a draft by its title.
        draft = {"title": title, "draft": True} if self._github else {"title": f"WIP: {title}"}
        return _parse_pull_request(
            await self._call("POST", self.url, {"head": head, "base": base, "body": body, **draft})
        )

    async def _call(self, method: str, url: URL, body: object = None) -> Any:
        """Make one request, and return its JSON, or None for a GET of what is not there."""
        headers = {"Authorization": f"Bearer {self._token}", "User-Agent": "threadcrew"}
        headers |= _GITHUB_HEADERS if self._github else {}
        try:
            async with (
                aiohttp.ClientSession(
                    connector=ProxyConnector(), timeout=aiohttp.ClientTimeout(_TIMEOUT_SECONDS)
                ) as session,
                session.request(method, url, json=body, headers=headers, allow_redirects=False) as response,
            ):
                status, text = response.status, await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:  # its text may quote the request's headers
            raise ForgeUnavailable(
                _("{host} did not answer ({name}).", host=url.host, name=type(error).__name__)
            ) from None
        if status == 404 and method == "GET":
            return None
        answer = _parse_json(text.replace(self._token, "***"))
        if status in (200, 201):
            return answer
        if status == 404 and not answer:  # a forge's API refuses in JSON, so this address has none
            raise _no_pull_request()
        said = _extract_error(answer)
        message = _("{host} answered {status}: {error}", host=url.host, status=status, error=inline_code(said, 300))
        if status == 429 or (status == 403 and ("rate limit" in said.lower() or "Retry-After" in response.headers)):
            if (wait := _read_rate_limit_wait(response.headers)) > _MAX_WAIT_SECONDS:
                raise Refusal(_("{message} Try again in {duration}.", message=message, duration=format_duration(wait)))
            raise ForgeUnavailable(message, wait)
        # One that exists already was opened by a call whose answer was lost, and the next try finds it.
        if status >= 500 or status == 409 or "already exists" in said:
            raise ForgeUnavailable(message)
        if status in (401, 403, 404):
            advice = _("The operator should check that `publish.token` may write contents and pull requests.")
            message = join(" ", [message, advice])
        raise Refusal(message)


def _read_rate_limit_wait(headers: Mapping[str, str]) -> float:
    """Return the seconds to wait. GitHub may ban a token that calls again sooner."""
    if (seconds := headers.get("Retry-After", "")).isdecimal():
        return int(seconds[:9])
    if headers.get("X-RateLimit-Remaining") == "0" and (reset := headers.get("X-RateLimit-Reset", "")).isdecimal():
        return int(reset[:12]) - time.time()
    return _DEFAULT_WAIT_SECONDS


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return {}


def _extract_error(answer: Any) -> str:
    if not isinstance(answer, dict):
        return _("no reason")
    parts = (
        part.get("message") if isinstance(part, dict) else part for part in (answer, *(answer.get("errors") or ()))
    )
    return ": ".join(str(part) for part in parts if part) or _("no reason")


def _is_from_branch(answer: Any, branch: str) -> bool:
    return isinstance(answer, dict) and answer.get("head", {}).get("ref") == branch


def _parse_pull_request(answer: Any) -> PullRequest:
    match answer:
        case {"number": int(number), "html_url": str(url), "state": state} if re.fullmatch(r"https?://[^\s<>]+", url):
            return PullRequest(number, url, open=state == "open")
    raise _no_pull_request()


def _no_pull_request() -> Refusal:
    return Refusal(_("The answer was no pull request. The operator should check `url` and `publish.forge`."))
