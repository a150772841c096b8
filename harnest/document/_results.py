"""What nodes give one another.

A node's output is a *record*: a dict with its id under `node`, its `iteration`, and `text`,
`parsed`, or for a fanned-out node `results`. So `nodes` is only a view of `context.outputs`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

from harnest._model.schemas import Schema, schema_for
from harnest._values.text import as_json, as_text, strip_fences
from harnest.document._wiring import Wiring

Record: TypeAlias = dict[str, Any]

ITEM = re.compile(r"(.+)\[([0-9]{1,9})\]")
"""`nodes['worker[2]']` is `nodes.worker[2]`."""


@dataclass(frozen=True)
class NodeResult:
    """What `nodes.<id>` is, in a template or a router."""

    text: str
    parsed: Any = None
    """The value, if the node has a schema or returned something other than text."""
    error: str | None = None
    """Why it failed, under `on_failure: collect`."""
    ended_detail: str | None = None
    """The class of that error."""
    iteration: int = 0


class _Teed(list[NodeResult]):
    """The target of a tee is fanned out and runs once, so it reads as a list and as its item."""

    def __init__(self, result: NodeResult) -> None:
        super().__init__([result])
        vars(self).update(vars(result))


def content(value: Any) -> Record:
    if value is None or isinstance(value, str):
        return {"text": "" if value is None else str(value)}
    return {"parsed": json.loads(as_json(value))}


def schema_of(given: dict[str, Any] | None) -> Schema | None:
    """Raises `TypeError`. Checking a schema is slow, so one that was checked lately is reused."""
    return None if given is None else _schema_in(json.dumps(given))


@lru_cache(maxsize=1024)
def _schema_in(text: str) -> Schema:
    return schema_for(json.loads(text))


def conformed(value: Any, schema: Schema) -> Record:
    """The content of a value, or of the JSON in text. Raises `ValueError` if it does not fit."""
    if not isinstance(value, str):
        return {"parsed": schema.validate(json.loads(as_json(value)))}
    try:
        return {"text": value, "parsed": schema.validate(_parsed(value))}
    except ValueError:
        # Without a type, a schema for objects admits any text.
        if not schema.json_schema().keys() & {"properties", "required", "items"}:
            with suppress(ValueError):
                return {"text": value, "parsed": schema.validate(value)}
        raise


def _parsed(text: str) -> Any:
    try:
        return json.loads(strip_fences(text))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not JSON ({error})") from None


def subject_of(record: Record) -> Any:
    """What a path is followed in: the parsed output, else the JSON in the text, else the text."""
    if "results" in record:
        subjects = [subject_of(each) for each in record["results"]]
        return subjects[0] if record.get("tee") else subjects
    if "error" in record:
        return None
    if "parsed" in record:
        return record["parsed"]
    try:
        return _parsed(record["text"])
    except ValueError:
        return record["text"].strip()


def result_of(record: Record) -> NodeResult | list[NodeResult]:
    if "results" not in record:
        return single_result(record)
    results = [single_result(record | each) for each in record["results"]]
    return _Teed(results[0]) if record.get("tee") else results


def single_result(record: Record) -> NodeResult:
    return NodeResult(
        record["text"] if "text" in record else as_text(record["parsed"]),
        record.get("parsed"),
        record.get("error"),
        record.get("ended_detail"),
        record.get("iteration", 0),
    )


class Results(Mapping[str, Any]):
    """The latest result of each node that has run, by id."""

    def __init__(self, wiring: Wiring, outputs: Mapping[str, Any]) -> None:
        self._wiring = wiring
        self._outputs = outputs
        self._found: dict[str, Any] = {}

    def record(self, id: str) -> Record | None:
        if (name := self._wiring.names.get(id, "")) not in self._outputs:
            return None
        output = self._outputs[name]
        if self._wiring.nodes[id].kind == "end":  # Its output is the graph's, and no record.
            return content(output)
        return None if "skipped" in output else dict(output)

    def __getitem__(self, id: str) -> Any:
        if id not in self._found:
            if record := self.record(id):
                self._found[id] = result_of(record)
            elif item := ITEM.fullmatch(str(id)):
                results, index = self[item[1]], int(item[2])
                if isinstance(results, list) and index < len(results):
                    return results[index]
        return self._found[id]

    def __iter__(self) -> Iterator[str]:
        return (id for id in self._wiring.nodes if id in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
