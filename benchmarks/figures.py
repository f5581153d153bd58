"""Printing what was measured."""

import json
import statistics
from collections.abc import Iterable
from typing import Any

Figures = dict[str, Any]


def median_ms(seconds: Iterable[float]) -> float:
    return statistics.median(seconds) * 1000


def report(figures: Figures) -> None:
    print(json.dumps(_rounded(figures)), flush=True)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_rounded(inner) for inner in value]
    return round(value, 2) if isinstance(value, float) else value
