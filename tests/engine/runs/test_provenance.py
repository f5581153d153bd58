"""Ann says a marker, it travels, she is forgotten, and no file of the home holds it."""

import random
import re
from dataclasses import replace
from pathlib import Path

import pytest

import threadcrew
from tests.core.settings import CHANNEL, DM
from tests.engine.office import ANN, BOB, MOD, spawn, tool, yield_turn
from tests.engine.traces import files_with
from threadcrew.config.sections.limits import Limits
from threadcrew.config.sections.tools import Tools
from threadcrew.core.errors import RunFailed
from threadcrew.core.incoming import Quote

MARKER = "ZQXANN"
STEERING_ANN = replace(ANN, moderator=True)  # to reach others' runs without speaking in their channel's session
OTHER = replace(CHANNEL, channel="20")
PEERS = Tools(agentToAgent={"enabled": True, "allow": ["*"]})


async def open_office(office):
    limits = Limits(requestsPerMinute=0, runsPerMember=0, usdPerDay=0, usdPerMemberPerDay=0)
    await office.open(subagents={"maxSpawnDepth": 2}, limits=limits, tools=PEERS)


async def forget_ann(office):
    assert "Erased" in await office.do("/crew forget")
    assert files_with(office, MARKER) == []


async def an_orchestrator_with_a_child(office):
    await office.do("/subagents spawn coder organise", BOB)
    await office.answer("coder", spawn(agent="reviewer"), yield_turn())


async def in_a_spawned_task(office):
    await office.ask(MARKER)
    await office.answer("main", "noted")
    await office.ask("pass it on", BOB)
    await office.answer("main", spawn(f"see to {MARKER}", thread=True))


async def in_an_outcome_handed_to_a_parent(office):
    await an_orchestrator_with_a_child(office)
    await office.do(f"/subagents steer 2 {MARKER}", STEERING_ANN)
    await office.answer("reviewer", f"found {MARKER}")
    await office.answer("coder", "summed up")


async def in_a_killed_orchestrators_partial_work(office):
    await an_orchestrator_with_a_child(office)
    await office.do(f"/subagents steer 2 {MARKER}", STEERING_ANN)
    office.open_calls("reviewer")[0].meter.text(f"so far: {MARKER} and more")
    await office.do("/subagents kill 1", BOB)


async def in_a_note_to_the_channel(office):
    await office.say("@coder job", BOB)
    await office.do(f"/subagents steer 1 {MARKER}", STEERING_ANN)
    await office.answer("coder", f"found {MARKER}")


async def in_a_message_to_a_child(office):
    await office.say("@main job", BOB)
    await office.answer("main", spawn())
    await office.do(f"/subagents steer 1 {MARKER}", STEERING_ANN)
    await office.answer("main", tool("sessions_send", target="2", message=MARKER))


async def in_a_history_that_a_model_reads(office):
    await office.ask("go", BOB)
    await office.answer("main", spawn())
    await office.do(f"/subagents steer 1 {MARKER}", STEERING_ANN)
    await office.answer("main", tool("sessions_history", target="1"))
    await office.answer("main", "read")
    await office.answer("coder", "NO_REPLY")


async def in_a_title_that_a_model_lists(office):
    await office.ask("go", BOB)
    await office.answer("main", spawn())
    await office.do(f"/subagents steer 1 {MARKER}", STEERING_ANN)
    await office.answer("coder", spawn(MARKER, "reviewer"))
    await office.answer("main", tool("subagents", action="list"))
    await office.answer("main", "listed")
    for agent in ("reviewer", "coder", "coder"):  # in silence, so that no outcome brings the words along
        await office.answer(agent, "NO_REPLY")


async def in_a_message_to_a_peer(office):
    await office.ask("hello", BOB)
    await office.answer("main", "hi")
    await office.do("/subagents spawn coder job", BOB)
    await office.do(f"/subagents steer 1 {MARKER}", STEERING_ANN)
    await office.answer("coder", tool("sessions_send", target="agent:main:discord:channel:10", message=MARKER))
    assert "accepted" in office.results("coder")[0]
    await office.answer("coder", "NO_REPLY")


async def in_a_fork(office):
    await office.ask(MARKER)
    await office.do("/subagents spawn coder job --context fork", BOB)


