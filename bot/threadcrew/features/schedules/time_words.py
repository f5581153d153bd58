"""The words for times, in a table for each language. Each table rewrites them as the English that `time_parser` reads.

A rewrite raises `ValueError` for what could mean two things.
"""

import re
from collections.abc import Callable

Rewrites = tuple[tuple[str, str | Callable[[re.Match[str]], str]], ...]

DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)

_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_ENGLISH_WORDS = {
    **{word: str(number) for number, word in enumerate(_NUMBERS, 1)},
    "fifteen": "15",
    "twenty": "20",
    "thirty": "30",
    "first": "1st",
    "third": "3rd",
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
    "o'clock": "",
    "oclock": "",
    "around": "at",
    "-": ",",
    "early": "",
    "late": "",
}


def _rewrite_minutes_past(found: re.Match[str]) -> str:
    minutes, hour = int({"quarter": 15, "half": 30}.get(found[1], found[1])), int(found[3])
    if found[2] == "past":
        return f"{hour}:{minutes:02}"
    if hour in (1, 12):
        raise ValueError("am or pm could be that of either hour")
    return f"{hour - 1}:{60 - minutes:02}"


def _rewrite_day_first(found: re.Match[str]) -> str:
    return f"{found[3]}-{int(found[2]):02}-{found[1]}"


_ENGLISH: Rewrites = (
    (r"\bday after tomorrow\b", "in 2 days"),
    (r"^after\b", "in"),
    (r"^(?:in )?(.+) later$", r"in \1"),
    (r"\b(?:1|an?) (hour|day) and a half\b", r"1.5 \1"),
    (r"\bthis (?=morning|afternoon|evening|night)", "today "),
    (r"\b12 (noon|midnight)\b", r"\1"),
    (r"\b(?:a )?(quarter|half|\d\d?(?= min| past))(?: min\w*)? (past|to) (\d\d?)(?![\d:.])", _rewrite_minutes_past),
    (r"(?<=\d)([ap])$|(?<=\d )([ap]) m\b", r"\1\2m"),
    (r"(?<![\w:./-])(\d\d?)([0-5]\d)(?=[ap]m\b)", r"\1:\2"),
    (r"\b(\d{4})[/.-](\d\d?)[/.-](\d\d?)\b", lambda found: f"{found[1]}-{int(found[2]):02}-{int(found[3]):02}"),
    (r"(?<![\d/.-])(1[3-9]|[23]\d)[/.](\d\d?)[/.](\d{4})\b", _rewrite_day_first),  # no month is past 12
    (r"(?<=[a-z]{3})\.|(?<=\d)\.(?= [a-z]{3})", " "),
    (r"^(\d\d?), (?=today)", r"at \1 "),
    (r"\bat (1[3-9]|2[0-3])(?=$| (?!jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))", r"\1:00"),
    (r"(?<=[a-z]) ?[-–] ?(?=[a-z])", " to "),
)

_TO_SIMPLIFIED = str.maketrans("點時後週禮個號鐘兩這間過〇", "点时后周礼个号钟两这间过零")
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
    part, hour, minute = found[1], int(found[2]), int(found[4] or 0)
    if not part:
        if found[3] != ":" and 1 <= hour <= 6 and not found[2].startswith("0"):
            raise ValueError("more likely the afternoon")
        return f" {found[2]}:{minute:02} "
    (hour,) = {hour, hour + 12 if hour <= 12 else hour} & set(_PARTS_OF_DAY[part])
    return " midnight " if (hour, minute) == (24, 0) else f" {hour:02}:{minute:02} "


_CHINESE: Rewrites = (
    (r"(?<![\da-z]) | (?![\da-z])|^[在于於]|的|大[约約概]|左右", ""),
    (r"([今明每])晚", r"\1天晚上"),
    (r"([今明每])(?:早[上晨]?|晨)", r"\1天早上"),
    (r"[每逢]*个?(?:工作日|平日)", " every weekday "),
    (r"每[个逢]?周末", " every weekend "),
    (rf"下个?(?={_WEEK}{_WEEKDAY})", " week+1 "),
    (rf"[这本]个?(?={_WEEK}{_WEEKDAY})", " week+0 "),
    (rf"{_WEEK}({_WEEKDAY})[到至~-]{_WEEK}?({_WEEKDAY})", lambda day: f" {_WEEKDAYS[day[1]]} to {_WEEKDAYS[day[2]]} "),
    (rf"{_WEEK}({_WEEKDAY}(?:[、,和]?{_WEEKDAY}(?![十点时]))*)", _rewrite_weekdays),
    (r"[零一二两三四五六七八九十]+", _rewrite_numeral),
    (r"(?<=点)半", "30"),
    (r"([13])刻钟?", lambda found: f"{int(found[1]) * 15}分"),
    (rf"({_PART_OF_DAY})?(\d\d?)([点时:])(?:(\d\d|\d(?=分))分?|[钟整])?", _rewrite_clock),
    (r"中午|正午", " noon "),
    (r"(\d{4})年(\d\d?)月(\d\d?)[日号]?", r" \1-\2-\3 "),
    (r"(?<!\d)(1[0-2]|0?[1-9])月(\d\d?)[日号]?", lambda found: f" {MONTHS[int(found[1]) - 1]} {found[2]} "),
    (r"(\d\d?)[日号]", r" \1th "),
    (r"最后1天", " last day "),
    (r"大后天", " in 3 days "),
    (r"后天", " in 2 days "),
    (r"明[天日]", " tomorrow "),
    (r"今[天日]", " today "),
    (r"(\d+)个半", r"\1.5"),
    (r"半个?(?=小时|钟头)", "0.5"),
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
_CHINESE_LETTER = re.compile(r"[\u4e00-\u9fff]")

_TIME_WORD = re.compile(
    rf"[\d@*]|(?:{'|'.join(f'{name[:3]}(?:{name[3:]})?s?' for name in (*DAYS, *MONTHS))}|[ap]\.?m|utc|gmt|cst|ist"
    r"|today|tonight|tomorrow|tmrw?|yesterday|next|last|every\w*|each|daily|nightly|weekly|monthly|yearly|until"
    r"|(?:week|work)(?:day|end)s?|morning|afternoon|evening|night|noon|midnight|half)\b"
    rf"|{_PART_OF_DAY}|[今明后每][天日早晚]|[每下这本]个?(?:{_WEEK}|月)|{_WEEK}{_WEEKDAY}|半"
)
JOINING_WORDS = frozenset({"at", "on", "the", "of", "and", "this", "in", "&", "@", "-", "around", "early", "late"})


def replace_synonyms(text: str) -> str:
    """Replace single English words in a lower-case text, and tidy its spaces."""
    return " ".join(filter(None, (_ENGLISH_WORDS.get(word, word) for word in text.split())))


def rewrite_phrases(text: str) -> str:
    """Rewrite a lower-case time in any language in the few English forms that the parser reads."""
    tables = (_CHINESE, _ENGLISH) if _CHINESE_LETTER.search(text) else (_ENGLISH,)
    text = text.translate(_TO_SIMPLIFIED)
    for table in tables:
        for pattern, replacement in table:
            text = re.sub(pattern, replacement, text)
        text = " ".join(text.split())
    return text


def starts_like_a_time(words: list[str]) -> bool:
    """Whether these lower-case words may be more of the time that stands before them."""
    first = next((word for word in words if word not in JOINING_WORDS), "")
    return bool(_TIME_WORD.match(first.translate(_TO_SIMPLIFIED)))
