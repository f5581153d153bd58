"""The words for times, in a table for each language. Each table rewrites them as the English that `time_parser` reads.

A rewrite raises `ValueError` for what could mean two things.
"""

import re
from collections.abc import Callable

from threadcrew.config.times import ABBREVIATIONS

Rewrites = tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...]

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

_NUMBERS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_ORDINALS = (
    *("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth", "eleventh"),
    *("twelfth", *(f"{word}th" for word in _NUMBERS[12:])),
)
_TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "ninety": 90}
_VALUES = {word: value for words in (_NUMBERS, _ORDINALS) for value, word in enumerate(words, 1)}
_VALUES |= _TENS | {"twentieth": 20, "thirtieth": 30}
_ONES = "|".join((*_NUMBERS[:9], *_ORDINALS[:9]))
_NUMBER = rf"\b(?:(?:{'|'.join(_TENS)})[ -](?:{_ONES})|(?!second)(?:{'|'.join(_VALUES)}))\b"
_MINUTES = rf"oh?[ -](?:{'|'.join(_NUMBERS[:9])})|(?:{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_NUMBERS[:9])}))?"
_SPOKEN_CLOCK = rf"\b({'|'.join(_NUMBERS[:12])})[ -]({_MINUTES}|{'|'.join(_NUMBERS[9:])})\b(?![ -](?:{_ONES})\b)"
_HALF_OF_DAY = r"(?<![a-z])[ap][ .]*m\b|morning|afternoon|evening|night"
_ENGLISH_WORDS = {
    "other": "2",
    "daily": "every day",
    "everyday": "every day",
    "nightly": "every night",
    "hourly": "@hourly",
    "weekly": "every",
    "monthly": "every month",
    "yearly": "every year",
    "each": "every",
    "tonight": "today night",
    "tmr": "tomorrow",
    "tmrw": "tomorrow",
    "midday": "noon",
    "noonish": "noon",
    "o'clock": "",
    "o’clock": "",
    "oclock": "",
    "around": "at",
    "circa": "at",
    "timezone": "time",
    "-": ",",
    "early": "",
    "late": "",
}


def _add_up(words: str) -> int:
    return sum(_VALUES.get(word, 0) for word in re.split("[ -]", words))


def _rewrite_number(found: re.Match[str]) -> str:
    return f"{_add_up(found[0])}{'th' * found[0].endswith((*_ORDINALS, 'tieth'))}"


def _read_spoken_hour(hour: int, text: str) -> int:
    """Return the hour of a time that is put in words, which nobody does on a 24-hour clock."""
    if hour <= 6 and not re.search(_HALF_OF_DAY, text):
        raise ValueError("more likely the afternoon")
    return hour


def _rewrite_spoken_clock(found: re.Match[str]) -> str:
    return f"{_read_spoken_hour(_add_up(found[1]), found.string)}:{_add_up(found[2]):02}"


def _rewrite_minutes_past(found: re.Match[str]) -> str:
    minutes = int({"quarter": 15, "half": 30}.get(found[1], found[1]))
    hour = _read_spoken_hour(int(found[3]), found.string)
    if found[2] == "past":
        return f"{hour}:{minutes:02}"
    if hour in (1, 12):
        raise ValueError("am or pm could be that of either hour")
    return f"{hour - 1}:{60 - minutes:02}"


def _rewrite_day_first(found: re.Match[str]) -> str:
    return f"{found[3]}-{int(found[2]):02}-{found[1]}"


