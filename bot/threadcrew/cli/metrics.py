"""Serves `/healthz` and `/metrics`. Figures are read when they are asked for, so work pays nothing for them."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from threadcrew.core.errors import Refusal
from threadcrew.core.status import Status
from threadcrew.discord.service import DiscordService
from threadcrew.engine.engine import Engine
from threadcrew.store.database import StoreError
from threadcrew.store.inspection import read_quality_report
from threadcrew.store.quality import Counts, QualityFilter

from .output import CommandError

_TICK_SECONDS = 0.05
_TICKS_KEPT = 1200  # a minute, so that no stall falls between two scrapes

_HOST = "127.0.0.1"
_TEMPORAL_SECONDS = 3

log = logging.getLogger(__name__)


class LoopLag:
    """Measures how late the event loop is. A kill waits for at least as long."""

    def __init__(self, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._monotonic = monotonic
        self._delays = deque([0.0], maxlen=_TICKS_KEPT)

    @property
    def worst(self) -> float:
        """The longest delay of the last minute, in seconds."""
        return max(self._delays)

    async def measure_forever(self) -> None:
        while True:
            due = self._monotonic() + _TICK_SECONDS
            await asyncio.sleep(_TICK_SECONDS)
            self._delays.append(max(0, self._monotonic() - due))


@asynccontextmanager
async def serve_metrics(port: int, engine: Engine, service: DiscordService) -> AsyncIterator[None]:
    """Serve both routes on loopback while the block lasts."""
    lag = LoopLag()

    async def health(_: web.Request) -> web.Response:
        down = [account for account, connected in _gateway_states(engine, service).items() if not connected]
        return (
            web.Response(text=f"not connected: {', '.join(down)}\n", status=503) if down else web.Response(text="ok\n")
        )

    async def metrics(_: web.Request) -> web.Response:
        workers, quality = await _list_workers(engine), await _count_quality(engine)
        scrape = _Collector(engine, _gateway_states(engine, service), workers, quality, lag)
        return web.Response(body=generate_latest(scrape), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    watching = asyncio.create_task(lag.measure_forever(), name="lag")
    try:
        try:
            await web.TCPSite(runner, _HOST, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise CommandError(
                f"metrics.port: cannot listen on {_HOST}:{port}: {cause}. Choose another port."
            ) from None
        log.info("serving http://%s:%d/metrics and /healthz", _HOST, port)
        yield
    finally:
        watching.cancel()
        await runner.cleanup()


def _gateway_states(engine: Engine, service: DiscordService) -> dict[str, bool]:
    connected = {bot.account for bot in service.bots if bot.is_connected}
    return {account: account in connected for account in engine.settings.accounts}


async def _list_workers(engine: Engine) -> list[str] | None:
    """Return the workers' names, or None without workers or while Temporal does not answer."""
    if not engine.settings.workers.temporal:
        return None
    from threadcrew.workdirs.remote.remote_workdirs import RemoteWorkdirs

    assert isinstance(engine.workdirs, RemoteWorkdirs)
    try:
        return await asyncio.wait_for(engine.workdirs.list_workers(), _TEMPORAL_SECONDS)
    except (Refusal, TimeoutError):
        return None


async def _count_quality(engine: Engine) -> Counts | None:
    """Return the totals of `threadcrew report`, or None while the database cannot be read."""
    try:
        return await read_quality_report(engine.settings.home, QualityFilter())
    except StoreError:
        return None


@dataclass
class _Collector:
    engine: Engine
    gateways: dict[str, bool]
    workers: list[str] | None
    quality: Counts | None
    lag: LoopLag

    def collect(self) -> Iterator[Metric]:
        figures = self.engine.collect_stats()
        totals, live = figures.totals, figures.unfinished
        yield _labelled_metric(
            GaugeMetricFamily, "gateway_up", "1 while connected to Discord", "account", self.gateways
        )
        unfinished = {status: live.get(status, 0) for status in Status if status.live}
        yield _labelled_metric(GaugeMetricFamily, "unfinished", "Unfinished runs and turns", "status", unfinished)
        for kind in ("runs", "turns"):
            ended = {status: totals[f"{kind}:{status}"] for status in Status if not status.live}
            yield _labelled_metric(CounterMetricFamily, kind, f"Ended {kind}", "status", ended)
        yield CounterMetricFamily("threadcrew_model_calls", "Calls of models", totals["calls"])
        yield CounterMetricFamily("threadcrew_tokens", "Tokens in and out", totals["tokens"])
        yield CounterMetricFamily("threadcrew_spend_usd", "Spend in US dollars", totals["microdollars"] / 1e6)
        yield CounterMetricFamily("threadcrew_posts", "Posts and edits that Discord took", totals["posts"])
        yield GaugeMetricFamily("threadcrew_posts_owed", "Posts and edits yet to be sent", figures.posts_owed)
        if quality := self.quality:  # gauges, since votes are withdrawn and rows expire
            yield GaugeMetricFamily("threadcrew_answers", "Answers and results", quality.answers)
            votes = {"up": quality.up, "down": quality.down}
            yield _labelled_metric(GaugeMetricFamily, "votes", "Votes on them", "vote", votes)
            yield GaugeMetricFamily("threadcrew_solved", "Help desk posts that were solved", quality.solved)
            yield GaugeMetricFamily("threadcrew_escalated", "Help desk posts that asked a human", quality.escalated)
            yield GaugeMetricFamily("threadcrew_gaps", "Posts and answers left to teach", len(quality.gaps))
        if self.engine.settings.workers.temporal:
            yield GaugeMetricFamily("threadcrew_temporal_up", "1 if Temporal answers", self.workers is not None)
            yield GaugeMetricFamily("threadcrew_workers", "Workers that ask for work", len(self.workers or ()))
        yield GaugeMetricFamily("threadcrew_loop_lag_seconds", "The event loop's longest stall lately", self.lag.worst)
        yield from ProcessCollector(registry=None).collect()


def _labelled_metric(
    kind: type[GaugeMetricFamily | CounterMetricFamily], name: str, meaning: str, label: str, values: Mapping[Any, int]
) -> Metric:
    family = kind(f"threadcrew_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family
