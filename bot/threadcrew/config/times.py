"""Cron expressions and time zones, as operators and members write them."""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo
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
_OFFSET = re.compile(r"(?:utc|gmt)?_?([+-])_?(0?\d|1[0-4])(?::?(00|30|45))?", re.I | re.A)
# People write EST in summer too, and mean the place. CST and IST each stand for several, so they are left out.
_PLACES = {
    "America/New_York": "et est edt eastern",
    "America/Chicago": "ct cdt central",
    "America/Denver": "mt mst mdt mountain",
    "America/Los_Angeles": "pt pst pdt pacific",
    "Europe/London": "bst uk",
    "Europe/Brussels": "cet cest",
    "Asia/Kolkata": "india",
    "Asia/Tokyo": "jst",
}
ABBREVIATIONS = {short: name for name, shorts in _PLACES.items() for short in shorts.split()}


def cron_expression(written: str) -> str:
    """As five fields. Raises `ValueError`."""
    fields = _SHORTHANDS.get(written.strip().lower(), written).split()
    if len(fields) != 5 or len(written) > _LONGEST:
        raise ValueError('expected five fields (minute, hour, day, month, weekday) such as "0 9 * * 1-5", or @daily')
    try:
        next(parsed(cron := " ".join(fields)))
    except CronSimError as error:
        raise ValueError(f"the cron expression has a {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("no day fits the cron expression") from None
    return cron


def parsed(cron: str) -> CronSim:
    return CronSim(cron, datetime(2000, 1, 1))


def zone_name(written: str) -> str:
    """An offset such as UTC+5:30, or the IANA name for a name, a city or an abbreviation. Raises `ValueError`."""
    name = "_".join(written.split())
    if offset := _OFFSET.fullmatch(name):
        return f"UTC{offset[1]}{int(offset[2])}:{offset[3] or '00'}".removesuffix(":00")
    name = ABBREVIATIONS.get(name.casefold(), name)
    if name[:1].isupper() and len(name) < _LONGEST:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name).key
    if found := _zones().get(name.casefold()):
        return found
    raise ValueError("expected a time zone such as Europe/Berlin, America/New_York or UTC+2")


def zone_of(name: str) -> tzinfo:
    """For what `zone_name` gave."""
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    return ZoneInfo(name)


def next_time(cron: str, zone: str, after: float) -> float:
    """A time of day comes once when clocks go back, and at the end of the gap when they go forward."""
    minute, hour, *days = cron.split()
    start = datetime.fromtimestamp(after, zone_of(zone))
    if len(CronSim(cron, start).hours) == 24:
        hour = "*"
    else:  # cronsim takes any field that starts with a star for an interval, which runs on through either change
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    moments = (moment.timestamp() for moment in CronSim(" ".join([minute, hour, *days]), start))
    return next(moment for moment in moments if moment > after)


@cache
def _zones() -> dict[str, str]:
    names = sorted(available_timezones(), key=len, reverse=True)
    cities = {name.rpartition("/")[2].casefold(): name for name in names if not name.startswith("Etc/")}
    return cities | {name.casefold(): name for name in names}
