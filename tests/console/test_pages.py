"""The console's pages and its guards, over HTTP. test_browser.py has what only a browser can show."""

import asyncio
import html
import re
import socket
import sqlite3
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from yarl import URL

from tests.core.settings import CHANNEL
from tests.engine.harness import ANN, BOB, MOD, spawn, tool
from threadcrew.cli.own_spend import record_spend
from threadcrew.cli.web_console import quality, requests, server
from threadcrew.cli.web_console.demo import open_demo
from threadcrew.cli.web_console.server import Console
from threadcrew.config.sections.limits import Tier
from threadcrew.core.chat.commands import Command
from threadcrew.core.chat.incoming import Reaction, SpawnOptions
from threadcrew.engine.runs.spawn import make_automation_member, spawn_unattended
from threadcrew.features.webhooks.tables import Outcome
from threadcrew.store import activity
from threadcrew.store.ledger import SpendTotal

PAGES = ("./", "requests", "spend", "quality", "automation")
REFUSAL = next(each for each in Outcome if each not in (Outcome.TAKEN, Outcome.REPEAT, Outcome.IGNORED))


async def read(client, path, status=200):
    response = await client.get(path)
    assert response.status == status, path
    return await response.text()


async def converse(harness, text, answer="hello", member=ANN):
    message = await harness.ask(text, member)
    await harness.answer("main", answer)
    return message


async def list_tasks(client, query):
    return re.findall(r'class="lead"[^>]*>([^<]*)', await read(client, f"requests?{query}"))


async def test_the_link_works_once_and_nothing_is_served_without_its_cookie(harness, link, open_client):
    await converse(harness, "hi")
    first, second = await open_client(link), await open_client(link)
    assert (await first.head(link)).status == (await first.get(link + "é")).status == 403
    opened = await first.get(link, allow_redirects=False)
    (cookie,) = opened.cookies.values()
    assert cookie["httponly"] and cookie.value not in link
    assert (await second.get(link)).status == 403
    for path in (*PAGES, "requests/1", "spend.csv", "version", "static/console.css"):
        assert cookie.value not in await read(first, path)
        await read(second, path, 403)


async def test_a_tunnel_may_have_another_port(link, open_client):
    async def copy(reader, writer):
        with closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def forward(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", URL(link).port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with closing(await asyncio.start_server(forward, "127.0.0.1", 0)) as tunnel:
        near = URL(link).with_port(tunnel.sockets[0].getsockname()[1])
        response = await (await open_client(str(near))).get(near)
        assert (response.status, response.url.port) == (200, near.port)


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:9000", 200), ("example.com", 403), ("127.0.0.1.example.com:80", 403)]
)
async def test_only_loopback_names_are_served(client, host, status):
    assert (await client.get("./", headers={"Host": host})).status == status


async def test_nothing_but_get_is_taken(client):
    assert {(await client.post(path)).status for path in PAGES} == {405}


async def test_an_empty_home_says_what_will_appear_and_stays_empty(harness, tmp_path, open_client):
    (home := tmp_path / "new").mkdir()
    async with Console(replace(harness.crew.settings, home=home), socket.create_server(("127.0.0.1", 0))) as link:
        await (client := await open_client(link)).get(link)
        for path in PAGES:
            assert "will appear here" in await read(client, path)
    assert not list(home.iterdir())


async def test_requests_are_searched_filtered_and_paged(harness, client, monkeypatch):
    await converse(harness, "first 100%", "an apple")
    await converse(harness, "second", member=BOB)
    await harness.say("@coder third")
    assert await list_tasks(client, "") == ["third", "second", "first 100%"]
    assert await list_tasks(client, "q=APPLE") == await list_tasks(client, "q=%25") == ["first 100%"]
    assert await list_tasks(client, f"member={BOB.id}") == ["second"]
    assert await list_tasks(client, "agent=coder") == await list_tasks(client, "outcome=running") == ["third"]
    assert await list_tasks(client, "server=dm") == await list_tasks(client, "channel=1") == []
    monkeypatch.setattr(requests, "PAGE_ROWS", 2)
    (older,) = re.findall(r'rel="next" href="requests\?([^"]+)', await read(client, "requests"))
    assert await list_tasks(client, older) == ["first 100%"]


