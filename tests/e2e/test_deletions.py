"""Deletions and edits as Discord reports them, or fails to."""

from tests.rig import Gate, Tool


async def ask(crew, text="and now?"):
    """Have a turn, and return all of its prompt."""
    count = len(crew.model.prompts)
    crew.ask(crew.other, crew.general, text)
    await crew.until(lambda: len(crew.model.prompts) > count)
    await crew.quiet()
    return crew.model.prompts[-1].everything


async def test_a_purge_an_edit_and_a_downtime_erase_and_a_preview_does_not(crew):
    await crew.start(main=lambda _: "ok")
    purged = [crew.say(crew.member, crew.general, f"SLIP-PURGED {n}") for n in range(2)]
    missed, linked = (crew.say(crew.member, crew.general, text) for text in ("MISSED", "KEPT-LINK"))
    edited = crew.say(crew.member, crew.general, "SLIP-TEXT", files={"a.txt": b"KEPT-FILE", "b.txt": b"SLIP-FILE"})
    assert "SLIP-FILE" in await ask(crew)
    crew.delete_in_bulk(*purged)
    crew.edit(edited, "KEPT-TEXT", remove=["b.txt"])
    crew.add_preview(linked, "PREVIEW")
    await crew.quiet()
    prompt = await ask(crew)
    assert "SLIP-" not in prompt and "PREVIEW" not in prompt and "MISSED" in prompt
    await crew.crash()
    crew.delete(missed)
    await crew.start()
    prompt = await ask(crew)
    assert "MISSED" not in prompt and "KEPT-TEXT" in prompt and "KEPT-LINK" in prompt


async def test_an_archived_thread_that_is_named_after_a_deleted_request_is_renamed(crew):
    gate = Gate("THE-RESULT")
    await crew.start(coder=gate)
    slip = crew.say(crew.member, crew.general, "/subagents spawn coder SLIP-TASK --thread")
    await crew.until(lambda: crew.guild.threads)
    gate.open()
    await crew.until(lambda: len(crew.shown("THE-RESULT")) == 2)
    await crew.quiet()
    (thread,) = crew.guild.threads
    crew.update_thread(thread["id"], archived=True)
    crew.delete(slip)
    await crew.until(lambda: thread["name"] == "#1 coder" and not crew.shown("SLIP-TASK"))
    await crew.quiet()
    assert thread["thread_metadata"]["archived"] and len(crew.shown("THE-RESULT")) == 2


async def test_a_history_that_is_closed_to_the_bot_is_not_taken_for_deleted(crew):
    await crew.start(main=lambda _: "ok")
    await ask(crew, "THE-QUESTION")
    await crew.crash()
    crew.overwrite(crew.general, crew.bot, deny=["read_message_history"])
    await crew.start()
    assert "THE-QUESTION" in await ask(crew)


async def test_an_edit_while_the_bot_is_down_replaces_the_stored_words(crew):
    await crew.start(main=lambda prompt: "OK")
    asked = crew.ask(crew.member, crew.general, "my key is SLIP")
    await crew.once("OK")
    await crew.crash()
    crew.edit(asked, f"<@{crew.bot}> my key is elsewhere")
    await crew.start()
    crew.ask(crew.member, crew.general, "and now?")
    prompt = (await crew.calls("main", 2))[-1].everything
    assert ": my key is elsewhere" in prompt and "SLIP" not in prompt


async def test_a_search_shows_no_title_of_a_forgotten_members_post(crew):
    post = crew.guild.add_thread(crew.forum, "SLIP-TITLE", crew.member)
    crew.say(crew.other, post, "we chose sqlite")
    search = Tool("message", {"action": "search", "query": "sqlite"})
    await crew.start(main=lambda prompt: search if "and now?" in prompt.fresh else "ok")
    assert "SLIP-TITLE" in await ask(crew)
    await crew.command(crew.member, crew.general, "crew forget")
    prompt = await ask(crew)
    assert prompt.count("we chose sqlite") == 2 and "SLIP-TITLE" not in prompt


async def test_a_thread_that_is_renamed_loses_its_old_title(crew):
    post = crew.guild.add_thread(crew.forum, "SLIP-TITLE", crew.member)
    await crew.start(main=lambda _: "ok")
    crew.ask(crew.member, post, "hello")
    await crew.once("ok", post)
    crew.state.channel(post)["name"] = "NEW-TITLE"
    crew.update_thread(post)
    await crew.quiet()
    crew.ask(crew.other, post, "and now?")
    prompt = (await crew.calls("main", 2))[1].everything
    assert "NEW-TITLE" in prompt and "SLIP-" not in prompt + str(crew.query("SELECT place FROM requests"))


async def test_a_menus_form_keeps_no_message_that_is_deleted_or_edited_while_it_is_open(crew):
    await crew.start(main=lambda _: "ANSWER")
    texts = "SLIP-DELETED", "SLIP-PURGED", "SLIP-EDITED", "KEPT"
    deleted, purged, edited, linked = posts = [crew.say(crew.other, crew.general, text) for text in texts]
    forms = [await crew.menu(crew.member, post, "Ask an agent") for post in posts]
    crew.delete(deleted)
    crew.delete_in_bulk(purged)
    crew.edit(edited, "mended")
    crew.add_preview(linked, "PREVIEW")
    replies = [await crew.submit(form, "what?") for form in forms]
    await crew.once("ANSWER")
    assert ["nothing was done" in reply.text for reply in replies] == [True, True, True, False]
    assert "SLIP-" not in crew.model.prompts[0].everything


async def test_a_title_that_was_changed_during_a_downtime_is_erased_when_its_thread_is_next_read(crew):
    post = crew.guild.add_thread(crew.forum, "TITLE SLIP-KEY", crew.member)
    await crew.start(main=lambda _: "ok")
    crew.ask(crew.member, post, "hello")
    await crew.once("ok", post)
    await crew.crash()
    crew.state.channel(post)["name"] = "TITLE"
    await crew.start()
    crew.ask(crew.other, post, "and now?")
    prompt = (await crew.calls("main", 2))[1].everything
    stored = crew.query("SELECT place FROM requests UNION SELECT place FROM sessions")
    assert "TITLE" in prompt and "SLIP-" not in prompt + str(stored)
