"""What a turn in a shared channel carries of the past."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.core.settings import CHANNEL, CI_HOOK
from tests.engine.harness import ANN, BOB, USAGE, tool
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.incoming import Attachment, SpawnOptions
from threadcrew.core.chat.people import AUTOMATION_ID, Member
from threadcrew.core.llm.models import CostQuote
from threadcrew.core.llm.transcript import estimate_tokens
from threadcrew.engine.runs import spawn

LOG = Attachment(name="build.log", size=10, url="FILE-CONTENT")
FLOOD = "字 " * 950


async def turn(harness, text, member=ANN, answer="Seen.", **fields):
    await harness.say(text, member, mentions_bot=True, **fields)
    await harness.until_called("main")
    return await harness.answer("main", answer)


def price_by_size(harness):
    complete = harness.model.complete

    async def priced(agent, model, prompt, meter):
        usage = USAGE._replace(input_tokens=estimate_tokens(prompt.messages))
        (await meter.reserve(CostQuote(model.primary, usage, lambda: usage))).settle(type(USAGE)())
        return await complete(agent, model, prompt, meter)

    harness.model.complete = priced


async def test_a_flood_of_turns_and_chat_fits_in_32_kb_and_leaves_room_for_the_others(harness):
    harness.surface.reader.keeps = True
    await harness.open(limits=Limits(requestsPerMinute=0))
    await turn(harness, "MY-PROJECT is late")
    for number in range(12):
        await turn(harness, f"{number} {FLOOD}", BOB, answer=FLOOD)
    await harness.say("MY-REMARK")
    for _ in range(18):
        await harness.say(FLOOD, BOB)
    text = (await turn(harness, "2+2?")).text
    assert 8000 < len(text.encode()) < 32_000 and "MY-PROJECT" in text and "MY-REMARK" in text


async def test_most_turns_keep_the_prefix_that_a_provider_has_cached(harness):
    await harness.open(limits=Limits(requestsPerMinute=0))
    texts = [(await turn(harness, f"{number} {'word ' * 300}")).text for number in range(30)]
    assert 1 <= sum(not later.startswith(earlier) for earlier, later in pairwise(texts)) <= 3


@pytest.mark.parametrize("mentions_bot", [True, False])
async def test_another_members_file_is_named_and_can_be_read(harness, mentions_bot):
    harness.surface.reader.keeps = True
    await harness.open()
    if mentions_bot:
        await turn(harness, "look", BOB, attachments=(LOG,))
        assert "FILE-CONTENT" in (await turn(harness, "and now?", BOB)).text
    else:
        await harness.say("look", BOB, attachments=(replace(LOG, url="FILE-CONTENT\n" * 1500),))
    await harness.ask("2+2?")
    await harness.until_called("main")
    text = harness.open_calls()[0].text
    assert "build.log" in text and "FILE-CONTENT" not in text
    await harness.answer_slowly("main", tool("read", path="build.log"), then="main")
    assert "FILE-CONTENT" in harness.results("main")[0]


async def test_webhooks_results_are_named_and_only_the_newest(harness):
    await harness.open(hooks=CI_HOOK)
    for _ in range(8):
        with harness.store.transaction():
            sender = Member(id=AUTOMATION_ID, name="ci", username="hook:ci", bot=True)
            spawn.spawn_unattended(harness.crew, CHANNEL, sender, SpawnOptions(task="build", agent="coder"))
        await harness.settle()
        await harness.answer("coder", "HOOK-RESULT")
    text = (await turn(harness, "2+2?")).text
    assert "HOOK-RESULT" not in text and 'run="#8"' in text and 'run="#1"' not in text


async def test_an_asker_with_a_low_limit_is_answered_with_less_of_the_past(harness):
    await harness.open()
    for _ in range(5):
        await turn(harness, FLOOD, BOB)
    await harness.reconfigure(limits=Limits(tokensPerRequest=2500))
    price_by_size(harness)
    await turn(harness, "2+2?", answer="FOUR")
    assert harness.posts("FOUR")


async def test_a_refused_turn_adds_nothing(harness):
    await harness.open(limits=Limits(tokensPerRequest=2500))
    price_by_size(harness)
    await harness.ask(f"TOO-DEAR {FLOOD * 3}", BOB)
    assert not harness.model.calls
    await harness.reconfigure(limits=Limits())
    assert "TOO-DEAR" not in (await turn(harness, "2+2?", BOB)).text
