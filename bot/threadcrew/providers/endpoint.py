"""One model at one provider, with what is known about it."""

import logging
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from threadcrew.config.sections.models import Cost, ModelSpec, Params, Provider
from threadcrew.core.llm.models import LEAN_WINDOW, ModelTraits, Usage

from .prices import PriceListing, TokenCounts, configured_usd, find_listing

log = logging.getLogger(__name__)

_VISION_MODELS = re.compile(
    r"claude|gemini|gpt-(4o|4\.[15]|4-turbo|[5-9])|\bo[134]\b(?!-mini)|o4-mini|grok-[4-9]"
    r"|gemma-?[3-9]|llama-?4|llava|pixtral|vision|vl\b|deepseek-flash"
    r"|mistral-(small|medium|large)-(latest|[3-9]|25(0[3-9]|1)|2[6-9])|ministral-(3-|\d+b-(latest|2[5-9]))",
    re.IGNORECASE,
)
# Other servers copy these two formats, but not the search behind them.
_SEARCH_MODELS = re.compile(r"claude-|gpt-\d|\bo[34]\b|grok-", re.IGNORECASE)
# These think before they answer, and their thoughts count towards the cap.
_REASONING_MODELS = re.compile(
    r"claude-[a-z]|gpt-([5-9]|oss)|\bo[134]\b|gemini-(2\.5|[3-9])|grok-[4-9]|deepseek-(reasoner|flash|v[4-9])",
    re.IGNORECASE,
)
# xAI's cap covers visible text alone, so a budget holds this much back for reasoning and calls as well.
_UNCAPPED_TOKENS = 32_000
_GROQ_TOOLS = 128
_OLLAMA_WINDOW = 4096  # on most machines, whatever the model could take
_ROUTER_DEFAULT_COST = Cost(input=5, output=25)  # for a router's first reply, before it has named a price
UNKNOWN_COST = Cost(input=15, output=75)  # high, so that a limit in dollars errs on the safe side
_MAX_LEARNED_INPUT_PRICE = 30  # a reply's flat fee must not pass for a price at which no call would fit


