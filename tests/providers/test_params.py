"""What the operator sets on a provider or a model reaches the request."""

import pytest

from tests.providers.caller import agent_with
from tests.providers.scripted_streams import CHAT
from threadcrew.config.sections.models import Params, Provider
from threadcrew.core.errors import ContextOverflow
from threadcrew.core.llm.transcript import Message
from threadcrew.providers.catalog import find_endpoint


async def test_params_are_sent_in_every_format(caller, server, api):
    params = Params(temperature=0, max_tokens=777, chat_template_kwargs={"a": False}, extra_body={"min_p": 0.1})
    caller.configure(params=params, provider={"params": Params(temperature=1, top_p=0.5)})
    await caller.complete()
    [seen] = server.seen
    assert (seen.body["temperature"], seen.body["top_p"], seen.body["min_p"], seen.cap) == (0, 0.5, 0.1, 777)
    assert seen.body.get("chat_template_kwargs") == ({"a": False} if api == CHAT else None)


@pytest.mark.parametrize(
    ("host", "seconds"),
    [
        *((host, 600) for host in ("localhost", "[::1]", "192.168.1.5", "100.70.0.1", "box", "host.docker.internal")),
        *((host, 120) for host in ("api.example.com", "8.8.8.8")),
    ],
)
def test_a_model_at_a_private_address_has_ten_minutes_for_its_first_word(host, seconds):
    assert Provider(base_url=f"http://{host}:8080/v1").silence_seconds == seconds


@pytest.mark.parametrize(("name", "window"), [("ollama/qwen3", 4096), ("ollama/glm:cloud", 128_000), ("p/m", 128_000)])
def test_ollamas_window_is_its_default_until_one_is_set(name, window):
    provider = Provider(base_url="http://box/v1")
    assert find_endpoint(agent_with(name, ollama=provider, p=provider), name).traits.context_window == window


@pytest.mark.parametrize("api", [CHAT])
async def test_a_prompt_that_ollama_would_cut_is_not_sent(caller, server):
    caller.configure(provider={"ollama": True})
    with pytest.raises(ContextOverflow):
        await caller.complete(Message("user", "word " * 5000))
    assert not server.seen
