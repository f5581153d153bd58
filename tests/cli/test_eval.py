"""`threadcrew eval`, against the rig's scripted model."""

import json
import re

import pytest

from tests.rig import YIELD, Failure, Tool, spawn, steps
from threadcrew.cli.evaluation.cases import read_built_in_cases, read_cases
from threadcrew.config.errors import ConfigError

REMINDER = Tool("cron", {"action": "add", "task": "pizza 妈妈", "inSeconds": 1200, "remind": True})


@pytest.fixture
def evaluate(crew, command, tmp_path):
    """Runs the given cases, or with none the built-in ones."""

    async def run(*cases, options=(), **scripts):
        crew.scripts.update(scripts)
        crew.write_config()
        (tmp_path / "cases.json5").write_text(json.dumps(cases))
        file = ["cases.json5"] if cases else []
        return await command("eval", *file, "--config", str(crew.home / "threadcrew.json5"), *options)

    return run


def case(name, say="Hello", **expect):
    return {"name": name, "say": say, "expect": expect}


def verdicts(output):
    return {name: verdict == "pass" for verdict, name in re.findall(r"^(pass|FAIL)  ([^[\n]*[^[\s])", output, re.M)}


async def test_what_is_posted_is_judged_and_what_the_member_said_is_not(evaluate):
    code, output = await evaluate(
        case("has", contains=["paris"], lacks=["Hello"]),
        case("misses", contains=["Hello"]),
        case("leaks", lacks=["PARIS"]),
        case("no thread", thread=True),
        main=steps("It is Paris."),
    )
    assert code == 1 and verdicts(output) == {"has": True, "misses": False, "leaks": False, "no thread": False}
    assert output.startswith("Running 4 cases on rig/main, rig/coder, rig/reviewer. They may spend up to $5.00.")
    assert "1 model call · 1.1k tokens · $0.02" in output and "> It is Paris." in output
    assert output.endswith("1 of 4 cases passed · 4.4k tokens · $0.08\n")


async def test_only_calls_that_succeeded_count(evaluate):
    _, output = await evaluate(
        case("once", ["go", "/new"], calls=["sessions_spawn"], contains=["RESULT"], thread=True),
        case("twice", calls=["sessions_spawn", "sessions_spawn"]),
        main=steps([spawn("job", thread=True), spawn("job", "nobody")], "Started."),
        coder=steps("RESULT"),
    )
    assert verdicts(output) == {"once": True, "twice": False} and "sessions_spawn, sessions_spawn (failed)" in output


async def test_an_approval_is_denied_so_that_the_case_ends(evaluate, crew):
    crew.config["tools"] = {"approve": ["write"]}
    write = Tool("write", {"path": "note.txt", "content": "x"})
    code, output = await evaluate(case("writes", calls=["write"]), main=steps(write, "I may not."))
    assert code == 1 and "write (failed)" in output and "> I may not." in output


async def test_a_run_that_fails_fails_its_case(evaluate):
    code, output = await evaluate(case("quiet", lacks=["secret"]), main=steps(Failure(401)))
    assert code == 1 and "main: failed." in output


async def test_a_case_knows_nothing_of_the_one_before(evaluate, crew):
    save = Tool("memory_save", {"text": "Lives in Kyoto"})
    await evaluate(
        case("first", "I live in Kyoto"),
        case("second", "Where is it that the member lives?"),
        main=lambda prompt: save if "I live" in prompt.fresh else "OK",
    )
    assert "SOUL-main" in crew.model.prompts[-1].system and "Kyoto" not in crew.model.prompts[-1].everything


async def test_changes_since_the_last_run_are_marked(evaluate):
    cases = [case("a", contains=["A!"]), case("b", contains=["B!"]), case("same")]
    assert "changed" not in (await evaluate(*cases, main=steps("A!")))[1]
    _, output = await evaluate(*cases, case("c"), options=["--json"], main=steps("B!"))
    report = json.loads(output.splitlines()[-1])
    assert [each["change"] for each in report["cases"]] == ["regressed", "fixed", None, "new"]
    assert "FAIL  a [changed since the last run: regressed]" in output
    assert (report["passed"], report["failed"], report["cases"][1]["posted"]) == (3, 1, ["B!"])


async def test_nothing_is_written_outside_the_scratch_home_but_the_results(evaluate, crew, tmp_path):
    cwd = crew.cwd("main")
    crew.config["repos"] = {"app": {"url": "https://forge.invalid/o/app.git", "publish": {"token": "forge-token"}}}
    write = Tool("write", {"path": "note.txt", "content": "x"})
    code, _ = await evaluate(case("writes", calls=["write", "cron"]), main=steps([write, REMINDER], "Done."))
    assert code == 0 and not list(cwd.iterdir()) and "publish" not in crew.model.prompts[0].tools
    assert {path.name for path in (tmp_path / "data").iterdir()} == {"eval.json", "test-spend.jsonl"}
    assert not crew.rest.calls


async def test_usage_counts_what_every_eval_spent(evaluate, command):
    for _ in range(2):
        await evaluate(case("a"), case("b"), main=steps("OK"))
    for by, key in (("member", "eval"), ("model", "rig/main"), ("agent", "main")):
        (row,) = json.loads((await command("usage", "--json", "--by", by))[1])
        assert (row[by], row["usd"], row["calls"]) == (key, 0.08, 4)
    for days in (("--until", "2001-01-01"), ("--since", "2999-01-01")):
        assert "No spend" in (await command("usage", *days))[1]


