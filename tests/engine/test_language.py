"""The bot's own words come in the language of whoever reads them."""

import re
from dataclasses import replace

import pytest

from tests.engine.harness import ANN, CHANNEL, MOD, spawn
from threadcrew.config.sections.discord import Account, GuildRule, Moderation
from threadcrew.config.sections.limits import Limits
from threadcrew.core import i18n
from threadcrew.core.chat.commands import parse_command
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.llm.transcript import ToolCall

NAMES = {"main", "coder", "reviewer", "ann", "mod", "read", "UTC", "Asia", "Taipei"}
NOT_PROSE = re.compile(r"`[^`]*`|<t:\d+:\w>|(?<=\d)k\b")  # code, a timestamp, and thousands
NO_RUNS = {"en": "There are no runs here.", "zh-CN": "这里没有任务。", "zh-TW": "這裡沒有任務。"}


def record_words(harness):
    """Return a list that gains the words of every post and edit, so that none is missed by being replaced."""
    words, surface = [], harness.surface

    def recording(deliver):
        def call(envelope, post):
            words.extend([post.text, *(button.label for row in post.buttons for button in row)])
            return deliver(envelope, post)

        return call

    surface.send, surface.edit = recording(surface.send), recording(surface.edit)
    return words


async def use_command(harness, text, client, member=ANN):
    return await harness.command(replace(parse_command(harness.engine.commands, text), locale=client), member)


@pytest.mark.parametrize(
    ("locale", "reminder", "expected"),
    [
        ("zh-CN", "两小时后 喝水", ["引导", "已被 mod 终止", "已达上限", "提醒 1"]),
        ("zh-TW", "兩小時後 喝水", ["引導", "已被 mod 終止", "已達上限", "提醒 1"]),
    ],
)
async def test_a_whole_job_shows_no_english_but_names(harness, locale, reminder, expected):
    words = record_words(harness)
    await harness.open(locale=locale, limits=Limits(stepsPerRun=3), moderation=Moderation(logChannel="900"))
    await harness.ask("分工")
    await harness.answer("main", spawn("甲", thread=True), spawn("乙"), spawn("丙", agent="reviewer"))
    await harness.answer("main", "好的")
    await harness.pass_time(5)
    thread = harness.store.sessions[harness.run(1).session].thread
    await harness.say(
        "/subagents steer 1 先看丁",
        place=replace(CHANNEL, channel=thread, parent=CHANNEL.channel, kind=PlaceKind.THREAD),
    )
    await use_command(harness, "/subagents kill 2", "en-US", MOD)
    while harness.run(3).status.live:
        await harness.answer("reviewer", ToolCall(f"c{len(harness.model.calls)}", "read", "{}"))
        await harness.pass_time(5)
    while calls := harness.open_calls():
        await harness.answer(calls[0], "完成")
    await use_command(harness, f"/schedule add {reminder} --remind", locale)
    for text in ("/subagents list", "/subagents kill 9", "/agents", f"/schedule add {reminder} --remind"):
        await harness.say(text)
    await harness.pass_time(2 * 3600 + 5)
    shown = "\n".join(words)
    assert set(re.findall("[A-Za-z]+", NOT_PROSE.sub("", shown))) <= NAMES, shown
    assert [each for each in expected if each not in shown] == []


@pytest.mark.parametrize(
    ("of_server", "top_level", "on_discord", "spoken"),
    [
        ("zh-TW", "zh-CN", "en-US", "zh-TW"),
        (None, "zh-CN", "zh-TW", "zh-CN"),
        (None, None, "zh-TW", "zh-TW"),
        (None, "en", "zh-TW", "en"),
        (None, None, "fr", "en"),
    ],
)
async def test_public_words_follow_the_nearest_locale(harness, of_server, top_level, on_discord, spoken):
    harness.surface.directory.server_locale = on_discord
    account = Account(guilds={CHANNEL.guild: GuildRule(locale=of_server)})
    await harness.open(locale=top_level, accounts={"default": account})
    await harness.say("/subagents list")
    assert [post.text for post in harness.posts()] == [NO_RUNS[spoken]]


@pytest.mark.parametrize(("client", "spoken"), [("zh-CN", "zh-CN"), ("en-GB", "en"), ("fr", "en")])
async def test_a_private_reply_follows_the_members_client(harness, client, spoken):
    await harness.open(locale="zh-TW")
    assert await use_command(harness, "/subagents list", client) == NO_RUNS[spoken]


async def test_a_public_reply_does_not_follow_the_members_client(harness):
    await harness.open()
    assert "cleared the session" in await use_command(harness, "/new", "zh-CN")


async def test_a_model_gets_refusals_and_reasons_in_english(harness):
    await harness.open(locale="zh-CN")
    await harness.ask("go")
    await harness.answer("main", spawn("job", agent="nobody"), spawn("job"))
    assert "There is no agent `nobody`. Choose from" in harness.results("main")[0]
    await use_command(harness, "/subagents kill 1", "zh-TW", MOD)
    assert harness.run(1).reason == "Killed by mod." and harness.posts("已被 mod 终止")


async def test_an_english_server_loads_no_catalogue(harness):
    i18n.unload_catalogues()
    await harness.open()
    await harness.ask("@coder job")
    await harness.answer("coder", "RESULT")
    assert harness.posts("RESULT") and i18n._load_catalogue.cache_info().currsize == 0
