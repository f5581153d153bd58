"""One model at one provider, with what is known about it."""

import logging
import re
from dataclasses import dataclass
from functools import cached_property

from threadcrew.config.sections import ModelSpec, Provider
from threadcrew.core.models import Traits, Usage

from .prices import Listing, Tokens, configured_usd, find_listing

log = logging.getLogger(__name__)

_SEES_IMAGES = re.compile(
    r"claude|gemini|gpt-(4o|4\.[15]|4-turbo|[5-9])|\bo[134]\b(?!-mini)|o4-mini|grok-[4-9]"
    r"|gemma-?[3-9]|llama-?4|llava|pixtral|vision|vl\b",
    re.IGNORECASE,
)
# Other servers copy these two formats, but not the search behind them.
_SEARCHES = re.compile(r"claude-|gpt-\d|\bo[34]\b|grok-", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Endpoint:
    name: str  # provider/model
    provider: Provider
    spec: ModelSpec

    @cached_property
    def listing(self) -> Listing | None:
        if self.spec.cost is not None:
            return None
        listing = find_listing(self.provider.base_url, self.spec.id)
        if listing and not listing.direct:
            log.warning(
                "%s is counted at %s's price for %s. If it costs something else, give it a `cost` in the config.",
                *(self.name, listing.seller, listing.model.id),
            )
        return listing

    @cached_property
    def traits(self) -> Traits:
        spec, api = self.spec, self.provider.api
        usual_window = 200_000 if api == "anthropic-messages" else 128_000
        window = spec.context_window or (self.listing and self.listing.model.context_window) or usual_window
        # Anthropic's API wants an output limit with every call, and refuses one above the model's own.
        usual_output = 32_000 if re.search(r"claude-[a-z]", spec.id) else 8192
        return Traits(
            context_window=window,
            # Servers refuse a prompt and an output limit that together exceed the window.
            max_output=min(spec.max_tokens, window // 2) if spec.max_tokens else min(usual_output, window // 4),
            takes_images=bool(_SEES_IMAGES.search(spec.id)) if spec.input is None else "image" in spec.input,
            priced=spec.cost is not None or self.listing is not None,
            searches=api != "openai-completions" and bool(_SEARCHES.search(spec.id)),
        )

    def usage(self, tokens: Tokens) -> Usage:
        if self.spec.cost is not None:
            usd = configured_usd(self.spec.cost, tokens)
            if tokens.searches and (listing := find_listing(self.provider.base_url, self.spec.id)):
                usd += listing.usd(Tokens(searches=tokens.searches))
            return Usage(tokens.input, tokens.output, usd)
        return Usage(tokens.input, tokens.output, self.listing.usd(tokens) if self.listing else 0)
