"""Structured answers: the schema that a model is given, and reading what it returns."""

import json
from contextlib import suppress
from typing import Any

from harnest._model.schemas import schema_for
from harnest._values.text import strip_fences

_BOX = "value"
_DEFINITIONS = ("$defs", "definitions")


class Output:
    def __init__(self, given: Any) -> None:
        """Raises `TypeError` if `given` is neither a type nor a JSON Schema."""
        self._schema = schema_for(given)
        try:
            own = self._schema.json_schema()
        except RuntimeError as error:  # pydantic's, for a type that JSON cannot express.
            raise TypeError(str(error).splitlines()[0]) from None
        self._is_boxed = own.get("type") != "object"
        self.json_schema = _boxed(own) if self._is_boxed else own
        """The JSON Schema of an object, as providers take no other."""
        self.is_nullable = _names_null(own)

    def validate(self, value: Any) -> Any:
        """The output for a value that no model has written. Raises as `read` does."""
        return self._schema.validate(value)

    def read(self, reply: Any) -> Any:
        """The output in a reply's text or a call's arguments. Raises `ValueError` with reasons."""
        text = strip_fences(reply) if isinstance(reply, str) else json.dumps(reply)
        if not self._is_boxed:
            return self._schema.validate(text)
        try:
            value = json.loads(text)
        except (ValueError, RecursionError):
            return self._schema.validate(text)
        if isinstance(value, dict) and list(value) == [_BOX]:
            value = value[_BOX]
        elif not isinstance(value, dict | list | str):  # A bare 2 may stand for "2".
            with suppress(ValueError):
                return self._schema.validate(value)
            return self._schema.validate(text)
        try:
            return self._schema.validate(value)
        except ValueError:
            # A strict model takes a date's text only from JSON.
            with suppress(ValueError):
                if (found := self._schema.validate(text := json.dumps(value))) != text:
                    return found
            raise


def _names_null(schema: Any) -> bool:
    """Whether it allows null in so many words, and not merely by saying nothing of types."""
    if not isinstance(schema, dict):
        return False
    kind, options = schema.get("type"), [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    is_named = "null" in kind if kind else None in schema.get("enum", ())
    return is_named or any(map(_names_null, options))


def _boxed(schema: dict[str, Any]) -> dict[str, Any]:
    inner = _repointed(schema)
    hoisted = {key: inner.pop(key) for key in (*_DEFINITIONS, "$schema") if key in inner}
    return {
        "type": "object",
        "properties": {_BOX: inner},
        "required": [_BOX],
        "additionalProperties": False,
        **hoisted,
    }


def _repointed(schema: Any) -> Any:
    """A copy whose references to its own root lead into the box."""
    if isinstance(schema, list):
        return list(map(_repointed, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {key: _repointed(value) for key, value in schema.items()}
    if isinstance(target := copy.get("$ref"), str):
        root, *path = target.split("/")
        if root == "#" and not (path and path[0] in _DEFINITIONS):
            copy["$ref"] = "/".join([root, "properties", _BOX, *path])
    return copy
