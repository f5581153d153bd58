"""First runs, config files and the command line."""

import json

from tests.rig import COMMAND, steps


async def test_a_dot_env_file_alone_runs_the_built_in_crew(crew):
    settings = {
        "DISCORD_BOT_TOKEN": crew.token,
        "OPENAI_BASE_URL": crew.model_url,
        "OPENAI_API_KEY": "k",
        "THREADCREW_MODEL": "big",
    }
    (crew.home / ".env").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    crew.scripts["big"] = steps("RESULT")
    await crew.launch(COMMAND, {"THREADCREW_HOME": str(crew.home / "data")})
    crew.say(crew.member, crew.general, "@researcher job")
    await crew.once("RESULT", crew.general)
    assert "oauth2/authorize" in crew.log and crew.token not in crew.log


async def test_with_nothing_set_it_names_what_is_missing(crew):
    code, output = await crew.cli("run")
    assert code == 2 and "DISCORD_BOT_TOKEN" in output


async def test_init_writes_a_config_that_doctor_accepts(crew):
    assert (await crew.cli("init"))[0] == 0
    assert (crew.home / "data/threadcrew.json5").exists()
    assert (await crew.cli("doctor", "--offline"))[0] == 0


async def test_a_misspelt_key_is_named_with_its_correction(crew):
    crew.subagents["maxSpawnDepht"] = 2
    crew.write_config()
    code, output = await crew.cli("doctor", "--offline", "--config", "threadcrew.json5")
    assert code == 1 and "maxSpawnDepht" in output and "maxSpawnDepth" in output


async def test_doctor_names_a_missing_permission(crew):
    crew.role_of(crew.bot)["permissions"] = crew.guild.roles[crew.guild.id]["permissions"] = str(1 << 10 | 1 << 11)
    crew.write_config()
    code, output = await crew.cli("doctor", "--config", "threadcrew.json5")
    assert code == 1 and "create public threads" in " ".join(output.lower().replace("_", " ").split())


async def test_runs_are_listed_while_the_bot_runs_and_a_second_bot_is_refused(crew):
    await crew.start(coder=steps("RESULT"))
    await crew.delegate("the job")
    await crew.sees("RESULT")
    (run,) = json.loads((await crew.cli("runs", "--json", stdout_only=True))[1])
    assert run["status"] == "done" and run["childSessionKey"].startswith("agent:coder:subagent:")
    assert run["requesterSessionKey"] == run["controllerSessionKey"] == f"agent:main:discord:channel:{crew.general}"
    assert (await crew.cli("run", "--config", "threadcrew.json5"))[0] != 0
    assert (crew.home / "data").stat().st_mode & 0o077 == 0


async def test_a_worker_misses_a_repositorys_token_but_not_the_one_that_publishes(crew):
    shop = {"url": "https://example.com/a/shop.git", "token": "${READ}", "publish": {"token": "${WRITE}"}}
    (crew.home / "worker.json5").write_text(json.dumps({"repos": {"shop": shop}}))
    _, output = await crew.cli("worker", "--config", "worker.json5")
    assert "${READ} is not set" in output and "publish" not in output and "needs `workers" in output
