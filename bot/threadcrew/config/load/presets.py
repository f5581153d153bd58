"""The providers that need no entry in the config, and take any model id. The names are OpenClaw's."""

from dataclasses import dataclass
from typing import Literal

from ..sections.models import Provider


@dataclass(frozen=True)
class Preset:
    """A known provider: its key's variable, its address and its default model."""

    variable: str
    base_url: str
    default_model: str = ""  # its current mid-priced one; genai-prices must know it, or no budget would bind it
    api: Literal["openai-completions", "openai-responses", "anthropic-messages"] = "openai-completions"
    needs_key: bool = True

    @property
    def without_key(self) -> Provider:
        return Provider(base_url=self.base_url, api=self.api)


PRESETS = {
    "anthropic": Preset("ANTHROPIC_API_KEY", "https://api.anthropic.com", "claude-sonnet-5-5", "anthropic-messages"),
    "openai": Preset("OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-6.2-sol", "openai-responses"),
    "openrouter": Preset("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "anthropic/claude-sonnet-5.5"),
    "google": Preset("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-3.8-flash"),
    "deepseek": Preset("DEEPSEEK_API_KEY", "https://api.deepseek.com/v1", "deepseek-flash"),
    "xai": Preset("XAI_API_KEY", "https://api.x.ai/v1", "grok-4.3"),
    "groq": Preset("GROQ_API_KEY", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
    "mistral": Preset("MISTRAL_API_KEY", "https://api.mistral.ai/v1", "mistral-large-4"),
    "ollama": Preset("OLLAMA_API_KEY", "http://127.0.0.1:11434/v1", needs_key=False),
}
# The others' keys may lie in the environment for another program's sake, so they never take a choice from these.
PREFERRED_PROVIDERS = ("anthropic", "openai", "openrouter")
OPENROUTER_VENDORS = ("google", "deepseek")  # `google/…` is also how OpenRouter names a model
