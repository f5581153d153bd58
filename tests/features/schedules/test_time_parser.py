from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from threadcrew.config.times import next_cron_time, normalize_cron, normalize_zone
from threadcrew.core.errors import Refusal
from threadcrew.core.i18n import use_locale
from threadcrew.features.schedules import recurrence, time_parser

ZONE = "Europe/Berlin"


def moment(text):
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or ZoneInfo(ZONE)).timestamp()


NOW = moment("2027-01-13 14:00")  # a Wednesday


@pytest.mark.parametrize(
    ("text", "first", "cron"),
    [
        ("in 2 hours", "01-13 16:00", ""),
        ("In 1h30m", "01-13 15:30", ""),
        ("in half an hour", "01-13 14:30", ""),
        ("in a day and 5 minutes", "01-14 14:05", ""),
        ("in two hours.", "01-13 16:00", ""),
        ("in 3 days at 9am", "01-16 09:00", ""),
        (f"<t:{NOW + 60:.0f}:F>", "01-13 14:01", ""),
        ("tomorrow 9:00", "01-14 09:00", ""),
        ("at 12 a.m. tomorrow", "01-14 00:00", ""),
        ("9:15pm", "01-13 21:15", ""),
        ("9am", "01-14 09:00", ""),
        ("on Friday at 5pm", "01-15 17:00", ""),
        ("wed noon", "01-20 12:00", ""),
        ("March 3rd, 8:00", "03-03 08:00", ""),
        ("2027-07-01 17:30", "07-01 17:30", ""),
        ("2027-07-01 5pm", "07-01 17:00", ""),
        ("2027-07-01T17:30Z", "07-01 19:30", ""),
        ("every weekday at 9am", "01-14 09:00", "0 9 * * 1-5"),
        ("daily at 18:30", "01-13 18:30", "30 18 * * *"),
        ("every mon and sun 7:00", "01-17 07:00", "0 7 * * 1,0"),
        ("every week on Monday at 9am", "01-18 09:00", "0 9 * * 1"),
        ("every Friday to Monday 7:00", "01-15 07:00", "0 7 * * 5,6,0,1"),
        ("every mon-wed at 7:00", "01-18 07:00", "0 7 * * 1,2,3"),
        ("`0 9 * * *`", "01-14 09:00", "0 9 * * *"),
        ("tuesdays at 7:00", "01-19 07:00", "0 7 * * 2"),
        ("every month on the 1st at 8:00", "02-01 08:00", "0 8 1 * *"),
        ("every half hour", "01-13 14:30", "@every 1800"),
        ("every 45 minutes", "01-13 14:45", "@every 2700"),
        ("every hour", "01-13 15:00", "@every 3600"),
        ("every 7 hours", "01-13 21:00", "@every 25200"),
        ("every other day at 9am", "01-14 09:00", "@every 172800"),
        ("every other friday at 5pm", "01-15 17:00", "@every 1209600"),
        ("every 2 weeks on monday at 9am", "01-18 09:00", "@every 1209600"),
        ("every morning at 8", "01-14 08:00", "0 8 * * *"),
        ("nightly at 2am", "01-14 02:00", "0 2 * * *"),
        ("every day at 9am and 5pm", "01-13 17:00", "0 9,17 * * *"),
        ("6pm every mon/fri", "01-15 18:00", "0 18 * * 1,5"),
        ("last day of every month at 5pm", "01-31 17:00", "0 17 L * *"),
        ("every first monday of the month at 9am", "02-01 09:00", "0 9 * * 1#1"),
        ("every last friday of the month 17:00", "01-29 17:00", "0 17 * * 5L"),
        ("every year on march 3 at 9am", "03-03 09:00", "0 9 3 3 *"),
        ("in an hour and a half", "01-13 15:30", ""),
        ("in 6 months", "07-13 14:00", ""),
        ("in a week at 9am", "01-20 09:00", ""),
        ("the day after tomorrow at noon", "01-15 12:00", ""),
        ("next monday 9am", "01-18 09:00", ""),
        ("tmrw at 17", "01-14 17:00", ""),
        ("at 15 march 9am", "03-15 09:00", ""),
        ("tonight 9:00", "01-13 21:00", ""),
        ("tonight at midnight", "01-14 00:00", ""),
        ("this afternoon at 3", "01-13 15:00", ""),
        ("8 in the evening on march 3", "03-03 20:00", ""),
        ("tomorrow 9am EST", "01-14 15:00", ""),
        ("17:00 utc+2", "01-13 16:00", ""),
        ("5pm Tokyo time", "01-14 09:00", ""),
        ("every day at 9am Europe/London", "01-14 10:00", "0 9 * * *"),
        ("mon-fri 9am", "01-14 09:00", "0 9 * * 1,2,3,4,5"),
        ("weekends 10am", "01-16 10:00", "0 10 * * 0,6"),
        ("fri, mar 12 5pm", "03-12 17:00", ""),
        ("2027/03/12 17:00", "03-12 17:00", ""),
        ("23.04.2027 14:55", "04-23 14:55", ""),
        ("8pm on the 5th", "02-05 20:00", ""),
        ("next week on tuesday 9 am", "01-19 09:00", ""),
        ("30 min later", "01-13 14:30", ""),
        ("a quarter to seven tomorrow evening", "01-14 18:45", ""),
        ("seven thirty pm", "01-13 19:30", ""),
        ("tomorrow at six oh five a. m.", "01-14 06:05", ""),
        ("march twenty-second at eight forty five", "03-22 08:45", ""),
        ("in forty five minutes", "01-13 14:45", ""),
        ("tomorrow 09:00:30", "01-14 09:00:30", ""),
        ("tomorrow evening 7", "01-14 19:00", ""),
        ("tonight at 1am", "01-14 01:00", ""),
        ("at 17.30", "01-13 17:30", ""),
        ("9am New York time", "01-13 15:00", ""),
        ("下個月5號9點", "02-05 09:00", ""),
        ("下下周一9点", "01-25 09:00", ""),
        ("半年後", "07-13 14:00", ""),
        ("今年3月12日9點", "03-12 09:00", ""),
        ("一個鐘頭後", "01-13 15:00", ""),
        ("03:30", "01-14 03:30", ""),
        ("1:30", "01-14 01:30", ""),
        ("１７：３０", "01-13 17:30", ""),
        ("tomorrow 9am Beijing", "01-14 02:00", ""),
        ("tomorrow 9am KST", "01-14 01:00", ""),
        ("july 1 9am AEST", "07-01 01:00", ""),
        ("明天早上9點", "01-14 09:00", ""),
        ("两小时后", "01-13 16:00", ""),
        ("半小時後", "01-13 14:30", ""),
        ("一个半小时以后", "01-13 15:30", ""),
        ("三天後晚上八點一刻", "01-16 20:15", ""),
        ("下週一下午3點半", "01-18 15:30", ""),
        ("这周五十一点", "01-15 11:00", ""),
        ("今晚12點", "01-14 00:00", ""),
        ("後天中午", "01-15 12:00", ""),
        ("明天中午1点", "01-14 13:00", ""),
        ("3月12日 17：30", "03-12 17:30", ""),
        ("2027年3月12號 下午 5 點", "03-12 17:00", ""),
        ("北京时间明天9点", "01-14 02:00", ""),
        ("明天早上9點 台北", "01-14 02:00", ""),
        ("每个工作日上午九点", "01-14 09:00", "0 9 * * 1-5"),
        ("每月1號10點", "02-01 10:00", "0 10 1 * *"),
        ("每周一、三、五晚上7点", "01-13 19:00", "0 19 * * 1,3,5"),
        ("週一到週五 8:30", "01-14 08:30", "30 8 * * 1,2,3,4,5"),
        ("每隔30分鐘", "01-13 14:30", "@every 1800"),
        ("hourly", "01-13 15:00", "0 * * * *"),
        ("@daily", "01-14 00:00", "0 0 * * *"),
        ("0  9 * * mon", "01-18 09:00", "0 9 * * mon"),
    ],
)
def test_what_people_type_is_read_in_their_zone(text, first, cron):
    found = time_parser.parse_time(text, ZONE, NOW)
    assert (found.first, found.cron) == (moment(f"2027-{first}"), cron)


