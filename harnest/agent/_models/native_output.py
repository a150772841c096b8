"""Whether a provider's own structured output can express a schema."""

from typing import Any

from pydantic_ai.exceptions import ModelRequestRejectedError, UserError
from pydantic_ai.models import Model, ModelRequestParameters

_OPEN_ENDED = ("patternProperties", "propertyNames", "prefixItems")
_MAPS_OF_SCHEMAS = ("properties", "$defs", "definitions")


def has_native_output(model: Model, native: ModelRequestParameters) -> bool:
    """Whether `model` can take the request `native`, and give any answer that its schema allows."""
    try:
        if not model.profile.get("supports_json_schema_output"):
            return False
    except NotImplementedError:  # A FallbackModel has no profile of its own.
        return False
    if model.system not in ("anthropic", "bedrock") and "claude" not in model.model_name.lower():
        return True
    assert native.output_object
    schema = native.output_object.json_schema
    if not _is_closed(schema):
        return False
    try:
        model.prepare_request(None, native)
    except (ModelRequestRejectedError, UserError, ValueError):  # Recursive, untyped or too large.
        return False
    return True


def _is_closed(schema: Any) -> bool:
    """Claude's grammar has no free-form keys: it would hold a `dict` field to `{}`."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    is_bare_object = "object" in schema.get("type", ()) and "properties" not in schema
    if schema.get("additionalProperties", is_bare_object) is not False:
        return False
    if any(keyword in schema for keyword in _OPEN_ENDED):
        return False
    inner = [schema.get(keyword) for keyword in ("items", "anyOf", "oneOf", "allOf")]
    inner += [list(schema.get(keyword, {}).values()) for keyword in _MAPS_OF_SCHEMAS]
    return _is_closed(inner)
