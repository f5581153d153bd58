"""Anthropic's Messages API."""

from anthropic import AsyncAnthropic
from pydantic_ai.models.anthropic import AnthropicModel, AnthropicModelSettings
from pydantic_ai.profiles.anthropic import AnthropicModelProfile
from pydantic_ai.providers.anthropic import AnthropicProvider

from .endpoint import Endpoint
from .http_pool import HttpPool, provider_url
from .sdk_format import SdkFormat, make_http_client
from .wire_format import MOST_SEARCHES


def open_wire_format(endpoint: Endpoint, pool: HttpPool) -> SdkFormat:
    """Set up Anthropic's SDK for one model, with prompt caching on."""
    client = AsyncAnthropic(
        api_key="added by the transport",
        base_url=provider_url(endpoint.provider, "").partition("?")[0].removesuffix("/v1"),  # the SDK adds its own
        http_client=make_http_client(endpoint.provider, pool),
        max_retries=0,
        open_telemetry=False,
    )
    _ = client.beta.messages  # imported on first use, which should not be on the event loop
    model = AnthropicModel(
        endpoint.spec.id,
        provider=AnthropicProvider(anthropic_client=client),
        profile=AnthropicModelProfile(json_schema_transformer=None, anthropic_fits_thinking_budget_to_max_tokens=True),
    )
    settings = AnthropicModelSettings(
        anthropic_cache_instructions=True,
        anthropic_cache_tool_definitions=True,
        anthropic_cache_messages=True,
    )
    if (endpoint.params.temperature, endpoint.params.top_p, endpoint.params.top_k) != (None, None, None):
        settings["extra_headers"] = {"anthropic-version": "2023-06-01"}  # later versions refuse these three
    return SdkFormat(model, settings, most_searches=MOST_SEARCHES)
