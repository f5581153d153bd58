"""Collects the providers that an agent can reach, and resolves model names against them."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import suggest_choice
from ..sections.models import ModelChoice, ModelSpec, Provider
from ..values import ApiKey, Url, has_unset_variable
from .config_document import ConfigDocument, KeyPath, format_key
from .load_context import LoadContext
from .presets import OPENROUTER_VENDORS, PREFERRED_PROVIDERS, PRESETS
from .schema import AuthProfiles, Models
from .validation import validate_document

ANY_MODEL_KEY = (
    "a model key: ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY, or OPENAI_BASE_URL with THREADCREW_MODEL"
)


def providers_from_environment(context: LoadContext) -> dict[str, Provider]:
    """Return a provider for each known API key in the environment, and one for OPENAI_BASE_URL."""
    providers = {}
    for name, known in PRESETS.items():
        if key := context.parse_variable(known.variable, ApiKey):
            providers[name] = Provider(base_url=known.base_url, api=known.api, api_key=key)
    if url := context.parse_variable("OPENAI_BASE_URL", Url):
        model = context.get_variable("THREADCREW_MODEL")
        key = providers["openai"].api_key if "openai" in providers else None
        if url != PRESETS["openai"].base_url:
            providers["openai"] = Provider(base_url=url, api_key=key, models=(ModelSpec(id=model),) if model else ())
    return providers


def merge_provider_entries(
    providers: Mapping[str, Provider], models: Models, document: ConfigDocument, key: KeyPath
) -> dict[str, Provider]:
    """Return `providers` with each config entry laid over the provider of its name."""
    merged = dict(providers)
    for name, entry in models.providers.items():
        base = merged.get(name) or (PRESETS[name].without_key if name in PRESETS else None)
        if not name or "/" in name:
            raise document.error((*key, name), 'a provider\'s name cannot be empty or hold a "/".')
        if base is None and not entry.base_url:
            raise document.error((*key, name, "baseUrl"), "is required.")
        values = dict(base or {}) | {field: value for field, value in entry if value}
        values["models"] = tuple({spec.id: spec for spec in (*(base.models if base else ()), *entry.models)}.values())
        if name == "openai" and not entry.api and entry.base_url not in (None, PRESETS[name].base_url):
            values["api"] = "openai-completions"
        if entry.api == "ollama":  # it serves chat completions too
            values.update(
                api="openai-completions", base_url=values["base_url"].removesuffix("/v1") + "/v1", ollama=True
            )
        if values.get("api") == "anthropic-messages":  # the SDK adds /v1 itself
            values["base_url"] = values["base_url"].removesuffix("/v1")
        merged[name] = Provider(**values)
    return merged


def merge_agent_files(shared: dict[str, Provider], agent_dir: Path, context: LoadContext) -> dict[str, Provider]:
    """Return the shared providers with an agent's own `models.json` and `auth-profiles.json` laid over them."""
    providers = shared
    if (path := context.stamps.record(agent_dir / "models.json")).exists():
        document = ConfigDocument(path, context.stamps)
        providers = merge_provider_entries(
            providers, validate_document(document, Models, context), document, ("providers",)
        )
    if (path := context.stamps.record(agent_dir / "auth-profiles.json")).exists():
        document, providers = ConfigDocument(path, context.stamps), dict(providers)
        for name, profile in reversed(
            validate_document(document, AuthProfiles, context).profiles.items()
        ):  # the first one wins
            if profile.provider not in providers and profile.provider not in PRESETS:
                if match := context.guess_misspelling(profile.provider, providers | PRESETS, cutoff=0.8):
                    raise document.error(("profiles", name, "provider"), f'unknown provider. Did you mean "{match}"?')
                message = f'There is no provider "{profile.provider}" for the key "{name}".'
                context.add_note(str(path), message, "Add it to models.providers.", warn=True)
            elif profile.key:
                base = providers.get(profile.provider) or PRESETS[profile.provider].without_key
                providers[profile.provider] = base.model_copy(update={"api_key": profile.key})
    return providers


