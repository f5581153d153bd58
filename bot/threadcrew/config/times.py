"""Parses cron expressions and time zones as operators and members write them, and finds a schedule's next time."""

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
_MAX_CHARACTERS = 400
_OFFSET = re.compile(r"(?:utc|gmt)?_?([+-])_?(0?\d|1[0-4])(?::?(00|30|45))?", re.I | re.A)
# People write EST in summer too, and mean the place. CST and IST each stand for several, so they are left out.
_ZONE_ABBREVIATIONS = {
    "America/New_York": "et est edt eastern 纽约 紐約 美东 美東",
    "America/Chicago": "ct cdt central",
    "America/Denver": "mt mst mdt mountain",
    "America/Los_Angeles": "pt pst pdt pacific 洛杉矶 洛杉磯 美西",
    "Europe/London": "bst uk 伦敦 倫敦",
    "Europe/Brussels": "cet cest",
    "Asia/Kolkata": "india",
    "Asia/Tokyo": "jst 东京 東京 日本",
    "Asia/Seoul": "kst korea 首尔 首爾",
    "Asia/Shanghai": "beijing china 北京 上海 中国 中國",
    "Asia/Taipei": "taipei taiwan 台北 臺北 台湾 台灣 臺灣",
    "Asia/Hong_Kong": "hkt 香港",
    "Asia/Singapore": "sgt 新加坡",
    "Australia/Sydney": "aest aedt",
}
ABBREVIATIONS = {short: name for name, shorts in _ZONE_ABBREVIATIONS.items() for short in shorts.split()}


def normalize_cron(raw: str) -> str:
    """Check a cron expression and return it as five fields. Raises `ValueError`."""
    fields = _SHORTHANDS.get(raw.strip().lower(), raw).split()
    if len(fields) != 5 or len(raw) > _MAX_CHARACTERS:
        raise ValueError('expected five fields (minute, hour, day, month, weekday) such as "0 9 * * 1-5", or @daily')
    try:
        next(parse_cron(cron := " ".join(fields)))
    except CronSimError as error:
        raise ValueError(f"the cron expression has a {str(error).lower()}") from None
    except StopIteration:
        raise ValueError("no day fits the cron expression") from None
    return cron


def parse_cron(cron: str) -> CronSim:
    """Parse a cron expression, for a look at its fields."""
    return CronSim(cron, datetime(2000, 1, 1))


def normalize_zone(raw: str) -> str:
    """Return the IANA name for a zone's name, a city or an abbreviation, or an offset such as UTC+5:30.

    Raises `ValueError`.
    """
    name = "_".join(raw.split()).removesuffix("时间").removesuffix("時間")
    if offset := _OFFSET.fullmatch(name):
        return f"UTC{offset[1]}{int(offset[2])}:{offset[3] or '00'}".removesuffix(":00")
    name = ABBREVIATIONS.get(name.casefold(), name)
    if name[:1].isupper() and len(name) < _MAX_CHARACTERS:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return ZoneInfo(name).key
    if found := _zones_by_name().get(name.casefold()):
        return found
    raise ValueError("expected a time zone such as Europe/Berlin, America/New_York or UTC+2")


def get_zone(name: str) -> tzinfo:
    """Return the time zone for a name that `normalize_zone` gave."""
    if offset := _OFFSET.fullmatch(name):
        return timezone(int(f"{offset[1]}1") * timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0)))
    return ZoneInfo(name)


def next_cron_time(cron: str, zone: str, after: float) -> float:
    """Return the first timestamp after `after` that fits the cron expression.

    A time of day comes once when clocks go back, and at the end of the gap when they go forward.
    """
    minute, hour, *days = cron.split()
    start = datetime.fromtimestamp(after, get_zone(zone))
    if len(CronSim(cron, start).hours) == 24:
        hour = "*"
    else:  # cronsim takes any field that starts with a star for an interval, which runs on through either change
        minute, hour = minute.replace("*", "0-59"), hour.replace("*", "0-23")
    moments = (moment.timestamp() for moment in CronSim(" ".join([minute, hour, *days]), start))
    return next(moment for moment in moments if moment > after)


@cache
def _zones_by_name() -> dict[str, str]:
    names = sorted(available_timezones(), key=len, reverse=True)
    cities = {name.rpartition("/")[2].casefold(): name for name in names if not name.startswith("Etc/")}
    return cities | {name.casefold(): name for name in names}
