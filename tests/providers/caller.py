"""A client, an agent and a meter, wired to the loopback provider."""

import asyncio
from pathlib import Path

from threadcrew.config.sections.models import Cost, ModelChoice, ModelSpec, Provider
from threadcrew.config.settings import Agent
from threadcrew.core.llm.models import Prompt, ToolSpec
from threadcrew.core.llm.transcript import Message
from threadcrew.providers.model_client import ModelClient

READ = ToolSpec("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
HI = Message("user", "Hi")


def agent_with(primary, **providers):
    return Agent(id="a", name="A", workspace=Path(), model=ModelChoice(primary=primary), providers=providers)


class FakeMeter:
    """It is its own hold too. `caps` are what a budget grants, attempt by attempt."""

    def __init__(self):
        self.begun, self.ended, self.texts, self.caps, self.rationed = [], [], [], [], False
        self.heard, self.warnings = asyncio.Event(), []

    async def reserve(self, quote):
        self.begun.append(quote)
        self.cap = self.caps.pop(0) if self.caps else quote.max_output
        return self

    def warn(self, text):
        self.warnings.append(text)

    def report_output(self, output_tokens):
        pass

    def add_text(self, delta):
        self.texts.append(delta)
        self.heard.set()

    def settle(self, usage):
        self.ended.append(usage)


class Caller:
    def __init__(self, server, api):
        self.server, self.api, self.meter, self.waits = server, api, FakeMeter(), []
        self.client = ModelClient(sleep=self._sleep)
        self.configure()

    def configure(self, *, model="one", key="KEY-1", provider=None, **spec):
        spec = {"cost": Cost(input=2, output=10, cache_read=0.2), "reasoning": True, "input": ["image"]} | spec
        models = [ModelSpec(id=name, **spec) for name in (model, "two")]
        fields = {"base_url": self.server.url, "api_key": key, "api": self.api, "models": models} | (provider or {})
        self.agent = agent_with(f"p/{model}", p=Provider(**fields))

    async def complete(self, *messages, model=None, fallbacks=(), tools=(READ,), thinking=None, text_only=False):
        choice = ModelChoice(primary=model or self.agent.model.primary, fallbacks=fallbacks)
        prompt = Prompt("Be brief.", messages or [HI], tools, thinking, text_only)
        return await self.client.complete(self.agent, choice, prompt, self.meter)

    async def _sleep(self, seconds):
        self.waits.append(seconds)
