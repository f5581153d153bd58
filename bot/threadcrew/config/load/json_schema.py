"""Generates the config's JSON Schema, for editors.

`python -m threadcrew.config.load.json_schema` rewrites the shipped file.
"""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from .schema import ConfigFile

SCHEMA_FILE = Path(__file__).parents[1] / "threadcrew.schema.json"


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def render_schema() -> str:
    schema = ConfigFile.model_json_schema(schema_generator=_WithoutTitles)
    for section in (schema, *schema["$defs"].values()):
        section["patternProperties"] = {r"^\$(include|schema)$": {}}
    heading = {"$schema": _WithoutTitles.schema_dialect, "title": "threadcrew.json5"}
    return json.dumps(heading | schema | heading, indent=1) + "\n"


if __name__ == "__main__":
    SCHEMA_FILE.write_text(render_schema(), encoding="utf-8")