async def in_a_reply_to_her_message(office):
    await office.say("@coder look", BOB, reply_to=Quote(id="9", author=ANN.id, text=MARKER))


async def in_a_reply_to_her_card(office):
    await office.do(f"/subagents spawn coder {MARKER}")
    await office.say("@reviewer look", BOB, reply_to=Quote(id=office.message_with(MARKER), text=MARKER, ours=True))


async def in_a_notice_of_several_kills(office):
    await office.say("@coder job", BOB)
    await office.say(f"@reviewer {MARKER}")
    await office.do("/subagents kill all", MOD)


async def in_a_list_that_someone_typed(office):
    await office.say(f"@reviewer {MARKER}")
    await office.say("/subagents list", BOB)


async def in_a_big_file(office):
    await office.say("@coder draw")
    await office.answer_slowly("coder", tool("write", path="f", content=MARKER * 20_000), then="coder")
    await office.answer_slowly("coder", tool("attach", path="f"), then="coder")


ROUTES = [route for name, route in list(globals().items()) if name.startswith("in_")]


@pytest.mark.parametrize("route", ROUTES)
async def test_forgetting_follows_words(office, route):
    await open_office(office)
    await office.say("@reviewer BOBS-OWN", BOB, OTHER)
    await office.answer("reviewer", "fine")
    await route(office)
    assert files_with(office, MARKER)
    await forget_ann(office)
    assert "BOBS-OWN" in await office.do("/subagents log 1", BOB, OTHER)


def test_nothing_but_pass_words_fills_an_inbox_or_adds_a_participant():
    engine = Path(threadcrew.__file__).parent / "engine"
    bypass = re.compile(r"inbox\.add\(|\.(add|share)_participants\(")
    assert [path.name for path in engine.rglob("*.py") if bypass.search(path.read_text())] == ["provenance.py"]


class History:
    """People and models do things at random. A model repeats the marker whenever it has read it."""

    def __init__(self, office, seed):
        self.office, self.random = office, random.Random(seed)

    async def a_person_speaks(self):
        member, place = self.random.choice([ANN, BOB, BOB, MOD]), self.random.choice([CHANNEL, CHANNEL, OTHER, DM])
        opening = self.random.choice(["", "@coder", "/subagents spawn coder", "/subagents spawn nobody"])
        fields = {"mentions_bot": not opening}
        if self.office.wall.posts and self.random.random() < 0.2:
            message, (_, post) = self.random.choice(list(self.office.wall.posts.items()))
            if (envelope := self.office.store.posts.shown_as(message)).purpose != "notice" or MARKER not in post.text:
                fields["reply_to"], place = (
                    Quote(id=message, text=post.text, ours=True),
                    replace(place, channel=envelope.channel),
                )
        await self.office.say(f"{opening} {self._words(member is ANN)}".strip(), member, place, **fields)

    async def a_person_commands(self):
        member, number = self.random.choice([STEERING_ANN, BOB, MOD]), self.random.randint(1, 4)
        words = self._words(member.id == ANN.id)
        commands = [f"steer {number} {words}", f"send {number} {words}", f"kill {number}", f"retry {number}"]
        commands += [f"log {number}", f"info {number}", "list", "kill all"]
        await self.office.say(self.random.choice([*(f"/subagents {each}" for each in commands), "/new"]), member)

    async def a_model_acts(self):
        if not (calls := self.office.open_calls()):
            return
        call, target = self.random.choice(calls), str(self.random.randint(1, 4))
        words = self._words(MARKER in repr(call.prompt.messages))
        call.meter.text(words)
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
        await self.office.answer(call, *self.random.choice(replies))

    async def time_passes(self):
        await self.office.pass_time(self.random.choice([3, 3, 700]))

    async def the_bot_restarts(self):
        await self.office.restart()

    async def unfold(self, length):
        await self.office.say(f"@coder {MARKER}", ANN, DM)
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
async def test_after_any_history_and_a_forget_the_marker_is_in_no_file(office, seed):
    await open_office(office)
    await History(office, seed).unfold(45)
    await forget_ann(office)
    assert not [call for call in office.open_calls() if MARKER in repr(call.prompt.messages)]
    while calls := office.open_calls():
        await office.answer(calls[0], "the end")
    assert files_with(office, MARKER) == []
