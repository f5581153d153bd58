from tests.rig import Fault
from tests.rig.api import snowflake
from threadcrew.config.settings import DocumentRoot
from threadcrew.search import indexer


def main(prompt):
    return "ANSWER: https://example.org/docs/proxy.md." if "ZEBRA_PROXY" in prompt.everything else "NOTED"


async def test_a_help_desk_answers_from_the_documents(crew, tmp_path):
    (docs := tmp_path / "handbook").mkdir()
    (docs / "proxy.md").write_text("# Proxies\n\nSet ZEBRA_PROXY.")
    role = crew.guild.add_role("helpers", [])
    posts = (("Help", crew.member), ("Behind a proxy", crew.other))
    post, missed = (crew.guild.add_thread(crew.forum, name, who) for name, who in posts)
    crew.say(crew.other, missed, "Asked while the bot was away")
    crew.say(crew.other, missed, "And a second message")
    crew.state.channel(missed)["message_count"] = 1
    crew.config["memory"] = {"search": {"extraPaths": [{"path": str(docs), "url": "https://example.org/docs"}]}}
    crew.discord["guilds"][crew.guild.id]["channels"] = {crew.forum: {"helpdesk": {"escalateTo": role}}}
    await indexer.update_index(
        crew.database.parent, [DocumentRoot(docs)]
    )  # a search waits only seconds for the bot's indexer
    await crew.start(main=main)
    await crew.until(lambda: crew.shown("📚", missed))

    crew.say(crew.member, post, "What do I do?", files={"out.log": b"step 1\n" * 200 + b"Error: no proxy\n"})
    answer = await crew.sees("ANSWER", post)
    assert answer.text.endswith("📚 [Proxies](https://example.org/docs/proxy.md)")
    assert "handbook/proxy.md | Proxies\n" in crew.model.prompts[-1].everything
    await crew.click(crew.member, answer, "Ask a human")
    assert (await crew.sees("a human's help", post)).pinged == {role}


async def test_a_later_message_of_a_posts_author_opens_no_ticket(crew):
    post = crew.guild.add_thread(crew.forum, "Help", crew.member)
    crew.discord["guilds"][crew.guild.id]["channels"] = {crew.forum: {"helpdesk": {"escalateTo": "77"}}, "*": {}}
    await crew.start(main=main)
    crew.say(crew.member, post, "It fails")
    await crew.sees("NOTED", post)
    await crew.command(crew.member, crew.general, "crew forget")
    crew.say(crew.other, post, "Try this")
    crew.say(crew.member, post, "Thanks")
    await crew.once("NOTED", post)


async def test_each_post_from_a_downtime_gets_one_answer_even_if_it_is_archived(crew):
    crew.discord["guilds"][crew.guild.id]["channels"] = {crew.forum: {"helpdesk": {"escalateTo": "77"}}}
    long, archived, locked = (crew.guild.add_thread(crew.forum, "Help", crew.member) for _ in range(3))
    for post in (archived, locked):
        crew.say(crew.member, post, "It fails")
        crew.update_thread(post, archived=True, locked=post == locked)
    for number in range(25):
        crew.say(crew.member, long, f"PART-{number}.")
    await crew.start(main=main)
    await crew.once("NOTED", archived)
    await crew.once("NOTED", long)
    (prompt,) = (each.everything for each in crew.model.prompts if "PART-" in each.everything)
    assert [prompt.count(f"PART-{number}.") for number in range(25)] == [1] * 25
    assert len(crew.model.prompts) == len(crew.shown()) == 2


def add_second_account(crew):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
    return second