@pytest.mark.parametrize(
    "text",
    [
        *("", "soon", "at 9", "tomorrow", "next friday 9:00", "3/4 9:00", "friday midnight", "tonight at 1", "in 2"),
        *("every week at 9am", "at nine", "in 99999999999 days at 9am", "<t:1>"),
        *("this weekend 10am", "this mon-fri 9am", "at 3:30", "11:00", "thu, mar 12 5pm", "5 10 pm", "3.4.2027 9am"),
        *("明天", "明天3點", "8點", "晚上1點", "上午12点", "這週一9點", "每隔一天9点", "十十点", "週末10點"),
        *("tomorrow at three thirty", "tomorrow half past three", "tomorrow evening at 12", "every day 9:00:30"),
        *("每天晚上8點和10點", "今年1月1日9點", "明年9點", "下半年", "每半年", "一年半後"),
        *("at 17h", "friday night at 1am", "this morning at 9", "every 2 days in the evening", "5pm on christmas"),
        *("every 2nd friday at 9am", "every day at 9:15 and 17:30", "every 0 days at 9am", f"every {'9' * 350} days"),
        "every day at 9:00 in the morning and 5:00 in the evening",
        *("next week", "every day", "every week", "every 0 minutes", "9:00 IST", "25:00", "13pm", "2027-07-01"),
        *("today 9:00", "in 0 minutes", "feb 30 9:00", "* * * * * *", "0 0 30 2 *", "61 * * * *", "@reboot", "9" * 999),
    ],
)
def test_what_is_unclear_or_past_is_refused_with_examples(text):
    with pytest.raises(Refusal, match="every weekday at 9am"):
        time_parser.parse_time(text, ZONE, NOW)


