"""Speech to text, at any OpenAI-compatible /audio/transcriptions."""

import json
import logging
from contextlib import closing
from pathlib import PurePosixPath
from typing import Any

import aiohttp

from threadcrew.config.sections.models import Provider
from threadcrew.config.sections.tools import Audio, Transcriber
from threadcrew.config.settings import Agent
from threadcrew.core.chat.posts import File
from threadcrew.core.errors import RunFailed
from threadcrew.core.i18n import _
from threadcrew.core.llm.models import CostQuote, Meter, Usage

from .faults import FaultKind, ProviderFault, classify_http_error
from .http_pool import HttpPool, auth_headers, provider_url, redact_keys
from .prices import TokenCounts, configured_usd, parse_token_counts
from .wire_format import fix_surrogates

USD_PER_MINUTE = 0.006  # the highest of OpenAI's list prices
_BYTES_PER_SECOND = 4000  # of a Discord voice message
_TOKENS_PER_SECOND = 17
_DEFAULT_MODELS = {
    "openai": "gpt-transcribe",
    "groq": "whisper-large-v3-turbo",
    "mistral": "voxtral-mini-transcribe-latest",
}
_COMPATIBLE_MODEL = "whisper-1"  # the name that other servers answer to
_SUFFIXES = {".opus": ".ogg", ".oga": ".ogg", "": ".ogg"}  # OpenAI goes by the name, and knows Ogg by this one alone

log = logging.getLogger(__name__)


async def transcribe(pool: HttpPool, agent: Agent, audio: Audio, recording: File, meter: Meter) -> str:
    """Return a recording's text, from the first of the configured transcribers that works."""
    reasons = []
    for entry in audio.transcribers:
        model = entry.model or _DEFAULT_MODELS.get(_provider_name(entry), _COMPATIBLE_MODEL)
        if (provider := _provider_for(agent, entry)) is None:
            reasons.append(_("The model {name} has no provider in the config.", name=model))
            continue
        try:
            return await _transcribe_once(pool, provider, entry.model_copy(update={"model": model}), recording, meter)
        except ProviderFault as fault:
            log.warning("%s %s", fault.kind.describe(model), redact_keys(str(fault), provider))
            reasons.append(fault.kind.describe(model))
    raise RunFailed(reasons[0])


def _provider_name(entry: Transcriber) -> str:
    return entry.provider or ("" if entry.base_url else "openai")


def _provider_for(agent: Agent, entry: Transcriber) -> Provider | None:
    """Return the provider that a transcriber's entry stands for.

    An address gets a provider's key only if the entry names that provider.
    """
    own = {name: value for name, value in entry if value and name in ("base_url", "api_key")}
    if named := agent.providers.get(_provider_name(entry)):
        return named.model_copy(update=own | {"api": "openai-completions"})
    return Provider(**own) if entry.base_url else None


async def _transcribe_once(
    pool: HttpPool, provider: Provider, entry: Transcriber, recording: File, meter: Meter
) -> str:
    form, suffix = aiohttp.FormData({"model": entry.model}), PurePosixPath(recording.name).suffix.lower()
    if entry.language:
        form.add_field("languages[]" if "gpt-transcribe" in str(entry.model) else "language", entry.language)
    form.add_field("file", recording.data, filename=f"audio{_SUFFIXES.get(suffix, suffix)}")
    payload = form()
    body, headers = await payload.as_bytes(), auth_headers(provider) | {"content-type": payload.content_type}
    spent = _estimate_usage(provider, entry, recording, {})
    hold = await meter.reserve(CostQuote(f"{entry.provider or 'audio'}/{entry.model}", spent, lambda: spent))
    try:
        url = provider_url(provider, "/audio/transcriptions")
        with closing(await pool.post(url, headers, body, provider.silence_seconds)) as reply:
            text = (await reply.read_all()).decode(errors="replace")
        if reply.status != 200:
            raise classify_http_error(reply.status, text, reply.retry_after)
        answer = _parse_answer(text, reply.content_type)
        spent = _estimate_usage(provider, entry, recording, answer)
        return fix_surrogates(answer["text"]).strip()
    except ProviderFault as fault:
        if fault.kind not in (FaultKind.CUT, FaultKind.SILENT, FaultKind.ENDLESS):
            spent = Usage()
        raise
    finally:
        hold.settle(spent)


def _parse_answer(text: str, content_type: str) -> dict[str, Any]:
    try:
        answer = json.loads(text)
    except (ValueError, RecursionError):
        answer = {"text": text} if content_type == "text/plain" else None
    if not (isinstance(answer, dict) and isinstance(answer.get("text"), str)):
        raise ProviderFault(FaultKind.DOWN, f"a reply of type {content_type} with no text field")
    return answer


def _estimate_usage(provider: Provider, entry: Transcriber, recording: File, answer: dict[str, Any]) -> Usage:
    """Work out a transcription's usage from what the answer reports, or else from the recording's size."""
    usage = answer["usage"] if isinstance(answer.get("usage"), dict) else {}
    seconds = usage.get("seconds", answer.get("duration"))
    if not (isinstance(seconds, int | float) and 0 < seconds < 10**6):
        seconds = len(recording.data) / _BYTES_PER_SECOND
    tokens = parse_token_counts(usage.get("input_tokens"), usage.get("output_tokens"), 0, 0)
    tokens = tokens if tokens and not tokens.is_implausible else TokenCounts(1 + int(seconds * _TOKENS_PER_SECOND))
    cost = next((spec.cost for spec in provider.models if spec.id == entry.model), None)
    if entry.usd_per_minute is not None:
        usd = seconds / 60 * entry.usd_per_minute
    elif cost is not None:
        usd = configured_usd(cost, tokens)
    elif isinstance(usage.get("cost"), float) and 0 < usage["cost"] < 100:
        usd = usage["cost"]
    else:
        usd = seconds / 60 * USD_PER_MINUTE
    return Usage(tokens.input, tokens.output, usd)
