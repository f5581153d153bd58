"""The config changes under a bot that is at work."""

import signal

from tests.rig import Gate, steps
from tests.rig.api import CHAT_INPUT


async def test_saves_and_sighup_apply_while_the_gateway_and_allowed_calls_stay(crew):
    gate, withdrawn = Gate("KEPT"), Gate("NEVER")
    crew.config["moderation"] = {"logChannel": crew.staff}
    await crew.start(coder=gate, reviewer=withdrawn, big=steps("BIG"))
    crew.ask(crew.member, crew.general, "@coder job")
    crew.ask(crew.other, crew.dev, "@reviewer job")
    await crew.calls("coder")
    (call,) = await crew.calls("reviewer")

    (crew.home / "threadcrew.json5").write_text("{ limits: ")
    await crew.sees("ends too early", crew.staff)
    assert "the last good settings stay" in crew.log

    crew.config["tiers"] = [{"name": "others", "users": [crew.other], "model": "rig/big", "models": []}]
    crew.write_config()
    await crew.sees("BIG", crew.dev)
    await crew.until(lambda: call.aborted_at)

    crew.config["metrics"] = {"port": 9}
    crew.write_config()
    await crew.sees("metrics.port", crew.staff)
    crew.process.send_signal(signal.SIGHUP)
    await crew.until(lambda: len(crew.shown("metrics.port", crew.staff)) == 2)

    gate.open()
    await crew.once("KEPT", crew.general)
    assert len(await crew.calls("coder")) == 1 and crew.log.count("has connected to Gateway") == 1


async def test_a_reload_registers_the_commands_of_a_feature_that_it_turns_on(crew):
    crew.config["memory"] = {"enabled": False}
    await crew.start()
    await crew.command(crew.member, crew.general, "help")
    assert not crew.rest.command(crew.bot, "memory", crew.guild.id, CHAT_INPUT)
    del crew.config["memory"]
    crew.write_config()
    assert "Remembered" in (await crew.command(crew.member, crew.general, "memory add", text="Likes tea")).text