async def test_of_several_accounts_the_one_that_is_bound_to_a_desk_answers_there_if_it_can(crew):
    second = add_second_account(crew)
    desks = crew.general, crew.dev, crew.staff
    crew.discord["guilds"][crew.guild.id]["channels"] = {desk: {"helpdesk": {"escalateTo": "77"}} for desk in desks}
    crew.config["bindings"] = [
        {"agentId": "reviewer", "match": {"accountId": "second", "peer": {"kind": "channel", "id": desk}}}
        for desk in desks[1:]
    ]
    crew.overwrite(crew.staff, second, deny=["send_messages"])
    await crew.start(main=main, reviewer=main)
    for desk, account in zip(desks, ("crew", "second", "crew"), strict=True):
        for count in (1, 2):
            crew.say(crew.member, desk, "Why?")
            await crew.until(lambda desk=desk, count=count: len(crew.shown("NOTED", desk)) == count)
        assert [post.author for post in crew.shown("NOTED", desk)] == [account] * 2
        crew.say(crew.member, desk, "/new")
        assert (await crew.once("starts afresh", desk)).author == account


def bind_second_account_to(crew, desk):
    crew.discord["guilds"][crew.guild.id]["channels"] = {desk: {"helpdesk": {"escalateTo": "77"}}}
    crew.config["bindings"] = [{"agentId": "reviewer", "match": {"accountId": "second"}}]
    crew.scripts.update(main=lambda _: "FIRST", reviewer=lambda _: "SECOND")
    return add_second_account(crew)


async def test_two_accounts_do_not_leave_a_message_to_each_other(crew):
    second = bind_second_account_to(crew, crew.general)
    await crew.start()
    earlier = crew.say(crew.member, crew.general, "Why?")
    await crew.once("SECOND")
    crew.rest.faults.append(slow := Fault(lambda call: call.bot == second and call.path.endswith(earlier.id), "delay"))
    reference = {"message_id": earlier.id, "channel_id": crew.general}  # without the message, which must be fetched
    crew.say(crew.member, crew.general, "And why?", type=19, message_reference=reference)
    crew.ask(crew.other, crew.general, "Hello")
    await crew.sees("FIRST")  # so it has left the message before that
    crew.gateway.down = 100
    await next(each.socket for each in crew.gateway.connections.values() if each.bot == second).close(code=4000)
    slow.released.set()
    await crew.until(lambda: len(crew.shown("SECOND")) == 2)


async def test_a_missed_message_is_not_left_to_an_account_that_will_not_look_for_it(crew):
    second = bind_second_account_to(crew, crew.forum)
    post = crew.guild.add_thread(crew.forum, "Help", crew.member, id=snowflake(7200))
    crew.overwrite(crew.forum, second, deny=["send_messages_in_threads"])
    await crew.start()
    crew.say(crew.member, post, "Why?")
    await crew.once("FIRST")
    await crew.crash()
    crew.overwrite(crew.forum, second)
    crew.say(crew.member, post, "And why?")
    crew.rest.faults.append(slow := Fault(lambda call: call.bot == crew.bot and post in call.path, "delay"))
    await crew.start()
    await crew.until(lambda: any(call.bot == second and post in call.path for call in crew.rest.calls))
    slow.released.set()
    await crew.until(lambda: len(crew.shown("FIRST")) == 2)


async def test_what_an_account_left_to_another_is_not_caught_up_on(crew):
    bind_second_account_to(crew, crew.general)
    await crew.start()
    asked = crew.ask(crew.member, crew.general, "Why?")
    await crew.once("FIRST")
    crew.say(crew.other, crew.general, "Because", reply_to=asked)
    await crew.quiet()
    await crew.crash()
    crew.discord["guilds"][crew.guild.id] = {"requireMention": False}
    crew.config["bindings"] = []
    await crew.start()
    await crew.quiet()
    assert len(crew.shown()) == 1


async def test_a_thread_is_a_new_post_though_another_bot_greets_it_first(crew):
    greeter = crew.guild.add_user("greeter", bot=True)
    crew.discord["guilds"][crew.guild.id]["channels"] = {crew.general: {"helpdesk": {"escalateTo": "77"}}}
    await crew.start(main=main)
    await crew.quiet()
    post = crew.guild.add_thread(crew.general, "Help", crew.member)
    crew.gateway.dispatch("THREAD_CREATE", crew.state.channel(post))
    crew.say(greeter, post, "Please read the rules")
    crew.say(crew.member, post, "It fails")
    await crew.once("NOTED", post)