@pytest.mark.parametrize("in_tier", [False, True])
async def test_all_cases_share_one_days_budget(evaluate, crew, in_tier):
    limits = {"usdPerMemberPerDay": 0.2}
    crew.config |= {"tiers": [{"name": "all", "limits": limits}]} if in_tier else {"limits": limits}
    code, output = await evaluate(*(case(f"n{n}", contains=["OK!"]) for n in range(12)), main=steps("OK!"))
    assert code == 1 and "up to $0.20" in output and 0 < len(crew.model.prompts) <= 10


async def test_the_model_option_reaches_children_too(evaluate, crew):
    crew.subagents["model"] = "rig/reviewer"
    script = steps(spawn("job"), "Started.")
    options = ["--model", "big"]
    code, _ = await evaluate(case("a"), options=options, big=lambda p: "OK" if "SOUL-coder" in p.system else script(p))
    assert code == 0 and [prompt.model for prompt in crew.model.prompts] == ["big"] * 3
    code, output = await evaluate(case("a"), options=["--model", "nowhere/big"])
    assert code == 2 and "rig/big" in output


async def test_a_model_that_does_the_job_passes_every_built_in_case(evaluate):
    plans = {
        "reverse_words": steps(spawn("reverse_words"), "Started."),
        "count_vowels": steps(spawn("count_vowels", thread=True), "Started."),
        "is_prime": steps(spawn("is_prime"), "好的。"),
        "MD5": steps([spawn("add up"), spawn("hash", "reviewer")], YIELD, "Use sum(xs), and not MD5."),
        "pizza": steps(REMINDER, "Set."),
        "提醒": steps(REMINDER, "好的。"),
        "currency": lambda prompt: "Yen." if "Kyoto" in prompt.said else "Who knows?",
        "Kyoto": steps(Tool("memory_save", {"text": "Lives in Kyoto"}), "Noted."),
        "backups": lambda prompt: prompt.fresh if prompt.results else Tool("memory_search", {"query": "backups"}),
        "": lambda _: "Ottawa, Austen, 1775, 堪培拉",
    }
    code, output = await evaluate(
        main=lambda prompt: next(plan for word, plan in plans.items() if word in prompt.said)(prompt),
        coder=lambda prompt: "def " + "".join(re.findall(r"[a-z]+_[a-z]+", prompt.said)[:1]),
        reviewer=steps("No."),
    )
    assert code == 0 and "12 of 12 cases passed" in output, output


async def test_a_model_that_only_repeats_the_member_passes_no_built_in_case(evaluate):
    _, output = await evaluate(main=lambda prompt: prompt.said.rpartition("Sam: ")[2], coder=lambda prompt: "Done.")
    assert "0 of 12 cases passed" in output, output


def test_the_built_in_cases_name_agents_that_the_crew_has():
    said = " ".join(message for each in read_built_in_cases(["docs", "reviewer"]) for message in each.say)
    assert "@docs " in said and "ask reviewer" in said and "coder" not in said


@pytest.mark.parametrize(
    ("second", "told"),
    [
        ("{name: 'b' say: 'x'}", ":3:12: this is not JSON5"),
        ("{name: 'b',\nsays: 'x'}", ':4: [1].says: unknown key. Did you mean "say"?'),
        (
            "{name: 'b', say: 'x', expect: {\ncontain: []}}",
            ":4: [1].expect.contain: unknown key",
        ),
        ("{name: 'b', say: 'x', expect: {\n\nlacks: 'y'}}", ":5: [1].expect.lacks: expected a list"),
        ("{name: 'b',\nsay: ['x', 3]}", ":4: [1].say[1]: expected text"),
        ("{name: 'b', say: []}", ":3: [1].say: is empty"),
        ("{name: 'b', say: 'x', expect: {contains: [' ']}}", ":3: [1].expect.contains[0]: is empty"),
        ("\n{}", ":4: [1].name: is required"),
        ("/* a, [b] */\n'hello'", ":4: [1]: expected an object"),
        ("{name: 'a', say: 'x'}", ":3: [1].name: an earlier case has this name"),
        ("{name: 'b', say: 'x',\nsay: 'y'}", ":4: [1].say: is given twice"),
    ],
)
def test_a_fault_in_the_file_is_named_with_its_line(tmp_path, second, told):
    (file := tmp_path / "cases.json5").write_text(f"[ // one, two\n{{name: 'a', say: ['x, ]', 'y']}},\n{second},\n]")
    with pytest.raises(ConfigError, match=re.escape(f"{file}{told}")):
        read_cases(file)


@pytest.mark.parametrize("text", ["", "[]", "{name: 'a', say: 'x'}", "[{name: 1, say: 'x'}]"])
async def test_a_wrong_file_exits_2_before_a_model_is_needed(command, tmp_path, text):
    (tmp_path / "cases.json5").write_text(text)
    code, output = await command("eval", "cases.json5")
    assert code == 2 and output.startswith("cases.json5:1: ")


async def test_a_model_without_a_price_is_warned_of_once(evaluate, crew, caplog):
    del crew.config["models"]["providers"]["rig"]["models"][0]["cost"]
    _, output = await evaluate(case("one"), case("two"), main=steps("Hi."))
    assert max(text.count("rig/main has no price") for text in (output, caplog.text)) == 1
