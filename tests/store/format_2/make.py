"""Prints `home.sql`: the database that commit 1cd1f7d leaves behind when it dies, with every feature in use.

The last statement lists the files of its working directories. It runs on that commit's code, and not on today's:

    mkdir /tmp/old && git archive 1cd1f7d | tar -x -C /tmp/old
    PYTHONPATH=/tmp/old:/tmp/old/bot .venv/bin/python tests/store/format_2/make.py > tests/store/format_2/home.sql
"""

import asyncio
import itertools
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import tests.engine.office
from tests.engine.office import ANN, BOB, MOD, Office, spawn, tool, yield_turn
from tests.forge.github import GitHub
from threadcrew.config.sections.repos import Publish, Repo
from threadcrew.core.incoming import Attachment, Quote
from threadcrew.core.people import Member, Place, PlaceKind

from tests.core.settings import CHANNEL, DM
from tests.engine.patches.coding import checkout, edit, finish, posted
from tests.runtimes.git_server import TOKEN
from threadcrew.config.sections.discord import Account
from threadcrew.config.sections.limits import Limits

CARL, TROLL = Member(id="6", name="carl"), Member(id="9", name="troll")
HELP_POST = Place(account="default", channel="900", kind=PlaceKind.FORUM_POST, name="Help", guild="5", parent="40")


def room(number):
    return replace(CHANNEL, channel=str(number))


async def rest(office):
    for _ in range(20):  # for tools that work in a thread
        await asyncio.sleep(0.01)
        await office.settle()


async def answer(office, *parts):
    await rest(office)
    await office.answer(office.open_calls()[-1], *parts)
    await rest(office)


async def shared_channel(office):
    """Bob's turn has read Carl's words, and leaves a file, a memory, a schedule and a child's result."""
    await office.say("CARLS-CHAT about penguins", CARL, room(20))
    await office.ask("BOBS-QUESTION", BOB, room(20))
    await answer(
        office,
        tool("write", path="bob.txt", content="BOBS-FILE"),
        tool("memory_save", text="BOBS-MEMORY of penguins"),
        tool("cron", action="add", task="BOBS-SCHEDULE about penguins", inSeconds=7200),
        spawn("BOBS-TASK", context="fork"),
        yield_turn(),
    )
    await answer(office, "BOBS-RESULT")
    await answer(office, "BOBS-ANSWER")
    await office.ask("CARLS-QUESTION", CARL, room(20))
    await answer(office, "an answer")


async def features(office):
    await office.do("/memory add CARLS-MEMORY --scope channel", CARL, room(20))
    await office.do('/schedule add "in 3 hours" CARLS-REMINDER --remind', CARL, room(20))
    await office.do("/memory add SERVER-MEMORY --scope server", MOD)
    await office.do("/schedule timezone Europe/Berlin")
    await office.do('/schedule add "in 1 hour" ANNS-REMINDER --remind')
    await office.say("ANNS-TICKET", ANN, HELP_POST, opens_thread=True)
    await answer(office, "HELP-ANSWER")
    await office.say("ANNS-DM", ANN, DM, attachments=(Attachment(name="dm.txt", size=9, url="ANNS-FILE"),))
    await answer(office, "DM-ANSWER")
    await office.do("/subagents spawn coder ANNS-THREAD --thread", ANN, room(21))
    await answer(office, "THREAD-RESULT")


async def pull_request(office, home):
    async with GitHub(home / "served").serving() as hub:
        publish = Publish(token=TOKEN, users=[ANN.id], forge="github")
        await office.reconfigure(repos={"app": Repo(url=hub.url("private"), token=TOKEN, publish=publish)})
        await office.say("@coder fix add")
        result = await finish(office, "coder", checkout(), edit(), saying="FIXED")
        await office.do(next(each for row in result.buttons for each in row if each.label == "Open pull request"))
        await posted(office, "Opened a draft")


async def deferred_erasure(office):
    await office.ask("TROLLS-WORDS", TROLL, room(22))
    await answer(office, "no")
    await office.do("/crew block <@9>", MOD)
    await office.do("/crew forget", TROLL, room(22))


async def work_under_way(office):
    """Carl's words are in a step that waits for Bob, in a steer, and in a quote of a turn that has not begun."""
    await office.do("/subagents spawn coder BOBS-WAITING", BOB, room(23))
    await rest(office)
    await office.do("/subagents send 1 CARLS-STEER", replace(CARL, moderator=True), room(23))
    await answer(
        office, tool("message", action="read", channelId="20"), tool("ask_user", question="?", choices=["yes"])
    )

    await office.ask("ANNS-RUNNING", ANN, room(24))
    message = await office.say("CARLS-QUOTED", CARL, room(24))
    quote = Quote(id=message, author=CARL.id, author_name=CARL.name, text="CARLS-QUOTED")
    await office.say("BOBS-QUEUED", BOB, room(24), mentions_bot=True, reply_to=quote)

    async def hang(envelope, post):
        await asyncio.Future()

    await office.say("@coder BOBS-UNSENT", BOB, room(25))
    office.wall.send = hang
    await answer(office, "UNSENT-RESULT")


async def main(home):
    tests.engine.office._ids = itertools.count(1000)  # earlier than any message of the test that opens it
    office = Office(home)
    office.wall.reader.keeps = True
    office.wall.directory.members |= {CARL.id: CARL}
    office.wall.directory.known |= {place.channel: place for place in (HELP_POST, *map(room, range(20, 26)))}
    channels = {"*": {}, "40": {"helpdesk": {"escalateTo": "77"}, "requireMention": False}}
    account = Account(dmPolicy="open", guilds={"5": {"channels": channels}})
    await office.open(accounts={"default": account}, limits=Limits(requestsPerMinute=0, runsPerMember=0))
    await office.reconfigure(
        agents={key: replace(each, memory_group="crew") for key, each in office.settings.agents.items()}
    )
    await pull_request(office, home)
    for stage in (shared_channel, features, deferred_erasure, work_under_way):
        await stage(office)
    with closing(sqlite3.connect(home / "threadcrew.db")) as db:
        print(
            *db.iterdump(), "PRAGMA user_version = {};".format(*db.execute("PRAGMA user_version").fetchone()), sep="\n"
        )
    files = sorted(home.glob("work/*/files/*.txt"))
    rows = ", ".join(f"('{path.relative_to(home)}', '{path.read_text()}')" for path in files)
    print(f"CREATE TEMP VIEW work_files (path, content) AS VALUES {rows};")
    await office.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder)))