async def test_a_search_that_stops_early_says_so_and_its_link_misses_nothing(harness, client, monkeypatch):
    await converse(harness, "pear 0", member=BOB)
    for text in ("pear 1", "pear 2", "pear 3", "fig", "fig"):
        await converse(harness, text)
    monkeypatch.setattr(activity, "SEARCHED_RUNS", 2)
    first = await read(client, "requests?q=pear")
    assert "Search further back" in first and "No request matches" not in first
    pages, queries = [], ["q=pear"]
    while queries:
        query = html.unescape(queries[0])
        pages.append(await list_tasks(client, query))
        queries = re.findall(r'rel="next" href="requests\?([^"]+)', await read(client, f"requests?{query}"))
    assert pages == [[], ["pear 3", "pear 2"], ["pear 1", "pear 0"]]
    assert await list_tasks(client, f"member={BOB.id}") == ["pear 0"]
    with closing(sqlite3.connect(harness.crew.settings.home / "threadcrew.db")) as db, db:
        db.execute("UPDATE runs SET created_at = 86400 WHERE seq = (SELECT min(seq) FROM runs)")
    assert await list_tasks(client, "until=1970-01-02") == ["pear 0"]


async def test_refusals_and_commands_are_listed_filtered_and_paged(harness, client, monkeypatch):
    await harness.pass_time(max(time.time() - harness.clock.now(), 0))
    await harness.command("/crew pause", MOD)
    for member in (ANN, ANN, BOB):
        await harness.ask("hi", member)
    await harness.command("/crew resume", BOB)
    (refused,) = re.findall(r'href="(requests[^"]+)">4 requests refused', await read(client, "./"))
    page = await read(client, html.unescape(refused))
    assert re.findall(r'hour">(\d+)', page) == ["1", "1", "2"] and "The crew is paused" in page
    assert await list_tasks(client, "show=commands") == ["/crew pause "]
    assert await list_tasks(client, f"show=refused&q=paused&member={BOB.id}") == ["A message "]
    assert await list_tasks(client, "show=refused&until=1999-01-01") == []
    monkeypatch.setattr(requests, "PAGE_ROWS", 2)
    (older,) = re.findall(r'rel="next" href="requests\?([^"]+)', await read(client, "requests?show=refused"))
    assert await list_tasks(client, html.unescape(older)) == ["A message "]


async def test_spend_has_that_of_the_operators_own_commands_as_usage_does(harness, client):
    await harness.pass_time(max(time.time() - harness.clock.now(), 0))
    await converse(harness, "hi")
    record_spend(harness.home, "eval", "main", SpendTotal("p/main", 1, 50, 2))
    assert (await read(client, "spend.csv")).splitlines()[1:] == ["eval,,1,50,2", "1,ann,0.02,1100,1"]
    spend, overview = await read(client, "spend"), await read(client, "./")
    assert "<b>$1.02</b>" in spend and ">eval<" in spend and "member=eval" not in spend
    assert "<b>$1.02</b><small>$0.02 a request" in overview


async def test_a_tier_and_automation_have_budgets_of_their_own(harness, open_client, monkeypatch):
    monkeypatch.setattr(server, "PageContext", partial(server.PageContext, now=harness.clock.now()))
    await harness.reconfigure(tiers=(Tier(name="staff", users=[MOD.id], limits={"usdPerDay": 0.024}),))
    await converse(harness, "hi", member=MOD)
    with harness.store.transaction():
        spawn_unattended(harness.crew, CHANNEL, make_automation_member("ci"), SpawnOptions(task="job", agent="coder"))
    await harness.settle()
    await harness.answer("coder", "done")
    async with Console(harness.settings, socket.create_server(("127.0.0.1", 0))) as link:
        await (client := await open_client(link)).get(link)
        page = await read(client, "./")
    budgets = re.findall(r'>(\$[\d.]+) <span class="dim">of (\$[\d.]+)', page)
    assert sorted(budgets) == [("$0.00", "$25.00"), ("$0.02", "$0.02"), ("$0.02", "$5.00")]
    assert "83% of today's budget for staff." in html.unescape(page) and "Limit $30.02 a day" in page


async def test_every_link_on_every_page_leads_to_a_page(harness, client):
    await converse(harness, "hi")
    await harness.command("/help")
    links = set()
    for path in (*PAGES, "requests/1", "requests?show=commands", "no/such/page"):
        response = await client.get(path)
        targets = re.findall(r'(?:href|src|action)="(?!https:|#)([^"]+)', await response.text())
        links |= {response.url.join(URL(html.unescape(target))) for target in targets}
    assert len(links) > len(PAGES)
    for link in links:
        await read(client, link)


