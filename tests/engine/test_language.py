"""The bot's own words come in the language of whoever reads them."""

import re
from dataclasses import replace

import pytest

from tests.engine.harness import ANN, CHANNEL, MOD, spawn, tool, yield_turn
from threadcrew.config.sections.discord import Account, GuildRule, Moderation
from threadcrew.config.sections.limits import Limits
from threadcrew.core import i18n
from threadcrew.core.chat.commands import parse_command
from threadcrew.core.chat.incoming import ChatMessage
from threadcrew.core.chat.people import PlaceKind
from threadcrew.core.errors import RunFailed
from threadcrew.core.llm.transcript import Message, ToolCall

NAMES = {"main", "coder", "reviewer", "ann", "mod", "read", "UTC", "APP", "Asia", "Taipei"}
NOT_PROSE = re.compile(r"`[^`]*`|<t:\d+:\w>|(?<=\d)k\b")  # code, a timestamp, and thousands
CHINESE = re.compile("[\u3000-\u9fff]+")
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


def find_english(text):
    return set(re.findall("[A-Za-z]+", NOT_PROSE.sub("", text))) - NAMES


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
    words.extend([await use_command(harness, text, locale) for text in ("/help", "/subagents info 3", "/crew usage")])
    for text in (
        "/subagents list",
        "/subagents kill 9",
        "/agents",
        "/crew pause",
        f"/schedule add {reminder} --remind",
    ):
        await harness.say(text)
    await harness.pass_time(2 * 3600 + 5)
    shown = "\n".join(words)
    assert find_english(shown) == set(), shown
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
    assert "cleared the conversation" in await use_command(harness, "/new", "zh-CN")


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


async def test_models_and_operators_get_the_bots_stored_words_in_english(harness):
    """Nobody writes Chinese here, so any that reaches a prompt or a run's own fields is the bot's."""
    await harness.open(locale="zh-CN", subagents={"maxSpawnDepth": 2})
    await harness.command('/schedule add "every day 9:00" DIGEST')
    await harness.pass_time(24 * 3600)
    await harness.answer("main", spawn("part"), yield_turn())
    await harness.answer("coder", tool("sessions_list"))
    await harness.answer("coder", RunFailed("down"))
    await harness.answer("main", tool("subagents", action="kill", target="2"), tool("subagents", action="steer"))
    await harness.answer("main", tool("sessions_history", target="2", includeTools=True), tool("cron", action="list"))
    await harness.answer("main", RunFailed("down"))
    await harness.command("/subagents retry 1")
    await harness.say("@reviewer", reply_to=ChatMessage(id="7", text="THIS"))
    await harness.ask("what happened?")
    await harness.pass_time(5)
    prompts = "\n".join(call.text for call in harness.model.calls)
    stored = "\n".join(f"{run.title} {run.result} {run.reason}" for run in map(harness.run, (1, 2, 3, 4)))
    assert "Tools called" in prompts and "Look into this" in prompts and "Schedule 1" in stored
    assert CHINESE.findall(prompts + stored) == []
    shown = "\n".join(post.text for post in harness.posts())
    assert "调用过的工具" in shown and "请看看这个" in shown
    assert not {"Tools", "Schedule", "failed", "Look"} & find_english(shown)


async def test_an_erased_result_or_task_leaves_no_translation(harness):
    await harness.open(locale="zh-CN")
    asked = await harness.say("@coder", reply_to=ChatMessage(id="7", text="THIS"))
    await harness.answer("coder", "WORDS", tool("agents_list"))
    await harness.answer("coder", RunFailed("down"))
    assert "WORDS" in harness.run(1).local_result and harness.run(1).local_title
    with harness.store.transaction():
        harness.store.runs.update(harness.run(1), result="")
    await harness.delete(asked)
    assert (harness.run(1).local_result, harness.run(1).local_title) == ("", "")


@pytest.mark.parametrize(
    ("call", "footnote"),
    [
        (spawn("job", agent="nobody"), "-# ⚠️ 有一个任务未能启动。没有名为 nobody 的智能体。"),
        (tool("sessions_spawn"), "-# ⚠️ 有一个任务未能启动。"),  # its reason is written for models only
    ],
)
async def test_a_refused_tools_footnote_has_its_reason_in_the_servers_language_or_not_at_all(harness, call, footnote):
    await harness.open(locale="zh-CN")
    await harness.ask("go")
    await harness.answer("main", call)
    await harness.answer("main", "好的")
    assert harness.posts("好的")[0].text == f"好的\n{footnote}"


async def test_the_note_under_an_answer_that_was_cut_off_is_translated_for_members_only(harness):
    note = "[Cut off at the model's output limit.]"
    await harness.open(locale="zh-TW")
    await harness.ask("go")
    harness.open_calls()[0].reply.set_result(Message("assistant", f"開頭\n\n{note}", note=note))
    await harness.settle()
    await harness.ask("more")
    assert harness.posts("開頭")[0].text == "開頭\n[已達到模型的輸出上限，回答遭到截斷。]"
    assert note in harness.open_calls()[0].text


async def test_a_log_has_its_labels_in_the_members_language(harness):
    await harness.open()
    await harness.ask("@coder job")
    await harness.answer("coder", tool("agents_list"))
    await harness.answer("coder", "RESULT")
    log = await use_command(harness, "/subagents log 1 --tools", "zh-TW")
    assert re.findall(r"(?m)^(\w+)：", log) == ["使用者", "呼叫", "結果", "代理"]


async def test_an_operators_notice_is_in_the_language_of_the_log_channels_server(harness):
    account = Account(guilds={CHANNEL.guild: GuildRule(locale="zh-TW")})
    await harness.open(accounts={"default": account}, moderation=Moderation(logChannel=CHANNEL.channel))
    harness.engine.notify_moderators(i18n.N_("⚙️ The config is reloaded, and all of it applies."))
    await harness.settle()
    assert harness.posts("設定檔已重新載入")


async def test_a_withdrawn_post_says_so_in_its_servers_language(harness):
    await harness.open(locale="zh-TW")
    await harness.ask("remind me")
    await harness.answer("main", tool("cron", at="in 2 hours", task="SECRET", remind=True))
    await harness.answer("main", "OK")
    await use_command(harness, "/crew forget", "en-US")
    assert harness.posts("已收回") and not harness.posts("SECRET")
