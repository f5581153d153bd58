import jsonschema

from threadcrew.core.tools import Arguments, define


class Point(Arguments):
    x: int


class Draw(Arguments):
    """Draw."""

    points: list[Point]


def test_a_nested_parameter_keeps_its_definition():
    schema = jsonschema.Draft202012Validator(define("draw", Draw, None).spec.parameters)
    assert schema.is_valid({"points": [{"x": 1}]}) and not schema.is_valid({"points": [{"x": "one"}]})
