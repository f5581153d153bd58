"""Reads a refusal's cause, and the wait that it asks for. Providers disagree on the status, so the words decide."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

from .faults import Fault, Kind

_READ = 8000  # characters of a body; some servers go on to quote the whole request


def _words(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_BY_STATUS = {401: Kind.KEY, 402: Kind.CREDIT, 408: Kind.DOWN, 413: Kind.TOO_LONG, 429: Kind.BUSY}
_NO_CREDIT = _words(
    r"insufficient[ _](account )?(quota|balance|credits?|funds)|credit balance|exceeded your current quota",
    r"(out of|more|any|available|enough|purchase) credits|credits (are|have been) (depleted|exhausted)",
    r"spend(ing)?[ _](limit|cap)|api usage limits?|billing[ _](hard[ _]limit|not[ _]active|error)|key limit exceeded",
    r"arrearage|payment required|余额不足",
)
_TOO_LONG = _words(
    r"context[ _](length|window|size|limit)|(prompt|input|messages) (is |are )?too long|maximum (prompt|input) length",
    r"maximum number of tokens|max_model_len|model token limit|reduce the length|request_too_large",
    r"too[ _]many[ _](prompt|input)[ _]tokens|range of input length",
)
# The first that matches is the cause. These hold under any status: local servers answer 500 to everything.
_CAUSES = {
    Kind.BAD_CALL: _words(
        r"tool_use_failed|tool call validation failed|failed to call a function|malformed_function_call",
        r"(error parsing|failed to parse) tool call",
    ),
    Kind.TOO_LONG: _TOO_LONG,
    Kind.NO_TOOLS: _words(
        r"(not|n\\?'t) support (tools|tool[ _](use|call)|function[ _]call)|that support tool use",
        r"(tools?|tool[ _](use|calling)|function[ _]calling)\W{1,3}((is|are) )?(not (supported|enabled)|unsupported)",
        r"enable-auto-tool-choice|tools param requires --jinja",
    ),
}
# These hold only where the status blames the request.
_CLIENT_CAUSES = {
    Kind.CREDIT: _NO_CREDIT,
    Kind.KEY: _words(
        r"(invalid|incorrect|missing|valid|expired)[ _](x-)?api[ _-]?key|authentication[ _](error|fail)",
        r"api[ _-]?key[ _](is |was |has )?(not valid|invalid|expired|reported as leaked)",
    ),
    Kind.MISSING: _words(
        r"model[ _]not[ _](found|exist)|(invalid|unknown|no such)[ _]model\b|not a valid model|api model names",
        r"model\b.{0,120}(does not exist|is not found|decommissioned)|model identifier is invalid|deploymentnotfound",
    ),
    Kind.STALE_REASONING: _words(
        r"signature|encrypted[ _]content|thinking.{0,40}blocks?|reasoning_(content|details)",
        r"messages.{0,80}reasoning\b",
    ),
    Kind.THINKING_LEVEL: _words(r"reasoning[ ._]?effort|\beffort\b|support.{0,20}(thinking|reasoning)"),
    Kind.DECLINED: _words(r"content[ _](filter|management policy|policy)|flagged"),
}
# Not as a field with its value: that is a server quoting the whole request over some other fault.
_OUTPUT_CAP = _words(r"""max_?(completion_|output_?|new_)?tokens(?!\\?["']: ?\d)""", r"\d in the (completion|output)")
_DELAY = _words(
    r"(?:retry[ _-]?(?:delay|after(?:_seconds)?|in)|try again (?:in|after))\W{1,6}((?:\d+(?:\.\d+)? ?[a-z]*){1,3})"
)
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600}


def http_fault(status: int, body: str, retry_after: str) -> Fault:
    return _fault(status, f"HTTP {status}: {body[:_READ]}", retry_after)


def stream_fault(error: object) -> Fault:
    """For an error that arrives after the status line has said 200."""
    fields = error if isinstance(error, dict) else {}
    code = str(fields.get("code"))
    named = f"{code} {fields.get('type')}"
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    else:
        status = 429 if "rate_limit" in named else 400 if re.search("invalid_|quota|billing", named) else 500
    return _fault(status, str(error)[:_READ], "")


def blames_cap(fault: Fault) -> bool:
    """Whether the same prompt may pass with a lower limit on the answer."""
    return fault.kind in (Kind.REJECTED, Kind.TOO_LONG) and bool(_OUTPUT_CAP.search(str(fault)))


def _fault(status: int, body: str, retry_after: str) -> Fault:
    delay = _header_delay(retry_after) or _body_delay(body)
    # Gemini words a minute's rate limit as OpenAI does an empty account, but names a delay.
    if status == 429 and not delay and _NO_CREDIT.search(body):
        return Fault(Kind.CREDIT, body)
    return Fault(_kind(status, body), body, delay)


def _kind(status: int, body: str) -> Kind:
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    causes = _CAUSES if status >= 500 else _CAUSES | _CLIENT_CAUSES
    otherwise = Kind.DOWN if status >= 500 else Kind.MISSING if status == 404 else Kind.REJECTED
    return next((kind for kind, words in causes.items() if words.search(body)), otherwise)


def _header_delay(header: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    date = parsedate_tz(header)
    return max(0, mktime_tz(date) - time.time()) if date else 0


def _body_delay(body: str) -> float:
    """As in `"retryDelay": "34s"`, "try again in 1m2.5s" and "retry after 20 seconds"."""
    delay = _DELAY.search(body)
    parts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]*)", delay[1].lower()) if delay else []
    return sum(float(number) * _SECONDS_IN.get(unit[:3], 1) for number, unit in parts)