@dataclass(eq=False)
class Endpoint:
    """One model at one provider, with its limits and its price."""

    name: str  # provider/model
    provider: Provider
    spec: ModelSpec
    params: Params = field(default_factory=Params)
    _learned_cost: Cost | None = None  # from the last reply that named its charge

    @cached_property
    def signs_reasoning(self) -> bool:
        """Whether its reasoning is valid only after an unchanged prompt.

        Others that speak Anthropic's format may insist on their reasoning, whatever came before it.
        """
        others = any(name in self.spec.id.lower() for name in ("deepseek", "kimi", "minimax", "glm"))
        return self.is_claude or (self.provider.api == "anthropic-messages" and not others)

    @property
    def is_claude(self) -> bool:
        return "claude" in self.spec.id.lower()

    @property
    def is_mistral(self) -> bool:
        return self.provider.api == "openai-completions" and bool(re.search("[sx]tral", self.spec.id.lower()))

    @property
    def most_tools(self) -> int | None:
        return _GROQ_TOOLS if self.name.startswith("groq/") or "//api.groq.com/" in self.provider.base_url else None

    @property
    def is_openrouter(self) -> bool:
        return self.name.startswith("openrouter/") or "//openrouter.ai/" in self.provider.base_url

    @cached_property
    def is_ollama(self) -> bool:
        return self.provider.runs_on_ollama(self.name)

    @cached_property
    def listing(self) -> PriceListing | None:
        """The model's entry in the price list, unless the config gives its cost."""
        if self.spec.cost is not None:
            return None
        listing = find_listing(self.provider.base_url, self.spec.id)
        if listing is None and self.is_openrouter and not self.spec.id.endswith(":free"):
            listing = find_listing(self.provider.base_url, self.spec.id.partition(":")[0])  # `:nitro` and the like
        if listing and not listing.direct:
            _warn_of_guess(f"{self.name} is counted at {listing.seller}'s price for {listing.model.id}")
        return listing

    @cached_property
    def assumed_cost(self) -> Cost | None:
        """What a model with no known price counts at, if somebody else runs it, until a reply names a charge."""
        if self.spec.cost is not None or self.listing:
            return None
        if self.is_openrouter:
            return None if self.spec.id.endswith(":free") else _ROUTER_DEFAULT_COST
        if self.provider.is_local:
            return None
        _warn_of_guess(self.describe_unknown_cost())
        return UNKNOWN_COST

    def describe_unknown_cost(self) -> str:
        price = f"${UNKNOWN_COST.input:.0f} and ${UNKNOWN_COST.output:.0f} a million tokens in and out"
        return f"{self.name} has no known price, so it is counted at {price}"

    @cached_property
    def traits(self) -> ModelTraits:
        """What the model can do and how much it can take: from the config, the price list or its name."""
        spec, api = self.spec, self.provider.api
        usual_window = 200_000 if api == "anthropic-messages" else 128_000
        listed = _OLLAMA_WINDOW if self.is_ollama else self.listing and self.listing.model.context_window
        window, cap = spec.context_window or listed or usual_window, self.params.max_tokens or spec.max_tokens
        usual_output = 32_000 if _REASONING_MODELS.search(spec.id) else 8192
        return ModelTraits(
            context_window=window,
            # Servers refuse a prompt and an output limit that together exceed the window.
            max_output=min(cap, window // 2) if cap else min(usual_output, window // 4),
            takes_images=bool(_VISION_MODELS.search(spec.id)) if spec.input is None else "image" in spec.input,
            priced=bool(spec.cost or self.listing or self.assumed_cost or self.is_openrouter),
            searches=api != "openai-completions" and bool(_SEARCH_MODELS.search(spec.id)),
            lean=window <= LEAN_WINDOW if spec.lean is None else spec.lean,
        )

    def price_tokens(self, tokens: TokenCounts) -> Usage:
        """Return these tokens with their cost.

        That is by the config, else by the reply's own figure, else by the price list, else as the last reply was
        charged, else at the assumed cost.
        """
        if self.spec.cost is not None:
            usd = configured_usd(self.spec.cost, tokens)
            if tokens.searches and (listing := find_listing(self.provider.base_url, self.spec.id)):
                usd += listing.usd(TokenCounts(searches=tokens.searches))
        elif tokens.usd is not None:
            usd = tokens.usd
        elif self.listing:
            usd = self.listing.usd(tokens)
        else:
            cost = self._learned_cost or self.assumed_cost
            usd = configured_usd(cost, tokens) if cost else 0
        return Usage(tokens.input, tokens.output, usd, tokens.cache_read)

    def estimate_max_cost(self, prompt: TokenCounts) -> tuple[Usage, float]:
        """Return the most that a call may cost whatever its cap, and the dollars for each token of its answer."""
        fresh = self.price_tokens(prompt).usd
        usd = max(fresh, self.price_tokens(prompt._replace(cache_write=prompt.input)).usd)
        per_token = (self.price_tokens(prompt._replace(output=1000)).usd - fresh) / 1000  # a long prompt may raise it
        if cost := self._learned_cost:
            usd, per_token = max(usd, configured_usd(cost, prompt)), max(per_token, cost.output / 1e6)
        uncapped = _UNCAPPED_TOKENS if self.name.startswith("xai/") or "grok-" in self.spec.id.lower() else 0
        return Usage(prompt.input, uncapped, usd + uncapped * per_token), per_token

    def learn_price(self, tokens: TokenCounts) -> None:
        """Work out a price per token from what a reply was charged.

        A reply names only its total. Output usually costs five times what input does, and a cache read a tenth.
        """
        if tokens.usd and self.spec.cost is None:
            at_one_dollar = configured_usd(Cost(input=1, output=5, cache_read=0.1), tokens)
            price = min(tokens.usd / at_one_dollar, _MAX_LEARNED_INPUT_PRICE)
            self._learned_cost = Cost(input=price, output=5 * price)


@lru_cache(maxsize=256)
def _warn_of_guess(price: str) -> None:
    """Log a guessed price once, though each agent has an endpoint of its own."""
    log.warning("%s. If it costs something else, give it a `cost` in the config.", price)
