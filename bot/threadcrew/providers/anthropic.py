"""Anthropic's Messages API."""

from anthropic import AsyncAnthropic
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider

from .connections import Connections
from .endpoint import Endpoint
from .sdk import SdkWire
from .sdk_transport import http_client


def open_wire(endpoint: Endpoint, connections: Connections) -> SdkWire:
    client = AsyncAnthropic(
        api_key="added by the transport",
        base_url=endpoint.provider.base_url.rstrip("/").removesuffix("/v1"),  # the SDK adds its own
        http_client=http_client(endpoint.provider, connections),
        max_retries=0,
        open_telemetry=False,
    )
    _ = client.beta.messages  # imported on first use, which should not be on the event loop
    model = AnthropicModel(
        endpoint.spec.id,
        provider=AnthropicProvider(anthropic_client=client),
        profile=ModelProfile(json_schema_transformer=None),
    )
    settings = AnthropicModelSettings(
        max_tokens=endpoint.traits.max_output,
        anthropic_cache_instructions=True,
        anthropic_cache_tool_definitions=True,
        anthropic_cache_messages=True,
    )
    return SdkWire(model, settings, most_searches=5)
