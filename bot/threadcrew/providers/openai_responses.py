"""OpenAI's Responses API."""

from openai import AsyncOpenAI
from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider

from .endpoint import Endpoint
from .http_pool import HttpPool
from .sdk_format import SdkFormat, make_http_client


def open_wire_format(endpoint: Endpoint, pool: HttpPool) -> SdkFormat:
    """Set up OpenAI's SDK for one model, with nothing stored at the provider."""
    spec = endpoint.spec
    client = AsyncOpenAI(
        api_key="added by the transport",
        base_url=endpoint.provider.base_url.partition("?")[0],
        http_client=make_http_client(endpoint.provider, pool),
        max_retries=0,
    )
    _ = client.responses  # imported on first use, which should not be on the event loop
    profile = OpenAIModelProfile(json_schema_transformer=None)
    # pydantic-ai takes a model that it does not know for one that cannot think.
    if spec.reasoning or not spec.id.startswith(("gpt-3", "gpt-4")):
        profile["supports_thinking"] = True
    if spec.reasoning:
        profile["openai_supports_encrypted_reasoning_content"] = True
    settings = OpenAIResponsesModelSettings(openai_store=False)
    model = OpenAIResponsesModel(spec.id, provider=OpenAIProvider(openai_client=client), profile=profile)
    return SdkFormat(model, settings)
