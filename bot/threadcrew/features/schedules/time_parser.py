"""Parses the times that people type. What could mean two things is refused, and never guessed.

The private functions raise `ValueError` for what they cannot be sure of.
"""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from threadcrew.config.times import ABBREVIATIONS, get_zone, next_cron_time, normalize_cron, normalize_zone
from threadcrew.core.errors import Refusal
from threadcrew.core.formatting import inline_code, to_half_width
from threadcrew.core.i18n import N_, _, join, localize, ngettext

from . import time_words
from .recurrence import DAY, ScheduleTime, find_next_time, make_interval_rule
from .time_words import DAYS, MONTHS

EXAMPLES = N_(
    "`in 2 hours`, `tomorrow 9:00`, `friday 5pm`, `2031-03-04 17:30`, `every weekday at 9am` or `0 9 * * 1-5`"
)
_ADVICE = N_("Write it like {examples}.", examples=EXAMPLES)
_MAX_TEXT = 400
_MAX_LEADING_TEXT = 100
_FURTHEST_YEARS = 10
_PARTS_OF_DAY = {"morning": "am", "afternoon": "pm", "evening": "pm", "night": "pm"}

_UNITS = {"seconds": 1, "secs": 1, "minutes": 60, "mins": 60, "hours": 3600, "hrs": 3600, "days": DAY}
_UNITS |= {"weeks": 7 * DAY, "wks": 7 * DAY}

_CLOCK = r"(\d\d?)(?=:|(?:\.\d\d)?[ap]m)(?:[:.](\d\d)(?::(\d\d))?)?([ap]m)?"
_TIME = re.compile(rf"(?<![\w:-])(?:{_CLOCK}|noon|midnight)(?![\w:])")
_PART_OF_DAY = re.compile(rf"(?:in the |at )?\b({'|'.join(_PARTS_OF_DAY)})\b")
_HOUR = re.compile(
    r"\d\d?(?::\d\d)+\b|(?:(?<=\bat )|(?<=night )|(?<=ning )|(?<=afternoon ))\d\d?\b"
    r"|\b\d\d?(?= in the| at night| today)|^\d\d?(?= tomorrow)"
)
_ZONE = rf"(?:utc|gmt)(?: ?[+-][\d:]+)?|{'|'.join(ABBREVIATIONS)}|[a-z]+/[^\s)]+|\w+ time"
_ZONE_ENDINGS = [re.compile(rf"(.+?) (?:in )?\(?({zone})\)?") for zone in (r"\w+ \w+ time", _ZONE)]
_CHINESE_ZONE = re.compile(
    rf"\(?({'|'.join(name for name in ABBREVIATIONS if not name.isascii())})(?:[时時][间間])?\)?"
)
_FILLER = re.compile(r"\b(?:at|on|the|of|and|this)\b|[,&@]|(?<=[a-z])/|(?<=\d)(?:st|nd|rd|th)\b")
_CRON = re.compile(r"@[a-z]+|[\d*][\d*,/-]* [\d*][\d*,/-]* [\d*l]\S*(?: \S+)*")
_STAMP = re.compile(r"<t:(\d{1,12})(?::\w)?>")


def time_after(seconds: float, zone: str, now: float) -> ScheduleTime:
    """Return the time that lies `seconds` ahead."""
    return ScheduleTime(_require_future(now + seconds, zone, now), zone)


def _from_datetime(moment: datetime, zone: str, now: float) -> ScheduleTime:
    """Return the schedule time for a datetime, which is in `zone` unless it has an offset."""
    return ScheduleTime(
        _require_future(moment.replace(tzinfo=moment.tzinfo or get_zone(zone)).timestamp(), zone, now), zone
    )


