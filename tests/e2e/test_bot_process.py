"""The bot's process as its operator sees it: exits, the log, metrics, inspection and backups."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import socket
import sys
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.rig import Failure, Fault, Gate, Tool, carrying, steps
from tests.rig.ports import free_port
from tests.workdirs.support import WorkerFleet, temporal_server

MANUAL = (Path(__file__).parents[2] / "docs/commands.md").read_text()


async def get(port, path):
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}{path}") as response:
        return response.status, await response.text()


# Each of these costs idle memory. Import a library, or a rarely used module, inside the function that needs it.
NOT_IMPORTED_AT_START = (
    "jinja2 threadcrew.cli.web_console threadcrew.store.activity "
    "aiohttp.web anthropic chardet frozenlist._frozenlist genai_prices html html_to_markdown mcp openai PIL "
    "prometheus_client pydantic_ai pypdfium2 rich tarfile temporalio textual threadcrew.acp threadcrew.cli.checks "
    "threadcrew.documents.parser threadcrew.features.helpdesk.feature threadcrew.features.pull_requests.feature "
    "threadcrew.features.webhooks.feature threadcrew.providers.transcription threadcrew.search.indexer "
    "threadcrew.terminal threadcrew.tools.mcp threadcrew.workdirs.checkouts threadcrew.workdirs.git_remote "
    "office_oxide opencc python_calamine threadcrew.workdirs.proxy threadcrew.workdirs.remote"
)


async def test_a_plain_config_starts_and_answers_without_importing_what_it_does_not_use(crew):
    command, env = crew.write_config()
    crew.scripts["main"] = steps("PONG")
    await crew.launch(command, env | {"PYTHONVERBOSE": "1"})
    crew.ask(crew.member, crew.general, "ping")
    await crew.sees("PONG")
    imported = set(re.findall(r"import '([\w.]+)' #", crew.log))
    assert "threadcrew.engine.engine" in imported
    assert not imported & set(NOT_IMPORTED_AT_START.split())


async def test_metrics_follow_the_work_and_the_log_names_runs_and_no_secret(crew):
    port, gate = free_port(), Gate("RESULT")
    crew.config["metrics"] = {"port": port}
    crew.discord["allowFrom"] = ["alice"]
    await crew.start(coder=gate, reviewer=steps(Failure(400, f"no: rig-key {crew.token}")))
    await crew.delegate("held")
    await crew.delegate("doomed", agent="reviewer")
    await crew.notice("failed")
    await crew.calls("coder")
    assert await get(port, "/healthz") == (200, "ok\n")
    samples = [s for family in text_string_to_metric_families((await get(port, "/metrics"))[1]) for s in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert values["threadcrew_unfinished", "running"] == values["threadcrew_runs_total", "failed"] == 1
    assert values["threadcrew_gateway_up", "default"] == 1 and values["threadcrew_runs_total", "done"] == 0
    documented = set(re.findall(r"`(threadcrew_\w+)", MANUAL)) - {"threadcrew_temporal_up", "threadcrew_workers"}
    assert {name for name, *_ in values if name.startswith("threadcrew")} == documented

    ((run,),) = crew.query("SELECT id FROM runs WHERE agent = 'reviewer'")
    assert re.search(rf"WARNING +run {run}: The model rig/reviewer did not accept", crew.log)
    assert '"alice" is not an id' in crew.log and "rig-key" not in crew.log and crew.token not in crew.log


@pytest.mark.temporal
async def test_doctor_and_the_metrics_show_the_workers(bubblewrap, crew):
    with temporal_server() as address, WorkerFleet(address, crew.home / "fleet") as fleet:
        crew.config |= {"workers": {"temporal": fleet.section}, "metrics": {"port": (port := free_port())}}
        await crew.start()
        code, output = await crew.cli("doctor", "--config", "threadcrew.json5")
        assert code == 1 and "No worker" in output
        worker = await fleet.add()
        async with asyncio.timeout(30):
            while "threadcrew_workers 1.0" not in (metrics := (await get(port, "/metrics"))[1]):
                await crew.activity.wait()
        code, output = await crew.cli("doctor", "--config", "threadcrew.json5")
        assert code == 0 and worker in output and "threadcrew_temporal_up 1.0" in metrics


async def test_while_discord_hangs_at_login_the_bot_is_unhealthy_and_still_stops(crew):
    crew.config["metrics"] = {"port": (port := free_port())}
    crew.rest.faults.append(fault := Fault(lambda call: True, "hang"))
    await crew.begin(*crew.write_config())
    await crew.until(lambda: fault.hits)
    assert await get(port, "/healthz") == (503, "not connected: default\n")
    crew.process.terminate()
    assert await asyncio.wait_for(crew.process.wait(), 30) == 0 and "Traceback" not in crew.log


async def test_repeated_stop_signals_during_a_hanging_post_exit_0_and_lose_nothing(crew):
    crew.rest.faults.append(fault := Fault(carrying("RESULT"), "hang"))
    await crew.start(coder=steps("RESULT"))
    crew.say(crew.member, crew.general, "@coder job")
    await crew.until(lambda: fault.hits)

    def has_exited():
        with contextlib.suppress(ProcessLookupError):
            for number in (signal.SIGTERM, signal.SIGINT):
                os.kill(crew.process.pid, number)  # send_signal can reap it, and so lose its exit code
        return crew.process.returncode is not None

    await crew.until(has_exited)
    assert crew.process.returncode == 0 and "Traceback" not in crew.log
    await crew.restart()
    await crew.once("RESULT")


async def test_a_connection_that_never_closes_does_not_keep_the_bot_from_exiting(crew):
    hang = "import asyncio, discord; discord.Client.close = lambda self: asyncio.Event().wait()"
    command = [sys.executable, "-c", f"{hang}; import threadcrew.__main__", "run", "--config", "threadcrew.json5"]
    await crew.launch(command, crew.write_config()[1])
    crew.process.terminate()
    assert await asyncio.wait_for(crew.process.wait(), 30) == 0 and "stopped;" not in crew.log


async def test_only_what_no_restart_cures_exits_2(crew):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        crew.config["metrics"] = {"port": holder.getsockname()[1]}
        crew.write_config()
        code, output = await crew.cli("run", "--config", "threadcrew.json5")
    assert code == 1 and "metrics.port" in output and "in use" in output
    del crew.config["metrics"]
    crew.discord["token"] = "a-stale-token"
    crew.write_config()
    code, output = await crew.cli("run", "--config", "threadcrew.json5")
    assert code == 2 and "Reset Token" in output and "a-stale-token" not in output


async def test_a_running_bot_can_be_inspected_and_backed_up_and_its_backup_resumes(crew):
    gate = Gate("LATE")
    await crew.start(coder=steps(Tool("read", {"path": "absent"}), "RESULT \x1b]0;title\x07"), reviewer=gate)
    await crew.delegate("first \x1b[2J", name="one")
    await crew.sees("RESULT")
    await crew.delegate("second", channel=crew.dev, agent="reviewer")
    await crew.calls("reviewer")
    crew.ask(crew.member, crew.general, "a turn")
    await crew.quiet()

    runs = json.loads((await crew.cli("runs", "--json", stdout_only=True))[1])
    assert [(run["status"], run["mode"], run["generation"]) for run in runs] == [
        ("done", "run", 1),
        ("running", "run", 1),
    ]
    assert runs[0]["usage"] == {"inputTokens": 2000, "outputTokens": 200, "usd": 0.04} and runs[1]["endedAt"] is None
    assert all(f"`{field}`" in MANUAL for field in runs[0])
    code, table = await crew.cli("log", "1")
    assert code == 1 and all(run["runId"][:8] in table for run in runs) and r"first \x1b[2J" in table
    code, transcript = await crew.cli("log", "ONE", "--tools")
    assert code == 0 and "first" in transcript and "call: read" in transcript and r"RESULT \x1b]0" in transcript
    assert "second" in (await crew.cli("log", runs[1]["childSessionKey"]))[1]
    assert (await crew.cli("doctor", "--config", "threadcrew.json5"))[0] == 0

    assert (await crew.cli("backup", "b.tar.gz"))[0] == 0
    await crew.crash()
    shutil.rmtree(crew.home / "data")
    assert (await crew.cli("restore", "b.tar.gz"))[0] == 0
    gate.open()
    await crew.start()
    await crew.once("LATE")
    await crew.once("RESULT")
