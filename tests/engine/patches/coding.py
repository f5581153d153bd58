"""Steps of a coder's work in the office, which wait for git."""

import asyncio

from tests.engine.office import tool
from threadcrew.core.incoming import Quote


def checkout(ref=None, repo="app"):
    return tool("checkout", repo=repo, ref=ref)


def edit(old="a - b", new="a + b"):
    return tool("edit", path="app/calc.py", oldText=old, newText=new)


def write(path, content="new\n"):
    return tool("write", path=f"app/{path}", content=content)


async def call(office, agent, *calls):
    await office.answer_slowly(agent, *calls, then=agent)
    return office.results(agent)


async def posted(office, text, count=1):
    async with asyncio.timeout(30):
        while len(office.shown(text)) < count:  # noqa: ASYNC110 - the wall has no event
            await asyncio.sleep(0.01)
    await office.settle()
    return office.shown(text)[-1]


async def finish(office, agent, *calls, saying):
    """The post with the result."""
    if calls:
        await call(office, agent, *calls)
    await office.answer(agent, saying)
    return await posted(office, saying)


async def follow_up(office, result, text="more", **who):
    """Reply to the post that holds `result`."""
    await office.say(text, reply_to=Quote(id=office.message_with(result), text=result, ours=True), **who)
