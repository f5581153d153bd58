"""Reads the times that people type. What could mean two things is refused, and never guessed."""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from threadcrew.config.times import cron_expression, next_time

from .errors import Refusal
from .text import code

EXAMPLES = "`in 2 hours`, `tomorrow 9:00`, `friday 5pm`, `2031-03-04 17:30`, `every weekday at 9am` or `0 9 * * 1-5`"
_LONGEST_TEXT = 400
_FURTHEST_YEARS = 10
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = tuple(name.lower() for name in calendar.month_name[1:])
_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": 86400}
_UNITS["weeks"] = 7 * 86400
_SETS_OF_DAYS = {"day": "*", "weekday": "1-5", "workday": "1-5", "weekend": "0,6"}

_SPAN = re.compile(r"(\d+(?:\.\d+)?|an?\b|half an?\b) ?([a-z]+) ?")
_TIME = re.compile(r"(?<![\w:-])(?:(\d\d?)(?:[:.](\d\d))? ?([ap])\.?m\.?|(\d\d?):(\d\d)|noon|midnight)(?![\w:])")
_FILLER = re.compile(r"\b(?:at|on|the|of|and|this)\b|[,&]|(?<=\d)(?:st|nd|rd|th)\b")
_CRON = re.compile(r"@\w+|[\d*][\d*,/-]* [\d*][\d*,/-]* [\d*l]\S*(?: \S+)*")
_RANGE = re.compile(r"(?<=[a-z]) ?[-–] ?(?=[a-z])")
_STAMP = re.compile(r"<t:(\d{1,12})(?::\w)?>")
_SYNONYMS = {"daily": "every day", "everyday": "every day", "hourly": "every hour", "each": "every"}
_SYNONYMS |= {"weekly": "every", "monthly": "every month"}
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SYNONYMS |= {word: str(number) for number, word in enumerate(_NUMBERS, 1)}


@dataclass(frozen=True, slots=True)
class When:
    first: float
    cron: str = ""
    steady: bool = False  # a length of time, which setting the machine's clock must not change


def after(seconds: float, now: float) -> When:
    return When(_ahead(now + seconds, now), steady=True)


def at(written: str, zone: str, now: float) -> When:
    """An ISO time, which is in `zone` unless it has an offset."""
    if (moment := _iso(written)) is None:
        raise Refusal(f"{code(written)} is not an ISO date and time, such as `2031-03-04T17:30`.")
    return When(_ahead(moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone)).timestamp(), now))


def repeating(written: str, zone: str, now: float) -> When:
    try:
        cron = cron_expression(written)
    except ValueError as error:
        raise Refusal(f"Cannot read {code(written)}: {error}.") from None
    return When(next_time(cron, zone, now), cron)


def read(written: str, zone: str, now: float) -> When:
    try:
        return _in_any_form(written.strip(" \n`\"'“”.!"), zone, now)
    except ValueError:
        why = f"{code(written)} is not clear enough as a time."
    except Refusal as refusal:
        why = str(refusal)
    raise Refusal(f"{why} Write it like {EXAMPLES}.")


def _in_any_form(written: str, zone: str, now: float) -> When:
    """Raises `ValueError` for what it cannot be sure of, as do the functions below."""
    if len(written) > _LONGEST_TEXT:
        raise ValueError("too long")
    text = " ".join(_SYNONYMS.get(word, word) for word in written.lower().split())
    if _CRON.fullmatch(text):
        return repeating(text, zone, now)
    if stamp := _STAMP.fullmatch(text):
        return When(_ahead(int(stamp[1]), now))
    return at(written, zone, now) if _iso(written) else _in_words(text, zone, now)


def _in_words(text: str, zone: str, now: float) -> When:
    found = _TIME.search(text)
    rest = _FILLER.sub(" ", _RANGE.sub(" to ", _TIME.sub(" ", text, count=1))).split()
    if found is None:
        if rest[:1] == ["every"]:
            return repeating(_interval(" ".join(rest[1:])), zone, now)
        return after(_seconds(" ".join(rest).removeprefix("in ").removesuffix(" from now")), now)
    clock = _time_of_day(found)
    if found[0] == "midnight" and rest not in ([], ["every", "day"]):
        raise ValueError("either end of that day")
    if rest and (rest[0] == "every" or rest[0].removesuffix("s") in _SETS_OF_DAYS or rest[0].endswith("days")):
        return repeating(f"{clock.minute} {clock.hour} {_days(rest[rest[0] == 'every' :])}", zone, now)
    local = datetime.fromtimestamp(now, ZoneInfo(zone))
    if rest == ["tonight"] and clock.hour < 12:
        raise ValueError("the evening or the small hours")
    moments = [datetime.combine(day, clock, local.tzinfo).timestamp() for day in _dates(rest, local.date())]
    return When(_ahead(next((moment for moment in moments if moment > now), moments[-1]), now))


