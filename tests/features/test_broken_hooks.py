"""A feature whose hook breaks costs no request its outcome, and keeps no other feature from its own."""

from dataclasses import replace

import pytest

from tests.engine.erasure_checks import files_with
from tests.engine.harness import BOB, MOD
from threadcrew.cli import assembly
from threadcrew.core.chat.incoming import Reaction
from threadcrew.engine.feature import Feature
from threadcrew.store.quality import QualityFilter, QualityReports

HOOKS = ["watches", "decorate", *(name for name in Feature.__slots__ if name.startswith("on_"))]


def break_down(*_):
    raise KeyError("broken")


@pytest.mark.parametrize("hook", HOOKS)
async def test_all_goes_on_past_a_broken_hook(harness, monkeypatch, caplog, hook):
    broken, load = (
        replace(Feature(name="broken", watches=lambda *_: True), **{hook: break_down}),
        assembly.load_features,
    )
    monkeypatch.setattr(assembly, "load_features", lambda *given: (broken, *load(*given)))
    await harness.open()
    await harness.say("chatter", BOB)
    message = await harness.ask("SLIP-WORDS")
    await harness.answer("main", "ANSWER")
    harness.engine.handle_gap()
    harness.engine.handle_reaction(Reaction(harness.message_with("ANSWER"), MOD.id, "👍", added=True))
    assert (await harness.store[QualityReports].build(QualityFilter())).up == 1
    await harness.delete(message)
    assert files_with(harness, "SLIP-") == []
    await harness.ask("@coder job")
    assert "Killed 1 run" in await harness.command("/stop")
    await harness.command(f"/crew block {BOB.mention}", MOD)
    await harness.ask("hello", BOB)
    assert harness.posts("blocked")
    await harness.ask("@coder job")
    await harness.restart(agents={"main": harness.settings.agents["main"]})
    assert not harness.store.runs.live()
    assert "a feature's hook broke" in caplog.text
    caplog.clear()
