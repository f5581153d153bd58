"""Where Discord denies access, asks for a long wait, or refuses what is posted."""

import re

from tests.rig import PRIVATE_THREAD, VOICE, YIELD, Fault, Gate, Tool, carrying, spawn, steps
from tests.rig.api import SUPPRESS_EMBEDS, SUPPRESS_NOTIFICATIONS
from tests.rig.routes.interactions import DEFERRED_MESSAGE, UPDATE

FOR_GOOD = 10_000


def responses(crew, interaction):
    return [call for call in crew.rest.calls if interaction.data["token"] in call.path]


async def test_work_is_refused_up_front_wherever_the_bot_cannot_post(crew, monkeypatch):
    guild = crew.guild
    lounge, secret = guild.add_channel("lounge", VOICE), guild.add_channel("secret")
    private = guild.add_thread(crew.general, "private", crew.member, type=PRIVATE_THREAD)
    in_muted, locked, in_secret = (guild.add_thread(at, "talk", crew.member) for at in (crew.dev, crew.general, secret))
    crew.update_thread(locked, locked=True)
    crew.overwrite(crew.dev, crew.bot, deny=["send_messages", "send_messages_in_threads"])
    crew.overwrite(lounge, crew.bot, deny=["connect"])
    for hidden in (crew.staff, secret):
        crew.overwrite(hidden, crew.bot, deny=["view_channel"])
    crew.discord["guilds"][guild.id]["channels"] = {"*": {}, "secret": {"enabled": False}}
    await crew.start(coder=steps("RESULT"), main=steps("HELLO"))
    remedies = {
        crew.staff: "View Channel", crew.dev: "Send Messages in <#", in_muted: "Send Messages in Threads",
        lounge: "Connect", private: "Mention", locked: "unlock",
    }  # fmt: skip
    for place, remedy in remedies.items():
        refusal = await crew.delegate("job", channel=place)
        assert remedy in refusal.text and refusal.posts[0].ephemeral
    with monkeypatch.context() as patch:  # should Discord leave membership out of an interaction's permissions
        patch.setattr(crew.state, "permissions", lambda user, _: guild.permissions(user))
        crew.rest.faults.append(Fault(lambda call: call.path == f"/channels/{private}", "unavailable"))
        asked = await crew.enter(crew.member, private, "subagents spawn", agent="coder", task="job")
    assert "Mention" in await crew.until(lambda: asked.text)
    assert "no active run" in (await crew.command(crew.member, crew.staff, "stop")).text
    for place in (secret, in_secret):
        assert "not available" in (await crew.command(crew.member, place, "agents")).text
    picked = await crew.menu(crew.member, crew.say(crew.other, crew.dev, "a report"), "Ask an agent")
    assert "Send Messages" in await crew.until(lambda: picked.text) and not picked.modal
    assert not crew.model.prompts

    crew.ask(crew.member, private, "join us")
    hello = await crew.sees("HELLO", private)
    await crew.delegate("job", channel=private)
    await crew.sees("RESULT", private)

    crew.rest.faults.append(slow := Fault(lambda call: call.path.endswith(hello.id), "rate_limit", retry_after=240))
    unresolved = {"type": 0, "message_id": hello.id, "channel_id": private}
    crew.say(crew.member, private, "and?", type=19, message_reference=unresolved)
    await crew.until(lambda: slow.hits)
    crew.say(crew.member, private, "@coder again")
    await crew.until(lambda: len(crew.shown("RESULT", private)) == len(crew.shown("HELLO", private)) == 2)