_ENGLISH: Rewrites = (
    (_SPOKEN_CLOCK, _rewrite_spoken_clock),
    (_NUMBER, _rewrite_number),
    (r"(?<=\d)[ .]?([ap]) ?\.? ?m\b(?: ?\.)?|(?<=\d)([ap])$", r"\1\2m"),
    (r"(?<=[\dm])[ -]?ish\b", ""),
    (r"\bmid[ -]night\b", "midnight"),
    (r"\bmid[ -]day\b", "noon"),
    (r"\bday after tomorrow\b", "in 2 days"),
    (r"^after\b", "in"),
    (r"^(?:in )?(.+) later$", r"in \1"),
    (r"\b(?:1|an?) (hour|day) and a half\b", r"1.5 \1"),
    (r"\bthis (?=morning|afternoon|evening|night)", "today "),
    (r"\b12 (noon|midnight)\b", r"\1"),
    (r"\b(?:a )?(quarter|half|\d\d?(?= min| past))(?: min\w*)? (past|to) (\d\d?)(?![\d:.])", _rewrite_minutes_past),
    (r"(?<=\bat )(\d\d?)\.([0-5]\d)(?![\d.])", r"\1:\2"),
    (r"(?<![\w:./-])(\d\d?)([0-5]\d)(?=[ap]m\b)", r"\1:\2"),
    (r"\b(\d{4})[/.-](\d\d?)[/.-](\d\d?)\b", lambda found: f"{found[1]}-{int(found[2]):02}-{int(found[3]):02}"),
    (r"(?<![\d/.-])(1[3-9]|[23]\d)[/.](\d\d?)[/.](\d{4})\b", _rewrite_day_first),  # no month is past 12
    (r"(?<=[a-z]{3})\.|(?<=\d)\.(?= [a-z]{3})", " "),
    (r"^(\d\d?), (?=today)", r"at \1 "),
    (r"\bat (1[3-9]|2[0-3])(?=$| (?!jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))", r"\1:00"),
    (r"(?<=[a-z]) ?[-–] ?(?=[a-z])", " to "),
)

_TO_SIMPLIFIED = str.maketrans("點時後週禮個號鐘兩這間過頭〇", "点时后周礼个号钟两这间过头零")
_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_WEEKDAYS = dict(zip("一二三四五六日天", (*DAYS, "sunday"), strict=True))
_WEEK, _WEEKDAY = "(?:周|星期|礼拜)", "[一二三四五六日天]"
_UNITS = {"秒": "seconds", "分": "minutes", "小时": "hours", "钟头": "hours", "天": "days", "周": "weeks"}
_UNITS |= {"星期": "weeks", "礼拜": "weeks", "月": "months", "年": "years"}
# The hours that each part of the day has.
_PARTS_OF_DAY = {
    "凌晨": range(7),
    **dict.fromkeys(("早上", "早晨", "清晨", "上午", "早"), range(1, 12)),
    "中午": range(11, 15),
    "下午": range(12, 24),
    **dict.fromkeys(("傍晚", "晚上", "夜里", "夜裡", "晚"), range(17, 25)),
}
_PART_OF_DAY = "|".join(_PARTS_OF_DAY)
_CLOCK = rf"({_PART_OF_DAY})?(\d\d?)([点时:])(?:(\d\d|\d(?=分))(?:[分:](\d\d?(?=秒)|(?<=:)\d\d)秒?|分)?|[钟整])?"


def _rewrite_numeral(found: re.Match[str]) -> str:
    tens, ten, ones = found[0].partition("十")
    if not ten:
        return "".join(str(_DIGITS[digit]) for digit in tens)
    if len(tens) > 1 or len(ones) > 1 or ones == "十":
        raise ValueError(found[0])
    return str(_DIGITS.get(tens, 1) * 10 + _DIGITS.get(ones, 0))


def _rewrite_weekdays(found: re.Match[str]) -> str:
    return " " + " ".join(_WEEKDAYS[day] for day in found[1] if day in _WEEKDAYS) + " "


def _rewrite_clock(found: re.Match[str]) -> str:
    part, hour, rest = found[1], int(found[2]), f":{int(found[4] or 0):02}" + (f":{found[5]:0>2}" if found[5] else "")
    if not part:
        is_early = found[3] != ":" and 1 <= hour <= 6
        follows_pm = hour <= 12 and re.search("下午|晚|夜", found.string[: found.start()])
        if (is_early or follows_pm) and not found[2].startswith("0"):
            raise ValueError("more likely the afternoon")
        return f" {found[2]}{rest} "
    (hour,) = {hour, hour + 12 if hour <= 12 else hour} & set(_PARTS_OF_DAY[part])
    return " midnight " if (hour, rest) == (24, ":00") else f" {hour:02}{rest} "


