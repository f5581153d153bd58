"""Reads words for days and for lengths of time. Each function raises `ValueError` for what it cannot be sure of."""

import calendar
import re
from datetime import date, timedelta

from .repeats import DAY

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = tuple(name.lower() for name in calendar.month_name[1:])
_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": DAY}
_UNITS |= {"weeks": 7 * DAY, "wks": 7 * DAY}
_SETS_OF_DAYS = {"day": "*", "weekday": "1-5", "workday": "1-5", "weekend": "0,6"}

_SPAN = re.compile(r"(\d+(?:\.\d+)?|an?\b|half(?: an?)?\b) ?([a-z]+) ?")
MONTHS_AHEAD = re.compile(r"in (\d{1,3}|a) ?(mo|months?|y|yrs?|years?)")


def seconds_in(text: str) -> float:
    if not text or _SPAN.sub("", text):
        raise ValueError(text)
    total = 0.0
    for amount, unit in _SPAN.findall(text):
        (length,) = {seconds for name, seconds in _UNITS.items() if name.startswith(unit)}
        total += length * (0.5 if amount.startswith("half") else 1 if amount.isalpha() else float(amount))
    return total


def recur(words: list[str]) -> bool:
    """As "every friday", "fridays" and "weekdays" do."""
    return "every" in words or any(word.endswith("days") or word.rstrip("s") in _SETS_OF_DAYS for word in words[:1])


def cron_fields(words: list[str]) -> str:
    """The last three fields of a cron expression."""
    match words:
        case [word] if days := _SETS_OF_DAYS.get(word.removesuffix("s")):
            return f"* * {days}"
        case ["week", *days]:
            return cron_fields(days)
        case ["month", *days] | [*days, "month"]:
            return _days_of_month(days)
        case ["year", one, other] | [one, other, "year"]:
            day = _date(one, other, 2000)
            return f"{day.day} {day.month} *"
        case [first, "to" | "through", last]:
            start, end = _weekday(first), _weekday(last)
            return "* * " + ",".join(str((start + step) % 7) for step in range((end - start) % 7 + 1))
        case [_, *_]:
            return "* * " + ",".join(str(_weekday(word)) for word in words)
    raise ValueError("no day")


def _days_of_month(words: list[str]) -> str:
    match words:
        case ["last", "day"]:
            return "L * *"
        case [day] | [day, "day"] if 1 <= int(day) <= 28:
            return f"{int(day)} * *"
        case ["last", day]:
            return f"* * {_weekday(day)}L"
        case ["1" | "2" | "3" | "4" as week, day]:
            return f"* * {_weekday(day)}#{week}"
    raise ValueError("no day that each month has")


def _weekday(word: str) -> int:
    """As cron counts, from Sunday."""
    return (_index(word.removesuffix("s"), _DAYS) + 1) % 7


def dates(words: list[str], today: date) -> list[date]:
    """The days that may be meant, of which the first that is still ahead is."""
    match words:
        case []:
            return [today, today + timedelta(1)]
        case ["today"]:
            return [today]
        case ["tomorrow"]:
            return [today + timedelta(1)]
        case ["in", *_] if ahead := MONTHS_AHEAD.fullmatch(" ".join(words)):
            months = int(ahead[1].replace("a", "1")) * (12 if ahead[2][0] == "y" else 1)
            year, month = divmod(today.year * 12 + today.month - 1 + months, 12)
            return [date(year, month + 1, min(today.day, calendar.monthrange(year, month + 1)[1]))]
        case ["in", *span] if (days := seconds_in(" ".join(span)) / DAY).is_integer() and days < 10_000:
            return [today + timedelta(days)]
        case ["next", word] if 2 <= (days := _index(word, _DAYS) + 7 - today.weekday()) <= 7:
            return [today + timedelta(days)]  # the coming one is next week's too
        case [word] if word.isalpha():
            first = today + timedelta((_index(word, _DAYS) - today.weekday()) % 7)
            return [first, first + timedelta(7)]
        case [word]:
            return [date.fromisoformat(word)]
        case [one, other]:
            return [_date(one, other, year) for year in (today.year, today.year + 1)]
        case [one, other, year] if year.isdecimal() and len(year) == 4:
            return [_date(one, other, int(year))]
    raise ValueError("no day")


def _date(one: str, other: str, year: int) -> date:
    month, day = (one, other) if one.isalpha() else (other, one)
    return date(year, _index(month, _MONTHS) + 1, min(int(day), 99))  # no month has 99, and a huge number overflows


def _index(word: str, names: tuple[str, ...]) -> int:
    (index,) = (index for index, name in enumerate(names) if len(word) >= 3 and name.startswith(word))
    return index