async def test_no_wait_or_refusal_loses_a_result_without_a_word(crew):
    answers = {
        "hooked": "BY-THE-BOT", "threadless": "IN-PLACE", "link": "See https://bad.example/x for LINKED.",
        "rude": "RUDE", "passing": "PASSING", "upload": Tool("attach", {"path": "a.txt"}),
        "filtered": "FILTERED", "resized": Tool("attach", {"path": "a.txt"}),
    }  # fmt: skip
    rooms = {name: crew.guild.add_channel(name) for name in answers}
    (crew.cwd("coder") / "a.txt").write_text("FILE-BODY")
    crew.subagents["maxChildrenPerAgent"] = 10
    crew.rest.faults += [
        Fault(carrying("", "/webhooks"), "rate_limit", retry_after=45),
        Fault(lambda call: rooms["threadless"] in call.path and "/threads" in call.path, "rate_limit", retry_after=240),
        Fault(lambda call: "bad.example" in call.text, "reject", FOR_GOOD, code=240000),
        Fault(carrying("RUDE", "/channels"), "reject", FOR_GOOD, code=200000),
        Fault(carrying("PASSING"), "reject", code=40333),
        Fault(carrying("PASSING"), "reject", code=40004),
        Fault(lambda call: call.files and rooms["upload"] in call.path, "reject", FOR_GOOD, code=400001),
        Fault(carrying("FILTERED", "/channels"), "reject", FOR_GOOD, code=20009),
        Fault(lambda call: call.files and rooms["resized"] in call.path, "reject", FOR_GOOD, code=50138),
    ]
    await crew.start(coder=steps(lambda prompt: answers[prompt.fresh.split()[0]], "UPLOADED"))
    for name, room in rooms.items():
        await crew.delegate(name, channel=room, thread=name in ("hooked", "threadless"))
    await crew.quiet()
    assert all(fault.hits for fault in crew.rest.faults)
    assert crew.shown("BY-THE-BOT", await crew.thread())[0].author == "crew"
    assert crew.shown("IN-PLACE", rooms["threadless"]) and crew.shown("a wait of 4m", rooms["threadless"])
    assert len(crew.shown("PASSING", rooms["passing"])) == 1
    assert crew.shown("UPLOADED", rooms["upload"]) and crew.shown("FILE-BODY", crew.guild.dm_with(crew.member))
    assert crew.shown("Explicit content", rooms["filtered"])
    assert "refused files" in crew.shown("UPLOADED", rooms["resized"])[0].text
    for word, refused in (("See [link] for LINKED", "https://bad.example/x"), ("automatic moderation", "RUDE")):
        (post,) = crew.shown(word)
        log = await crew.click(crew.member, post, "Log")
        await crew.until(lambda: refused in log.text)  # noqa: B023
        assert log.posts[0].ephemeral

    insulting = Fault(lambda call: "INSULT" in call.text and not call.files, "reject", FOR_GOOD, code=200000)
    crew.rest.faults.append(insulting)
    asked = await crew.enter(crew.member, crew.general, "subagents spawn", agent="coder", task="hooked INSULT")
    assert "automatic moderation" in await crew.until(lambda: asked.text) and asked.posts[0].ephemeral


async def test_buttons_are_answered_in_time_and_in_few_calls(crew):
    (crew.cwd("coder") / "a.txt").write_text("FILE-BODY")
    crew.gateway.down = 1
    coder = steps(Tool("attach", {"path": "a.txt"}), "FINDING")
    await crew.start(main=steps([spawn("job"), YIELD], "SUMMARY"), coder=coder, reviewer=Gate("LATE"))
    crew.ask(crew.member, crew.general, "go")
    summary = await crew.once("SUMMARY")
    results = await crew.click(crew.member, summary, "Results")
    await crew.until(lambda: "FILE-BODY" in results.text)
    first, upload = responses(crew, results)
    assert first.body["type"] == DEFERRED_MESSAGE and upload.files and results.posts[0].data["flags"] & SUPPRESS_EMBEDS

    crew.rest.faults.append(Fault(lambda call: call.files, "reject", code=400001))
    spelt_out = await crew.click(crew.member, summary, "Results")
    await crew.until(lambda: "FILE-BODY" in spelt_out.text)
    assert all(post.ephemeral and not post.files for post in spelt_out.posts)

    await crew.delegate("job", agent="reviewer")
    card = await crew.button("Kill")
    assert "moderator" in (await crew.click(crew.other, card, "Kill")).text
    await crew.quiet()
    before = len(crew.rest.calls)
    kill = await crew.click(crew.member, card, "Kill")
    await crew.quiet()
    if (kinds := [call.body.get("type") for call in responses(crew, kill)]) != [DEFERRED_MESSAGE, None]:  # when busy
        assert kinds == [UPDATE]
        edits = [call.body for call in crew.rest.calls[before:] if call.method == "PATCH"]
        assert responses(crew, kill)[0].body["data"] not in edits
    assert "killed" in card.text and card.data["flags"] & SUPPRESS_NOTIFICATIONS and summary.notified
    assert all(re.match(r"DiscordBot \(https://\S+,? \d", call.user_agent) for call in crew.rest.calls)
