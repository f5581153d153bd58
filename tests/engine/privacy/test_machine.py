"""A seeded machine: members talk, edit, delete, remember, fork and forget, as permissions change and the bot crashes.

Each piece of text is a unique marker. After every step, no prompt or view holds one that its reader may not see, an
erased one is in no file and no quote, and all the others are still there. The model repeats markers only in summaries,
since what it writes for a member is that member's. `PRIVACY_SEEDS=200` runs it for longer.
"""

import asyncio
import os
import random
import re
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field, replace

import pytest

from tests.core.settings import CHANNEL, DM, THREAD
from tests.engine.harness import ANN, BOB, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.limits import Limits
from threadcrew.core.chat.incoming import Attachment
from threadcrew.core.chat.people import Place, PlaceKind
from threadcrew.core.llm import compaction
from threadcrew.core.records import RunKind
from threadcrew.core.status import Status

SEEDS, STEPS = int(os.environ.get("PRIVACY_SEEDS", "3")), 70
MARKER = re.compile("mk[0-9]{4}x")
MEMBERS, STRANGER = (ANN, BOB, MOD), "anybody"
STAFF = replace(CHANNEL, channel="20", name="staff")
TICKET = replace(THREAD, channel="21", kind=PlaceKind.PRIVATE_THREAD, name="ticket")
DMS = {ANN.id: DM, BOB.id: replace(DM, channel="13"), MOD.id: replace(DM, channel="14")}
POSTED = ("chat", "request", "answer")


@dataclass
class Words:
    """What the machine knows of one marker."""

    kind: str
    author: str
    place: Place
    message: str = ""  # whose deletion erases it
    is_private: bool = False  # its author's alone
    told: set = field(default_factory=set)  # the members to whose runs it was said or pointed out
    is_erased: bool = False
    was_stored: bool = False


