"""`threadcrew eval`: runs test cases on the operator's agents and models."""

import asyncio
import json
import logging
import signal
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from pathlib import Path

import click

from .output import EXIT_NO_RESTART, CommandError, config_option, escape_controls, explain_errors


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@config_option
@click.option("--model", metavar="M", help="Run every agent on this model, with no fallbacks.")
@click.option("--taught", is_flag=True, help="Ask each taught question, and check that its answer is cited.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for programs.")
def eval(file: Path | None, config: Path | None, model: str | None, taught: bool, as_json: bool) -> None:  # noqa: A001
    """Test whether your agents and models can do the job, with no Discord. It calls the models, so it spends money.

    FILE is a JSON5 list of { name, say, expect: { contains, lacks, calls } }. Without it, the built-in cases run.
    The exit code is 1 if a case fails, and 2 if FILE or the config is wrong.
    """
    from threadcrew.config.load.environment import read_environment
    from threadcrew.core.errors import Refusal

    from .config_file import load_config
    from .evaluation import report, runner
    from .evaluation.cases import HANDBOOK, read_built_in_cases, read_cases
    from .evaluation.taught import read_taught_cases
    from .log_setup import log_redactor, start_logging

    if file and taught:
        raise click.UsageError("Choose one of FILE and --taught.")
    with explain_errors(EXIT_NO_RESTART):
        cases: Sequence[runner.Case] = read_cases(file) if file else []
        loaded = load_config(config, read_environment(), need_token=False)
        start_logging(loaded.secrets)
        logging.getLogger("threadcrew").setLevel(logging.WARNING)  # a line for each run would bury the results
        try:
            settings = runner.with_model(loaded.settings, model) if model else loaded.settings
        except Refusal as why:
            raise CommandError(f"--model: {why}", EXIT_NO_RESTART) from None
        if taught:
            if not (cases := asyncio.run(read_taught_cases(settings))):
                click.echo(f"Nothing has been taught in {settings.home}.", err=as_json)
        elif not file:
            others = [
                agent.id
                for agent in runner.find_permit(settings).allowed_agents()
                if agent.id != settings.default_agent
            ]
            cases = read_built_in_cases(others or [settings.default_agent])
            settings = runner.with_documents(settings, HANDBOOK)
        last, results = report.read_last_run(settings.home), []

        async def run_and_print() -> None:
            click.echo(escape_controls(await report.describe_spending(settings, cases)), err=as_json)
            async for result in runner.run_cases(settings, cases):
                results.append(result)
                click.echo(log_redactor(report.describe_result(result, last)), err=as_json)

        if cases:
            _run_until_stopped(run_and_print())
        summary = report.build_report(settings, file, results, last)
        click.echo(json.dumps(summary) if as_json else report.describe_totals(summary))
        if cases:
            report.save_last_run(settings.home, summary)
    if summary["failed"]:
        raise SystemExit(1)


def _run_until_stopped(work: Coroutine[None, None, None]) -> None:
    """Run a coroutine until it ends or a signal comes.

    A signal ends the work in order, so that its commands are stopped and its scratch home is removed.
    """

    async def main() -> None:
        task = asyncio.create_task(work)
        with suppress(RuntimeError):  # only the main thread gets signals
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await task

    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        raise click.Abort from None
