"""What a call costs: by the config, or by the price list that ships with genai-prices."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from threadcrew.config.sections.models import Cost

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

# Nobody else can run these, so an unknown address that serves one is a gateway to its maker.
_CLOSED_MODEL = re.compile(r"(?:^|/)((?:claude-|gpt-\d|o\d\b|gemini-|grok-)[^/]*)$", re.IGNORECASE)
_MOST_TOKENS, _MOST_USD = 10_000_000, 1000  # no one call takes more
_NOT_FOR_TEXT = re.compile("audio|realtime|transcribe|image")


class TokenCounts(NamedTuple):
    """The tokens and searches of one call."""

    input: int = 0  # with the cached ones
    output: int = 0  # with the reasoning
    cache_read: int = 0
    cache_write: int = 0
    searches: int = 0
    usd: float | None = None  # what the provider says that it charged

    @property
    def is_implausible(self) -> bool:
        counts = self.input, self.output, self.cache_read, self.cache_write
        plausible = min(counts) >= 0 and max(counts) <= _MOST_TOKENS and 0 <= self.searches <= 1000
        return not (plausible and 0 <= (self.usd or 0) <= _MOST_USD)


IMPLAUSIBLE_COUNTS = TokenCounts(input=-1)


@dataclass(frozen=True, slots=True)
class PriceListing:
    """A model's entry in the price list."""

    seller: str
    model: "ModelInfo"
    direct: bool  # the provider's address is the seller's own

    def usd(self, tokens: TokenCounts) -> float:
        """Return what these tokens cost at the listed price."""
        from genai_prices import Usage

        usage = Usage(
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            web_searches=tokens.searches,
        )
        return float(self.model.get_prices(datetime.now(UTC)).calc_price(usage)["total_price"])


def parse_token_counts(
    prompt: Any, output: Any, read: Any, written: Any, *, searches: Any = 0, usd: Any = None
) -> TokenCounts | None:
    """Read a provider's figures, which may be anything. Returns None if it gave none."""
    try:
        tokens = TokenCounts(
            int(prompt or 0), int(output or 0), int(read or 0), int(written or 0), int(searches or 0), usd
        )
    except (ValueError, TypeError, OverflowError):
        return IMPLAUSIBLE_COUNTS
    if tokens.is_implausible:
        return IMPLAUSIBLE_COUNTS
    read = min(tokens.input, tokens.cache_read)
    written = min(tokens.input - read, tokens.cache_write)
    return tokens._replace(cache_read=read, cache_write=written) if tokens.input else None


def reported_usd(usage: dict[str, Any]) -> float | None:
    """Return the charge in a reply's usage.

    A zero counts as none: gateways report it when the maker bills the operator.
    """
    cost = usage.get("cost") or (usage.get("cost_in_usd_ticks") or 0) / 1e10
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    if usage.get("is_byok"):  # the cost is then the gateway's fee alone
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
        cost = upstream and float(upstream) + float(cost or 0)
    return float(cost or 0) or None


def configured_usd(cost: Cost, tokens: TokenCounts) -> float:
    """Return what these tokens cost at a price from the config."""
    read = cost.input if cost.cache_read is None else cost.cache_read
    write = cost.input if cost.cache_write is None else cost.cache_write
    fresh = tokens.input - tokens.cache_read - tokens.cache_write
    return (
        fresh * cost.input + tokens.cache_read * read + tokens.cache_write * write + tokens.output * cost.output
    ) / 1e6


@lru_cache(maxsize=1024)
def find_listing(base_url: str, model: str) -> PriceListing | None:
    """Look a model up in the price list: by the provider's address, or else by the model's maker."""
    seller, closed = _find_seller(base_url), _CLOSED_MODEL.search(model)
    if seller is None and closed is None:
        return None
    from genai_prices.data_snapshot import get_snapshot

    name = closed[1] if seller is None and closed else model
    try:
        maker, info = get_snapshot().find_provider_model(name, seller, None, None)
    except LookupError:
        return None
    return PriceListing(maker.id, info, direct=seller is not None) if _is_sold_at(base_url, info.id) else None


@lru_cache(maxsize=64)
def listed_models(base_url: str) -> tuple[str, ...]:
    """Return the ids of the current text models that are sold at this address."""
    seller, now = _find_seller(base_url), datetime.now(UTC)
    return tuple(
        model.id
        for model in (seller.models if seller else ())
        if _is_sold_at(base_url, model.id) and not _NOT_FOR_TEXT.search(model.id)
        if model.context_window and not model.deprecated and model.get_prices(now).output_mtok
    )


def _is_sold_at(base_url: str, model: str) -> bool:
    """Whether a listed model is really sold at this address.

    The list puts the Gemini API together with Vertex, which has other makers' models too.
    """
    return "generativelanguage." not in base_url or model.startswith("gem")


def _find_seller(base_url: str) -> "Provider | None":
    if not base_url.startswith("https://"):  # spares a local server the import
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, base_url)
    except LookupError:
        return None
