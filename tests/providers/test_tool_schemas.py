"""Any JSON Schema becomes one that providers accept, and still tells the model what to send."""

import pytest

from tests.rig.provider_rules import schema_fault
from threadcrew.core.llm.models import ToolSpec
from threadcrew.providers.tool_schemas import make_portable

TEXT = {"type": "string"}


def made_portable(schema):
    tool = make_portable(ToolSpec("t", "Does it.", schema))
    assert not schema_fault(tool.parameters) and tool.parameters["type"] == "object"
    return tool


def test_a_plain_schema_is_untouched():
    tool = ToolSpec("t", "", {"type": "object", "properties": {"oneOf": {"anyOf": [TEXT]}}, "required": []})
    assert make_portable(tool) is tool


def test_huge_numbers_go_at_any_depth_and_arrays_get_items():
    number = {"type": "integer", "minimum": 0, "maximum": 2**63, "default": -(2**64), "enum": [1, 2**63]}
    tool = made_portable({"properties": {"a": {"anyOf": [number, {"type": "array"}]}}})
    assert tool.parameters["properties"]["a"]["anyOf"] == [
        {"type": "integer", "minimum": 0},
        {"type": "array", "items": {}},
    ]


def test_alternatives_at_the_top_become_one_object_and_a_hint():
    by_id = {"properties": {"by": {"const": "id"}, "id": TEXT}, "required": ["by", "id"]}
    by_url = {"properties": {"by": {"const": "url"}, "url": TEXT}, "required": ["by", "url"]}
    common = [{"properties": {"space": TEXT}, "required": ["space"]}]
    tool = made_portable({"oneOf": [by_id, {"$ref": "#/$defs/url"}], "allOf": common, "$defs": {"url": by_url}})
    either = {"anyOf": [{"const": "id"}, {"const": "url"}]}
    assert tool.parameters["properties"] == {"space": TEXT, "by": either, "id": TEXT, "url": TEXT}
    assert tool.parameters["required"] == ["space", "by"]
    assert tool.description == "Does it. Give by and id, or by and url."


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/$defs/a", "$defs": {"a": {"allOf": [{"$ref": "#/$defs/a"}]}}},
        {"$ref": "https://example.com/schema"},
        {"oneOf": 3, "anyOf": [True, None], "properties": [], "required": [{}]},
    ],
)
def test_a_circular_or_broken_schema_gives_an_empty_object(schema):
    assert made_portable(schema).parameters["properties"] == {}