@pytest.mark.parametrize(
    ("text", "now", "first"),
    [
        ("in 1 week", "2027-03-27 14:00", "2027-04-03 14:00"),
        ("in 3 days and 2 hours", "2027-10-30 14:00", "2027-11-02 16:00"),
        ("三天後", "2027-03-27 14:00", "2027-03-30 14:00"),
        ("every 2 days", "2027-03-27 14:00", "2027-03-29 14:00"),
        ("in 24 hours", "2027-03-27 14:00", "2027-03-28 15:00"),
        ("in half a day", "2027-03-27 22:00", "2027-03-28 11:00"),
    ],
)
def test_days_keep_the_time_of_day_through_a_change_of_the_clocks_and_hours_do_not(text, now, first):
    assert time_parser.parse_time(text, ZONE, moment(now)).first == moment(first)


def test_a_date_can_be_in_next_year():
    for text in ("明年3月1日0點", "明年三月一號凌晨零點"):
        assert time_parser.parse_time(text, ZONE, NOW).first == moment("2028-03-01 00:00")


@pytest.mark.parametrize("seconds", [1e30, float("inf"), float("nan"), -1])
def test_a_length_of_time_has_bounds(seconds):
    with pytest.raises(Refusal):
        time_parser.time_after(seconds, ZONE, NOW)


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27 12:00", ["03-28 03:00+02:00", "03-29 02:30+02:00"]),
        ("0 */2 * * *", "2027-03-28 01:00", ["03-28 03:00+02:00", "03-28 04:00+02:00"]),
        ("30 2 * * *", "2027-10-30 12:00", ["10-31 02:30+02:00", "11-01 02:30+01:00"]),
        ("30 2 * * *", "2027-10-31 02:10+01:00", ["11-01 02:30+01:00"]),
        ("*/30 2 * * *", "2027-10-31 01:00", ["10-31 02:00+02:00", "10-31 02:30+02:00", "11-01 02:00+01:00"]),
        ("0 * * * *", "2027-10-31 01:30", ["10-31 02:00+02:00", "10-31 02:00+01:00", "10-31 03:00+01:00"]),
    ],
)
def test_a_change_of_the_clocks_neither_doubles_nor_skips(cron, after, expected):
    now = moment(after)
    for each in expected:
        assert (now := next_cron_time(cron, ZONE, now)) == moment(f"2027-{each}")


@pytest.mark.parametrize(
    ("text", "after", "expected"),
    [
        ("every 45 minutes", "2027-01-13 14:45", "2027-01-13 15:30"),
        ("every 45 minutes", "2027-01-13 17:10", "2027-01-13 17:45"),
        ("every 2 days at 9am", "2027-03-27 09:00", "2027-03-29 09:00"),
        ("every 2 days at 9am", "2027-03-29 08:59", "2027-03-29 09:00"),
        ("every 2 days at 9am", "2027-10-31 08:30", "2027-10-31 09:00"),
    ],
)
def test_an_interval_keeps_its_beat_through_downtime_and_a_change_of_the_clocks(text, after, expected):
    found = time_parser.parse_time(text, ZONE, NOW)
    assert recurrence.find_next_time(found.cron, ZONE, found.first, moment(after)) == moment(expected)


def test_the_shortest_gap_counts_across_hours_and_midnight():
    gaps = {"*/15 * * * *": 15, "*/25 * * * *": 10, "0,5 9 * * 1": 5, "5,55 0,23 * * *": 10, "@weekly": 1440}
    assert {cron: recurrence.shortest_gap_minutes(normalize_cron(cron)) for cron in gaps} == gaps