_CHINESE: Rewrites = (
    (r"(?<![\da-z]) | (?![\da-z])|^[在于於]|的(?:时候)?|大[约約概]|左右", ""),
    (r"([今明每])晚", r"\1天晚上"),
    (r"([今明每])(?:早[上晨]?|晨)", r"\1天早上"),
    (r"[每逢]*个?(?:工作日|平日)", " every weekday "),
    (r"每[个逢]?周末", " every weekend "),
    (rf"(下下?)个?(?={_WEEK}{_WEEKDAY})", lambda found: f" week+{len(found[1])} "),
    (r"下个?月", " next month "),
    (rf"[这本]个?(?={_WEEK}{_WEEKDAY})", " week+0 "),
    (rf"{_WEEK}({_WEEKDAY})[到至~-]{_WEEK}?({_WEEKDAY})", lambda day: f" {_WEEKDAYS[day[1]]} to {_WEEKDAYS[day[2]]} "),
    (rf"{_WEEK}({_WEEKDAY}(?:[、,和]?{_WEEKDAY}(?![十点时]))*)", _rewrite_weekdays),
    (r"[零一二两三四五六七八九十]+", _rewrite_numeral),
    (r"(?<=点)半钟?", "30"),
    (r"(?<=小时)半", "30分"),
    (r"([13])刻钟?", lambda found: f"{int(found[1]) * 15}分"),
    (_CLOCK, _rewrite_clock),
    (r"中午|正午", " noon "),
    (r"(\d{4})年(\d\d?)月(\d\d?)[日号]?", r" \1-\2-\3 "),
    (r"今年(\d\d?月\d\d?[日号]?)", r"\1 year+0 "),
    (r"明年(\d\d?月\d\d?[日号]?)", r"\1 year+1 "),
    (r"(?<!\d)(1[0-2]|0?[1-9])月(\d\d?)[日号]?", lambda found: f" {MONTHS[int(found[1]) - 1]} {found[2]} "),
    (r"(\d\d?)[日号]", r" \1th "),
    (r"最后1天", " last day "),
    (r"大后天", " in 3 days "),
    (r"后天", " in 2 days "),
    (r"明[天日]", " tomorrow "),
    (r"今[天日]", " today "),
    (r"(\d+)个半", r"\1.5"),
    (r"半个?(?=小时|钟头)", "0.5"),
    (r"(?<!\d)半年", "6个月"),
    (r"^每隔(?=[\d.]+个?(?:小时|钟头|分))", "每"),  # 每隔一天 is daily to some, and every other day to others
    (rf"([\d.]+)个?({'|'.join(_UNITS)})钟?", lambda found: f" {found[1]} {_UNITS[found[2]]} "),
    (r"^过?([^过]+?)[之以]?后|^过(.+)", r"in \1\2 "),
    (r"每[天日]", " every day "),
    (r"每个?月", " every month "),
    (r"每年", " every year "),
    (r"每个?小时", " every hour "),
    (r"每[个逢]?", " every "),
    (r"[、和()]", " "),
)
_HAN = r"[\u4e00-\u9fff]"

