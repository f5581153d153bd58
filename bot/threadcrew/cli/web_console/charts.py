"""Lays out bar charts by day. Positions are percentages, so the template's SVG fits any width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

_AXIS_LABELS = 7


class Series(NamedTuple):
    label: str
    tone: str  # a colour of the style sheet
    values: Mapping[str, float]  # by day


class Segment(NamedTuple):
    tone: str
    y: float
    height: float


class Bar(NamedTuple):
    x: float
    link: str
    description: str
    label: str  # empty where the axis has no room
    segments: list[Segment]
    mark: str


@dataclass
class Chart:
    """One stacked bar for each day, which leads to that day's rows."""

    days: Sequence[str]
    series: Sequence[Series]
    link: Callable[[str], str]
    format: Callable[[float], str] = "{:,.0f}".format
    limit: float = 0
    marks: Mapping[str, str] = field(default_factory=dict)  # by day, what changed on it

    def __post_init__(self) -> None:
        self.highest = max(sum(each.values.get(day, 0) for each in self.series) for day in self.days)
        self.shows_limit = 0 < self.limit <= self.highest * 4  # a far one would flatten the bars
        self.top = _round_up(max(self.highest, self.limit if self.shows_limit else 0))
        self.slot = 100 / len(self.days)

    @property
    def bars(self) -> list[Bar]:
        bars, step = [], math.ceil(len(self.days) / _AXIS_LABELS)
        for index, day in enumerate(self.days):
            y, segments, amounts = 100.0, [], []
            for each in self.series:
                if value := each.values.get(day, 0):
                    y -= (height := 100 * value / self.top)
                    segments.append(Segment(each.tone, round(y, 2), round(height, 2)))
                    amounts.append(f"{self.format(value)} {each.label.lower()}")
            when, mark = date.fromisoformat(day), self.marks.get(day, "")
            name = f"{when:%b} {when.day}"
            description = f"{name}: {', '.join(amounts) or 'none'}{mark and '. '}{mark}"
            label = name if (len(self.days) - 1 - index) % step == 0 else ""
            if label and step == 1 and index and when.day > 1:
                label = str(when.day)  # a phone has no room for the month on every bar
            bars.append(Bar(index * self.slot, self.link(day), description, label, segments, mark))
        return bars


def _round_up(value: float) -> float:
    """Return a round number for the top of an axis, whose half is round too."""
    if value <= 0:
        return 2
    unit = 10.0 ** math.floor(math.log10(value))
    return next(step * unit for step in (1 if unit != 1 else 2, 2, 4, 6, 8, 10) if step * unit >= value * 0.999999)