class ModelCatalog:
    """Turns model names as people write them into `provider/model`."""

    def __init__(self, providers: dict[str, Provider], document: ConfigDocument, context: LoadContext) -> None:
        self.providers = dict(providers)
        self.document, self.context = document, context
        self.listed = {f"{name}/{spec.id}": spec.id for name, provider in providers.items() for spec in provider.models}
        # Presets that the config says nothing of.
        self._unconfigured_presets = {
            name
            for name in PRESETS.keys() - PREFERRED_PROVIDERS
            if name not in providers
            or providers[name].model_copy(update={"api_key": None}) == PRESETS[name].without_key
        }
        self.by_id: dict[str, list[str]] = {}
        for full, model in self.listed.items():
            self.by_id.setdefault(model, []).append(full)

    def default_model(self, configured: Models, *, needed: bool) -> ModelChoice:
        """Choose the model of an agent that names none."""
        usable = [name for name in PREFERRED_PROVIDERS if self._is_usable(name)]
        if model := self.context.get_variable("THREADCREW_MODEL"):
            return ModelChoice(primary=self._resolve_environment_model(model, usable))
        if self.listed:
            first = next((full for full in self.listed if full.partition("/")[0] in configured.providers), None)
            return ModelChoice(primary=self._require_provider(first or next(iter(self.listed))))
        keyed = usable or [name for name in PRESETS if PRESETS[name].default_model and self._is_usable(name)]
        if official := [name for name in keyed if name != "openai" or self._has_official_url(name)]:
            return ModelChoice(primary=f"{official[0]}/{PRESETS[official[0]].default_model}")
        if usable and needed:
            self._report_missing(
                "THREADCREW_MODEL", "THREADCREW_MODEL, the id of a model on the OpenAI-compatible server"
            )
        return ModelChoice(primary=self._placeholder_model(ask=needed and not usable))

    def resolve_choice(self, choice: ModelChoice, aliases: Mapping[str, str], key: KeyPath) -> ModelChoice:
        """Resolve a primary model and its fallbacks. A fallback that cannot be reached is left out, with a warning."""
        primary = self._resolve_name(aliases.get(choice.primary.casefold(), choice.primary), key)
        fallbacks = []
        for index, raw in enumerate(choice.fallbacks):
            name, place = aliases.get(raw.casefold(), raw), (*key, "fallbacks", index)
            if self._is_unreachable(name):
                remedy = "Give its provider a key, or add it to models.providers."
                self.context.add_note(
                    format_key(place), f"{name} cannot be reached, so it is left out.", remedy, warn=True
                )
            else:
                fallbacks.append(self._resolve_name(name, place))
        return ModelChoice(primary=primary, fallbacks=tuple(fallbacks))

    def _resolve_name(self, raw: str, key: KeyPath) -> str:
        """Return a model's full name, and require its provider's key."""
        raw = raw.strip()
        if has_unset_variable(raw):
            return self._placeholder_model(ask=False)
        return self._require_provider(self._full_name(raw, key))

    def _full_name(self, raw: str, key: KeyPath) -> str:
        """Return `provider/model` for a name as it was written, or raise an error that offers the choices."""
        provider, _, model = raw.partition("/")
        if raw in self.listed:
            return raw
        owners = self.by_id.get(raw, [])
        if len(owners) == 1 and not (
            model and self._is_usable(provider) and provider not in self._unconfigured_presets
        ):
            return owners[0]
        preset = provider in PRESETS and provider not in self.context.unsupported_apis
        if model and (preset or (provider in self.providers and not self.providers[provider].models)):
            return raw
        if owners:
            raise self.document.error(key, f'several providers have "{raw}". Write one of: {", ".join(owners)}.')
        if api := self.context.unsupported_apis.get(provider):
            remedy = "Choose another model, or point the provider at an OpenAI-compatible address."
            raise self.document.error(key, f'the provider "{provider}" needs {api}, which threadcrew lacks. {remedy}')
        if model and provider not in self.providers:
            cause = f'there is no provider "{provider}"; models.providers can add it, with its baseUrl.'
            raise self.document.error(key, f"{cause} {suggest_choice(provider, self.providers | PRESETS)}")
        usable = [name for name in self.providers if name not in self._unconfigured_presets] or list(self.providers)
        if not model and len(usable) == 1 and not self.listed:
            return f"{usable[0]}/{raw}"
        choices = suggest_choice(raw, self.listed if model else self.by_id) or "Write it as provider/model."
        raise self.document.error(key, f'no provider lists the model "{raw}". {choices}')

    def _resolve_environment_model(self, model: str, usable: list[str]) -> str:
        provider, _, rest = model.partition("/")
        if self.context.get_variable("OPENAI_BASE_URL") and f"openai/{model}" in self.listed:
            return f"openai/{model}"
        if model in self.by_id or (rest and self._names_provider(provider, usable)):
            return self._resolve_name(model, ("THREADCREW_MODEL",))
        if not (usable := usable or [name for name in self.providers if name in PRESETS and self._is_usable(name)]):
            return self._placeholder_model(ask=True)
        likely = "openrouter" if rest else "anthropic" if model.startswith("claude") else "openai"
        if likely not in usable and provider in PREFERRED_PROVIDERS and usable[0] in PREFERRED_PROVIDERS:
            return self._resolve_name(model, ("THREADCREW_MODEL",))
        return f"{likely if likely in usable else usable[0]}/{model}"

    def _names_provider(self, provider: str, usable: list[str]) -> bool:
        """Whether the start of THREADCREW_MODEL names a provider, and is not part of a gateway's model id."""
        if provider not in self._unconfigured_presets:
            return provider in usable or provider in self.providers.keys() - PREFERRED_PROVIDERS
        if "openrouter" in usable:
            return self._is_usable(provider) and provider not in OPENROUTER_VENDORS
        return "openai" not in usable or self._has_official_url("openai")

    def _has_official_url(self, name: str) -> bool:
        return name not in self.providers or self.providers[name].base_url == PRESETS[name].base_url

    def _is_usable(self, name: str) -> bool:
        """Whether the provider has the key that it needs. Someone's own server may need no key; the known ones do."""
        if name not in self.providers:
            return name in PRESETS and not PRESETS[name].needs_key
        keyed = self.providers[name].api_key or self.providers[name].headers
        return name not in PRESETS or bool(keyed) or not (self._has_official_url(name) and PRESETS[name].needs_key)

    def _is_unreachable(self, name: str) -> bool:
        provider, _, model = name.partition("/")
        if not model or name in self.by_id or self._is_usable(provider):
            return False
        if provider in PRESETS:
            return self.context.need_model
        return not self.context.guess_misspelling(provider, [*self.providers, *PRESETS], cutoff=0.8)

    def _require_provider(self, full: str) -> str:
        provider = full.partition("/")[0]
        if not self._is_usable(provider):
            variable = PRESETS[provider].variable
            self._report_missing(variable, f"{variable}, for the model {full}")
        if provider not in self.providers:
            self.providers[provider] = PRESETS[provider].without_key
        return full

    def _placeholder_model(self, *, ask: bool) -> str:
        """Return a stand-in model, so that commands that call no model can go on without one."""
        if ask:
            for name in PREFERRED_PROVIDERS:
                self._report_missing(PRESETS[name].variable, ANY_MODEL_KEY)
        self.providers.setdefault("anthropic", PRESETS["anthropic"].without_key)
        return f"anthropic/{PRESETS['anthropic'].default_model}"

    def _report_missing(self, variable: str, what: str) -> None:
        if self.context.need_model:
            self.context.missing.setdefault(variable, what)
        else:
            self.context.add_note("environment", f"To run, the bot needs {what}.", "Add it to .env.")
