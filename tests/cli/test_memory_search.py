import json


async def test_search_needs_no_secret_and_doctor_reports_the_index(command, tmp_path):
    (docs := tmp_path / "docs").mkdir()
    (docs / "build.md").write_text("# Building\n\nPass --no-cache. \x1b[31m")
    (docs / "big.txt").write_bytes(b"\0" * 26_000_000)
    (tmp_path / "data").mkdir()
    entries = [{"path": str(docs), "url": "https://example.org/"}, "missing"]
    agents = {"list": [{"id": "main"}, {"id": "helper", "memory": {"search": {"extraPaths": entries}}}]}
    (tmp_path / "data/threadcrew.json5").write_text(json.dumps({"agents": agents}))

    assert "not built yet" in (await command("doctor", "--offline"))[1]
    code, shown = await command("memory", "search", "--no-cache", "--agent", "Helper")
    assert (
        code == 0 and "[docs/build.md:1-3 | Building | https://example.org/build.md]" in shown and "\x1b" not in shown
    )
    (hit,) = json.loads((await command("memory", "search", "cache", "--agent", "helper", "--json"))[1].splitlines()[-1])
    assert (hit["path"], hit["startLine"], hit["url"]) == ("docs/build.md", 1, "https://example.org/build.md")
    report = (await command("doctor", "--offline"))[1]
    assert all(part in report for part in ("holds 1 file", "missing does not exist", "big.txt is left out", "25 MB"))

    for arguments, cause in {(): "has no documents", ("--agent", "helpr"): 'Did you mean "helper"'}.items():
        code, shown = await command("memory", "search", "cache", *arguments)
        assert code == 1 and cause in shown
