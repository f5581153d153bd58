"""Reads a refusal's cause, and the wait that it asks for. Providers disagree on the status, so the words decide."""

import re
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz

from threadcrew.core.llm.models import ToolSpec

from .faults import Fault, Kind
from .wordings import DELAY, MINUTE_LIMIT, MISTRAL_RULES, OUTPUT_CAP, TOOL_BY_INDEX, TOOL_BY_NAME, TOOL_LIMIT, WORDINGS

_READ = 8000  # characters of a body; some servers go on to quote the whole request
_BY_STATUS = {
    401: Kind.KEY, 402: Kind.CREDIT, 404: Kind.MISSING, 408: Kind.DOWN, 409: Kind.DOWN, 413: Kind.TOO_LONG,
    424: Kind.DOWN, 429: Kind.BUSY,
}  # fmt: skip
# The only causes that words can show under these statuses. Local servers answer 500 to everything.
_POSSIBLE = {401: (Kind.CREDIT,), 402: (), 408: (), 413: (), 429: (Kind.CREDIT,)}
_POSSIBLE_IN_OUTAGE = (Kind.BAD_CALL, Kind.TOO_LONG, Kind.NO_TOOLS, Kind.CREDIT)
_CODE_FIELDS = ("http_status_code", "status_code", "code")
_LASTING = (Kind.KEY, Kind.MISSING, Kind.DECLINED)
_PASSING = re.compile("temporar|overload|currently|try again", re.IGNORECASE)
_NEVER_FITS = re.compile("request too large", re.IGNORECASE)  # for a whole minute's allowance, so no wait helps
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600, "d": 86400, "day": 86400}


def http_fault(status: int, body: str, retry_after: str) -> Fault:
    return _fault(status, f"HTTP {status}: {body[:_READ]}", retry_after)


def stream_fault(error: object) -> Fault:
    """For an error that arrives after the status line has said 200."""
    fields = error if isinstance(error, dict) else {}
    code, body = str(next(filter(None, map(fields.get, _CODE_FIELDS)), "")), str(error)[:_READ]
    named = f"{code} {fields.get('type')}"
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    elif "rate_limit" in named:
        status = 429
    else:
        lasting = not _PASSING.search(body) and any(re.search(WORDINGS[kind], body) for kind in _LASTING)
        status = 400 if lasting or re.search("invalid_|quota|billing", named) else 500
    return _fault(status, body, "")


def blames_cap(fault: Fault) -> bool:
    """Whether the same prompt may pass with a lower limit on the answer."""
    return fault.kind in (Kind.REJECTED, Kind.TOO_LONG) and bool(re.search(OUTPUT_CAP, str(fault)))


def blamed_tool(fault: Fault, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """The tool whose definition was refused, if the refusal says which."""
    if fault.may_pass:
        return None
    if (found := re.search(TOOL_BY_INDEX, str(fault))) and int(found[1]) < len(tools):
        return tools[int(found[1])]
    found = re.search(TOOL_BY_NAME, str(fault))
    return next((tool for tool in tools if found and tool.name == found[1]), None)


def tool_limit(fault: Fault) -> int | None:
    """How many tools the provider takes, if it was sent too many."""
    found = re.search(TOOL_LIMIT, str(fault))
    return int(found[1]) if found else None


def minute_limit(fault: Fault) -> tuple[int, int] | None:
    """The tokens allowed in a minute, and those asked for, if one request passed that. Groq counts the cap in."""
    found = re.search(MINUTE_LIMIT, str(fault))
    return (int(found[1]), int(found[2])) if found else None


def wants_mistral_rules(fault: Fault) -> bool:
    return bool(re.search(MISTRAL_RULES, str(fault)))


def _fault(status: int, body: str, retry_after: str) -> Fault:
    delay = _header_delay(retry_after) or _body_delay(body)
    if status == 429 and _NEVER_FITS.search(body):
        return Fault(Kind.TOO_LONG, body)
    # Gemini words a minute's rate limit as OpenAI does an empty account, but names a delay.
    return Fault(Kind.BUSY if status == 429 and 0 < delay < 3600 else _kind(status, body), body, delay)


def _kind(status: int, body: str) -> Kind:
    possible = _POSSIBLE.get(status, _POSSIBLE_IN_OUTAGE if status >= 500 else WORDINGS)
    otherwise = _BY_STATUS.get(status, Kind.DOWN if status >= 500 else Kind.REJECTED)
    return next((kind for kind in possible if re.search(WORDINGS[kind], body)), otherwise)


def _header_delay(header: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    date = parsedate_tz(header)
    return max(0, mktime_tz(date) - time.time()) if date else 0


def _body_delay(body: str) -> float:
    """As in `"retryDelay": "34s"`, "try again in 1m2.5s" and "retry after 20 seconds"."""
    if not (delay := re.search(DELAY, body)):
        return 0
    parts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]*)", delay["time"].lower())
    return sum(float(number) * _SECONDS_IN.get("ms" if delay["ms"] else unit[:3], 1) for number, unit in parts)
