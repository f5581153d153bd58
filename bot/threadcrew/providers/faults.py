"""The ways in which a model call fails, and how a provider's error is classified.

Providers disagree on the status, so the error's words decide.
"""

import random
import re
import time
from collections.abc import Sequence
from email.utils import mktime_tz, parsedate_tz
from enum import Enum

from threadcrew.core.i18n import N_, fill_in
from threadcrew.core.llm.models import ToolSpec

_LONGEST_WAIT = 60.0

_BODY_CHARACTERS = 8000  # some servers go on to quote the whole request
_CODE_FIELDS = ("http_status_code", "status_code", "code")
_SOUNDS_TEMPORARY = re.compile("temporar|overload|currently|try again", re.IGNORECASE)
_NEVER_FITS = re.compile("request too large", re.IGNORECASE)  # for a whole minute's allowance, so no wait helps
_SECONDS_IN = {"ms": 0.001, "mil": 0.001, "m": 60, "min": 60, "h": 3600, "hou": 3600, "d": 86400, "day": 86400}


class FaultKind(Enum):
    """Why a model call failed. Each value is what members are told."""

    BUSY = N_("The model {name} is rate-limited.")
    DOWN = N_("The model {name} has a fault at its provider.")
    UNREACHABLE = N_("The model {name} could not be reached.")
    CUT = N_("The model {name} broke off its answer.")
    GARBLED = N_("The model {name} sent a reply that makes no sense.")
    BAD_CALL = N_("The model {name} kept writing tool calls that its provider refuses.")
    SILENT = N_("The model {name} stopped answering.")
    MISCONFIGURED = N_("The model {name} has an address or a key that cannot be used.")
    KEY = N_("The model {name} did not accept the bot's API key.")
    CREDIT = N_("The model {name} has run out of credit.")
    MISSING = N_("The model {name} is unknown to its provider.")
    TOO_LONG = N_("The model {name} cannot take a conversation this long.")
    NO_TOOLS = N_("The model {name} does not support tools.")
    THINKING_LEVEL = N_("The model {name} does not take that thinking level.")
    STALE_REASONING = N_("The model {name} did not accept its earlier reasoning.")
    REJECTED = N_("The model {name} did not accept the request.")
    DECLINED = N_("The model {name} declined to answer.")
    NO_ROOM = N_("The model {name} reached its output limit before it answered.")
    ENDLESS = N_("The model {name} did not stop answering.")

    def describe(self, model: str) -> str:
        return fill_in(self.value, name=model)


class ProviderFault(Exception):
    """One attempt at a model call failed. The detail is for the log alone."""

    def __init__(self, kind: FaultKind, detail: object = "", retry_after: float = 0) -> None:
        super().__init__(str(detail)[:2000])
        self.kind = kind
        self.retry_after = retry_after
        self.cap = 0  # the output cap of the attempt that it ended

    @property
    def is_retryable(self) -> bool:
        return self.kind in (
            FaultKind.BUSY,
            FaultKind.DOWN,
            FaultKind.UNREACHABLE,
            FaultKind.CUT,
            FaultKind.GARBLED,
            FaultKind.BAD_CALL,
            FaultKind.SILENT,
        )

    @property
    def is_slow_to_retry(self) -> bool:
        """Whether another attempt may take minutes, only to fail in the same way."""
        return self.kind is FaultKind.SILENT or self.retry_after > _LONGEST_WAIT

    @property
    def is_outage(self) -> bool:
        """Whether any other request would have failed as well."""
        of_account = self.kind in (FaultKind.MISCONFIGURED, FaultKind.KEY, FaultKind.CREDIT)
        return of_account or (self.is_retryable and self.kind is not FaultKind.BAD_CALL)

    def retry_delay(self, attempt: int) -> float:
        """Return the seconds until the next attempt.

        Jitter keeps calls that failed together from returning together.
        """
        return min(self.retry_after, _LONGEST_WAIT) + 2.0**attempt * random.uniform(0.25, 0.5)


def _any_of(*patterns: str) -> str:
    """Join patterns into one that ignores case. It is not compiled, as most starts never meet a refusal."""
    return "(?i)" + "|".join(patterns)


_KEY = r"(api[ _-]?key|subscription key|(security|bearer|access|auth) token|credentials?)"
_MODEL = r"model\b(?! param)\W{1,3}([\w./:@-]{1,100}\W{1,3})?"  # with or without its name
_TOOLS = r"(tools?|functions?)([ _](use|call(s|ing)?))?"
_PROMPT = r"(prompt|inputs?|messages|conversation)"

