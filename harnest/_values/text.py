"""Values as text for a model to read, and JSON out of what a model writes."""

import json
import re
from collections.abc import Mapping
from typing import Any

from harnest._model.attachments import Attachment, summary_of
from harnest._values.custom import REGISTERED
from harnest._values.hiding import MASK, is_secret

_FENCE = "```"


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON, with no hidden part (V6). It is valid UTF-8."""
    if REGISTERED.has(type(value)):
        value = _jsonable(value)
    text = value if type(value) is str else as_json(value)
    return text.encode("utf-8", "replace").decode()


def as_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(_jsonable(value), ensure_ascii=False, indent=indent)


def _jsonable(value: Any) -> Any:
    """Plain containers are walked here, as pydantic refuses some keys and orders no set."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if is_secret(value):
        return MASK
    if REGISTERED.has(type(value)):
        return _jsonable(REGISTERED.write(value))
    if type(value) is Attachment:
        return summary_of(value)
    if isinstance(value, Mapping):
        pairs = [(_jsonable(key), _jsonable(item)) for key, item in value.items()]
        return {key if type(key) is str else json.dumps(key): item for key, item in pairs}
    if isinstance(value, list | tuple):
        return list(map(_jsonable, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_jsonable, value), key=json.dumps)
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, bytes_mode="base64", fallback=_unknown)


def _unknown(value: Any) -> Any:
    return _jsonable(value) if REGISTERED.has(type(value)) else str(value)


def strip_fences(text: str) -> str:
    """What is inside the first Markdown code fence; or all the text, if it is JSON or has none."""
    text = text.strip()
    if _FENCE not in text or _is_json(text):
        return text
    rest = text.partition(_FENCE)[2].lstrip("`")
    language, newline, body = rest.partition("\n")
    if not newline or not re.fullmatch(r"[\w+#.-]*", language.strip()):
        return rest.removeprefix("json").rsplit(_FENCE, 1)[0].strip()
    # A fence closes at the start of a line, where none can be within a JSON string.
    inside, closing, _ = body.partition(f"\n{_FENCE}")
    return (inside if closing else body.removesuffix(_FENCE)).strip()


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
