"""Reads the times that people type. What could mean two things is refused, and never guessed."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time

from threadcrew.config.times import ABBREVIATIONS, cron_expression, next_time, zone_name, zone_of

from . import days
from .errors import Refusal
from .repeats import DAY, every
from .text import code

EXAMPLES = "`in 2 hours`, `tomorrow 9:00`, `friday 5pm`, `2031-03-04 17:30`, `every weekday at 9am` or `0 9 * * 1-5`"
_LONGEST_TEXT = 400
_FURTHEST_YEARS = 10
_PARTS_OF_DAY = {"morning": "am", "afternoon": "pm", "evening": "pm", "night": "pm"}

_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_SYNONYMS = {word: str(number) for number, word in enumerate(_NUMBERS, 1)}
_SYNONYMS |= {"fifteen": "15", "twenty": "20", "thirty": "30", "first": "1st", "third": "3rd", "other": "2"}
_SYNONYMS |= {"daily": "every day", "everyday": "every day", "nightly": "every night", "hourly": "@hourly"}
_SYNONYMS |= {"weekly": "every", "monthly": "every month", "yearly": "every year", "each": "every"}
_SYNONYMS |= {"tonight": "today night", "tmr": "tomorrow", "tmrw": "tomorrow", "midday": "noon", "o'clock": ""}
# Other ways to say a time, each with the way that is read below.
_PARAPHRASES = (
    (r"\bday after tomorrow\b", "in 2 days"),
    (r"^after\b", "in"),
    (r"\b(?:1|an?) (hour|day) and a half\b", r"1.5 \1"),
    (r"\bthis (?=morning|afternoon|evening)", "today "),
    (r"\b12 (noon|midnight)\b", r"\1"),
    (r"\bat (1[3-9]|2[0-3])(?=$| (?!jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))", r"\1:00"),
    (r"(?<=[a-z]) ?[-–] ?(?=[a-z])", " to "),
)

_TIME = re.compile(r"(?<![\w:-])(?:(\d\d?)(?:[:.](\d\d))? ?([ap])\.?m\.?|(\d\d?):(\d\d)|noon|midnight)(?![\w:])")
_PART_OF_DAY = re.compile(rf"(?:in the |at )?\b({'|'.join(_PARTS_OF_DAY)})\b")
_HOUR = re.compile(r"\d\d?:\d\d\b|(?:(?<=\bat )|(?<=night ))\d\d?\b|\b\d\d?(?= in the| at night| today)")
_ZONE = re.compile(rf"(.+?) (?:in )?((?:utc|gmt)(?: ?[+-][\d:]+)?|{'|'.join(ABBREVIATIONS)}|[a-z]+/\S+|\w+ time)")
_FILLER = re.compile(r"\b(?:at|on|the|of|and|this)\b|[,&@]|(?<=[a-z])/|(?<=\d)(?:st|nd|rd|th)\b")
_CRON = re.compile(r"@[a-z]+|[\d*][\d*,/-]* [\d*][\d*,/-]* [\d*l]\S*(?: \S+)*")
_STAMP = re.compile(r"<t:(\d{1,12})(?::\w)?>")


@dataclass(frozen=True, slots=True)
class When:
    first: float
    zone: str
    cron: str = ""  # a rule of `repeats`
    steady: bool = False  # a length of time, which setting the machine's clock must not change


def after(seconds: float, zone: str, now: float) -> When:
    return When(_ahead(now + seconds, zone, now), zone, steady=True)


def _at(moment: datetime, zone: str, now: float) -> When:
    """In `zone`, unless it has an offset."""
    return When(_ahead(moment.replace(tzinfo=moment.tzinfo or zone_of(zone)).timestamp(), zone, now), zone)


def _repeating(written: str, zone: str, now: float) -> When:
    try:
        cron = cron_expression(written)
    except ValueError as error:
        raise Refusal(f"Cannot read {code(written)}: {error}.") from None
    return When(next_time(cron, zone, now), zone, cron)


def read(written: str, zone: str, now: float, advice: str = f"Write it like {EXAMPLES}.") -> When:
    """In `zone`, unless the text ends in another. A refusal ends with `advice`."""
    try:
        return _in_any_form(written.strip(" \n`\"'“”.!"), zone, now)
    except ValueError:
        why = f"{code(written)} is not clear enough as a time."
    except Refusal as refusal:
        why = str(refusal)
    raise Refusal(f"{why} {advice}")


def _in_any_form(written: str, zone: str, now: float) -> When:
    """Raises `ValueError` for what it cannot be sure of, as do the functions below."""
    if len(written) > _LONGEST_TEXT:
        raise ValueError("too long")
    text = " ".join(filter(None, (_SYNONYMS.get(word, word) for word in written.lower().split())))
    if named := _ZONE.fullmatch(text):
        with suppress(ValueError):  # "mon/fri" looks like a zone
            text, zone = named[1], zone_name(named[2].removesuffix(" time"))
    if _CRON.fullmatch(text):
        return _repeating(text, zone, now)
    if stamp := _STAMP.fullmatch(text):
        return When(_ahead(int(stamp[1]), zone, now), zone)
    if moment := _iso(text):
        return _at(moment, zone, now)
    for pattern, replacement in _PARAPHRASES:
        text = re.sub(pattern, replacement, text)
    text = _without_part_of_day(text)
    return _at_times_of_day(text, zone, now) if _TIME.search(text) else _length(text, zone, now)


def _without_part_of_day(text: str) -> str:
    """Turns "tomorrow evening at 7" into "tomorrow at 7pm"."""
    if not (part := _PART_OF_DAY.search(text)):
        return text
    if not re.search(r"\d ?[ap]\.?m|midnight|\b(?:1[3-9]|2\d):", text):
        text = _HOUR.sub(rf"\g<0>{_PARTS_OF_DAY[part[1]]}", text)
    if not (found := _TIME.search(text)):
        return text
    if part[1] == "night" and _time_of_day(found).hour < 18 and not re.search(r"every night.*a\.?m|midnight", text):
        raise ValueError("the small hours of either day")
    return _PART_OF_DAY.sub("day" if f"every {part[1]}" in text else "", text, count=1)


def _length(text: str, zone: str, now: float) -> When:
    if re.search(r"\bat \d|[a-z]day|tomorrow|every day", text):
        raise Refusal("That needs a time of day, with `am` or `pm` or as on a 24-hour clock.")
    text = " ".join(_FILLER.sub(" ", text).split()).removesuffix(" from now")
    if days.MONTHS_AHEAD.fullmatch(text):
        local = datetime.fromtimestamp(now, zone_of(zone))
        return _at(datetime.combine(days.dates(text.split(), local.date())[0], local.time()), zone, now)
    if not text.startswith("every "):
        return after(days.seconds_in(text.removeprefix("in ")), zone, now)
    span = text.removeprefix("every ")
    seconds = _interval(f"1 {span}" if span in ("hour", "minute") else span)
    return When(now + seconds, zone, every(seconds), steady=True)


def _interval(text: str) -> int:
    if not 1 <= (seconds := days.seconds_in(text)) < _FURTHEST_YEARS * 366 * DAY:
        raise ValueError(text)
    return round(seconds)


def _at_times_of_day(text: str, zone: str, now: float) -> When:
    clocks, words = list(map(_time_of_day, _TIME.finditer(text))), _FILLER.sub(" ", _TIME.sub(" ", text)).split()
    if "midnight" in text and words not in ([], ["today"], ["every", "day"]):
        raise Refusal("Midnight is at either end of a day: write `0:00` or `23:59`.")
    local, rule = datetime.fromtimestamp(now, zone_of(zone)), ""
    match words:
        case ["today"] if "midnight" in text:
            words = []
        case ["every", number, unit, *day] if re.fullmatch(r"\d+(day|week)s?", number + unit) and "month" not in day:
            rule, words = every(_interval(number + unit)), day
        case ["every", "2", day] if "2nd" not in text and day.endswith("day"):
            rule, words = every(14 * DAY), [day]
        case _ if days.recur(words):
            (minute,), hours = {clock.minute for clock in clocks}, ",".join(str(clock.hour) for clock in clocks)
            fields = days.cron_fields([word for word in words if word != "every"])
            return _repeating(f"{minute} {hours} {fields}", zone, now)
    (clock,) = clocks
    moments = [datetime.combine(day, clock, local.tzinfo).timestamp() for day in days.dates(words, local.date())]
    return When(_ahead(next((moment for moment in moments if moment > now), moments[-1]), zone, now), zone, rule)


def _iso(written: str) -> datetime | None:
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text := written.strip().upper()):
            return datetime.fromisoformat(text)
    return None


def _ahead(moment: float, zone: str, now: float) -> float:
    if moment <= now:
        local = datetime.fromtimestamp(now, zone_of(zone))
        raise Refusal(f"That time has passed: it is {local:%a %Y-%m-%d %H:%M} in {zone}.")
    if not moment - now < _FURTHEST_YEARS * 366 * DAY:
        raise Refusal(f"A schedule can be at most {_FURTHEST_YEARS} years ahead.")
    return moment


def _time_of_day(found: re.Match[str]) -> time:
    hour, minute, half, plain_hour, plain_minute = found.groups()
    if plain_hour:
        return time(int(plain_hour), int(plain_minute))
    if not half:
        return time(12 if found[0] == "noon" else 0)
    if not 1 <= int(hour) <= 12:
        raise ValueError(found[0])
    return time(int(hour) % 12 + 12 * (half == "p"), int(minute or 0))
