"""Finds the models that an agent has, and those that it may be asked to use."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from operator import or_
from weakref import WeakKeyDictionary

from threadcrew.config.sections.limits import Tier
from threadcrew.config.sections.models import ModelSpec, Params
from threadcrew.config.settings import Agent
from threadcrew.core.errors import Refusal, RunFailed
from threadcrew.core.i18n import _
from threadcrew.core.policy.permit import is_model_listed

from .endpoint import Endpoint
from .prices import find_listing, listed_models

_MODEL_NAME = re.compile(r"[\w.:/@+-]{1,200}")
_CHOICES_SHOWN = 8


@lru_cache(maxsize=1024)
def find_endpoint(agent: Agent, name: str) -> Endpoint:
    """Look up `provider/model` among an agent's providers, or raise `RunFailed`."""
    provider_id, __, model = name.partition("/")
    provider = agent.providers.get(provider_id)
    if provider is None or not model:
        raise RunFailed(_("The model {name} has no provider in the config.", name=name))
    spec = next((spec for spec in provider.models if spec.id == model), None) or ModelSpec(id=model)
    layers = agent.params.shared, provider.params, spec.params, agent.params.by_model.get(name), agent.params.own
    return Endpoint(name, provider, spec, reduce(or_, filter(None, layers), Params()))


def configured_models(agent: Agent, tiers: Iterable[Tier] = ()) -> list[str]:
    """Return the models that the agent uses when nobody asks for another."""
    choices = filter(None, (agent.model, agent.subagents.model, *(tier.model for tier in tiers)))
    names = (name for choice in choices for name in choice.names)
    return [name for name in names if name.partition("/")[0] in agent.providers]


class ModelOverrides:
    """The models that can be asked for by name, within a permit's `models`."""

    def __init__(self, allowed: Sequence[str] | None) -> None:
        self._allowed = allowed
        self._choices: WeakKeyDictionary[Agent, tuple[str, ...]] = WeakKeyDictionary()

    def choices(self, agent: Agent) -> Sequence[str]:
        """Return every model that may be asked for: those in the config, then those in the price list."""
        if agent not in self._choices:
            for_sale = (
                f"{provider_id}/{model}"
                for provider_id, provider in agent.providers.items()
                if provider.api_key
                for model in listed_models(provider.base_url)
            )
            self._choices[agent] = self._only_allowed([*self._models_in_config(agent), *for_sale])
        return self._choices[agent]

    def resolve(self, agent: Agent, name: str) -> str:
        """Return the full name of the one allowed model that `name` means, or raise a `Refusal` with choices."""
        name = name.strip()
        found = self._find_matches(agent, name)
        if len(found) == 1:
            return found[0]
        shown = name[:80].replace("`", "'")
        if found:
            raise Refusal(
                _(
                    "More than one provider has `{shown}`. Choose from: {choices}.",
                    shown=shown,
                    choices=_format_choices(found),
                )
            )
        choices = self.choices(agent)
        if not choices:
            raise Refusal(_("The operator allows no other model."))
        if len(choices) > _CHOICES_SHOWN:
            from difflib import get_close_matches

            choices = list(dict.fromkeys([*get_close_matches(shown, choices, cutoff=0.4), *choices]))
        raise Refusal(
            _(
                "The model `{shown}` is unknown or not allowed. Choose from: {choices}.",
                shown=shown,
                choices=_format_choices(choices),
            )
        )

    def _find_matches(self, agent: Agent, name: str) -> Sequence[str]:
        """Return the allowed models that `name` could mean.

        A full name comes before a bare id, which may have a slash too; the config before the price list.
        """
        wanted, named = name.lower(), self._only_allowed(self._models_in_config(agent))
        if found := [full for full in named if full.lower() == wanted][:1]:
            return found
        if found := [full for full in named if _without_provider(full).lower() == wanted]:
            return found
        if not _MODEL_NAME.fullmatch(name):
            return ()
        prefix, __, model = name.partition("/")
        for provider_id in agent.providers:
            if provider_id.lower() == prefix.lower() and model:
                if _is_in_price_list(agent, provider_id, model):
                    return self._only_allowed([f"{provider_id}/{model.lower()}"])
                if self._allowed is not None:  # a glob may vouch for a model that nothing lists
                    return self._only_allowed([f"{provider_id}/{model}"])
        return self._only_allowed(
            f"{each}/{wanted}" for each in agent.providers if _is_in_price_list(agent, each, wanted)
        )

    def _models_in_config(self, agent: Agent) -> list[str]:
        """Return every model that the config spells out."""
        names = configured_models(agent)
        names += [f"{key}/{spec.id}" for key, provider in agent.providers.items() for spec in provider.models]
        known = {name.lower() for name in names}
        return names + [
            name
            for name in self._allowed or ()
            if name.partition("/")[0] in agent.providers and name.lower() not in known and not set(name) & set("*?[")
        ]

    def _only_allowed(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys(names) if is_model_listed(self._allowed, name))


def _is_in_price_list(agent: Agent, provider_id: str, model: str) -> bool:
    provider = agent.providers[provider_id]
    listing = find_listing(provider.base_url, model) if provider.api_key else None
    return listing is not None and (listing.direct or listing.seller == provider_id)


def _without_provider(name: str) -> str:
    return name.partition("/")[2]


def _format_choices(names: Sequence[str]) -> str:
    shown = ", ".join(f"`{name}`" for name in names[:_CHOICES_SHOWN])
    return (
        _("{shown} and {count} more", shown=shown, count=len(names) - _CHOICES_SHOWN)
        if len(names) > _CHOICES_SHOWN
        else shown
    )