def _parse_cron(written: str, zone: str, now: float) -> ScheduleTime:
    """Parse a cron expression, or raise a `Refusal` that says what is wrong with it."""
    try:
        cron = normalize_cron(written)
    except ValueError as error:
        raise Refusal(_("Cannot read {written}: {error}.", written=inline_code(written), error=error)) from None
    return ScheduleTime(next_cron_time(cron, zone, now), zone, cron)


def parse_time(written: str, zone: str, now: float, advice: str = _ADVICE) -> ScheduleTime:
    """Parse a time in any supported form, or raise a `Refusal` that ends with `advice`.

    It is in `zone` unless the text ends in another.
    """
    try:
        return _parse_any_form(to_half_width(written).strip(" \n`\"'“”.!"), zone, now)
    except ValueError:
        why = _("{written} is not clear enough as a time.", written=inline_code(written))
    except Refusal as refusal:
        why = localize(refusal)
    raise Refusal(join(" ", [why, advice]))


def split_leading_time(text: str, zone: str, now: float) -> tuple[ScheduleTime, str]:
    """Return the longest time with which the text starts, and the rest. Chinese needs no space between them.

    Raises a `Refusal` if there is none, or if the rest may be more of the time.
    """
    request, text = time_words.split_request(text)
    plain, reason = to_half_width(text[:_MAX_TEXT]), ""
    for end in range(min(len(plain), _MAX_LEADING_TEXT), 0, -1):
        start, rest = plain[:end].lower(), plain[end:].lower()
        if not time_words.may_end_time(start, rest):
            continue
        try:
            when = _parse_any_form(start.rstrip(".:"), zone, now)
        except ValueError:
            continue
        except Refusal as why:
            reason = reason or localize(why)
            continue
        if time_words.may_continue_time(start, rest):
            raise Refusal(reason or _("It is not clear where the time ends and the task begins."))
        return when, request + text[end:].lstrip().lstrip(",，").lstrip()
    raise Refusal(reason or _("That does not start with a clear time. Write it like {examples}.", examples=EXAMPLES))


def _parse_any_form(written: str, zone: str, now: float) -> ScheduleTime:
    """Try each form in turn: cron, a Discord timestamp, ISO, and then words."""
    if len(written) > _MAX_TEXT:
        raise ValueError("too long")
    text = time_words.replace_synonyms(written.lower())
    if named := _CHINESE_ZONE.search(text):
        text, zone = text.replace(named[0], " ", 1).strip(), normalize_zone(named[1])
    for named in filter(None, (ending.fullmatch(text) for ending in _ZONE_ENDINGS)):
        with suppress(ValueError):  # "mon/fri" looks like a zone
            text, zone = named[1], normalize_zone(named[2].removesuffix(" time"))
            break
    if _CRON.fullmatch(text):
        return _parse_cron(text, zone, now)
    if stamp := _STAMP.fullmatch(text):
        return ScheduleTime(_require_future(int(stamp[1]), zone, now), zone)
    if moment := _try_iso(text):
        return _from_datetime(moment, zone, now)
    text = _resolve_part_of_day(time_words.rewrite_phrases(text))
    return _parse_with_time_of_day(text, zone, now) if _TIME.search(text) else _parse_relative_time(text, zone, now)


def _resolve_part_of_day(text: str) -> str:
    """Turn "tomorrow evening at 7" into "tomorrow at 7pm"."""
    if not (part := _PART_OF_DAY.search(text)):
        return text
    if not re.search(r"\d[ap]m|midnight|\b(?:1[3-9]|2\d):", text):
        text = _HOUR.sub(rf"\g<0>{_PARTS_OF_DAY[part[1]]}", text)
    if not (found := _TIME.search(text)):
        return text
    hour = _parse_time_of_day(found).hour
    if "today night" in text and hour < 6:
        return text.replace("today night", "")  # the next time that the clock shows it
    if part[1] == "night" and hour < 18 and not re.search(r"every night.*am|midnight", text):
        raise ValueError("the small hours of either day")
    if part[1] == "evening" and hour < 16:
        raise ValueError("no hour of the evening")
    return _PART_OF_DAY.sub("day" if f"every {part[1]}" in text else "", text, count=1)