# The first row that matches is the cause.
ERROR_PATTERNS = {
    FaultKind.BAD_CALL: _any_of(
        r"tool_use_failed|tool call validation failed|failed to call a function|malformed_function_call",
        r"(error parsing|failed to (parse|generate)) tool[ _]call|invalid[ _]tool[ _]generation|output_parse_failed",
        r"invalid sequence as part of tooluse|but model called a tool",
    ),
    FaultKind.TOO_LONG: _any_of(
        rf"context[ _]?(length|window|size|limit)|{_PROMPT} (is |are )?too long|maximum (prompt|input|model) length",
        r"maximum number of tokens|max_model_len|model token limit|reduce the length|request[ _]too[ _]large",
        r"too[ _]many[ _](prompt|input)[ _]tokens|range of input length|tokens in the prompt|too large for model",
        rf"\b{_PROMPT} ((tokens?|length|count|of|\d+) ){{0,4}}exceeds? (the )?(max|limit|configured)",
        r"`inputs` (must have less|tokens \+)|(上下文|输入).{0,8}(过长|超长|超过)",
    ),
    FaultKind.NO_TOOLS: _any_of(
        rf"(not|n\\?'t) support (parameters)?\W{{0,5}}{_TOOLS}\b|that support tool use",
        rf"\b{_TOOLS}\W{{1,3}}((is|are) )?(not (supported|enabled|available)|unsupported)",
        r"(unsupported param(eter)?|unrecognized request arguments? supplied)\W{1,4}tools\b(?![.\[])",
        r"enable-auto-tool-choice|tools param requires --jinja|不支持.{0,4}(工具|函数)",
    ),
    FaultKind.CREDIT: _any_of(
        r"insufficient[ _](account |user_)?(quota|balance|credits?|funds)|credit (balance|limit)|balance is insuff",
        r"exceeded[ _](your )?current[ _]quota|budget[ _](has been )?exceeded|key limit exceeded",
        r"(out of|no|more|any|available|enough|purchase|included) credits",
        r"(credits|free tier).{0,20} (are|ha(s|ve) been) (depleted|exhausted)",
        r"spend(ing)?[ _](limit|cap)|api usage limits?|billing[ _](hard[ _]limit|not[ _]active|error|disabled|details)",
        r"arrearage|payment required|[余配]额不足|额度(不足|已用尽)",
    ),
    FaultKind.KEY: _any_of(
        rf"(invalid|incorrect|wrong|missing|valid|expired|\bno)[ _](x-)?{_KEY}|invalid token\b(?! (id|count))",
        rf"{_KEY}[ _](included in the request )?(is |was |has (been )?)?(not valid|invalid|expired|revoked|disabled)",
        r"authentication[ _](error|fail)|authorization failed|not authenticated|\bunauthorized\W*$",
        r"reported as leaked|unregistered callers",
    ),
    FaultKind.MISSING: _any_of(
        r"model[ _]not[ _](found|exist|available|supported)|(invalid|unknown|unsupported|no such)[ _]model\b(?! param)",
        r"not a valid model|api model names|model identifier is invalid|deploymentnotfound|no models loaded",
        r"model\b.{0,120}(does not exist|is not found|decommissioned|end of (its )?life)|have access to (the )?model",
        rf"(?<!this )\b{_MODEL}(is |was |has been )?(not (found|available|supported)|deprecated|retired)|模型不存在",
    ),
    FaultKind.STALE_REASONING: _any_of(
        r"signature|encrypted[ _]content|thinking.{0,40}blocks?|reasoning_(content|details)",
        r"messages.{0,80}reasoning\b",
    ),
    FaultKind.THINKING_LEVEL: _any_of(r"reasoning[ ._]?effort|\beffort\b|support.{0,20}(thinking|reasoning)"),
    FaultKind.DECLINED: _any_of(
        r"content[ _](filter|management policy|policy|exists risk)|flagged|data_?inspection_?failed|敏感内容"
    ),
    FaultKind.BUSY: _any_of(
        r"rate[ _]limit[ _](exceeded|reached)|too many requests|throttlingexception|capacity exceeded"
    ),
}
# Not as a field with its value: that is a server quoting the whole request over some other fault.
_OUTPUT_CAP_PATTERN = _any_of(
    r"""max_?(completion_|output_?|new_)?tokens(?!\\?["']: ?\d)""", r"\d in the (completion|output)"
)
_DELAY_PATTERN = _any_of(
    r"(?:retry[ _-]?(?:delay|after(?:[ _-]?(?:seconds|(?P<ms>ms)))?|in)|(?:try again|resets?) (?:in|after)|\bwait)"
    r"(?: about| for)?\W{1,6}(?!\d{4}-)(?P<time>\d+(?:\.\d+)? ?(?:[a-z]+ ?\d+(?:\.\d+)? ?){0,2}[a-z]*)"
)
MINUTE_LIMIT = _any_of(r"request too large.{0,300}?\blimit:? (\d{1,9}), requested:? (\d{1,9})")
# As in `tools.3.custom.input_schema`, `tools[3].function.parameters` and Gemini's `function_declarations[3]`.
TOOL_BY_INDEX = _any_of(
    r"(?:function_?declarations|tools)\W{1,4}(\d{1,4})\W{1,6}(?:(?:custom|function|toolspec)\W{1,6})?"
    r"(?:input_?schema|parameters|name|description)"
)
TOOL_BY_NAME = _any_of(r"(?:schema|parameters) (?:for|of|in) (?:the )?(?:function|tool)\W{1,3}([\w-]{1,64})")
TOOL_LIMIT = _any_of(r"\btools\W.{0,60}?maximum (?:number of items is|length) (\d{1,4})")
MISTRAL_RULES = _any_of(
    r"unexpected role \W{1,2}user\W{1,2} after role \W{1,2}tool", r"tool call id .{0,120}length of 9"
)