class Machine:
    def __init__(self, harness, seed):
        self.harness, self.random, self.directory = harness, random.Random(seed), harness.surface.directory
        self.words, self.messages, self.history = {}, {}, []
        self.conversation = defaultdict(set)  # by channel, what its turns have been shown since the last summary
        self.calls_checked = 0
        self.busy = self.random.sample([CHANNEL, CHANNEL, THREAD, STAFF, TICKET, TICKET], 3)

    async def run(self):
        self.harness.surface.reader.keeps = True
        limits = Limits(requestsPerMinute=0, runsPerMember=0, usdPerDay=0, usdPerMemberPerDay=0, usdPerRequest=0)
        await self.harness.open(limits=limits, agents={name: {"memory_group": "crew"} for name in ("main", "coder")})
        for place in (STAFF, TICKET, *DMS.values()):
            self.directory.note_place(place)
        self.directory.restrict(STAFF.channel, ANN.id, MOD.id)
        self.directory.invited[TICKET.channel] = [ANN.id, MOD.id]
        weights = {
            self.reply_as_model: 16,
            self.speak: 12,
            self.command: 4,
            self.look: 3,
            self.delete: 3,
            self.edit: 2,
            self.change_permissions: 2,
            self.crash: 1,
            self.forget: 1,
            self.forget_memory: 1,
        }
        for step in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            self.history.append(step.__name__)
            await step()
            await self.check()

    # Who may see what. This is the rule once more, over plain sets of members.

    def viewers(self, place):
        if not place.guild:
            return {member for member, dm in DMS.items() if dm == place}
        if place == TICKET:
            return set(self.directory.invited[TICKET.channel])
        return set(self.directory.only.get(place.parent or place.channel) or [STRANGER, *DMS])

    def readers(self, place):
        return self.viewers(place) - (self.directory.without_history if place.guild else set())

    def may_see(self, words, member, here):
        """Whether the words may be in the member's prompt here, or with None in a reply that only they see."""
        if words.is_private and member != words.author:
            return here is None and member == MOD.id and words.kind == "step" and member in self.readers(words.place)
        there = words.place
        # A child's thread goes on from a channel or from another of its threads.
        if here in (None, there) or (
            there != TICKET and (there.parent or there.channel) == (here.parent or here.channel)
        ):
            # A run may outlast its member's place in the audience, which is then all that it speaks to.
            still_runs = {member} - self.viewers(here) if here else ()
            return member in {words.author, *words.told, *self.readers(words.place), *still_runs}
        return {member, *self.viewers(here)} <= self.readers(words.place)

    # The three checks.

    async def check(self):
        harness = self.harness
        await self.come_to_rest()
        self.check_prompts()
        erased = {marker for marker, words in self.words.items() if words.is_erased}
        found = self.search_home()
        on_disk = set(MARKER.findall(found))
        if left := erased & on_disk:
            rows = [row[:600] for row in harness.store._db._connection.iterdump() if min(left) in row]
            self.fail(left, f"erased, but in {[line for line in found.split() if min(left) in line]}: {rows}")
        shown = set(MARKER.findall(str([harness.surface.posts, harness.surface.thread_names])))
        if quoted := {marker for marker in erased & shown if self.words[marker].kind in ("chat", "request", "memory")}:
            self.fail(quoted, f"erased, but quoted in {harness.posts(min(quoted))}")
        for marker, words in self.words.items():
            if words.was_stored and marker not in on_disk | erased:
                self.fail([marker], "lost")
            # A message that asked for nothing is Discord's to keep, and `check_prompt` sees that it is not hidden.
            words.was_stored = marker in on_disk and words.kind not in ("chat", "chat file", "steer")

    def search_home(self):
        command = ["grep", "-raoE", MARKER.pattern, "."]
        return subprocess.run(command, cwd=self.harness.home, capture_output=True, text=True, check=False).stdout

    def check_prompts(self, missed=None):
        """Check the new prompts. The words of a `missed` deletion may last only until their own place is read."""
        gone = {marker for marker, words in self.words.items() if words.message == missed}
        for markers in self.conversation.values():
            markers -= gone
        for call in self.harness.model.calls[self.calls_checked :]:
            self.check_prompt(call, gone)
        self.calls_checked = len(self.harness.model.calls)

    def check_prompt(self, call, gone):
        if (run := self.harness.store.runs.get(call.run)) is None:
            return
        here, messages = self.directory.known[run.asked_in], call.prompt.messages
        seen = set(MARKER.findall(str(call.prompt)))
        self.check_view(str(call.prompt), run.member, here)
        if unnoticed := [marker for marker in gone & seen if self.words[marker].place == here]:
            self.fail(unnoticed, "deleted during the downtime")
        if run.kind is not RunKind.TURN or not call.tools or run.member not in self.readers(here):
            return
        conversation = self.conversation[here.channel]
        if hidden := {marker for marker in conversation - seen if not self.words[marker].is_erased}:
            self.fail(hidden, f"hidden from {run.member} in {here.channel}: {call.text}")
        said = re.sub(
            r"(?s)<crew:(earlier|outcome|active_children)\b.*?</crew:\1>",
            "",
            str([m.text for m in messages if m.role != "tool"]),
        )
        conversation |= {
            m for m in MARKER.findall(said) if self.words[m].kind in POSTED and self.words[m].place == here
        }

    def check_view(self, text, member, here):
        markers = MARKER.findall(text)
        if wrong := [m for m in markers if self.words[m].is_erased or not self.may_see(self.words[m], member, here)]:
            context = re.search(f"(?s).{{,250}}{min(wrong)}.{{,80}}", text)[0]
            self.fail(wrong, f"shown to {member} in {here.channel if here else 'private'}: {context}")

    def fail(self, markers, why):
        steps, words = "\n".join(map(str, self.history)), self.words[min(markers)]
        pytest.fail(
            f"{steps}\n{min(markers)} is {words.kind} of {words.author} in {words.place.channel}: {why}", pytrace=False
        )

    async def come_to_rest(self):
        """Let cards be redrawn, and wait until each running run is at the model."""
        harness = self.harness
        await harness.pass_time(3)
        async with asyncio.timeout(30):
            while {run.id for run in harness.store.runs.live() if run.status is Status.RUNNING} - {
                call.run for call in harness.open_calls()
            }:
                await harness.settle()
        for said in harness.surface.reader.said.values():  # the history shows the bot's posts as they read now
            posts = harness.surface.posts
            said[:] = [
                replace(m, text=posts[m.id][1].text, sent_at=m.sent_at or harness.clock.now() - 1) if m.ours else m
                for m in said
                if not m.ours or m.id in posts
            ]
        for thread in harness.surface.thread_names.keys() - self.directory.known.keys():
            opened_in = self.directory.known[harness.store.posts.find_by_message(thread).channel]
            self.directory.note_place(replace(THREAD, channel=thread, parent=opened_in.parent or opened_in.channel))

    # The steps.

    def write(self, kind, author, place, **fields):
        marker = f"mk{len(self.words):04}x"
        self.words[marker] = Words(kind, author, place, **fields)
        return marker

    def erase(self, is_hit):
        for words in filter(is_hit, self.words.values()):
            words.is_erased = True

    def choose_speaker(self):
        member = self.random.choice(MEMBERS)
        places = [*self.busy, *self.busy, DMS[member.id]]
        places += (self.directory.known[thread] for thread in self.harness.surface.thread_names)
        return member, self.random.choice([place for place in places if member.id in self.viewers(place)])

    def choose_run(self, member, place):
        runs = [run for number in range(1, 9) if (run := self.harness.run(number, place.channel))]
        runs = [run for run in runs if member.id in (run.member, MOD.id)]
        return self.random.choice(runs) if runs else None

    async def say(self, kind, member, place, text, **fields):
        marker = self.write(kind, member.id, place)
        markers, files = [marker], ()
        if self.random.random() < 0.25:
            markers.append(self.write("chat file", member.id, place))
            files = (Attachment(name=f"f{len(self.words)}.txt", size=7, url=markers[1], id=str(len(self.words))),)
        message = await self.harness.say(text.format(marker), member, place, attachments=files, **fields)
        self.messages[message] = member, place, text, files, fields
        self.history.append(
            (message, member.id, place.channel, text, markers, getattr(fields.get("reply_to"), "id", ""))
        )
        for each in markers:
            self.words[each].message = message
        return markers

    async def speak(self):
        member, place = self.choose_speaker()
        text, fields = self.random.choice(["{}", "{}", "{}", "@coder {}"]), {}
        said = self.harness.surface.reader.said[place.channel]
        if said and member.id in self.readers(place) and self.random.random() < 0.4:
            quoted = self.random.choice(said[-4:])
            fields["reply_to"] = quoted
            for marker in MARKER.findall(str(quoted)):
                self.words[marker].told.add(member.id)
        elif (elsewhere := [m for m in self.messages if self.messages[m][1] != place]) and self.random.random() < 0.3:
            linked = self.random.choice(elsewhere)
            text += f" {self.directory.link(replace(self.messages[linked][1], guild='5'), linked)}"
        fields["mentions_bot"] = self.random.random() < 0.6 or not place.guild
        await self.say("request" if fields["mentions_bot"] else "chat", member, place, text, **fields)

    async def command(self):
        member, place = self.choose_speaker()
        run, choice = self.choose_run(member, place), self.random.random()
        if run and choice < 0.3:
            verb = self.random.choice(["steer", "send"])
            for marker in await self.say("steer", member, place, f"/subagents {verb} {run.number} {{}}"):
                self.words[marker].told.add(run.member)
        elif run and run.member == member.id != MOD.id and choice < 0.4:  # a moderator's kill would keep evidence
            await self.harness.command(f"/subagents kill {run.number}", member, place)
        elif choice < 0.75:
            option = self.random.choice(["", " --context fork", " --context fork --thread", " --thread"])
            await self.say("request", member, place, f"/subagents spawn coder {{}}{option}")
        elif choice < 0.9:
            scope = self.random.choice(["member", "channel"])
            marker = self.write("memory", member.id, place, is_private=scope == "member")
            self.history.append((marker, scope, member.id, place.channel))
            await self.harness.command(f"/memory add {marker} --scope {scope}", member, place)
        else:
            marker = self.write("schedule", member.id, place)
            await self.harness.command(f'/schedule add "in 2 days" {marker} --agent coder', member, place)
            await self.harness.command("/schedule run 1", member, place)

    async def reply_as_model(self):
        if not (calls := self.harness.open_calls()):
            return await self.speak()
        call = self.random.choice(calls)
        run = self.harness.store.runs[call.run]
        place, is_turn = self.directory.known[run.asked_in], run.kind is RunKind.TURN
        if not call.tools:  # a summary
            self.conversation[place.channel].clear()
            return await self.harness.answer(call, " ".join(MARKER.findall(call.text)) or "nothing")

        def write(kind, is_private=False):
            return self.write(kind, run.member, place, is_private=is_private)

        path = f"{run.member}-{len(self.words)}.txt"
        named = re.findall(r"[\w/-]+\.txt", str(call.prompt.messages)) or ["none.txt"]
        replies = [
            *[lambda: [write("answer")]] * 9,
            lambda: [tool("write", path=path, content=write("step", is_turn)), tool("read", path=path)],
            lambda: [tool("read", path=self.random.choice(named))],
            lambda: [tool("message", action="read", channelId=self.random.choice(self.busy).channel)],
            lambda: [tool("message", action="read", channelId=self.random.choice(self.busy).channel)],
            lambda: [tool("memory_save", text=write("memory"))],
            lambda: [tool("sessions_list"), tool("sessions_history", target="1", includeTools=True)],
            lambda: [tool("ask_user", question=write("question"))],
            lambda: [spawn(write("task"), context="fork"), yield_turn()],
            lambda: [spawn(write("task"), thread=True)],
        ]
        parts = self.random.choice(replies)()
        self.history.append((run.kind.value, run.number, run.member, place.channel, parts))
        return await self.harness.answer(call, *parts)

    async def look(self):
        member, place = self.choose_speaker()
        commands = ["/subagents list", "/memory list", "/crew export"]
        if run := self.choose_run(member, place):
            commands += f"/subagents log {run.number} 100 tools", f"/subagents info {run.number}"
        for command in commands:
            self.history.append((member.id, place.channel, command))
            self.check_view(await self.harness.command(command, member, place), member.id, None)

    def choose_message(self):
        """Choose a member's message or an answer of the bot's, and count its words as erased."""
        answers = {
            message: marker
            for message, (_, post) in self.harness.surface.posts.items()
            for marker in MARKER.findall(post.text)
            if post.text == marker and self.words[marker].kind == "answer"
        }
        message = self.random.choice([*self.messages, *answers, ""])
        if message in answers:
            self.words[answers[message]].message = message
        self.messages.pop(message, None)
        self.history.append(message)
        return message

    async def delete(self):
        if messages := {self.choose_message() for _ in range(self.random.choice([1, 1, 3]))} - {""}:
            self.erase(lambda words: words.message in messages)
            await self.harness.delete(*sorted(messages))

    async def edit(self):
        if not self.messages:
            return
        message = self.random.choice(list(self.messages))
        member, place, text, files, fields = self.messages[message]
        if member.id not in self.viewers(place):
            return
        old = [words for words in self.words.values() if words.message == message and words.kind != "chat file"][-1]
        files = self.random.choice([files, ()])
        self.erase(lambda words: words.message == message and not (files and words.kind == "chat file"))
        marker = self.write(old.kind, member.id, place, message=message, told=old.told)
        self.messages[message] = member, place, text, files, fields
        self.history.append((message, marker, files))
        await self.harness.edit(message, text.format(marker), member, place, attachments=files, **fields)

    async def change_permissions(self):
        member, choice = self.random.choice([ANN, BOB]).id, self.random.random()
        if choice < 0.4:
            self.directory.invited[TICKET.channel] = list(self.viewers(TICKET) ^ {member})
        elif choice < 0.8:
            self.directory.restrict(STAFF.channel, *self.viewers(STAFF) ^ {member})
        else:
            self.directory.without_history ^= {member}
        self.history.append((self.viewers(TICKET), self.viewers(STAFF), set(self.directory.without_history)))

    async def crash(self):
        """Crash, and miss a deletion meanwhile. A listing then reads its place."""
        if not self.messages:
            return
        message = self.random.choice(list(self.messages))
        member, place, *_ = self.messages.pop(message)
        self.history.append(message)
        await self.harness.delete(message, heard=False)
        await self.harness.crash()
        await self.come_to_rest()
        self.check_prompts(missed=message)
        self.erase(lambda words: words.message == message)
        await self.harness.command("/subagents list", MOD if place.guild else member, place)

    async def forget(self):
        member = self.random.choice([ANN, BOB])
        self.history.append(member.id)
        self.erase(lambda words: words.author == member.id)
        for message in [message for message, (author, *_) in self.messages.items() if author == member]:
            del self.messages[message]
        assert "Erased" in await self.harness.command("/crew forget", member)

    async def forget_memory(self):
        rows = self.harness.store._db.execute("SELECT id, text FROM memories").fetchall()
        if rows:
            number, marker = self.random.choice(rows)
            words = self.words[marker]
            words.is_erased = True
            self.history.append(marker)
            await self.harness.command(f"/memory forget {number}", self.directory.members[words.author], words.place)


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_words_are_shown_only_to_their_audience_and_erased_exactly(harness, monkeypatch, seed):
    monkeypatch.setattr(compaction, "MAX_TURNS", 4)
    monkeypatch.setattr(compaction, "KEPT_MESSAGES", 3)
    await Machine(harness, seed).run()