async def test_a_count_of_refused_webhook_calls_leads_to_its_hours(harness, client):
    now = time.time()
    with closing(sqlite3.connect(harness.crew.settings.home / "threadcrew.db")) as db, db:
        rows = [(now, "ci", REFUSAL, 2), (now - 200_000, "ci", REFUSAL, 3), (now, "", REFUSAL, 7)]
        db.executemany("INSERT INTO hook_counts VALUES (?, ?, '', ?, ?)", [*rows, (now, "ci", Outcome.TAKEN, 20)])
    pages = await read(client, "automation") + await read(client, "./")
    behind = {}
    for path, count in re.findall(r'href="(automation\?calls=refused[^"#]+)#calls"[^>]*>\D*(\d+)', pages):
        hours = (await read(client, html.unescape(path))).partition('id="calls"')[2]
        behind[int(count)] = sorted(map(int, re.findall(r'class="number">(\d+)<', hours)))
    assert behind == {5: [2, 3], 7: [7], 9: [2, 7]}


@pytest.mark.parametrize(
    "path", ["spend?since=May", "spend?by=usd", "./?days=0", "requests?vote=x", "requests?until=2027-02-30"]
)
async def test_a_bad_address_gets_its_cause(client, path):
    assert re.search("is not a date|must be one of", await read(client, path, 400))


async def test_a_request_shows_its_runs_calls_plan_and_patch_and_its_files_only_download(harness, client):
    await harness.ask("delegate")
    await harness.answer("main", spawn("mend it"))
    await harness.answer("main", "started")
    files = {"fix.patch": "@@ -1 +1 @@\n--- old\n+<new>\n", "page.html": "<h1>PAGE</h1>"}
    await harness.answer("coder", *(tool("write", path=name, content=text) for name, text in files.items()))
    plan = tool("update_plan", plan=[{"step": "Look first", "status": "completed"}])
    await harness.answer("coder", plan, *(tool("attach", path=name) for name in files))
    await harness.answer("coder", "It is **mended**")
    assert await list_tasks(client, "q=mended") == await list_tasks(client, "agent=coder") == ["delegate"]
    page = await read(client, "requests/1")
    assert "<strong>mended</strong>" in page and "</span>Look first" in page and "<code>write</code>" in page
    assert '<span class="removed">--- old</span><span class="added">+&lt;new&gt;</span>' in page
    assert "https://discord.com/channels/" in page
    response = await client.get(re.findall(r'href="../(files/\d+)" download>↓ page', page)[0])
    assert response.content_type == "application/octet-stream" and await response.text() == files["page.html"]
    assert response.headers["Content-Disposition"].startswith("attachment")


async def test_a_failed_call_shows_its_error_unopened_and_its_arguments_line_by_line(harness, client):
    await harness.say("@coder go")
    await harness.answer("coder", tool("edit", path="missing.py", oldText="a\nb", newText="c"))
    page = await read(client, "requests/1")
    assert re.search("Failed: [^<]+</span></summary>", page) and "path: missing.py\noldText:\n  a\n  b\n" in page


async def test_requests_whose_answer_is_not_posted_yet_are_listed(harness, client):
    await converse(harness, "shown")
    harness.surface.send = lambda *_: asyncio.Future()
    await converse(harness, "stuck")
    assert await list_tasks(client, "outcome=unposted") == ["stuck"]


async def test_a_secret_of_the_config_is_hidden(harness, client):
    await converse(harness, "my key is sk-a&b_c_d", "so it is sk-a&b_c_d")
    for path in ("requests", "requests/1"):
        page = html.unescape(await read(client, path))
        assert "[secret]" in page and "sk-a" not in page


async def test_what_is_erased_is_gone_and_no_read_is_left_open(harness, client):
    message = await converse(harness, "DELETED-WORDS")
    await converse(harness, "FORGOTTEN-WORDS", member=BOB)
    assert "DELETED-WORDS" in await read(client, "requests/1") and BOB.name in await read(client, "spend?by=member")
    await harness.delete(message)
    await harness.command("/crew forget", BOB)
    await harness.settle()
    await read(client, "requests/2", 404)
    for path in (*PAGES, "requests/1", "spend?by=member"):
        assert not re.search(rf"-WORDS|\b{BOB.name}\b", await read(client, path))
    with closing(sqlite3.connect(harness.crew.settings.home / "threadcrew.db")) as db:
        assert db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0


