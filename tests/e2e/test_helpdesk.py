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


async def test_of_several_accounts_the_one_that_is_bound_to_a_desk_answers_there_if_it_can(crew):
    second, token = crew.add_bot("second")
    crew.discord["accounts"] = {"default": {"token": crew.discord.pop("token")}, "second": {"token": token}}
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
