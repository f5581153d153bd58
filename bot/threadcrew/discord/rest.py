"""A REST client for Discord that makes one attempt at each call, and the look-up of the bot's application.

discord.py repeats a call that fails and sleeps through rate limits. For a webhook post or a new thread a repeat is a
duplicate, and a card that sleeps holds up a result. So what the outbox sends comes through here, and the outbox decides
what happens next.
"""

import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import aiohttp
import discord

from threadcrew.core.chat.posts import File
from threadcrew.core.surface import RateLimited, TryAgain

from .global_limit import GlobalLimit

API_URL = "https://discord.com/api/v10"
# Discord demands the address and the version of the library.
_USER_AGENT = f"DiscordBot (https://github.com/Rapptz/discord.py, {discord.__version__}) threadcrew"
_TIMEOUT, _UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=20), aiohttp.ClientTimeout(total=180)
_BUCKET = re.compile(r"(/\w+/\d+(?:/[^/\d][^/]*)?)(.*)")
_NUMBER = re.compile(r"\d+")
_MOST_BUCKETS = 500
_get_rate_headers = itemgetter("X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset-After")
_OLD_MESSAGE = 30046  # too many edits of one message that is over an hour old
_RATE_LIMIT_CODES = (
    20016,
    20022,
    20028,
    20029,
    _OLD_MESSAGE,
    40003,
    40062,
)  # rate limits that need not come with a 429
_TEMPORARY_CODES = (40004, 40333)  # sending is off for a while; Cloudflare
TOO_LARGE = 40005

INVITE_PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    attach_files=True,
    read_message_history=True,
    manage_webhooks=True,
    create_public_threads=True,
    send_messages_in_threads=True,
)
_SERVER_MEMBERS = discord.ApplicationFlags(gateway_guild_members=True, gateway_guild_members_limited=True)
_MESSAGE_CONTENT = discord.ApplicationFlags(gateway_message_content=True, gateway_message_content_limited=True)


class RestError(Exception):
    """Discord refused a call, and would refuse it again."""

    def __init__(self, status: int, code: int, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


@dataclass(slots=True)
class _Bucket:
    limit: int
    remaining: int
    resets_at: float


class RestClient:
    """Calls Discord's REST API for one account, and keeps track of its rate limits."""

    def __init__(self, session: aiohttp.ClientSession, token: str, url: str | None) -> None:
        self._session, self._url = session, (url or API_URL).rstrip("/")
        self._headers = {"Authorization": f"Bot {token}", "User-Agent": _USER_AGENT}
        self._buckets: dict[str, _Bucket] = {}
        self.global_limit = GlobalLimit()

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: dict[str, str] | None = None,
        files: Sequence[File] = (),
        urgent: bool = True,
        paced: bool = True,
    ) -> Any:
        """Make one call, and return its JSON. Raises `RestError` or `TryAgain`. A call that is not `urgent` gives way
        when the global limit is near.

        An interaction's calls are outside that limit, and so are not `paced`.
        """
        route = method + _BUCKET.sub(lambda match: match[1] + _NUMBER.sub("", match[2]), path)
        if paced:
            thread = query.get("thread_id", "") if query else ""
            if not urgent:
                self.global_limit.require_room(path, thread)
            self._take_from_bucket(route)
            await self.global_limit.wait_turn(path, thread)
        payload: dict[str, Any] = (
            {"data": _multipart_body(body, files), "timeout": _UPLOAD_TIMEOUT}
            if files
            else {"json": body, "timeout": _TIMEOUT}
        )
        try:
            async with self._session.request(
                method, self._url + path, params=query, headers=self._headers, **payload
            ) as response:
                content = await response.read()
            answer = json.loads(content) if content and response.content_type == "application/json" else None
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise TryAgain(type(error).__name__) from None  # the error's own text would show a webhook's token
        details = answer if isinstance(answer, dict) else {}
        if paced and details.get("code") != _OLD_MESSAGE:
            self._record_rate_limits(route, response)
        if response.ok:
            return answer
        if response.status == 413:  # a proxy in front of Discord says so with no JSON
            raise RestError(413, TOO_LARGE, "Request entity too large")
        if response.status == 429 or details.get("code") in _RATE_LIMIT_CODES:
            raise TryAgain("rate limited", after=self._record_429(route, response, details))
        if details.get("code") in _TEMPORARY_CODES:
            raise TryAgain(f"Discord answered {details['code']}, which passes")
        if response.status >= 500 or not details:
            raise TryAgain(f"Discord answered {response.status}")
        raise RestError(response.status, details.get("code", 0), str(details.get("message", response.reason)))

    def _take_from_bucket(self, route: str) -> None:
        now = time.monotonic()
        if bucket := self._buckets.get(route):
            if now >= bucket.resets_at:
                bucket.remaining, bucket.resets_at = bucket.limit, now + 1
            if bucket.remaining <= 0:
                raise RateLimited("rate limited", after=bucket.resets_at - now)
            bucket.remaining -= 1

    def _record_rate_limits(self, route: str, response: aiohttp.ClientResponse) -> None:
        now = time.monotonic()
        if len(self._buckets) > _MOST_BUCKETS:
            self._buckets = {key: bucket for key, bucket in self._buckets.items() if bucket.resets_at > now}
        with suppress(KeyError, ValueError):
            limit, remaining, after = _get_rate_headers(response.headers)
            # Calls that are still in flight are counted here, but not yet by Discord.
            counted = self._buckets[route].remaining if route in self._buckets else int(remaining)
            self._buckets[route] = _Bucket(int(limit), min(counted, int(remaining)), now + float(after))

    def _record_429(self, route: str, response: aiohttp.ClientResponse, details: dict[str, Any]) -> float:
        """Record a rate limit that was hit, and return the seconds to wait."""
        header = response.headers.get("Retry-After", "")
        wait = float(details.get("retry_after") or (header if header.isdigit() else 5))
        # With no JSON it is Cloudflare that objects, and to everything from this address.
        if details.get("global") or not details:
            self.global_limit.back_off(wait)
        # While the route has calls left, the limit is on something narrower, and other messages may go.
        elif (
            (bucket := self._buckets.get(route)) and details.get("code") != _OLD_MESSAGE and _is_bucket_empty(response)
        ):
            bucket.remaining, bucket.resets_at = 0, time.monotonic() + wait
        return wait


