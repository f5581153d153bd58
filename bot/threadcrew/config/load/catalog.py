"""The providers that an agent can reach, and the model names that they make valid."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..errors import suggest
from ..sections import ModelChoice, ModelSpec, Provider
from ..values import ApiKey, Url, is_unset
from .document import Document
from .findings import Findings
from .reading import read
from .schema import AuthProfiles, Models
from .syntax import Key, dotted


@dataclass(frozen=True)
class KnownProvider:
    """One that needs only a key, and takes any model id."""

    variable: str
    base_url: str
    api: Literal["openai-completions", "openai-responses", "anthropic-messages"]
    default_model: str  # its current mid-priced one; genai-prices must know it, or no budget would bind it


KNOWN_PROVIDERS = {
    "anthropic": KnownProvider(
        "ANTHROPIC_API_KEY", "https://api.anthropic.com", "anthropic-messages", "claude-sonnet-5-5"
    ),
    "openai": KnownProvider("OPENAI_API_KEY", "https://api.openai.com/v1", "openai-responses", "gpt-6.2-sol"),
    "openrouter": KnownProvider(
        "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "openai-completions", "anthropic/claude-sonnet-5.5"
    ),
}
ANY_KEY = "a model key: ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY, or OPENAI_BASE_URL with THREADCREW_MODEL"


def _keyless(name: str) -> Provider:
    return Provider(base_url=KNOWN_PROVIDERS[name].base_url, api=KNOWN_PROVIDERS[name].api)


def providers_from_environment(findings: Findings) -> dict[str, Provider]:
    providers = {}
    for name, known in KNOWN_PROVIDERS.items():
        if key := findings.checked_variable(known.variable, ApiKey):
            providers[name] = Provider(base_url=known.base_url, api=known.api, api_key=key)
    if url := findings.checked_variable("OPENAI_BASE_URL", Url):
        model = findings.variable("THREADCREW_MODEL")
        key = providers["openai"].api_key if "openai" in providers else None
        if url != KNOWN_PROVIDERS["openai"].base_url:
            providers["openai"] = Provider(base_url=url, api_key=key, models=(ModelSpec(id=model),) if model else ())
    return providers


def with_entries(providers: Mapping[str, Provider], models: Models, source: Document, key: Key) -> dict[str, Provider]:
    """`providers` with each entry's keys laid over the provider of its name."""
    merged = dict(providers)
    for name, entry in models.providers.items():
        base = merged.get(name) or (_keyless(name) if name in KNOWN_PROVIDERS else None)
        if not name or "/" in name:
            raise source.error((*key, name), 'a provider\'s name cannot be empty or hold a "/".')
        if base is None and not entry.base_url:
            raise source.error((*key, name, "baseUrl"), "is required.")
        values = dict(base or {}) | {field: value for field, value in entry if value}
        values["models"] = tuple({spec.id: spec for spec in (*(base.models if base else ()), *entry.models)}.values())
        if name == "openai" and not entry.api and entry.base_url not in (None, KNOWN_PROVIDERS[name].base_url):
            values["api"] = "openai-completions"
        if values.get("api") == "anthropic-messages":  # the SDK adds /v1 itself
            values["base_url"] = values["base_url"].removesuffix("/v1")
        merged[name] = Provider(**values)
    return merged


def with_agent_files(shared: dict[str, Provider], agent_dir: Path, findings: Findings) -> dict[str, Provider]:
    providers = shared
    if (path := agent_dir / "models.json").exists():
        source = Document(path)
        providers = with_entries(providers, read(source, Models, findings), source, ("providers",))
    if (path := agent_dir / "auth-profiles.json").exists():
        source, providers = Document(path), dict(providers)
        for name, profile in reversed(read(source, AuthProfiles, findings).profiles.items()):  # the first one wins
            if profile.provider not in providers and profile.provider not in KNOWN_PROVIDERS:
                if match := findings.misspelling(profile.provider, providers | KNOWN_PROVIDERS, cutoff=0.8):
                    raise source.error(("profiles", name, "provider"), f'unknown provider. Did you mean "{match}"?')
                message = f'There is no provider "{profile.provider}" for the key "{name}".'
                findings.note(str(path), message, "Add it to models.providers.", warn=True)
            elif profile.key:
                base = providers.get(profile.provider) or _keyless(profile.provider)
                providers[profile.provider] = base.model_copy(update={"api_key": profile.key})
    return providers


