import jsonschema

from threadcrew.core.agent.tools import ToolArguments, define_tool


class Point(ToolArguments):
    x: int


class Draw(ToolArguments):
    """Draw."""

    points: list[Point]


def test_a_nested_parameter_keeps_its_definition():
    schema = jsonschema.Draft202012Validator(define_tool("draw", Draw, None).spec.parameters)
    assert schema.is_valid({"points": [{"x": 1}]}) and not schema.is_valid({"points": [{"x": "one"}]})