_KIND_BY_STATUS = {
    401: FaultKind.KEY,
    402: FaultKind.CREDIT,
    404: FaultKind.MISSING,
    408: FaultKind.DOWN,
    409: FaultKind.DOWN,
    413: FaultKind.TOO_LONG,
    424: FaultKind.DOWN,
    429: FaultKind.BUSY,
}
# The only causes that words can show under these statuses. Local servers answer 500 to everything.
_POSSIBLE_KINDS = {401: (FaultKind.CREDIT,), 402: (), 408: (), 413: (), 429: (FaultKind.CREDIT,)}
_POSSIBLE_KINDS_IN_OUTAGE = (FaultKind.BAD_CALL, FaultKind.TOO_LONG, FaultKind.NO_TOOLS, FaultKind.CREDIT)
_PERMANENT_KINDS = (FaultKind.KEY, FaultKind.MISSING, FaultKind.DECLINED)


def classify_http_error(status: int, body: str, retry_after: str) -> ProviderFault:
    """Return the fault that an HTTP error stands for, with the wait that it asks for."""
    return _classify(status, f"HTTP {status}: {body[:_BODY_CHARACTERS]}", retry_after)


def classify_stream_error(error: object) -> ProviderFault:
    """Return the fault for an error that arrives after the status line has said 200."""
    fields = error if isinstance(error, dict) else {}
    code, body = str(next(filter(None, map(fields.get, _CODE_FIELDS)), "")), str(error)[:_BODY_CHARACTERS]
    named = f"{code} {fields.get('type')}"
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    elif "rate_limit" in named:
        status = 429
    else:
        lasting = not _SOUNDS_TEMPORARY.search(body) and any(
            re.search(ERROR_PATTERNS[kind], body) for kind in _PERMANENT_KINDS
        )
        status = 400 if lasting or re.search("invalid_|quota|billing", named) else 500
    return _classify(status, body, "")


def is_output_cap_fault(fault: ProviderFault) -> bool:
    """Whether the same prompt may pass with a lower limit on the answer."""
    return fault.kind in (FaultKind.REJECTED, FaultKind.TOO_LONG) and bool(re.search(_OUTPUT_CAP_PATTERN, str(fault)))


def find_refused_tool(fault: ProviderFault, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """Return the tool whose definition was refused, if the refusal says which."""
    if fault.is_retryable:
        return None
    if (found := re.search(TOOL_BY_INDEX, str(fault))) and int(found[1]) < len(tools):
        return tools[int(found[1])]
    found = re.search(TOOL_BY_NAME, str(fault))
    return next((tool for tool in tools if found and tool.name == found[1]), None)


def parse_tool_limit(fault: ProviderFault) -> int | None:
    """Return how many tools the provider takes, if it was sent too many."""
    found = re.search(TOOL_LIMIT, str(fault))
    return int(found[1]) if found else None


def parse_minute_limit(fault: ProviderFault) -> tuple[int, int] | None:
    """Return the tokens allowed in a minute and those asked for, if one request passed the limit.

    Groq counts the output cap in.
    """
    found = re.search(MINUTE_LIMIT, str(fault))
    return (int(found[1]), int(found[2])) if found else None


def wants_mistral_rules(fault: ProviderFault) -> bool:
    return bool(re.search(MISTRAL_RULES, str(fault)))


def _classify(status: int, body: str, retry_after: str) -> ProviderFault:
    delay = _parse_retry_after(retry_after) or _parse_delay_in_body(body)
    if status == 429 and _NEVER_FITS.search(body):
        return ProviderFault(FaultKind.TOO_LONG, body)
    # Gemini words a minute's rate limit as OpenAI does an empty account, but names a delay.
    return ProviderFault(
        FaultKind.BUSY if status == 429 and 0 < delay < 3600 else _match_kind(status, body), body, delay
    )


def _match_kind(status: int, body: str) -> FaultKind:
    possible = _POSSIBLE_KINDS.get(status, _POSSIBLE_KINDS_IN_OUTAGE if status >= 500 else ERROR_PATTERNS)
    otherwise = _KIND_BY_STATUS.get(status, FaultKind.DOWN if status >= 500 else FaultKind.REJECTED)
    return next((kind for kind in possible if re.search(ERROR_PATTERNS[kind], body)), otherwise)


def _parse_retry_after(header: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    date = parsedate_tz(header)
    return max(0, mktime_tz(date) - time.time()) if date else 0


def _parse_delay_in_body(body: str) -> float:
    """Read a wait such as `"retryDelay": "34s"`, "try again in 1m2.5s" or "retry after 20 seconds"."""
    if not (delay := re.search(_DELAY_PATTERN, body)):
        return 0
    parts = re.findall(r"(\d+(?:\.\d+)?) ?([a-z]*)", delay["time"].lower())
    return sum(float(number) * _SECONDS_IN.get("ms" if delay["ms"] else unit[:3], 1) for number, unit in parts)
