import ast
from pathlib import Path

import threadcrew

ROOT = Path(threadcrew.__file__).parent


def list_modules_with(is_match):
    """List the modules of the engine and the features that have such a node."""
    paths = (path for folder in ("engine", "features") for path in (ROOT / folder).rglob("*.py"))
    return [str(path.relative_to(ROOT)) for path in paths if any(map(is_match, ast.walk(ast.parse(path.read_text()))))]


def test_only_the_audience_rule_admits_a_place_a_session_or_a_viewer():
    def makes_one(node):
        return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("Admitted", "AdmittedSession", "Viewer"))

    assert sorted(list_modules_with(makes_one)) == ["engine/policy/audience.py", "engine/policy/viewers.py"]


def test_only_the_audience_rule_reaches_the_surfaces_reader():
    def reaches_it(node):
        return isinstance(node, ast.Attribute) and node.attr in ("reader", "_reader")

    assert list_modules_with(reaches_it) == ["engine/policy/audience.py"]
