"""One attempt at a model call: reserves its cost, streams the answer up to its cap, and settles the cost."""

import asyncio
import itertools
from contextlib import aclosing
from dataclasses import replace

from threadcrew.core.llm.models import MIN_OUTPUT_TOKENS, CostQuote, Hold, Meter, Usage

from .faults import FaultKind, ProviderFault
from .prices import TokenCounts
from .wire_format import MOST_SEARCHES, ModelAnswer, ModelRequest, WireFormat, fix_surrogates

LONGEST_CALL_SECONDS = 1800.0
_AFTER_CAP_SECONDS = 4.0  # for a stream that has passed its cap to end, if it says no more
_PIECES_BETWEEN_YIELDS = 32
_SEARCH_RESULT_TOKENS = 30_000  # the provider adds what it finds to the prompt
_MIN_THINKING_CAP = 1024  # Anthropic wants a cap above this before it lets a model think


class Attempt:
    """One metered request to a model. `answer` holds what has arrived, even if the request fails."""

    def __init__(self, request: ModelRequest) -> None:
        self._request, self._endpoint = request, request.endpoint
        self._input_tokens = request.tokens
        self._cap = 0
        self._is_complete = False
        self.answer = ModelAnswer()
        self.rationed = False

    async def run(self, wire_format: WireFormat, meter: Meter) -> ModelAnswer:
        """Reserve the call's greatest cost, stream the answer, and settle what it really cost."""
        request, answer, refused = self._request, self.answer, False
        if self._input_tokens > (window := self._endpoint.traits.context_window) and self._endpoint.is_ollama:
            raise ProviderFault(
                FaultKind.TOO_LONG,
                f"Ollama would cut about {self._input_tokens} tokens to its contextWindow of {window}",
            )
        quote = self._quote_cost()
        hold = await meter.reserve(quote)
        try:
            self._cap, self.rationed, answer.capped_by_budget = hold.cap, hold.rationed, hold.cap < quote.max_output
            too_short = answer.capped_by_budget and hold.cap <= _MIN_THINKING_CAP and request.thinking != "none"
            request = replace(request, cap=hold.cap, thinking=None if too_short else request.thinking)
            await self._read_stream(wire_format, request, hold)
            if answer.tokens and answer.tokens.is_implausible:
                raise ProviderFault(FaultKind.GARBLED, "its usage figures cannot be true")
            if self._is_complete and answer.tokens:
                self._endpoint.learn_price(answer.tokens)
            return answer
        except ProviderFault as fault:
            fault.cap = self._cap
            unanswered = fault.kind in (FaultKind.CUT, FaultKind.SILENT, FaultKind.ENDLESS, FaultKind.GARBLED)
            refused = not (unanswered or answer.size or answer.tokens or self._is_complete)
            raise
        finally:
            hold.settle(Usage() if refused else self._usage_so_far())

    def _quote_cost(self) -> CostQuote:
        request, endpoint = self._request, self._endpoint
        # Servers refuse a prompt and a cap that together pass the window. An eighth covers the estimate's error.
        room = endpoint.traits.context_window - self._input_tokens * 9 // 8
        most = min(request.cap, max(room, MIN_OUTPUT_TOKENS))
        tokens = TokenCounts(self._input_tokens)
        if request.search:
            tokens = TokenCounts(self._input_tokens + _SEARCH_RESULT_TOKENS, searches=MOST_SEARCHES)
        prompt, per_token = endpoint.estimate_max_cost(tokens)
        return CostQuote(endpoint.name, prompt, self._usage_so_far, most, per_token, unrationed=request.unrationed)

    async def _read_stream(self, wire_format: WireFormat, request: ModelRequest, hold: Hold) -> None:
        """Read the answer as it streams, and cut it off once it passes the cap."""
        answer, passed_at, pieces = self.answer, 0, itertools.count(1)
        longest = max(LONGEST_CALL_SECONDS, request.endpoint.provider.timeout_seconds or 0)
        deadline = asyncio.timeout(longest)
        try:
            async with deadline, aclosing(wire_format.stream(request, answer)) as stream:
                async for text in stream:
                    if passed_at and answer.size > passed_at:
                        break
                    answer.text += filter(None, [text])
                    hold.report_output(answer.estimated_tokens)
                    if not passed_at and answer.estimated_tokens > hold.cap:
                        # Our count is only an estimate. If this was the last piece, the provider's own is on its way.
                        passed_at = answer.size
                        deadline.reschedule(asyncio.get_running_loop().time() + _AFTER_CAP_SECONDS)
                    if text:
                        hold.add_text(fix_surrogates(text[: hold.cap * 4]))
                    if next(pieces) % _PIECES_BETWEEN_YIELDS == 0:
                        await asyncio.sleep(0)  # a stream that is ahead of us would never make us wait
                else:
                    self._is_complete = True
                    return
        except TimeoutError:
            if not deadline.expired():
                raise
            if not passed_at:
                raise ProviderFault(FaultKind.ENDLESS, f"still going after {longest} s") from None
        answer.truncate(hold.cap)

    def _usage_so_far(self) -> Usage:
        """Return what the provider has counted, with an estimate of what it has not."""
        answer = self.answer
        counted = answer.tokens if answer.tokens and not answer.tokens.is_implausible else None
        if self._is_complete and counted and counted.output:
            return self._endpoint.price_tokens(counted)
        tokens = counted or TokenCounts(self._input_tokens)
        return self._endpoint.price_tokens(
            tokens._replace(output=max(tokens.output, min(answer.estimated_tokens, self._cap)))
        )
