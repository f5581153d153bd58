"""How many of the future times in Microsoft's Recognizers-Text specs are read. docs/automation.md has the figures."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from typing import Any

from threadcrew.config.times import get_zone
from threadcrew.core.errors import Refusal
from threadcrew.features.schedules.time_parser import parse_time

from .figures import Figures, report

SPECS = ("DateTimeModel", "DateTimeParser", "TimeParser")
DEFAULT_REFERENCE = "2016-11-07T00:00:00"  # for a case that names none


def load_cases(folder: Path) -> dict[tuple[str, datetime], set[datetime]]:
    """Return each distinct text and reference time, with the future moments that the specs accept for it."""
    cases = defaultdict(set)
    for name in SPECS:
        for case in json.loads((folder / f"{name}.json").read_text(encoding="utf-8-sig")):
            now = _parse_moment(case.get("Context", {}).get("ReferenceDateTime", DEFAULT_REFERENCE))
            for result in case["Results"]:
                if future := {moment for moment in _list_moments(result, now) if moment > now}:
                    cases[result["Text"].lower(), now] |= future
    return cases


def _list_moments(result: dict[str, Any], now: datetime) -> Iterator[datetime]:
    """List the moments that a result stands for. A time of day stands for its next occurrence."""
    if "Value" in result:
        values = result["Value"].get("FutureResolution", {}).values()
    elif result.get("TypeName") in ("datetimeV2.datetime", "datetimeV2.time"):
        values = [each.get("value", "") for each in (result.get("Resolution") or {}).get("values", [])]
    else:
        return
    for value in filter(lambda value: value[:1].isdigit(), values):
        if "-" in value:
            yield _parse_moment(value)
        else:
            today = datetime.combine(now, time.fromisoformat(value), UTC)
            yield today + timedelta(today <= now)


def _parse_moment(text: str) -> datetime:
    return datetime.fromisoformat(text[:19]).replace(tzinfo=UTC)


def measure(folder: Path, show_refused: bool) -> Figures:
    right, wrong, refused = 0, [], []
    for (text, now), accepted in (cases := load_cases(folder)).items():
        try:
            found = parse_time(text, "UTC", now.timestamp())
        except Refusal:
            refused.append(text)
            continue
        local = datetime.fromtimestamp(found.first, get_zone(found.zone))  # the specs give no zone
        if not found.cron and local.replace(tzinfo=UTC) in accepted:
            right += 1
        else:
            wrong.append(text)
    return {"times": len(cases), "right": right, "wrong": wrong, "refused": refused if show_refused else len(refused)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", type=Path, help="the folder Specs/DateTime of github.com/microsoft/Recognizers-Text")
    parser.add_argument("--refused", action="store_true", help="list the texts that are refused")
    options = parser.parse_args()
    report({language: measure(options.specs / language, options.refused) for language in ("English", "Chinese")})


if __name__ == "__main__":
    main()