# The patterns from here on tell a time from the task that is typed after it.
_REQUEST = r"(?i:(?:please )?remind me |[请請]?(?:[帮幫]我)?(?:提醒|叫|通知)我[们們]?(?:一下)?|[请請])"
_NUMERAL = r"[\d零一二两三四五六七八九十]"
_JOINING_WORD = (
    r"\b(?:at|on|the|of|and|or|this|in|around|early|late|to|till|for|from|starting|except|but)\b"
    r"|[\s,&@~、(和跟或及到至差过在从從-]|除了?|直到|[开開]始"
)
_TIME_WORD = (
    rf"[\d*]|(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?s?' for name in (*DAYS, *MONTHS))}|[ap]\.?m|utc|gmt|cst|ist"
    r"|today|tonight|tomorrow|tmrw?|yesterday|next|last|every\w*|each|daily|nightly|weekly|monthly|yearly|until"
    rf"|(?:week|work)(?:day|end)s?|morning|afternoon|evening|night|noon|midnight|half|{'|'.join(_TENS)})\b"
    rf"|大?[今明后昨][天日早晚年]|每|[下这本]+个?(?:{_WEEK}|月)|{_WEEK}(?:{_WEEKDAY}|末)|工作日|平日|半|[之以][前后内內]"
    rf"|(?:{_PART_OF_DAY}) ?{_NUMERAL}"
)
_UNKNOWN_ZONE = rf"(?!for |to )[a-z]+ time\b|(?!提醒){_HAN}{{2,4}}时间"
_PLACE = "|".join(name.translate(_TO_SIMPLIFIED) for name in ABBREVIATIONS if not name.isascii())
# Where no space marks the end of the time, these may be more of it too.
_JOINED_TIME_WORD = rf"(?!一[起定下]){_NUMERAL}|前(?!往)|后(?![台臺端])|{_PLACE}"
# Words of a task that start with a character which could end a time.
_TASK_WORD = (
    r"整[理合修顿頓个]|分[享析配类類发發组組钟]|半(?:[导導个]|小时)|钟点|的士"
    rf"|{_NUMERAL}(?:[个位人名楼樓层層元块塊张張次份件秒]|分钟|小时)"
)
# Without 后 or 每, a length of time is as likely the start of the task.
_BARE_LENGTH = rf"(?:{_NUMERAL}|[半个钟\s]|{'|'.join(_UNITS)})+"


def replace_synonyms(text: str) -> str:
    """Replace single English words in a lower-case text, and tidy its spaces."""
    return " ".join(filter(None, (_ENGLISH_WORDS.get(word, word) for word in text.split())))


def rewrite_phrases(text: str) -> str:
    """Rewrite a lower-case time in any language in the few English forms that the parser reads."""
    tables = (_CHINESE, _ENGLISH) if re.search(_HAN, text) else (_ENGLISH,)
    text = text.translate(_TO_SIMPLIFIED)
    for table in tables:
        for pattern, replacement in table:
            text = re.sub(pattern, replacement, text)
        text = " ".join(text.split())
    return text


def split_request(text: str) -> tuple[str, str]:
    """Split off an opening such as "remind me", which stands before the time and belongs to the task."""
    end = found.end() if (found := re.match(_REQUEST, text)) else 0
    return text[:end], text[end:]


def may_end_time(time: str, rest: str) -> bool:
    """Whether a time can end between these two parts of a lower-case text."""
    time, rest = time.translate(_TO_SIMPLIFIED), rest.translate(_TO_SIMPLIFIED)
    if re.search(rf"(?:{_JOINING_WORD})$", time):
        return False
    if not rest or rest[0].isspace() or re.match(rf",(?:\s|{_HAN})", rest):
        return True
    if not re.search(_HAN, time[-1] + rest[0]) or re.fullmatch(_BARE_LENGTH, time):
        return False
    # A day stands before its clock, so after one it is likelier a room's number, and a place is no zone without 时间.
    return not (re.search(rf"(?:[号日]|{_PLACE})$", time) or re.match(_TASK_WORD, time[-1] + rest))


def may_continue_time(time: str, rest: str) -> bool:
    """Whether the rest of a lower-case text may be more of the time that stands before it."""
    time, rest, patterns = time.translate(_TO_SIMPLIFIED), rest.translate(_TO_SIMPLIFIED), [_TIME_WORD]
    if not re.search(_PART_OF_DAY, time):
        patterns.append(_PART_OF_DAY)
    if re.search(r"[:点]|\d ?[ap]\.?m", time):
        patterns.append(_UNKNOWN_ZONE)
    if not re.match(r"[\s,]", rest):
        patterns.append(_JOINED_TIME_WORD)
    return bool(re.match(rf"(?:{_JOINING_WORD})*(?:{'|'.join(patterns)})", rest))
