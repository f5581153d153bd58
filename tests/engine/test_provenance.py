"""Ann says a marker, it travels, she is forgotten, and no file of the home holds it."""

import random
from dataclasses import replace

import pytest

from tests.core.settings import CHANNEL, DM
from tests.engine.erasure_checks import files_with
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Tools
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.errors import RunFailed

MARKER = "ZQXANN"
STEERING_ANN = replace(ANN, moderator=True)  # to reach others' runs without speaking in their channel's session
OTHER = replace(CHANNEL, channel="20")
PEERS = Tools(agentToAgent={"enabled": True, "allow": ["*"]})


async def open_unlimited(harness):
    limits = Limits(requestsPerMinute=0, runsPerMember=0, usdPerDay=0, usdPerMemberPerDay=0)
    await harness.open(subagents={"maxSpawnDepth": 2}, limits=limits, tools=PEERS)


async def forget_ann(harness):
    assert "Erased" in await harness.command("/crew forget")
    assert files_with(harness, MARKER) == []


async def in_a_note_to_the_channel(harness):
    await harness.say(f"@coder {MARKER}")
    await harness.answer("coder", f"found {MARKER}")
    await harness.ask("and?", BOB)


async def in_a_title_that_a_model_lists(harness):
    await harness.say(f"@coder {MARKER}")
    await harness.ask("what runs?", MOD)
    await harness.answer("main", tool("subagents", action="list"))


async def in_a_history_that_a_model_reads(harness):
    await harness.ask("go", BOB)
    await harness.answer("main", spawn())
    await harness.command(f"/subagents steer 1 {MARKER}", STEERING_ANN)
    await harness.answer("main", tool("sessions_history", target="1"))
    await harness.answer("main", "read")
    await harness.answer("coder", "NO_REPLY")


async def in_a_fork(harness):
    await harness.ask(MARKER)
    await harness.command("/subagents spawn coder job --context fork", BOB)


async def in_a_reply_to_her_message(harness):
    await harness.say("@coder look", BOB, reply_to=ChatMessage(id="9", author=ANN.id, text=MARKER))


async def in_a_reply_to_her_card(harness):
    await harness.command(f"/subagents spawn coder {MARKER}")
    await harness.say(
        "@reviewer look", BOB, reply_to=ChatMessage(id=harness.message_with(MARKER), text=MARKER, ours=True)
    )


async def in_a_notice_of_several_kills(harness):
    await harness.say("@coder job", BOB)
    await harness.say(f"@reviewer {MARKER}")
    await harness.command("/subagents kill all", MOD)


async def in_a_list_that_someone_typed(harness):
    await harness.say(f"@reviewer {MARKER}")
    await harness.say("/subagents list", BOB)


async def in_a_big_file(harness):
    await harness.say("@coder draw")
    await harness.answer_slowly("coder", tool("write", path="f", content=MARKER * 20_000), then="coder")
    await harness.answer_slowly("coder", tool("attach", path="f"), then="coder")


ROUTES = [route for name, route in list(globals().items()) if name.startswith("in_")]


@pytest.mark.parametrize("route", ROUTES)
async def test_forgetting_follows_words(harness, route):
    await open_unlimited(harness)
    await harness.say("@reviewer BOBS-OWN", BOB, OTHER)
    await harness.answer("reviewer", "fine")
    await route(harness)
    assert files_with(harness, MARKER)
    await forget_ann(harness)
    assert "BOBS-OWN" in await harness.command("/subagents log 1", BOB, OTHER)


class History:
    """People and models do things at random. A model repeats the marker in the runs of its author, and no others."""

    def __init__(self, harness, seed):
        self.harness, self.random = harness, random.Random(seed)

    async def a_person_speaks(self):
        member, place = self.random.choice([ANN, BOB, BOB, MOD]), self.random.choice([CHANNEL, CHANNEL, OTHER, DM])
        opening = self.random.choice(["", "@coder", "/subagents spawn coder", "/subagents spawn nobody"])
        fields = {"mentions_bot": not opening}
        if self.harness.surface.posts and self.random.random() < 0.2:
            message, (_, post) = self.random.choice(list(self.harness.surface.posts.items()))
            envelope = self.harness.store.posts.find_by_message(message)  # a reply by DM is not stored
            if envelope and (envelope.purpose != "notice" or MARKER not in post.text):
                fields["reply_to"], place = (
                    ChatMessage(id=message, text=post.text, ours=True),
                    replace(place, channel=envelope.channel),
                )
        await self.harness.say(f"{opening} {self._words(member is ANN)}".strip(), member, place, **fields)

    async def a_person_commands(self):
        member, number = self.random.choice([STEERING_ANN, BOB, MOD]), self.random.randint(1, 4)
        words = self._words(member.id == ANN.id)
        commands = [f"steer {number} {words}", f"send {number} {words}", f"kill {number}", f"retry {number}"]
        commands += [f"log {number}", f"info {number}", "list", "kill all"]
        await self.harness.say(self.random.choice([*(f"/subagents {each}" for each in commands), "/new"]), member)

    async def a_model_acts(self):
        if not (calls := self.harness.open_calls()):
            return
        call, target = self.random.choice(calls), str(self.random.randint(1, 4))
        words = self._words(self.harness.store.runs[call.run].member == ANN.id)
        call.meter.add_text(words)
        replies = [
            [words],
            [RunFailed("It broke.")],
            [spawn(words, label=words, thread=self.random.random() < 0.3)],
            [spawn(words), spawn(words, "reviewer", context="fork"), yield_turn()],
            [tool("sessions_send", target=target, message=words)],
            [tool("sessions_history", target=target), tool("subagents", action="list")],
            [tool("write", path="f", content=words * 500), tool("attach", path="f")],
            [tool("ask_user", question=words)],
        ]
        await self.harness.answer(call, *self.random.choice(replies))

    async def time_passes(self):
        await self.harness.pass_time(self.random.choice([3, 3, 700]))

    async def the_bot_restarts(self):
        await self.harness.restart()

    async def unfold(self, length):
        await self.harness.say(f"@coder {MARKER}", ANN, DM)
        events = (
            self.a_person_speaks,
            self.a_person_commands,
            self.a_model_acts,
            self.time_passes,
            self.the_bot_restarts,
        )
        for event in self.random.choices(events, weights=(8, 6, 20, 3, 1), k=length):
            await event()

    def _words(self, marked):
        return " ".join([MARKER if marked else "plain"] * self.random.randint(1, 40))


@pytest.mark.parametrize("seed", range(12))
async def test_after_any_history_and_a_forget_the_marker_is_in_no_file(harness, seed):
    await open_unlimited(harness)
    await History(harness, seed).unfold(45)
    await forget_ann(harness)
    before = len(harness.model.calls)
    while calls := harness.open_calls():
        await harness.answer(calls[0], "the end")
    assert not [call for call in harness.model.calls[before:] if MARKER in repr(call.prompt.messages)]
    assert files_with(harness, MARKER) == []
