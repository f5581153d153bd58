"""Rules for how a job repeats: a cron expression, or `@every SECONDS`, which counts from the job's own times."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count

from threadcrew.config.times import get_zone, next_cron_time, parse_cron
from threadcrew.core.i18n import ENGLISH, _, get_locale, join, ngettext

DAY = 86400
_MOST_TIMES = 12  # of one day, in a description
_EVERY = "@every "
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}


@dataclass(frozen=True, slots=True)
class ScheduleTime:
    """When a schedule is first due, and how it repeats."""

    first: float
    zone: str
    cron: str = ""  # a rule, if it repeats


def make_interval_rule(seconds: int) -> str:
    return f"{_EVERY}{seconds}"


def find_next_time(rule: str, zone: str, due: float, after: float) -> float:
    """Return the first time past `after` of a job that is due at `due`. Whole days keep their time of day all year."""
    if not (seconds := _parse_interval_rule(rule)):
        return next_cron_time(rule, zone, after)
    passed = int((after - int(due)) // seconds)
    if seconds % DAY:
        return int(due) + (passed + 1) * seconds
    start = datetime.fromtimestamp(int(due), get_zone(zone))
    moments = ((start + timedelta(seconds=steps * seconds)).timestamp() for steps in count(passed))
    return next(moment for moment in moments if moment > after)


def shortest_gap_minutes(rule: str) -> float:
    """Return the fewest minutes that can lie between two runs under this rule."""
    if seconds := _parse_interval_rule(rule):
        return seconds / 60
    fields = parse_cron(rule)
    times = sorted(hour * 60 + minute for hour in fields.hours for minute in fields.minutes)
    return min(later - earlier for earlier, later in zip(times, [*times[1:], times[0] + DAY // 60], strict=True))


def describe_rule(rule: str) -> str:
    """Describe the rule in words, such as "every 45 minutes"."""
    if seconds := _parse_interval_rule(rule):
        unit, length = next(entry for entry in _UNITS.items() if seconds % entry[1] == 0)
        number = seconds // length
        return {
            "week": ngettext("every week", "every {count} weeks", number),
            "day": ngettext("every day", "every {count} days", number),
            "hour": ngettext("every hour", "every {count} hours", number),
            "minute": ngettext("every minute", "every {count} minutes", number),
            "second": ngettext("every second", "every {count} seconds", number),
        }[unit]
    if get_locale() != ENGLISH:  # cronsim explains only in English
        return _describe_cron(rule)
    words = parse_cron(rule).explain()
    return words[0].lower() + words[1:]


def _describe_cron(rule: str) -> str:
    """Describe an hourly rule, or a daily to yearly one for a few times of day. Any other is shown as it is."""
    fields = parse_cron(rule)
    if re.fullmatch(r"\S+ \* \* \* \*", rule) and len(fields.minutes) <= _MOST_TIMES:
        return _("at minute {minutes} of every hour", minutes=join(_(", "), map(str, sorted(fields.minutes))))
    times = [f"{hour:02}:{minute:02}" for hour in sorted(fields.hours) for minute in sorted(fields.minutes)]
    if len(times) > _MOST_TIMES:
        return f"`{rule}`"
    time = join(_(", "), times)
    if yearly := re.fullmatch(r"\S+ \S+ (\d+) (\d+) \*", rule):
        return _("at {time} on day {day} of month {month}", time=time, day=int(yearly[1]), month=int(yearly[2]))
    if monthly := re.fullmatch(r"\S+ \S+ (\d+) \* \*", rule):
        return _("at {time} on day {day} of every month", time=time, day=int(monthly[1]))
    if rule.split()[2:4] != ["*", "*"] or re.search("[#L]", rule.upper()):
        return f"`{rule}`"
    names = _("Sunday"), _("Monday"), _("Tuesday"), _("Wednesday"), _("Thursday"), _("Friday"), _("Saturday")
    days = [name for number, name in enumerate(names) if number in fields.weekdays or number + 7 in fields.weekdays]
    if len(days) == len(names):
        return _("at {time} every day", time=time)
    return _("at {time} on {days}", time=time, days=join(_(", "), days))


def _parse_interval_rule(rule: str) -> int:
    """Return the seconds of an `@every` rule, or 0 for a cron expression."""
    return int(rule.removeprefix(_EVERY)) if rule.startswith(_EVERY) else 0