def _is_bucket_empty(response: aiohttp.ClientResponse) -> bool:
    return response.headers.get("X-RateLimit-Remaining", "0") == "0"


def _multipart_body(body: object, files: Sequence[File]) -> aiohttp.FormData:
    form = aiohttp.FormData(quote_fields=False)
    form.add_field("payload_json", json.dumps(body), content_type="application/json")
    for index, file in enumerate(files):
        form.add_field(
            f"files[{index}]", file.data, filename=safe_file_name(file), content_type="application/octet-stream"
        )
    return form


def safe_file_name(file: File) -> str:
    """Return a file's name with only safe characters. It travels in a header, and may come from a model."""
    return re.sub(r"[^\w.-]+", "_", file.name.rpartition("/")[2])[-100:] or "file"


@dataclass(frozen=True, kw_only=True)
class AppInfo:
    """What Discord's developer portal holds about a bot account."""

    id: str
    owners: frozenset[str]
    has_content_intent: bool  # the Message Content intent is switched on
    has_members_intent: bool = False

    @property
    def invite_url(self) -> str:
        return discord.utils.oauth_url(self.id, permissions=INVITE_PERMISSIONS)

    @property
    def intent_remedy(self) -> str:
        return f"Switch on Message Content Intent at https://discord.com/developers/applications/{self.id}/bot"


async def fetch_app_info(rest: RestClient) -> AppInfo:
    """Fetch the application's id and owners, and which privileged intents it has."""
    found: dict[str, Any] = await rest.call("GET", "/oauth2/applications/@me")
    if team := found.get("team"):
        admins = (m["user"]["id"] for m in team["members"] if m.get("role") == "admin" and m["membership_state"] == 2)
        owners = {team["owner_user_id"], *admins}
    else:
        owners = {found["owner"]["id"]}
    flags = found.get("flags", 0)
    return AppInfo(
        id=found["id"],
        owners=frozenset(owners),
        has_content_intent=bool(flags & _MESSAGE_CONTENT.value),
        has_members_intent=bool(flags & _SERVER_MEMBERS.value),
    )
