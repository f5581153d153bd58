"""One attempt at a model call: reserved, streamed up to its cap, and settled."""

import asyncio
import itertools
from contextlib import aclosing
from dataclasses import replace

from threadcrew.core.llm.models import MIN_OUTPUT_TOKENS, CostQuote, Hold, Meter, Usage

from .faults import Fault, Kind
from .prices import Tokens
from .wire import MOST_SEARCHES, Answer, Request, Wire, well_formed

LONGEST_CALL_SECONDS = 1800.0
_ENDING_SECONDS = 4.0  # for a stream that has passed its cap to end, if it says no more
_PIECES_IN_A_ROW = 32
_SEARCH_RESULT_TOKENS = 30_000  # the provider adds what it finds to the prompt
_LEAST_THINKING = 1024  # Anthropic wants a cap above this before it lets a model think


class Attempt:
    def __init__(self, request: Request) -> None:
        self._request, self._endpoint = request, request.endpoint
        self._sent = request.tokens
        self._cap = 0
        self._whole = False
        self.answer = Answer()
        self.rationed = False

    async def make(self, wire: Wire, meter: Meter) -> Answer:
        request, answer, refused = self._request, self.answer, False
        if self._sent > (window := self._endpoint.traits.context_window) and self._endpoint.at_ollama:
            raise Fault(Kind.TOO_LONG, f"Ollama would cut about {self._sent} tokens to its contextWindow of {window}")
        quote = self._quote()
        hold = await meter.reserve(quote)
        try:
            self._cap, self.rationed, answer.limited = hold.cap, hold.rationed, hold.cap < quote.max_output
            too_short = answer.limited and hold.cap <= _LEAST_THINKING and request.thinking != "none"
            request = replace(request, cap=hold.cap, thinking=None if too_short else request.thinking)
            await self._listen(wire, request, hold)
            if answer.tokens and answer.tokens.absurd:
                raise Fault(Kind.GARBLED, "its usage figures cannot be true")
            if self._whole and answer.tokens:
                self._endpoint.learn_price(answer.tokens)
            return answer
        except Fault as fault:
            fault.cap = self._cap
            unanswered = fault.kind in (Kind.CUT, Kind.SILENT, Kind.ENDLESS, Kind.GARBLED)
            refused = not (unanswered or answer.size or answer.tokens or self._whole)
            raise
        finally:
            hold.settle(Usage() if refused else self._so_far())

    def _quote(self) -> CostQuote:
        request, endpoint = self._request, self._endpoint
        # Servers refuse a prompt and a cap that together pass the window. An eighth covers the estimate's error.
        room = endpoint.traits.context_window - self._sent * 9 // 8
        most = min(request.cap, max(room, MIN_OUTPUT_TOKENS))
        tokens = Tokens(self._sent)
        if request.search:
            tokens = Tokens(self._sent + _SEARCH_RESULT_TOKENS, searches=MOST_SEARCHES)
        prompt, per_token = endpoint.dearest(tokens)
        return CostQuote(endpoint.name, prompt, self._so_far, most, per_token, unrationed=request.unrationed)

    async def _listen(self, wire: Wire, request: Request, hold: Hold) -> None:
        answer, passed_at, pieces = self.answer, 0, itertools.count(1)
        longest = max(LONGEST_CALL_SECONDS, request.endpoint.provider.timeout_seconds or 0)
        deadline = asyncio.timeout(longest)
        try:
            async with deadline, aclosing(wire.stream(request, answer)) as stream:
                async for text in stream:
                    if passed_at and answer.size > passed_at:
                        break
                    answer.text += filter(None, [text])
                    hold.report_output(answer.written)
                    if not passed_at and answer.written > hold.cap:
                        # Our count is only an estimate. If this was the last piece, the provider's own is on its way.
                        passed_at = answer.size
                        deadline.reschedule(asyncio.get_running_loop().time() + _ENDING_SECONDS)
                    if text:
                        hold.add_text(well_formed(text[: hold.cap * 4]))
                    if next(pieces) % _PIECES_IN_A_ROW == 0:
                        await asyncio.sleep(0)  # a stream that is ahead of us would never make us wait
                else:
                    self._whole = True
                    return
        except TimeoutError:
            if not deadline.expired():
                raise
            if not passed_at:
                raise Fault(Kind.ENDLESS, f"still going after {longest} s") from None
        answer.cut_at(hold.cap)

    def _so_far(self) -> Usage:
        """What the provider has counted, and an estimate of what it has not."""
        answer = self.answer
        counted = answer.tokens if answer.tokens and not answer.tokens.absurd else None
        if self._whole and counted and counted.output:
            return self._endpoint.usage(counted)
        tokens = counted or Tokens(self._sent)
        return self._endpoint.usage(replace(tokens, output=max(tokens.output, min(answer.written, self._cap))))
