"""Steps of a coder's work in the harness, which wait for git."""

import asyncio

from tests.engine.harness import tool
from threadcrew.core.chat.incoming import ChatMessage


def checkout(ref=None, repo="app"):
    return tool("checkout", repo=repo, ref=ref)


def edit(old="a - b", new="a + b"):
    return tool("edit", path="app/calc.py", oldText=old, newText=new)


def write(path, content="new\n"):
    return tool("write", path=f"app/{path}", content=content)


async def call(harness, agent, *calls):
    await harness.answer_slowly(agent, *calls, then=agent)
    return harness.results(agent)


async def posted(harness, text, count=1):
    async with asyncio.timeout(30):
        while len(harness.posts(text)) < count:  # noqa: ASYNC110 - the fake surface has no event
            await asyncio.sleep(0.01)
    await harness.settle()
    return harness.posts(text)[-1]


async def finish(harness, agent, *calls, saying):
    """The post with the result."""
    if calls:
        await call(harness, agent, *calls)
    await harness.answer(agent, saying)
    return await posted(harness, saying)


async def follow_up(harness, result, text="more", **who):
    """Reply to the post that holds `result`."""
    await harness.say(text, reply_to=ChatMessage(id=harness.message_with(result), text=result, ours=True), **who)