def test_a_zone_is_known_in_any_case_and_by_its_city():
    assert [normalize_zone(name) for name in ("europe/berlin", " new york", "utc")] == [ZONE, "America/New_York", "UTC"]
    for name in ("Mars/Olympus", "Europe", "Europe/../UTC", "/etc/localtime", "UTC+25", "A\0"):
        with pytest.raises(ValueError, match="Europe/Berlin"):
            normalize_zone(name)


@pytest.mark.parametrize(
    ("written", "name", "noon"),
    [("UTC+2", "UTC+2", "10:00"), ("gmt -03:30", "UTC-3:30", "15:30"), ("EST", "America/New_York", "16:00")],
)
def test_an_offset_is_east_of_greenwich_and_an_abbreviation_means_its_place(written, name, noon):
    assert normalize_zone(written) == name
    assert next_cron_time("0 12 1 7 *", name, NOW) == moment(f"2027-07-01 {noon}Z")


@pytest.mark.parametrize(
    ("text", "first", "task"),
    [
        ("9:00 pm take pills", "01-13 21:00", "take pills"),
        ("5pm tomorrow the bins", "01-14 17:00", "the bins"),
        ("0 9 * * 1-5 stand-up", "01-14 09:00", "stand-up"),
        ("明天 晚上9點，喝水（１杯）！", "01-14 21:00", "喝水（１杯）！"),
        ("09:00 a meeting", "01-14 09:00", "a meeting"),
        ("remind me tomorrow at 9am to call", "01-14 09:00", "remind me to call"),
        ("明天早上9點吃藥", "01-14 09:00", "吃藥"),
        ("提醒我两小时后关火", "01-13 16:00", "提醒我关火"),
        ("今晚9點提醒我明天帶傘", "01-13 21:00", "提醒我明天帶傘"),
        ("下週一下午3點半開會", "01-18 15:30", "開會"),
        ("17：30交報告", "01-13 17:30", "交報告"),
        ("明天9點整理房間", "01-14 09:00", "整理房間"),
        ("明天9點和小明一起吃飯", "01-14 09:00", "和小明一起吃飯"),
        ("半年後換濾芯", "07-13 14:00", "換濾芯"),
        ("明天9點半年會", "01-14 09:30", "年會"),
        ("晚上7點晚餐", "01-13 19:00", "晚餐"),
        ("明天9點東京時間call Ann", "01-14 01:00", "call Ann"),
    ],
)
def test_the_longest_time_is_split_from_the_task(text, first, task):
    found, rest = time_parser.split_leading_time(text, ZONE, NOW)
    assert (found.first, rest) == (moment(f"2027-{first}"), task)


@pytest.mark.parametrize(
    "text",
    [
        *("9am next friday call", "9am today call", "5pm IST call", "10am this weekend x", "5pm Munich time call"),
        *("every day 9am except sunday x", "明天9點差5分出門", "明天9點20樓開會", "每天9點10分鐘冥想"),
        *("明天9點台北開會", "明天9點 悉尼時間 開會", "下午4點2號會議室", "3天假期申請", "三天後早上開會"),
        *("早上9點晚上9點吃藥", "每天9點除了週末吃藥"),
    ],
)
def test_a_time_is_not_cut_short_to_make_it_readable(text):
    with pytest.raises(Refusal):
        time_parser.split_leading_time(text, ZONE, NOW)


def test_next_friday_is_refused_for_its_week_and_not_for_its_time():
    with pytest.raises(Refusal, match="either of two weeks"):
        time_parser.split_leading_time("next friday 5pm call", ZONE, NOW)


def test_a_monthly_rule_is_described_in_chinese_words():
    with use_locale("zh-TW"):
        assert recurrence.describe_rule("0 10 1 * *") == "每月 1 號 10:00"
        assert recurrence.describe_rule("0 10 1 * 5") == "`0 10 1 * 5`"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("30 9 12 3 *", "每年 3 月 12 日 09:30"),
        ("0 9,17 * * *", "每天 09:00、17:00"),
        ("0,30 9 * * 1", "每週一 09:00、09:30"),
        ("15 * * * *", "每小時的第 15 分"),
        ("*/5 9-17 * * *", "`*/5 9-17 * * *`"),
    ],
)
def test_a_yearly_rule_and_one_for_several_times_are_described_in_chinese_words(rule, words):
    with use_locale("zh-TW"):
        assert recurrence.describe_rule(rule) == words