async def crawl(client):
    """Return the text of every page that links lead to, up to three of each kind."""
    paths, kinds, pages = list(PAGES), Counter(), {}
    for path in paths:
        pages[path] = page = await (await client.get(path)).text()
        for link in map(html.unescape, re.findall(r'href="([a-z]+(?:[/?.][^"#]*)?)["#]', page)):
            kind = re.sub(r"\d+", "", link)
            if link not in paths and kinds[kind] < 3:
                kinds[kind] += 1
                paths.append(link)
    return html.unescape("".join(pages.values()))


@pytest.mark.parametrize("act", ["forget", "delete"])
async def test_no_linked_page_shows_what_was_erased(harness, client, act):
    harness.surface.reader.keeps = True
    asked = await harness.ask("SLIP-ASKED", BOB)
    await harness.answer("main", "SLIP-ANSWER")
    answer = harness.message_with("SLIP-ANSWER")
    harness.engine.handle_reaction(Reaction(answer, ANN.id, "👎", added=True))
    spawned = await harness.say("/subagents spawn coder SLIP-TASK --label SLIP-LABEL --thread", BOB)
    await harness.answer("coder", tool("ask_user", question="SLIP-QUESTION"))
    question = harness.message_with("SLIP-QUESTION")
    menu = Command("Teach the crew", message=await harness.surface.reader.fetch_message(CHANNEL, answer))
    await harness.command(replace(menu, options=await harness.engine.prefill_form(CHANNEL, MOD, menu)), MOD)
    await converse(harness, "KEPT-WORDS")
    before = await crawl(client)
    assert all(f"SLIP-{words}" in before for words in ("ASKED", "ANSWER", "TASK", "LABEL", "QUESTION"))
    await (
        harness.command("/crew forget", BOB) if act == "forget" else harness.delete(question, answer, asked, spawned)
    )
    after = await crawl(client)
    assert "KEPT-WORDS" in after and not re.findall(r".{0,80}SLIP-\w+", after)


async def test_the_demo_fills_every_page_and_its_figures_lead_to_their_rows(open_client):
    async with open_demo() as settings, Console(settings, socket.create_server(("127.0.0.1", 0)), is_demo=True) as link:
        await (client := await open_client(link)).get(link)
        pages = {path: await read(client, path) for path in PAGES}
        assert all("This week is made up" in page for page in pages.values())
        assert re.findall(r'class="empty"><strong>([^<]+)', "".join(pages.values())) == []
        assert "main: new model" in pages["quality"] and "2 of 3 passed" in pages["quality"]
        assert "/hooks/ci" in pages["automation"] and 'href="requests/' in pages["automation"]
        assert "Search further back" in await read(client, "requests?q=unlock")
        assert await list_tasks(client, "show=refused") == ["/crew resume", "A message", "A message"]
        figures = re.findall(r'href="requests\?([^"]+)"><span>[^<]+</span><b>(\d+)<', pages["quality"])
        figures += re.findall(r'href="requests\?([^"]+)">.*<small>(\d+) did not finish', pages["./"])
        assert len(figures) == 5
        for query, count in figures:
            assert len(await list_tasks(client, html.unescape(query))) == int(count) > 0
        for counted in ("vote", "post"):
            bars = re.findall(rf'href="requests\?([^"]+{counted}=any)" aria-label="[^:]+:([^"]+)', pages["quality"])
            for query, said in bars:
                assert len(await list_tasks(client, html.unescape(query))) == sum(map(int, re.findall(r"\d+", said)))
            assert len(bars) == 7
        by_period = re.findall(r'href="requests\?(period=[^"]+)">(\d+)<', pages["quality"])
        assert len(by_period) >= 10
        for query, count in by_period:
            assert len(await list_tasks(client, html.unescape(query))) == min(int(count), requests.PAGE_ROWS), query


async def test_the_gaps_are_counted_past_those_shown_and_up_to_a_bound(harness, client, monkeypatch):
    monkeypatch.setattr(quality, "_ROWS_SHOWN", 1)
    await harness.pass_time(max(time.time() - harness.clock.now(), 0))
    for number in range(3):
        await converse(harness, "why?", f"ANSWER-{number}")
        harness.engine.handle_reaction(Reaction(harness.message_with(f"ANSWER-{number}"), ANN.id, "👎", added=True))
    assert ">3 not helped" in await read(client, "quality")
    monkeypatch.setattr(quality, "_GAPS_COUNTED", 2)
    assert ">Over 2 not helped" in await read(client, "quality?days=7")
