import pytest

JOB = {"id": "digest", "cron": "@daily", "channelId": "10", "task": "Sum up."}
MAPPING = {"match": {"path": "ci"}, "to": "channel:10", "messageTemplate": "Explain."}
OPENCLAW = {
    "enabled": True,
    "token": "${UNSET_HOOKS_TOKEN}",
    "path": "/hooks",
    "presets": ["gmail"],
    "mappings": [{"match": {"path": "gmail"}, "action": "wake", "transform": {"module": "x.js"}, "to": "+1555"}],
    "internal": {"enabled": True},
}


@pytest.mark.parametrize("hooks", [OPENCLAW, {"enabled": False, "port": 8790}])
def test_hooks_without_a_port_load_and_open_nothing(operator, hooks):
    loaded = operator.load({"hooks": hooks})
    assert not loaded.settings.hooks.port and "nothing listens" in loaded.notes[0].message


def test_openclaws_spellings_work_once_there_is_a_port(operator):
    mapping = {"id": "ci", "match": {"source": "bot"}, "action": "agent", "channel": "discord", "secret": "hush-hush-1"}
    loaded = operator.load({"hooks": {"enabled": True, "port": 8790, "mappings": [MAPPING | mapping]}})
    hooks = loaded.settings.hooks
    (match,) = (each.match for each in hooks.mappings)
    assert (hooks.host, match.path, match.payload) == ("127.0.0.1", "ci", {"source": ("bot",)})
    assert "hush-hush-1" in loaded.secrets


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"timezone": "Berlim"}, "Europe/Berlin"),
        ({"schedules": [JOB | {"cron": "0 25 * * *"}]}, "bad hour"),
        ({"schedules": [JOB | {"channelId": "#general"}]}, "channel's id"),
        ({"schedules": [JOB | {"agentId": "nobody"}]}, "no agent"),
        ({"schedules": [JOB, JOB]}, "name of its own"),
        ({"hooks": {"port": 8790}}, "nothing could be called"),
        ({"hooks": {"port": 8790, "mappings": [MAPPING]}}, "anyone could call it"),
        ({"hooks": {"port": 8790, "mappings": [MAPPING | {"secret": ""}]}}, "anyone could call it"),
        ({"hooks": {"port": 8790, "token": "t", "mappings": [MAPPING | {"transform": {"module": "x"}}]}}, "Filter"),
    ],
)
def test_a_mistake_is_named(operator, config, cause):
    assert cause in operator.error(config)