def _parse_relative_time(text: str, zone: str, now: float) -> ScheduleTime:
    if re.search(r"\bat \d|[a-z]day|tomorrow|every day", text):
        raise Refusal(_("That needs a time of day, with `am` or `pm` or as on a 24-hour clock."))
    text = " ".join(_FILLER.sub(" ", text).split()).removesuffix(" from now")
    local = datetime.fromtimestamp(now, get_zone(zone))
    if _MONTHS_AHEAD.fullmatch(text):
        return _from_datetime(
            datetime.combine(_list_possible_dates(text.split(), local.date())[0], local.time()), zone, now
        )
    if not text.startswith("every "):
        when = time_after(seconds := _parse_duration(span := text.removeprefix("in ")), zone, now)
        # Days and weeks keep the time of day when the clocks change, and hours do not.
        has_days = seconds >= DAY and any(unit[0] in "dw" for __, unit in _SPAN.findall(span))
        return _from_datetime(local + timedelta(seconds=seconds), zone, now) if has_days else when
    span = text.removeprefix("every ")
    rule = make_interval_rule(_parse_interval(f"1 {span}" if span in ("hour", "minute") else span))
    return ScheduleTime(find_next_time(rule, zone, now, now), zone, rule)


def _parse_interval(text: str) -> int:
    if not 1 <= (seconds := _parse_duration(text)) < _FURTHEST_YEARS * 366 * DAY:
        raise ValueError(text)
    return round(seconds)


def _parse_with_time_of_day(text: str, zone: str, now: float) -> ScheduleTime:
    clocks, words = list(map(_parse_time_of_day, _TIME.finditer(text))), _FILLER.sub(" ", _TIME.sub(" ", text)).split()
    if "midnight" in text and words not in ([], ["today"], ["every", "day"]):
        raise Refusal(_("Midnight is at either end of a day: write `0:00` or `23:59`."))
    local, rule = datetime.fromtimestamp(now, get_zone(zone)), ""
    match words:
        case ["today"] if "midnight" in text:
            words = []
        case ["every", number, unit, *day] if re.fullmatch(r"\d+(day|week)s?", number + unit) and "month" not in day:
            rule, words = make_interval_rule(_parse_interval(number + unit)), day
        case ["every", "2", day] if "2nd" not in text and day.endswith("day"):
            rule, words = make_interval_rule(14 * DAY), [day]
        case [day] if day.isdecimal() and not re.search(rf"the {day}\b|{day}(?:st|nd|rd|th)", text):
            raise ValueError("a day of the month, or an hour")
        case [] if len(clocks) == 1:
            _require_clear_half_of_day(text, clocks[0], local)
        case _ if _is_recurring(words) and not re.search(r"\bthis\b", text):
            if any(clock.second for clock in clocks):
                raise ValueError("cron has no seconds")
            (minute,), hours = {clock.minute for clock in clocks}, ",".join(str(clock.hour) for clock in clocks)
            fields = _to_cron_days([word for word in words if word != "every"])
            return _parse_cron(f"{minute} {hours} {fields}", zone, now)
    (clock,) = clocks
    moments = [
        datetime.combine(day, clock, local.tzinfo).timestamp() for day in _list_possible_dates(words, local.date())
    ]
    return ScheduleTime(
        _require_future(next((moment for moment in moments if moment > now), moments[-1]), zone, now), zone, rule
    )


def _require_clear_half_of_day(text: str, clock: time, local: datetime) -> None:
    """Refuse a bare "3:30" if 15:30 comes before the next 03:30."""
    if re.fullmatch(r"(?:at |@ ?)?(?:[1-9]|1[01])(?::\d\d)+", text):
        later = clock.replace(hour=clock.hour + 12)
        if clock <= local.time() < later:
            raise Refusal(
                _(
                    "That could be morning or evening. Write `{clock:%-I:%M}am` or `{later:%H:%M}`.",
                    clock=clock,
                    later=later,
                )
            )


