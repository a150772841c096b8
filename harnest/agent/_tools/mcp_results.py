"""The result of an MCP tool, as text and attachments."""

import json
from base64 import b64decode
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote, urlsplit

from harnest._model.attachments import Attachment
from harnest._support.secrets import masked
from harnest._values.text import as_json


def content_of(result: Any, secrets: Collection[str]) -> str | list[str | Attachment]:
    """Its text alone, or else a list of its text and its files."""
    text = masked(_text_of(result), secrets)
    files = [_file_in(block, secrets) for block in result.content if _is_file(block)]
    if not files:
        return text
    return [text, *files] if text else [*files]


def error_in(result: Any) -> str:
    """An error is text, so it can only say that it had files."""
    notes = [f"[{block.type} left out]" for block in result.content if _is_file(block)]
    return "\n".join(filter(None, [_text_of(result), *notes]))


def _is_file(block: Any) -> bool:
    is_blob = block.type == "resource" and hasattr(block.resource, "blob")
    return is_blob or block.type in ("image", "audio")


def _file_in(block: Any, secrets: Collection[str]) -> Attachment:
    if block.type != "resource":
        return Attachment(b64decode(block.data), media_type=block.mime_type)
    resource = block.resource
    name = unquote(urlsplit(str(resource.uri)).path.rpartition("/")[2])
    return Attachment(
        b64decode(resource.blob),
        media_type=resource.mime_type or "application/octet-stream",
        name=masked(name, secrets) or None,
    )


def _text_of(result: Any) -> str:
    blocks = [_text_of_block(block) for block in result.content if not _is_file(block)]
    data = result.structured_content
    if not result.content or not (data is None or _repeats(blocks, data)):
        blocks.append(as_json(data))
    return "\n".join(blocks)


def _text_of_block(block: Any) -> str:
    match block.type:
        case "resource":
            return str(block.resource.text)
        case "resource_link":
            return f"{block.name}: {block.uri}"
    return str(block.text)


def _repeats(blocks: list[str], data: Any) -> bool:
    """Whether the blocks hold `data`. Python's SDK boxes a bare value, and splits a list."""
    values = list(map(_parsed, blocks))
    forms = [*values, *blocks, values, blocks]
    return data in forms or data in [{"result": form} for form in forms]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
