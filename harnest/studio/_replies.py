"""Replies as JSON. A user's value is cut to size, and the same request can give it whole."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import urlencode

from starlette.responses import Response

from harnest._loading.importing import TargetError
from harnest._tooling.reports import error_document, users_traceback
from harnest._values import TAG, Tree, dump
from harnest.errors import HarnestError, NodeError
from harnest.studio._errors import NotFoundError

Reply: TypeAlias = dict[str, Any]
"""The page's `types.ts` says what each holds."""

VALUE_SIZE = 8000
"""About how many characters of a value are sent unasked."""
_PART_SIZE = 12
"""What any item costs, so that many small ones are cut too."""
_PREVIEW_SIZE = 120
MAX_EXACT_INT = 2**53
"""JavaScript would round a larger one."""


@dataclass(frozen=True)
class Value:
    """A user's value within a reply."""

    name: str
    """Unique in its reply, and the same however far the run has gone on."""
    tree: Tree


class _Cutter:
    def __init__(self, size: float) -> None:
        self._left = size
        self.has_cut = False

    def cut(self, tree: Tree) -> Any:
        return self._cut(tree, is_plain=False)

    def _cut(self, part: Any, is_plain: bool) -> Any:
        self._left -= _PART_SIZE
        if type(part) is dict and TAG in part and not is_plain:
            part, is_plain = dump(part), True
        if type(part) is str:
            return self._text(part)
        if type(part) is list:
            return [self._cut(item, is_plain) for item in self._while_there_is_room(part)]
        if type(part) is dict:
            keys = self._while_there_is_room(part)
            return {self._text(key): self._cut(part[key], is_plain) for key in keys}
        if type(part) is int and abs(part) > MAX_EXACT_INT:
            return self._text(str(part))
        return part

    def _text(self, text: str) -> str:
        room = max(self._left, 40)
        self._left -= len(text)
        if len(text) <= room:
            return text
        self.has_cut = True
        return text[: int(room)] + "…"

    def _while_there_is_room(self, items: Any) -> Iterator[Any]:
        for item in items:
            if self._left <= 0:
                self.has_cut = True
                return
            yield item


def shortened(text: str) -> str:
    return text if len(text) <= VALUE_SIZE else text[:VALUE_SIZE] + "…"


def preview(tree: Tree) -> str:
    """One short line."""
    cutter = _Cutter(4 * _PREVIEW_SIZE)
    value = cutter.cut(tree)
    text = " ".join(
        (value if type(value) is str else json.dumps(value, ensure_ascii=False)).split()
    )
    return text[:_PREVIEW_SIZE] + "…" * (cutter.has_cut or len(text) > _PREVIEW_SIZE)


def failure(error: HarnestError) -> Reply:
    reply = error_document(error) | {"message": shortened(str(error))}
    if isinstance(error, NodeError | TargetError) and error.__cause__:
        reply["traceback"] = users_traceback(error.__cause__)[-VALUE_SIZE:]
    return reply


def refusal(status: int, kind: str, message: str) -> Response:
    return error_response(status, {"type": kind, "message": message, "node": None})


def error_response(status: int, error: Reply) -> Response:
    return Response(json.dumps({"error": error}), status, media_type="application/json")


def response(reply: object, name: str, query: Mapping[str, str], whole: str | None) -> Response:
    """The reply to the call `name` or, given `whole`, only its value of that name."""
    values: dict[str, Tree] = {}

    def cut(value: Value) -> Reply:
        values[value.name] = value.tree
        cutter = _Cutter(VALUE_SIZE)
        part = {"json": cutter.cut(value.tree)}
        if cutter.has_cut:
            part["whole"] = f"{name}?{urlencode({**query, 'whole': value.name})}"
        return part

    text = json.dumps(reply, default=cut)
    if whole is not None:
        if whole not in values:
            raise NotFoundError("That value is no longer there: the run has gone on.")
        text = json.dumps(_Cutter(float("inf")).cut(values[whole]))
    return Response(text, media_type="application/json")
