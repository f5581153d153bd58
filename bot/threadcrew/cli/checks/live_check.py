"""`doctor --live`: posts in a channel and calls each model, for real.

Its report names no server, channel or person, and no secret.
"""

import asyncio
import platform
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from importlib.metadata import version

import click

from threadcrew.config.settings import Settings
from threadcrew.providers.model_client import ModelClient
from threadcrew.store.database import lock_home
from threadcrew.store.ledger import SpendTotal

from ..own_spend import record_spend
from . import live_models
from .finding import Finding, error, note, warning
from .live_discord import check_account_live
from .live_models import find_tools
from .live_steps import StepRunner

_MODEL_REMEDY = "Mend that at the provider or in the config. The model must be able to call tools."


def check_live(
    settings: Settings, channel: str, heading: Callable[[str], None], report: Callable[[Finding], None]
) -> None:
    """Say what the check may spend, ask to go on, and run it. Raises `StoreError` while a bot runs on the home."""
    with lock_home(settings.home):
        trials = live_models.plan_trials(settings, asyncio.run(find_tools(settings)))
        click.echo(f"threadcrew {version('threadcrew')}, Python {platform.python_version()}, {platform.system()}")
        click.echo(f"{live_models.describe_max_cost(trials)} It posts in the channel, and deletes what it posted.")
        if sys.stdin.isatty():
            click.confirm("Go on?", default=True, abort=True)
        click.echo()
        asyncio.run(_run_steps(settings, channel, trials, heading, StepRunner(report)))


async def _run_steps(
    settings: Settings,
    channel: str,
    trials: list[live_models.ModelTrial],
    heading: Callable[[str], None],
    steps: StepRunner,
) -> None:
    async with AsyncExitStack() as stack:
        stack.callback(_record_spend, settings, trials)
        client = ModelClient()
        stack.push_async_callback(client.close)
        tried = []
        for account in settings.accounts:
            heading("Discord" if len(settings.accounts) == 1 else f"Discord, as {account}")
            tried.append(await check_account_live(settings, account, channel, client, steps))
        if not any(tried):
            steps.report(error("Channel: no account can view it.", "Allow one View Channel there, or give another."))
        heading("Models")
        if any(agent.acp for agent in settings.agents.values()):
            steps.report(note("External agents bring their own models.", "Plain `threadcrew doctor` checks them."))
        await asyncio.gather(
            *(steps.run(trial.title, partial(trial.run, client), _MODEL_REMEDY, trial.seconds) for trial in trials)
        )
        for text in (text for trial in trials for text in trial.budget.warnings):
            steps.report(warning(text, "The agent works with its other tools. Mend or deny what is left out."))


def _record_spend(settings: Settings, trials: list[live_models.ModelTrial]) -> None:
    for trial in trials:
        if calls := trial.budget.calls:
            spent = trial.budget.spent
            total = SpendTotal(trial.name, spent.usd, spent.input_tokens + spent.output_tokens, calls)
            record_spend(settings.home, "doctor", trial.agent.id, total)
