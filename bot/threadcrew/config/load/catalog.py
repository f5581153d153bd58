"""The providers that an agent can reach, and the model names that they make valid."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import suggest
from ..sections.models import ModelChoice, ModelSpec, Provider
from ..values import ApiKey, Url, is_unset
from .document import Document
from .findings import Findings
from .presets import FIRST_CHOICES, OPENROUTER_VENDORS, PRESETS
from .reading import read
from .schema import AuthProfiles, Models
from .syntax import Key, dotted

ANY_KEY = "a model key: ANTHROPIC_API_KEY, OPENAI_API_KEY, OPENROUTER_API_KEY, or OPENAI_BASE_URL with THREADCREW_MODEL"


def providers_from_environment(findings: Findings) -> dict[str, Provider]:
    providers = {}
    for name, known in PRESETS.items():
        if key := findings.checked_variable(known.variable, ApiKey):
            providers[name] = Provider(base_url=known.base_url, api=known.api, api_key=key)
    if url := findings.checked_variable("OPENAI_BASE_URL", Url):
        model = findings.variable("THREADCREW_MODEL")
        key = providers["openai"].api_key if "openai" in providers else None
        if url != PRESETS["openai"].base_url:
            providers["openai"] = Provider(base_url=url, api_key=key, models=(ModelSpec(id=model),) if model else ())
    return providers


def with_entries(providers: Mapping[str, Provider], models: Models, source: Document, key: Key) -> dict[str, Provider]:
    """`providers` with each entry's keys laid over the provider of its name."""
    merged = dict(providers)
    for name, entry in models.providers.items():
        base = merged.get(name) or (PRESETS[name].keyless if name in PRESETS else None)
        if not name or "/" in name:
            raise source.error((*key, name), 'a provider\'s name cannot be empty or hold a "/".')
        if base is None and not entry.base_url:
            raise source.error((*key, name, "baseUrl"), "is required.")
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


def with_agent_files(shared: dict[str, Provider], agent_dir: Path, findings: Findings) -> dict[str, Provider]:
    providers = shared
    if (path := findings.stamps.note(agent_dir / "models.json")).exists():
        source = Document(path, findings.stamps)
        providers = with_entries(providers, read(source, Models, findings), source, ("providers",))
    if (path := findings.stamps.note(agent_dir / "auth-profiles.json")).exists():
        source, providers = Document(path, findings.stamps), dict(providers)
        for name, profile in reversed(read(source, AuthProfiles, findings).profiles.items()):  # the first one wins
            if profile.provider not in providers and profile.provider not in PRESETS:
                if match := findings.misspelling(profile.provider, providers | PRESETS, cutoff=0.8):
                    raise source.error(("profiles", name, "provider"), f'unknown provider. Did you mean "{match}"?')
                message = f'There is no provider "{profile.provider}" for the key "{name}".'
                findings.note(str(path), message, "Add it to models.providers.", warn=True)
            elif profile.key:
                base = providers.get(profile.provider) or PRESETS[profile.provider].keyless
                providers[profile.provider] = base.model_copy(update={"api_key": profile.key})
    return providers