def _try_iso(written: str) -> datetime | None:
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", text := written.strip().upper()):
            return datetime.fromisoformat(text)
    return None


def _require_future(moment: float, zone: str, now: float) -> float:
    if moment <= now:
        local = datetime.fromtimestamp(now, get_zone(zone))
        raise Refusal(_("That time has passed: it is {local:%a %Y-%m-%d %H:%M} in {zone}.", local=local, zone=zone))
    if not moment - now < _FURTHEST_YEARS * 366 * DAY:
        raise Refusal(
            ngettext(
                "A schedule can be at most {count} year ahead.",
                "A schedule can be at most {count} years ahead.",
                _FURTHEST_YEARS,
            )
        )
    return moment


def _parse_time_of_day(found: re.Match[str]) -> time:
    if not found[1]:
        return time(12 if found[0] == "noon" else 0)
    hour, minute, second = (int(number or 0) for number in found.groups()[:3])
    if half := found[4]:
        if not 1 <= hour <= 12:
            raise ValueError(found[0])
        hour = hour % 12 + 12 * (half == "pm")
    return time(hour, minute, second)


_SETS_OF_DAYS = {"day": "*", "weekday": "1-5", "workday": "1-5", "weekend": "0,6"}

_SPAN = re.compile(r"(\d+(?:\.\d+)?|an?\b|half(?: an?)?\b) ?([a-z]+) ?")
_MONTHS_AHEAD = re.compile(r"in (\d{1,3}|a) ?(mo|months?|y|yrs?|years?)")


def _parse_duration(text: str) -> float:
    if not text or _SPAN.sub("", text):
        raise ValueError(text)
    total = 0.0
    for amount, unit in _SPAN.findall(text):
        (length,) = {seconds for name, seconds in _UNITS.items() if name.startswith(unit)}
        total += length * (0.5 if amount.startswith("half") else 1 if amount.isalpha() else float(amount))
    return total


def _is_recurring(words: list[str]) -> bool:
    """Whether the words name days that repeat, as "every friday", "fridays" and "mon to fri" do."""
    is_range = words[1:2] in (["to"], ["through"])
    return "every" in words or is_range or any(word.endswith(("days", "weekends")) for word in words[:1])


def _to_cron_days(words: list[str]) -> str:
    """Turn words for days into the last three fields of a cron expression."""
    match words:
        case [word] if days := _SETS_OF_DAYS.get(word.removesuffix("s")):
            return f"* * {days}"
        case ["week", *days]:
            return _to_cron_days(days)
        case ["month", *days] | [*days, "month"]:
            return _to_cron_days_of_month(days)
        case ["year", one, other] | [one, other, "year"]:
            day = _parse_date(one, other, 2000)
            return f"{day.day} {day.month} *"
        case [first, "to" | "through", last]:
            start, end = _parse_weekday(first), _parse_weekday(last)
            return "* * " + ",".join(str((start + step) % 7) for step in range((end - start) % 7 + 1))
        case [_, *_]:
            return "* * " + ",".join(str(_parse_weekday(word)) for word in words)
    raise ValueError("no day")


def _to_cron_days_of_month(words: list[str]) -> str:
    match words:
        case ["last", "day"]:
            return "L * *"
        case [day] | [day, "day"] if 1 <= int(day) <= 28:
            return f"{int(day)} * *"
        case ["last", day]:
            return f"* * {_parse_weekday(day)}L"
        case ["1" | "2" | "3" | "4" as week, day]:
            return f"* * {_parse_weekday(day)}#{week}"
    raise ValueError("no day that each month has")


def _parse_weekday(word: str) -> int:
    """Return the day's number as cron counts, from Sunday."""
    return (_find_by_prefix(word.removesuffix("s"), DAYS) + 1) % 7


