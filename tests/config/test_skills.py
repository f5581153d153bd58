import pytest

from threadcrew.config.skills import find_skills


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def paths(workspace, cwd=None):
    return [skill.path for skill in find_skills(workspace, cwd).listed]


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("# Title\n\n---\n\nFirst line.\nSecond.", "First line."),
        ("Note: plain prose.\n", "Note: plain prose."),
        ("\ufeff---\r\ndescription: >-\r\n  Two\r\n\r\n  lines\r\nx: y\r\n---\r\n", "Two lines"),
        ('---\nname: a\ndescription: "Use: \\"often\\" \\u4e2d" # why\n---\nBody', 'Use: "often" 中'),
        ("---\ndescription: 'It''s\n  here'\n---", "It's here"),
        ('---\ndescription: "Says "hi" twice"\n---', 'Says "hi" twice'),
        (
            "---\ndescription: Use when: asked in #help\n  Triggers: x\ntags: [\n---",
            "Use when: asked in #help Triggers: x",
        ),
        ("---\nmetadata:\n  description: inner\nDescription : outer\n...\nBody", "outer"),
        ("---\nname: a\ndescription: Never closed\n\n# Title\nBody", "Never closed"),
        ("---\ndescription: Glued---", "Glued"),
        ("<!-- licence -->\n# Title\n----\n  name: a\n  description: Late\n----\n", "Late"),
        ("````skill\n---\n---\ndescription: Fenced\n---\n", "Fenced"),
        ("name: a\ndescription: No rule above\n---\nBody", "No rule above"),
        ("---\n---\n# Title\nBody", "Body"),
        ("---\nname: a\ndescription:\n---\n\n---\nBody", "Body"),
        ("---\n", ""),
        (f"---\ndescription: {'x' * 2000}\n---", "x" * 1024),
    ],
    ids=lambda value: value[:25],
)
def test_a_description_is_found_however_it_is_written(tmp_path, text, description):
    write(tmp_path / "skills/a/SKILL.md", text)
    assert find_skills(tmp_path, None).listed == [("a", description, "skills/a/SKILL.md")]


def test_skills_are_found_in_groups_but_not_inside_each_other(tmp_path):
    assert find_skills(tmp_path, None).problems == []
    for path in (
        "b/skill.md",
        "office/money/a/SKILL.md",
        "b/example/SKILL.md",
        "x/node_modules/c/SKILL.md",
        "SKILL.md",
    ):
        write(tmp_path / "skills" / path, "Text")
    (tmp_path / "skills/office/loop").symlink_to("..")
    assert paths(tmp_path) == ["skills/office/money/a/SKILL.md", "skills/b/skill.md"]


@pytest.mark.parametrize(
    ("value", "listed"), [("true", False), ('"True"', False), ("yes # no", False), ("false", True)]
)
def test_a_skill_may_keep_itself_from_the_model(tmp_path, value, listed):
    path = write(tmp_path / "skills/a/SKILL.md", "Text")
    assert paths(tmp_path)
    write(path, f"---\ndisable-model-invocation: {value}\ndescription: Wipes\n---")
    assert bool(paths(tmp_path)) == listed


def test_a_skill_that_cannot_be_used_is_skipped_and_named(tmp_path):
    for name, content in {"big": "x" * 100_001, "gbk": "会议".encode("gbk"), "good": "Text"}.items():
        write(tmp_path / f"skills/{name}/SKILL.md", content)
    (tmp_path / "skills/lost").symlink_to("nowhere")
    (tmp_path / "skills/sly").mkdir()
    (tmp_path / "skills/sly/SKILL.md").symlink_to(write(tmp_path / ".env", "KEY=secret"))
    big, gbk, lost, sly = find_skills(tmp_path, None).problems
    assert paths(tmp_path) == ["skills/good/SKILL.md"]
    assert "big/SKILL.md: is over" in big and "gbk/SKILL.md:1: is not UTF-8" in gbk
    assert "lost: cannot be read" in lost and "sly/SKILL.md: is not a Markdown file" in sly


def test_a_link_that_the_agent_could_have_made_is_not_followed(tmp_path):
    workspace = tmp_path / "workspace"
    (workspace / "skills").mkdir(parents=True)
    (workspace / "skills/a").symlink_to(write(tmp_path / "elsewhere/SKILL.md", "Text").parent)
    assert paths(workspace, tmp_path / "project") and not paths(workspace, workspace)
