"""The course of a chaos run: requests, faults and kills, all from one seed."""

import asyncio
import contextlib
import random
import time
from collections import Counter

from tests.rig import Crew, Fault
from tests.rig.calls import Call
from tests.rig.hooks import Hooks

from ..contenders import QUOTAS
from ..figures import Figures
from .load import CHILDLESS, THREADABLE, TURNS, Form, Models, Request
from .tally import STANDING_TASK, Tally, turn_is_over

CHANNELS = 12
FAULTS = ("refuse", "unavailable", "rate_limit", "lose_reply", "drop")
FAULT_CHANCE = 0.02  # of each kind, for each call
EARLY_KILL_CHANCE = 0.15  # that a process is killed as it starts and recovers
DOWNTIME_CHANCE = 0.15  # that a request is made while the bot is down
SILENCE_S = 20


class Storm:
    def __init__(self, crew: Crew, seed: int) -> None:
        self.crew = crew
        self.dice, self._fault_dice, model_dice = (random.Random(f"{seed}-{use}") for use in ("load", "rest", "model"))
        self.channels = [crew.guild.add_channel(f"room-{n}") for n in range(CHANNELS)]
        self.requests: list[Request] = []
        self._turns: dict[str, Request] = {}
        self._asked_for = 0
        models = Models(self.requests, model_dice)
        crew.scripts |= {"main": models.parent, "coder": models.child, "reviewer": lambda _: "NO_REPLY"}
        self._hooks = Hooks()
        job = {"id": "tick", "cron": "* * * * *", "channelId": crew.dev, "agentId": "reviewer", "task": STANDING_TASK}
        crew.config |= {"hooks": self._hooks.config, "schedules": [job]}
        crew.limits |= dict.fromkeys((*QUOTAS, "usdPerDayAutomated"), 0)
        crew.subagents["maxConcurrent"] = 16
        crew.rest.rate_limited = crew.rest.globally_limited = True

    async def run(self, kills: int, runs: int, patience: float) -> Figures:
        crew, began = self.crew, time.monotonic()
        await crew.start()
        for channel in self.channels:  # the bot catches up only where it has served before
            await self._send(Form.QUESTION, channel)
        await self._finish(patience)
        faults = crew.rest.faults = [Fault(self._unlucky, kind, times=10**9) for kind in FAULTS]
        for kill in range(1, kills + 1):
            await self._live_and_die(until=runs * kill // kills)
        if not crew.process:
            await crew.start()
        while self._asked_for < runs:
            await self._request()
        crew.rest.faults = []
        problems = []
        try:
            if callers := [request.sent for request in self.requests if request.form is Form.HOOK]:
                await asyncio.wait(callers, timeout=patience)
            await self._finish(patience)
        except AssertionError as error:
            problems.append(str(error))
        tally = Tally(crew, self.requests).figures()
        return tally | {
            "kills": kills,
            "faults": {fault.kind: fault.hits for fault in faults},
            "forms": Counter(request.form.value for request in self.requests),
            "seconds": time.monotonic() - began,
            "problems": problems + tally["problems"],
        }

    async def _finish(self, patience: float) -> None:
        """The barrier sees neither a slow model nor a pause before a retry, so a loss counts only after a silence."""
        crew, deadline = self.crew, time.monotonic() + patience
        while True:
            await crew.quiet(timeout=patience)
            unfinished = len(crew.query("SELECT id FROM runs WHERE ended_at IS NULL"))
            if not (unfinished or Tally(crew, self.requests).figures()["lost"]):
                return
            if time.monotonic() > deadline or not await self._stirs():
                assert not unfinished, f"{unfinished} runs never ended"
                return

    async def _stirs(self) -> bool:
        def traffic() -> tuple[int, int, int]:
            prompts = self.crew.model.prompts
            return len(self.crew.rest.calls), len(prompts), sum(prompt.open for prompt in prompts)

        before = traffic()
        with contextlib.suppress(AssertionError):
            return await self.crew.until(lambda: traffic() != before, SILENCE_S)
        return False

    async def _live_and_die(self, until: int) -> None:
        crew, dice = self.crew, self.dice
        if not crew.process and dice.random() < EARLY_KILL_CHANCE:
            await crew.begin(*crew.write_config())
            await asyncio.sleep(dice.uniform(0, 1.5))
        else:
            if not crew.process:
                await crew.start()
            while self._asked_for < until and (until - self._asked_for > 3 or dice.random() > DOWNTIME_CHANCE):
                await self._request()
            await asyncio.sleep(dice.expovariate(2))
        assert crew.process.returncode is None, f"the bot ended by itself:\n{crew.log[-2000:]}"
        await crew.crash()
        crew.rest.nonces.clear()
        for _ in range(min(3, until - self._asked_for)):
            await self._request()

    async def _request(self) -> None:
        """A channel gets a new turn only once its last is over, so that the scripted parent knows whom it serves."""
        crew, dice = self.crew, self.dice
        form, channel = dice.choice(list(Form)), dice.choice(self.channels)
        busy = form in TURNS and not turn_is_over(crew, self._turns[channel])
        if busy or (form is Form.SLASH and not crew.process):
            form = Form.TYPED
        await self._send(form, channel)
        await asyncio.sleep(dice.expovariate(10))

    async def _send(self, form: Form, channel: str) -> None:
        number, several, threaded = len(self.requests), self.dice.randint(1, 3), self.dice.random() < 0.4
        request = Request(
            number=number,
            form=form,
            member=self.crew.guild.add_user(f"member-{number}"),
            channel=channel,
            children=several if form in (Form.PARENT, Form.YIELDING) else int(form not in CHILDLESS),
            threaded=threaded and form in THREADABLE,
            delay=several,
        )
        self.requests.append(request)
        self._asked_for += request.children
        if form in TURNS:
            self._turns[channel] = request
        await request.send(self.crew, self._hooks)

    def _unlucky(self, call: Call) -> bool:
        """Logging in is spared: a bot that cannot do that is not running."""
        at_work = call.path.startswith(("/channels/", "/webhooks/", "/interactions/", "/guilds/"))
        return at_work and self._fault_dice.random() < FAULT_CHANCE
