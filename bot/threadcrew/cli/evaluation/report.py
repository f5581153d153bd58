"""Formats an eval's results for people and for programs, and keeps the last run's in the home."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from threadcrew.config.settings import Settings
from threadcrew.core.formatting import format_duration, format_tokens, format_usd, pluralize, to_one_line
from threadcrew.providers.catalog import configured_models
from threadcrew.providers.model_client import ModelClient

from .runner import Case, CaseResult, daily_budget, find_permit

LAST_RUN = "eval.json"
_UNSAVED = ("posted", "calls")  # they may be long
_POSTS_SHOWN = 6


async def describe_spending(settings: Settings, cases: Sequence[Case]) -> str:
    """Says what the cases may spend at most, and on which models."""
    limits, messages = find_permit(settings).limits, sum(len(case.say) for case in cases)
    agents, client = settings.agents.values(), ModelClient()
    try:
        priced = {
            model: client.traits(agent, model).priced
            for agent in agents
            if not agent.acp
            for model in configured_models(agent, settings.tiers)
        }
    finally:
        await client.close()
    usd = min(filter(None, (messages * limits.usd_per_request, daily_budget(limits))), default=0)
    most = f"up to {format_usd(usd)}" if usd else "any amount, since the limits in dollars are off"
    text = (
        f"Running {pluralize(len(cases), 'case')} on {', '.join(priced) or 'external agents'}. They may spend {most}."
    )
    if unpriced := [model for model in priced if not priced[model]] + [agent.id for agent in agents if agent.acp]:
        bound = f"{messages * limits.tokens_per_request:,} tokens" if limits.tokens_per_request else "any amount"
        text += f" That leaves out what has no price, which may use {bound}: {', '.join(unpriced)}."
    return text


def read_last_run(home: Path) -> dict[str, bool]:
    """Whether each case passed, by its name. Empty if there is no record that can be read."""
    try:
        return {case["name"]: case["passed"] for case in json.loads((home / LAST_RUN).read_bytes())["cases"]}
    except (OSError, ValueError, LookupError, TypeError):
        return {}


def save_last_run(home: Path, report: dict[str, Any]) -> None:
    cases = [{key: value for key, value in case.items() if key not in _UNSAVED} for case in report["cases"]]
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = home / f"{LAST_RUN}.new"
    draft.write_text(json.dumps(report | {"cases": cases}, indent=1))
    draft.replace(home / LAST_RUN)


def build_report(
    settings: Settings, file: Path | None, results: Sequence[CaseResult], last: dict[str, bool]
) -> dict[str, Any]:
    """Build the report that `--json` prints."""
    passed = sum(result.passed for result in results)
    return {
        "at": datetime.now(UTC).isoformat(timespec="seconds"),
        "file": file and str(file.absolute()),
        "model": find_permit(settings).default_model(settings.agents[settings.default_agent], 0).primary,
        "passed": passed,
        "failed": len(results) - passed,
        "tokens": sum(result.tokens for result in results),
        "usd": round(sum(result.usd for result in results), 6),
        "cases": [
            {
                "name": result.name,
                "passed": result.passed,
                "change": find_change(result, last),
                "problems": result.problems,
                "posted": result.posted,
                "calls": list(map(asdict, result.calls)),
                "modelCalls": result.model_calls,
                "tokens": result.tokens,
                "usd": result.usd,
                "seconds": result.seconds,
            }
            for result in results
        ],
    }


def find_change(result: CaseResult, last: dict[str, bool]) -> str | None:
    """Return "new", "fixed" or "regressed" if a case has changed since the last run."""
    if result.name not in last:
        return "new" if last else None
    if last[result.name] == result.passed:
        return None
    return "fixed" if result.passed else "regressed"


def describe_result(result: CaseResult, last: dict[str, bool]) -> str:
    """One line of figures; for a failed case, also what went wrong and what was posted."""
    change = find_change(result, last)
    mark = f" [changed since the last run: {change}]" if change else ""
    tools = ", ".join(call.tool + ("" if call.error is None else " (failed)") for call in result.calls) or "no tools"
    figures = [tools, pluralize(result.model_calls, "model call"), format_tokens(result.tokens), format_usd(result.usd)]
    lines = [" · ".join([*figures, format_duration(result.seconds)])]
    if not result.passed:
        lines += [to_one_line(problem, 300) for problem in result.problems]
        lines += [
            to_one_line(f"{call.tool} {call.arguments}: {call.error}", 400) for call in result.calls if call.error
        ]
        lines += [f"> {to_one_line(text, 300)}" for text in result.posted[-_POSTS_SHOWN:]]
    return "\n      ".join([f"{'pass' if result.passed else 'FAIL'}  {to_one_line(result.name, 100)}{mark}", *lines])


def describe_totals(report: dict[str, Any]) -> str:
    cases = pluralize(len(report["cases"]), "case")
    return f"{report['passed']} of {cases} passed · {format_tokens(report['tokens'])} · {format_usd(report['usd'])}"