class Catalog:
    """Turns model names as people write them into `provider/model`."""

    def __init__(self, providers: dict[str, Provider], source: Document, findings: Findings) -> None:
        self.providers = dict(providers)
        self.source, self.findings = source, findings
        self.listed = {f"{name}/{spec.id}": spec.id for name, provider in providers.items() for spec in provider.models}
        self.by_id: dict[str, list[str]] = {}
        for full, model in self.listed.items():
            self.by_id.setdefault(model, []).append(full)

    def default(self, configured: Models, *, needed: bool) -> ModelChoice:
        """The model of an agent that names none."""
        usable = [name for name in KNOWN_PROVIDERS if self._usable(name)]
        if model := self.findings.variable("THREADCREW_MODEL"):
            return ModelChoice(primary=self._from_environment(model, usable))
        if self.listed:
            first = next((full for full in self.listed if full.partition("/")[0] in configured.providers), None)
            return ModelChoice(primary=self._reachable(first or next(iter(self.listed))))
        if official := [name for name in usable if name != "openai" or self._official(name)]:
            return ModelChoice(primary=f"{official[0]}/{KNOWN_PROVIDERS[official[0]].default_model}")
        if usable and needed:
            self._lacks("THREADCREW_MODEL", "THREADCREW_MODEL, the id of a model on the OpenAI-compatible server")
        return ModelChoice(primary=self._placeholder(ask=needed and not usable))

    def choice(self, choice: ModelChoice, aliases: Mapping[str, str], key: Key) -> ModelChoice:
        primary = self.name(aliases.get(choice.primary.casefold(), choice.primary), key)
        fallbacks = []
        for index, written in enumerate(choice.fallbacks):
            name, place = aliases.get(written.casefold(), written), (*key, "fallbacks", index)
            if self._out_of_reach(name):
                remedy = "Give its provider a key, or add it to models.providers."
                self.findings.note(dotted(place), f"{name} cannot be reached, so it is left out.", remedy, warn=True)
            else:
                fallbacks.append(self.name(name, place))
        return ModelChoice(primary=primary, fallbacks=tuple(fallbacks))

    def name(self, written: str, key: Key) -> str:
        written = written.strip()
        if is_unset(written):
            return self._placeholder(ask=False)
        return self._reachable(self.spelling(written, key))

    def spelling(self, written: str, key: Key) -> str:
        provider, _, model = written.partition("/")
        if written in self.listed:
            return written
        owners = self.by_id.get(written, [])
        if len(owners) == 1 and not (model and self._usable(provider)):
            return owners[0]
        if model and (
            provider in KNOWN_PROVIDERS or (provider in self.providers and not self.providers[provider].models)
        ):
            return written
        if owners:
            raise self.source.error(key, f'several providers have "{written}". Write one of: {", ".join(owners)}.')
        if api := self.findings.unspoken.get(provider):
            remedy = "Choose another model, or point the provider at an OpenAI-compatible address."
            raise self.source.error(key, f'the provider "{provider}" needs {api}, which threadcrew lacks. {remedy}')
        if model and provider not in self.providers:
            cause = f'there is no provider "{provider}"; models.providers can add it, with its baseUrl.'
            raise self.source.error(key, f"{cause} {suggest(provider, self.providers | KNOWN_PROVIDERS)}")
        if not model and len(usable := list(self.providers)) == 1 and not self.listed:
            return f"{usable[0]}/{written}"
        choices = suggest(written, self.listed if model else self.by_id) or "Write it as provider/model."
        raise self.source.error(key, f'no provider lists the model "{written}". {choices}')

    def _from_environment(self, model: str, usable: list[str]) -> str:
        provider, _, rest = model.partition("/")
        if self.findings.variable("OPENAI_BASE_URL") and f"openai/{model}" in self.listed:
            return f"openai/{model}"
        if model in self.by_id or (
            rest and (provider in usable or provider in self.providers.keys() - KNOWN_PROVIDERS)
        ):
            return self.name(model, ("THREADCREW_MODEL",))
        if not usable:
            return self._placeholder(ask=True)
        likely = "openrouter" if rest else "anthropic" if model.startswith("claude") else "openai"
        if likely not in usable and provider in KNOWN_PROVIDERS:
            return self.name(model, ("THREADCREW_MODEL",))
        return f"{likely if likely in usable else usable[0]}/{model}"

    def _official(self, name: str) -> bool:
        return name not in self.providers or self.providers[name].base_url == KNOWN_PROVIDERS[name].base_url

    def _usable(self, name: str) -> bool:
        """Someone's own server may need no key; the known ones do."""
        if name not in self.providers:
            return False
        return name not in KNOWN_PROVIDERS or bool(self.providers[name].api_key) or not self._official(name)

    def _out_of_reach(self, name: str) -> bool:
        provider, _, model = name.partition("/")
        if not model or name in self.by_id or self._usable(provider):
            return False
        if provider in KNOWN_PROVIDERS:
            return self.findings.need_model
        return not self.findings.misspelling(provider, [*self.providers, *KNOWN_PROVIDERS], cutoff=0.8)

    def _reachable(self, full: str) -> str:
        provider = full.partition("/")[0]
        if not self._usable(provider):
            variable = KNOWN_PROVIDERS[provider].variable
            self._lacks(variable, f"{variable}, for the model {full}")
            self.providers.setdefault(provider, _keyless(provider))
        return full

    def _placeholder(self, *, ask: bool) -> str:
        """Lets commands that call no model go on without one."""
        if ask:
            for known in KNOWN_PROVIDERS.values():
                self._lacks(known.variable, ANY_KEY)
        self.providers.setdefault("anthropic", _keyless("anthropic"))
        return f"anthropic/{KNOWN_PROVIDERS['anthropic'].default_model}"

    def _lacks(self, variable: str, what: str) -> None:
        if self.findings.need_model:
            self.findings.missing.setdefault(variable, what)
        else:
            self.findings.note("environment", f"To run, the bot needs {what}.", "Add it to .env.")
