"""Counting each request's visible outcomes.

Only messages count. The database is asked which runs exist and which met the resume cap, to know what to look for;
and for the two things that post nothing: memories, and the silent runs of a job that is due every minute.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from tests.rig import Crew
from tests.rig.posts import Post
from threadcrew.core.chat.people import AUTOMATION_ID

from ..figures import Figures
from .load import TURNS, Form, Request, receipt_of, result_of

CAP = "not resumed again"  # in the reason of a run that met the resume cap, and so in its notice
MARKER = re.compile(r"(?:ANSWER|RESULT|READ)-\d+(?:-\d+)?\.")
TURN = "turn"  # stands for the task of a channel agent's turn
STANDING_TASK = "Tick."


def cap_notices(crew: Crew, request: Request) -> list[Post]:
    """A card shows the reason too, but it neither pings the member nor replies to them."""

    def addressed(post: Post) -> bool:
        if request.form is Form.HOOK:
            return "*automation*" in post.text and request.tasks[0] in post.text
        replied_to = post.data.get("referenced_message", {}).get("author", {}).get("id")
        return request.member in (replied_to, *post.notified)

    return [post for post in crew.shown(CAP, request.channel) if addressed(post)]


def turn_is_over(crew: Crew, request: Request) -> bool:
    if crew.shown(request.answer, request.channel):
        return True
    ended = "SELECT 1 FROM runs WHERE kind = 'turn' AND member = ? AND ended_at IS NOT NULL"
    return bool(crew.process and cap_notices(crew, request) and crew.query(ended, request.member))


class Tally:
    def __init__(self, crew: Crew, requests: list[Request]) -> None:
        self._crew, self._requests = crew, requests
        self._shown: dict[str, Counter[str]] = defaultdict(Counter)  # how often each marker is in each channel
        for post in crew.shown():
            for marker in MARKER.findall(post.text):
                self._shown[marker][post.channel] += 1
        self._runs: dict[str, Counter[str]] = defaultdict(Counter)
        self._capped: dict[str, set[str]] = defaultdict(set)
        self._memories = Counter(text for (text,) in crew.query("SELECT text FROM memories"))
        hooked = {request.tasks[0]: request.member for request in requests if request.form is Form.HOOK}
        columns = "member, kind, task, status, reason"
        for member, kind, task, status, reason in crew.query(
            f"SELECT {columns} FROM runs WHERE task != ?", STANDING_TASK
        ):
            name, member = TURN if kind == "turn" else task, hooked[task] if member == AUTOMATION_ID else member
            self._runs[member][name] += 1
            if status == "failed" and CAP in reason:
                self._capped[member].add(name)

    def figures(self) -> Figures:
        lost, duplicated, problems = set(), set(), []
        started = [request for request in self._requests if not self._may_be_absent(request)]
        for request in started:
            for what, found, wanted in self._expectations(request):
                if found != wanted:
                    (lost if found < wanted else duplicated).add(request.number)
                    problems.append(f"request {request.number} ({request.form}): {what}: {found}, not {wanted}")
        ticks = self._ticks()
        for minute in range(min(ticks, default=0), max(ticks, default=-1) + 1):
            if ticks[minute] != 1:
                (duplicated if ticks[minute] else lost).add(-minute)
                problems.append(f"the standing job ran {ticks[minute]} times in minute {minute - min(ticks)}")
        if self._crew.model.malformed:
            problems.append("a transcript with unpaired tool calls reached the model")
        return {
            "requests": len(self._requests),
            "runs": sum(runs.total() - runs[TURN] for runs in self._runs.values()),
            "standing_job_runs": ticks.total(),
            "lost": len(lost),
            "duplicated": len(duplicated),
            "failed_at_resume_cap": sum(map(len, self._capped.values())),
            "slash_commands_never_taken": len(self._requests) - len(started),
            "problems": problems,
        }

    def _ticks(self) -> Counter[int]:
        """The standing job's runs by minute. On a slow machine, kills can keep the bot from it for a whole one."""
        starts = self._crew.query("SELECT created_at FROM runs WHERE task = ?", STANDING_TASK)
        return Counter(int(at // 60) for (at,) in starts)

    def _may_be_absent(self, request: Request) -> bool:
        """Discord told the member that the command failed. If it started even so, it must end like any other."""
        return request.form is Form.SLASH and not request.sent.acknowledged and not self._runs[request.member]

    def _expectations(self, request: Request) -> Iterator[tuple[str, int, int]]:
        """What to count, how many there are, and how many there should be."""
        capped, here = self._capped[request.member], request.channel
        summed_up = request.form is Form.YIELDING and TURN not in capped
        if request.form in TURNS:
            yield "answers", self._shown[request.answer][here], int(TURN not in capped)
        yield "notices", len(cap_notices(self._crew, request)), 0 if summed_up else len(capped)
        for task in request.tasks:
            yield from self._of_child(request, task, summed_up=summed_up)
        for what, found in self._traces(request).items():
            yield what, found, min(found, 1) if TURN in capped else 1

    def _traces(self, request: Request) -> dict[str, int]:
        """What a memory or a schedule leaves, of which there should be one each."""
        if request.form is Form.REMEMBERING:
            return {"memories": self._memories[request.note]}
        if request.form not in (Form.SCHEDULING, Form.SCHEDULED, Form.REMINDER):
            return {}
        posts = self._crew.shown(f"<@{request.member}>", request.channel)
        traces = {"confirmations": sum("Next: <t:" in post.text for post in posts)}
        if request.form is Form.REMINDER:
            traces["reminders"] = sum("-# Reminder" in post.text for post in posts)
        return traces

    def _of_child(self, request: Request, task: str, *, summed_up: bool) -> Iterator[tuple[str, int, int]]:
        capped, here = self._capped[request.member], request.channel
        shown, runs = self._shown[result_of(task)], self._runs[request.member][task]
        threads = [thread["id"] for thread in self._crew.guild.threads if task in thread["name"]]
        counts = {
            "runs": (runs, 1),
            "announces": (shown[here], int(not summed_up)),
            "threads": (len(threads), int(request.threaded)),
            "results elsewhere": (shown.total() - shown[here], int(request.threaded)),
            "results in its thread": (sum(shown[thread] for thread in threads), int(request.threaded)),
        }
        if summed_up:
            counts["results read by the parent"] = self._shown[receipt_of(task)][here], 1
        # Where a notice is the outcome, only a surplus is wrong.
        cut_short = task in capped or (TURN in capped and not runs)
        for what, (found, wanted) in counts.items():
            yield f"{what} of {task[:-1]}", found, min(found, wanted) if cut_short else wanted
