"""A node's `extract`: which fields the model found, and which it only left at their defaults."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

from harnest._model.schemas import schema_for
from harnest._values.text import strip_fences
from harnest.agent._output import Output


def fields_of(schema: Any) -> list[str]:
    """The state keys that `extract=schema` writes."""
    if is_dataclass(schema):
        return [field.name for field in fields(schema)]
    if hasattr(schema, "model_fields"):  # Its JSON Schema would give their aliases.
        return list(schema.model_fields)
    return list(schema_for(schema).json_schema().get("properties", ()))


class ExtractionOutput(Output):
    """Reads a reply as a pair: the value, and the names of the fields that the model left out."""

    def __init__(self, given: Any) -> None:
        super().__init__(given)
        for described in self.json_schema.get("properties", {}).values():
            if isinstance(described, dict):
                described.pop("default", None)  # A model would repeat it, as if it had been said.

    def read(self, reply: Any) -> tuple[Any, list[str]]:
        value = super().read(reply)
        if hasattr(value, "model_fields_set"):
            return value, sorted(type(value).model_fields.keys() - value.model_fields_set)
        written = json.loads(strip_fences(reply)) if isinstance(reply, str) else reply
        keys = list(self.json_schema.get("properties", ()))
        names = (
            [field.name for field in fields(value) if field.init] if is_dataclass(value) else keys
        )
        if len(names) == len(keys) and set(keys) - set(names):  # Some are under an alias.
            return value, [
                name for name, key in zip(names, keys, strict=True) if key not in written
            ]
        return value, [name for name in names if name not in written]


@dataclass(frozen=True)
class Extracted:
    found: dict[str, Any]
    defaults: dict[str, Any]
    """For the other fields, `None` or their default."""

    @classmethod
    def of(cls, schema: Any, output: Any) -> "Extracted":
        """`output` is an `ExtractionOutput`'s pair, or in a run of format 1 the value alone."""
        value, left_out = output if isinstance(output, tuple) else (output, ())
        read = value.get if isinstance(value, Mapping) else partial(getattr, value)
        values = {name: read(name) for name in fields_of(schema)}
        found = {k: v for k, v in values.items() if v is not None and k not in left_out}
        return cls(found, {k: v for k, v in values.items() if k not in found})

    def writes(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """What was not found never replaces a value that is known."""
        return {k: v for k, v in self.defaults.items() if state.get(k) is None} | self.found
