"""`sessions_history` shows the end of a transcript, and can read on from there."""

import re

from tests.engine.harness import spawn, tool


async def test_pages_start_with_the_result_and_together_lose_nothing(harness):
    await harness.open()
    await harness.ask("go")
    await harness.answer("main", spawn("THE-TASK"))
    await harness.answer("coder", result := " ".join(f"会議{number}" for number in range(6000)))
    pages, offset = [], 0
    while offset is not None:
        await harness.answer("main", tool("sessions_history", target="1", offset=offset))
        offset, page = re.fullmatch(
            r"(?s)(?:\[cut: [^\n]* offset (\d+)\.]\n)?(.*)", harness.results("main")[0]
        ).groups()
        pages.insert(0, page)
    assert len(pages) > 1 and "THE-TASK" in pages[0] and "".join(pages).endswith(result)
