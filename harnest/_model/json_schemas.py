"""Validation against a JSON Schema, given as a dict."""

import copy
import json
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, ValidationError, best_match
from jsonschema.validators import validator_for
from jsonschema_specifications import REGISTRY as METASCHEMAS  # type: ignore[import-untyped]
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from harnest._wording import brief

_MOST_REASONS = 10


class JsonSchema:
    def __init__(self, schema: dict[str, Any]) -> None:
        """Raises `TypeError` if `schema` is not a valid one."""
        try:
            self._schema: dict[str, Any] = json.loads(json.dumps(schema, allow_nan=False))
            kind = validator_for(self._schema, default=Draft202012Validator)
            kind.check_schema(self._schema)
            resource = Resource.from_contents(self._schema, default_specification=DRAFT202012)
            _check_references(resource, METASCHEMAS.resolver_with_root(resource))
        except SchemaError as error:
            raise TypeError(f"it is no JSON Schema: {_reason(error)}") from None
        except (TypeError, ValueError, RecursionError) as error:
            raise TypeError(f"it is no JSON Schema: {error}") from None
        # With a registry of its own, a "$ref" to a URL is an error and not a download.
        self._validator = kind(self._schema, registry=Registry())

    def json_schema(self) -> dict[str, Any]:
        return copy.deepcopy(self._schema)

    def validate(self, value: Any) -> Any:
        """Takes a value or JSON text. Raises `ValueError` with the reasons."""
        if not (reasons := self._reasons(value)):
            return value
        if isinstance(value, str):
            try:
                parsed = json.loads(value)
            except (ValueError, RecursionError) as error:
                if value.lstrip().startswith(("{", "[")):
                    reasons = [f"Invalid JSON: {error}"]
            else:
                if not (reasons := self._reasons(parsed)):
                    return parsed
        raise ValueError("; ".join(reasons))

    def _reasons(self, value: Any) -> list[str]:
        try:
            errors: Iterator[ValidationError] = self._validator.iter_errors(value)
            first = zip(range(_MOST_REASONS), errors, strict=False)
            return [_reason(best_match([error]) or error) for _, error in first]
        except Unresolvable as error:
            return [f"the schema refers to {brief(error.ref)}, which is not in it"]
        except RecursionError:
            return ["the schema refers to itself without end"]


def _check_references(resource: Resource[Any], resolver: Any) -> None:
    """Raises `ValueError` for a "$ref" that leads nowhere."""
    if isinstance(target := resource.contents.get("$ref"), str):
        try:
            resolver.lookup(target)
        except (Unresolvable, TypeError, ValueError):
            raise ValueError(f"it refers to {brief(target)}, which is not in it") from None
    for inner in resource.subresources():
        if isinstance(inner.contents, dict):
            _check_references(inner, resolver.in_subresource(inner))


def _reason(error: ValidationError | SchemaError) -> str:
    message = error.message.replace(repr(error.instance), brief(error.instance), 1)
    return ": ".join(filter(None, [".".join(map(str, error.absolute_path)), message]))