def _list_possible_dates(words: list[str], today: date) -> list[date]:
    """List the dates that the words may mean. The first that is still ahead is the one."""
    match words:
        case []:
            return [today, today + timedelta(1)]
        case ["today"]:
            return [today]
        case ["tomorrow"]:
            return [today + timedelta(1)]
        case ["in", *_] if ahead := _MONTHS_AHEAD.fullmatch(" ".join(words)):
            months = int(ahead[1].replace("a", "1")) * (12 if ahead[2][0] == "y" else 1)
            year, month = divmod(today.year * 12 + today.month - 1 + months, 12)
            return [date(year, month + 1, min(today.day, calendar.monthrange(year, month + 1)[1]))]
        case ["in", *span] if (days := _parse_duration(" ".join(span)) / DAY).is_integer() and days < 10_000:
            return [today + timedelta(days)]
        case ["next", word] if 2 <= (days := _find_by_prefix(word, DAYS) + 7 - today.weekday()) <= 7:
            return [today + timedelta(days)]  # the coming one is next week's too
        case ["next", _weekday]:
            raise Refusal(_("That weekday could be in either of two weeks. Give the date."))
        case ["week+0" | "week+1" | "week+2" as week, word]:  # Chinese weeks start on Monday
            return [today + timedelta(_find_by_prefix(word, DAYS) + 7 * int(week[-1]) - today.weekday())]
        case ["next", "week", word] | [word, "next", "week"] if 6 not in (today.weekday(), _find_by_prefix(word, DAYS)):
            return _list_possible_dates(["week+1", word], today)  # English ones may start on Sunday
        case [word] if word.isalpha():
            first = today + timedelta((_find_by_prefix(word, DAYS) - today.weekday()) % 7)
            return [first, first + timedelta(7)]
    return _list_calendar_dates(words, today)


def _list_calendar_dates(words: list[str], today: date) -> list[date]:
    """List the dates that a day of the month may mean. A weekday beside it must fit the next of them."""
    match words:
        case [name, *rest] if rest and _is_weekday(name):
            days = _list_calendar_dates(rest, today)
            day = next((day for day in days if day >= today), days[-1])
            if day.weekday() != _find_by_prefix(name, DAYS):
                raise Refusal(_("That weekday does not fit the date {day}.", day=day))
            return [day]
        case [*rest, name] if rest and _is_weekday(name):
            return _list_calendar_dates([name, *rest], today)
        case [word] if word.isdecimal() and len(word) <= 2:
            months = (today, today.replace(day=28) + timedelta(4))
            return [month.replace(day=int(word)) for month in months[int(word) < today.day :]]
        case ["next", "month", day] | [day, "next", "month"] if len(day) <= 2:
            return [(today.replace(day=28) + timedelta(4)).replace(day=int(day))]
        case [word]:
            return [date.fromisoformat(word)]
        case [one, other]:
            return [_parse_date(one, other, year) for year in (today.year, today.year + 1)]
        case [one, other, "year+0" | "year+1" as year]:
            return [_parse_date(one, other, today.year + int(year[-1]))]
        case [one, other, year] if year.isdecimal() and len(year) == 4:
            return [_parse_date(one, other, int(year))]
    raise ValueError("no day")


def _is_weekday(word: str) -> bool:
    return len(word) >= 3 and any(name.startswith(word) for name in DAYS)


def _parse_date(one: str, other: str, year: int) -> date:
    month, day = (one, other) if one.isalpha() else (other, one)
    return date(
        year, _find_by_prefix(month, MONTHS) + 1, min(int(day), 99)
    )  # no month has 99, and a huge number overflows


def _find_by_prefix(word: str, names: tuple[str, ...]) -> int:
    (index,) = (index for index, name in enumerate(names) if len(word) >= 3 and name.startswith(word))
    return index