def _iso(written: str) -> datetime | None:
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text := written.strip().upper()):
            return datetime.fromisoformat(text)
    return None


def _ahead(moment: float, now: float) -> float:
    if moment <= now:
        raise Refusal(f"That time has passed: it is now <t:{int(now)}:f>.")
    if not moment - now < _FURTHEST_YEARS * 366 * 86400:
        raise Refusal(f"A schedule can be at most {_FURTHEST_YEARS} years ahead.")
    return moment


def _seconds(text: str) -> float:
    if not text or _SPAN.sub("", text):
        raise ValueError(text)
    total = 0.0
    for amount, unit in _SPAN.findall(text):
        (length,) = {seconds for name, seconds in _UNITS.items() if name.startswith(unit)}
        total += length * (0.5 if amount.startswith("half") else 1 if amount.isalpha() else float(amount))
    return total


def _interval(text: str) -> str:
    """Cron counts within an hour or a day, so only what divides those comes evenly."""
    seconds = _seconds(text if _SPAN.match(text) and not text.isalpha() else f"1 {text}")
    if 0 < seconds < 3600 and seconds % 60 == 3600 % seconds == 0:
        return f"*/{seconds // 60:.0f} * * * *"
    if 0 < seconds < 86400 and seconds % 3600 == 86400 % seconds == 0:
        return "0 * * * *" if seconds == 3600 else f"0 */{seconds // 3600:.0f} * * *"
    raise Refusal("An interval must divide an hour, or be whole hours that divide a day. Days need a time of day.")


def _time_of_day(found: re.Match[str]) -> time:
    hour, minute, half, plain_hour, plain_minute = found.groups()
    if plain_hour:
        return time(int(plain_hour), int(plain_minute))
    if not half:
        return time(12 if found[0] == "noon" else 0)
    if not 1 <= int(hour) <= 12:
        raise ValueError(found[0])
    return time(int(hour) % 12 + 12 * (half == "p"), int(minute or 0))


def _days(words: list[str]) -> str:
    """The last three fields of a cron expression."""
    match words:
        case [word] if days := _SETS_OF_DAYS.get(word.removesuffix("s")):
            return f"* * {days}"
        case ["month", day] | [day, "month"] if 1 <= int(day) <= 28:
            return f"{int(day)} * *"
        case ["week", *days]:
            return _days(days)
        case [first, "to" | "through", last]:
            start, end = _weekday(first), _weekday(last)
            return "* * " + ",".join(str((start + step) % 7) for step in range((end - start) % 7 + 1))
        case [_, *_]:
            return "* * " + ",".join(str(_weekday(word)) for word in words)
    raise ValueError("no day")


def _weekday(word: str) -> int:
    """As cron counts, from Sunday."""
    return (_index(word.removesuffix("s"), _DAYS) + 1) % 7


def _dates(words: list[str], today: date) -> list[date]:
    """The days that may be meant, of which the first that is still ahead is."""
    match words:
        case []:
            return [today, today + timedelta(1)]
        case ["today" | "tonight"]:
            return [today]
        case ["tomorrow"]:
            return [today + timedelta(1)]
        case ["in", days, "day" | "days"] if len(days) <= 4:
            return [today + timedelta(int(days))]
        case [word] if word.isalpha():
            first = today + timedelta((_index(word, _DAYS) - today.weekday()) % 7)
            return [first, first + timedelta(7)]
        case [word]:
            return [date.fromisoformat(word)]
        case [one, other, *year] if len(year) <= 1 and all(len(each) == 4 for each in year):
            month, day = (one, other) if one.isalpha() else (other, one)
            years = [int(year[0])] if year else [today.year, today.year + 1]
            if int(day) <= 31:
                return [date(each, _index(month, _MONTHS) + 1, int(day)) for each in years]
    raise ValueError("no day")


def _index(word: str, names: tuple[str, ...]) -> int:
    (index,) = (index for index, name in enumerate(names) if len(word) >= 3 and name.startswith(word))
    return index
