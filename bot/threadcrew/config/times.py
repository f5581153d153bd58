"""Cron expressions and time zones, as operators and members write them."""

from contextlib import suppress
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LONGEST = 400
_DAY_MINUTES = 24 * 60


def cron_expression(written: str) -> str:
    """As five fields. Raises `ValueError`."""
    fields = _SHORTHANDS.get(written.strip().lower(), written).split()
    if len(fields) != 5 or len(written) > _LONGEST:
        raise ValueError('expected five fields (minute, hour, day, month, weekday) such as "0 9 * * 1-5", or @daily')
    try:
        next(CronSim(cron := " ".join(fields), datetime(2000, 1, 1)))
    except CronSimError as error:
        raise ValueError(f"the cron expression has a {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("no day fits the cron expression") from None
    return cron


def zone_name(written: str) -> str:
    """Its IANA name, from that in any letter case or from its city. Raises `ValueError`."""
    name = "_".join(written.split())
    if name[:1].isupper() and len(name) < _LONGEST:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name).key
    if found := _zones().get(name.casefold()):
        return found
    raise ValueError("expected a time zone such as Europe/Berlin, America/New_York or UTC")


def next_time(cron: str, zone: str, after: float) -> float:
    """A time of day comes once when clocks go back, and at the end of the gap when they go forward."""
    minute, hour, *days = cron.split()
    start = datetime.fromtimestamp(after, ZoneInfo(zone))
    if len(CronSim(cron, start).hours) == 24:
        hour = "*"
    else:  # cronsim takes any field that starts with a star for an interval, which runs on through either change
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    moments = (moment.timestamp() for moment in CronSim(" ".join([minute, hour, *days]), start))
    return next(moment for moment in moments if moment > after)


def shortest_gap_minutes(cron: str) -> int:
    fields = CronSim(cron, datetime(2000, 1, 1))
    times = sorted(hour * 60 + minute for hour in fields.hours for minute in fields.minutes)
    return min(later - earlier for earlier, later in zip(times, [*times[1:], times[0] + _DAY_MINUTES], strict=True))


@cache
def _zones() -> dict[str, str]:
    names = sorted(available_timezones(), key=len, reverse=True)
    cities = {name.rpartition("/")[2].casefold(): name for name in names if not name.startswith("Etc/")}
    return cities | {name.casefold(): name for name in names}
