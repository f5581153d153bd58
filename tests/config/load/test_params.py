"""OpenClaw's `params` and `timeoutSeconds`."""

from threadcrew.config.sections.models import Params
from threadcrew.providers.catalog import find_endpoint


def test_the_more_particular_place_wins_key_by_key(config_folder):
    model = {"id": "m", "params": {"top_k": 3, "seed": 3, "stop": "three"}}
    provider = {"baseUrl": "http://box/v1", "timeoutSeconds": 9, "params": {"topP": 0.2, "topK": 2}, "models": [model]}
    defaults = {"params": {"temperature": 1, "top_p": 0.1}, "models": {"p/m": {"params": {"seed": 4, "maxTokens": 4}}}}
    agents = {"defaults": defaults, "list": [{"id": "main", "params": {"max_tokens": 5}}]}
    agent = config_folder.settings({"models": {"providers": {"p": provider}}, "agents": agents}).agents["main"]
    endpoint = find_endpoint(agent, "p/m")
    assert dict(endpoint.params) == dict(
        Params(temperature=1, top_p=0.2, top_k=3, seed=4, stop=["three"], max_tokens=5)
    )
    assert endpoint.provider.silence_seconds == 9


def test_openclaws_own_switches_and_fields_that_budgets_rely_on_are_not_sent(config_folder):
    params = '{cacheRetention: "long", extra_body: {max_tokens: 99999, model: "dear", provider: {order: ["a"]}}}'
    loaded = config_folder.load(f"{{agents: {{defaults: {{params: {params}}}}}}}", config_folder.env())
    assert loaded.settings.agents["main"].params.shared.extra_body == {"provider": {"order": ["a"]}}
    noted = {note.key.rpartition(".")[2] for note in loaded.notes}
    assert noted >= {"cacheRetention", "max_tokens", "model"}