class Catalog:
    """Turns model names as people write them into `provider/model`."""

    def __init__(self, providers: dict[str, Provider], source: Document, findings: Findings) -> None:
        self.providers = dict(providers)
        self.source, self.findings = source, findings
        self.listed = {f"{name}/{spec.id}": spec.id for name, provider in providers.items() for spec in provider.models}
        # Presets that the config says nothing of.
        self._at_hand = {
            name
            for name in PRESETS.keys() - FIRST_CHOICES
            if name not in providers or providers[name].model_copy(update={"api_key": None}) == PRESETS[name].keyless
        }
        self.by_id: dict[str, list[str]] = {}
        for full, model in self.listed.items():
            self.by_id.setdefault(model, []).append(full)

    def default(self, configured: Models, *, needed: bool) -> ModelChoice:
        """The model of an agent that names none."""
        usable = [name for name in FIRST_CHOICES if self._usable(name)]
        if model := self.findings.variable("THREADCREW_MODEL"):
            return ModelChoice(primary=self._from_environment(model, usable))
        if self.listed:
            first = next((full for full in self.listed if full.partition("/")[0] in configured.providers), None)
            return ModelChoice(primary=self._reachable(first or next(iter(self.listed))))
        keyed = usable or [name for name in PRESETS if PRESETS[name].default_model and self._usable(name)]
        if official := [name for name in keyed if name != "openai" or self._official(name)]:
            return ModelChoice(primary=f"{official[0]}/{PRESETS[official[0]].default_model}")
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
        if len(owners) == 1 and not (model and self._usable(provider) and provider not in self._at_hand):
            return owners[0]
        preset = provider in PRESETS and provider not in self.findings.unspoken
        if model and (preset or (provider in self.providers and not self.providers[provider].models)):
            return written
        if owners:
            raise self.source.error(key, f'several providers have "{written}". Write one of: {", ".join(owners)}.')
        if api := self.findings.unspoken.get(provider):
            remedy = "Choose another model, or point the provider at an OpenAI-compatible address."
            raise self.source.error(key, f'the provider "{provider}" needs {api}, which threadcrew lacks. {remedy}')
        if model and provider not in self.providers:
            cause = f'there is no provider "{provider}"; models.providers can add it, with its baseUrl.'
            raise self.source.error(key, f"{cause} {suggest(provider, self.providers | PRESETS)}")
        usable = [name for name in self.providers if name not in self._at_hand] or list(self.providers)
        if not model and len(usable) == 1 and not self.listed:
            return f"{usable[0]}/{written}"
        choices = suggest(written, self.listed if model else self.by_id) or "Write it as provider/model."
        raise self.source.error(key, f'no provider lists the model "{written}". {choices}')

    def _from_environment(self, model: str, usable: list[str]) -> str:
        provider, _, rest = model.partition("/")
        if self.findings.variable("OPENAI_BASE_URL") and f"openai/{model}" in self.listed:
            return f"openai/{model}"
        if model in self.by_id or (rest and self._is_meant(provider, usable)):
            return self.name(model, ("THREADCREW_MODEL",))
        if not (usable := usable or [name for name in self.providers if name in PRESETS and self._usable(name)]):
            return self._placeholder(ask=True)
        likely = "openrouter" if rest else "anthropic" if model.startswith("claude") else "openai"
        if likely not in usable and provider in FIRST_CHOICES and usable[0] in FIRST_CHOICES:
            return self.name(model, ("THREADCREW_MODEL",))
        return f"{likely if likely in usable else usable[0]}/{model}"

    def _is_meant(self, provider: str, usable: list[str]) -> bool:
        """Whether the start of THREADCREW_MODEL names a provider, and is not part of a gateway's model id."""
        if provider not in self._at_hand:
            return provider in usable or provider in self.providers.keys() - FIRST_CHOICES
        if "openrouter" in usable:
            return self._usable(provider) and provider not in OPENROUTER_VENDORS
        return "openai" not in usable or self._official("openai")

    def _official(self, name: str) -> bool:
        return name not in self.providers or self.providers[name].base_url == PRESETS[name].base_url

    def _usable(self, name: str) -> bool:
        """Someone's own server may need no key; the known ones do."""
        if name not in self.providers:
            return name in PRESETS and not PRESETS[name].needs_key
        keyed = self.providers[name].api_key or self.providers[name].headers
        return name not in PRESETS or bool(keyed) or not (self._official(name) and PRESETS[name].needs_key)

    def _out_of_reach(self, name: str) -> bool:
        provider, _, model = name.partition("/")
        if not model or name in self.by_id or self._usable(provider):
            return False
        if provider in PRESETS:
            return self.findings.need_model
        return not self.findings.misspelling(provider, [*self.providers, *PRESETS], cutoff=0.8)

    def _reachable(self, full: str) -> str:
        provider = full.partition("/")[0]
        if not self._usable(provider):
            variable = PRESETS[provider].variable
            self._lacks(variable, f"{variable}, for the model {full}")
        if provider not in self.providers:
            self.providers[provider] = PRESETS[provider].keyless
        return full

    def _placeholder(self, *, ask: bool) -> str:
        """Lets commands that call no model go on without one."""
        if ask:
            for name in FIRST_CHOICES:
                self._lacks(PRESETS[name].variable, ANY_KEY)
        self.providers.setdefault("anthropic", PRESETS["anthropic"].keyless)
        return f"anthropic/{PRESETS['anthropic'].default_model}"

    def _lacks(self, variable: str, what: str) -> None:
        if self.findings.need_model:
            self.findings.missing.setdefault(variable, what)
        else:
            self.findings.note("environment", f"To run, the bot needs {what}.", "Add it to .env.")
