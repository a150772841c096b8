"""What the fields of stored progress may hold.

A record's check shows that it is as it was written, not that Harnest wrote it, and a framework
keeps a snapshot with no check at all. So all that is read passes these tests first, and the
rest of Harnest may trust it. Users' values are not looked into: decoding refuses a bad one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from harnest._core import formats
from harnest._core.formats import Data
from harnest._core.ledger import Ledger
from harnest._core.progress import ITEM, Address, Frame, Progress
from harnest._support.wording import brief, text_of
from harnest.errors import HarnestError, StoreError

Test: TypeAlias = Callable[[Any], bool]

_HOSTED = "The run kept in this session"

_END_OF_TIME = 2.5e11
"""In Unix time, a little short of the last year that `datetime` has."""


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**53


def is_time(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < _END_OF_TIME


def _anything(value: Any) -> bool:
    return True


def _text(value: Any) -> bool:
    return isinstance(value, str)


def _label(value: Any) -> bool:
    return isinstance(value, str | int)


def _table(value: Any) -> bool:
    return type(value) is dict


def _seconds(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _END_OF_TIME  # Clocks can step back.


def _amount(value: Any) -> bool:
    return type(value) is float or (type(value) is int and value.bit_length() < 1000)


def _address(value: Any) -> bool:
    return _counts(value) and 0 < len(value) <= 512 and len(value) % 2 == 0


def _list(item: Test) -> Test:
    return lambda value: type(value) is list and all(map(item, value))


def _row(*items: Test) -> Test:
    return lambda value: (
        type(value) is list
        and len(value) == len(items)
        and all(item(part) for item, part in zip(items, value, strict=True))
    )


def _dict(item: Test) -> Test:
    return lambda value: type(value) is dict and all(map(item, value.values()))


def _fields(required: str, **tests: Test) -> Test:
    """Raises `ValueError` for the innermost field at fault. Unknown fields are let be."""
    needed = required.split()

    def fits(value: Any) -> bool:
        if type(value) is not dict:
            return False
        for name in needed:
            if name not in value:
                raise ValueError(f"the field {name!r} is missing")
        for name, part in value.items():
            if name in tests and not tests[name](part):
                raise ValueError(f"the field {name!r} cannot be {brief(part)}")
        return True

    return fits


_counts, _texts, _routes = _list(is_count), _list(_text), _list(_label)
_messages = _list(_row(_text, _text, _text))
_writes = _dict(lambda values: type(values) is list and bool(values))
_usage = _dict(_amount)

_LEDGER: dict[str, Test] = {
    "step": is_count,
    "tasks": _list(_row(_text, _anything)),
    "held": _dict(_table),
    "end": _row(_anything, _routes),
}
_CHANGES: dict[str, Test] = {
    "state": _table,
    "outputs": _table,
    "writes": _writes,
    "messages": _messages,
}
_OUTCOME: dict[str, Test] = {
    "routes": _routes,
    "writes": _writes,
    "messages": _messages,
    "caught": lambda value: value is True,
    "pause": _fields(
        "id node prompt",
        id=_text,
        node=_text,
        choices=_list(_row(_label, _anything)),
        json_schema=_table,
    ),
}
_TASKS: dict[str, Test] = {
    "outcomes": _dict(_fields("output", **_OUTCOME)),
    "children": _dict(lambda child: _frame(child)),
}
_FRAME = (
    _LEDGER | _CHANGES | _TASKS | {"counted_from": is_count, "retries": is_count, "spent": _seconds}
)
_frame: Test = _fields("input step", **_FRAME)
_progress = _fields(
    "input step",
    **_FRAME,
    redone=is_count,
    told=is_count,
    told_early=_texts,
    usage=_usage,
    nonce=_text,
)

# An error's `node`, and its cause's `module`, are whatever the code that raised it made them.
_cause = _fields("type module base message traceback", type=_text, message=_text, traceback=_text)
_error = _fields("type message", type=_text, message=_text, cause=_cause)
_graphs = _list(
    _fields(
        "name nodes graphs edges private reduced",
        name=_text,
        nodes=_dict(_text),
        graphs=_dict(is_count),
        **dict.fromkeys(["edges", "private", "reduced"], _texts),
    )
)


def _shape(value: Any) -> bool:
    if not value or not _graphs(value):
        return False
    return all(number < len(value) for graph in value for number in graph["graphs"].values())


# For each kind of record: the fields that it must have, and tests of those that may be packed.
_KINDS: dict[str, tuple[str, dict[str, Test]]] = {
    "checkpoint": ("step progress graph", {"progress": _progress, "graph": _shape}),
    "task": (
        "step index node input output attempts started duration",
        _OUTCOME | {"node": _text, "error": _error, "usage": _usage},
    ),
    "commit": ("step", _LEDGER | _CHANGES),
    "enter": ("at step node input", _LEDGER | {"node": _text}),
    "answer": ("step index output", _OUTCOME),
    "clock": ("attempt spent", {}),
    "drop": ("step indexes", {"indexes": _counts}),
    "told": ("count early", {"early": _texts}),
    "state": ("", {"dropped": _texts, "state": _table}),
    "interrupt": ("", {}),
    "end": ("output", {"error": _error}),
}
_NEVER_PACKED: dict[str, Test] = {
    **dict.fromkeys(["step", "index", "attempts", "attempt", "count"], is_count),
    **dict.fromkeys(["duration", "spent"], _seconds),
    "at": _address,
    "started": is_time,
}
_PACKED = {kind: _fields(required, **_NEVER_PACKED) for kind, (required, _) in _KINDS.items()}
_UNPACKED = {kind: _fields("", **tests) for kind, (_, tests) in _KINDS.items()}
_session = _fields(
    "run status",
    run=_text,
    status=lambda value: value in ("running", "paused", "failed"),
    digests=_dict(_text),
    undo=_dict(lambda old: is_count(old) or (type(old) is list and len(old) < 2)),
    progress=_progress,
)
_patch = _fields("at", at=_address, redone=is_count, frame=_frame, **_TASKS)


def check_packed(record: Data) -> None:
    """The part of a record that is read without unpacking it. All checks raise `ValueError`."""
    if not isinstance(kind := record.get("kind"), str) or kind not in _PACKED:
        raise ValueError(f"{brief(kind)} is no kind of record")
    _PACKED[kind](record)


def check_unpacked(record: Data) -> None:
    """The rest of a record that has passed `check_packed`."""
    _UNPACKED[record["kind"]](record)


def read_session_record(record: Data) -> Progress | None:
    """The progress in a record that a framework has kept, if it has any. Raises `StoreError`."""
    with reporting_damage(_HOSTED):
        formats.check_version(record.get("format"), _HOSTED)
        _session(record)
        if "progress" not in record:
            return None
        progress = formats.read_progress(record["progress"])
        check_frames(progress.top)
        return progress


def read_patch(patch: Data) -> tuple[Address, Frame]:
    """A task's address, and a frame that holds its outcome or its child. Raises `StoreError`."""
    with reporting_damage(_HOSTED):
        if not _patch(patch):
            raise ValueError("it is not a JSON object")
        loaded = Frame(None, Ledger(0, (), {}, None))
        formats.read_tasks(patch, loaded)
        if "frame" in patch:
            loaded.children[patch["at"][-1]] = formats.read_frame(patch["frame"])
        for child in loaded.children.values():
            check_frames(child)
        return tuple(patch["at"]), loaded


def check_frames(top: Frame) -> None:
    """That the parts of some progress, each sound in itself, agree with one another."""
    frames = [top]
    for frame in frames:
        tasks = frame.ledger.tasks
        for index in (*frame.outcomes, *frame.children):
            if not 0 <= index < len(tasks):
                raise ValueError(f"it tells of task {index} of a step that has {len(tasks)}")
        if len({name == ITEM for name, _ in tasks}) > 1:
            raise ValueError("one step has both nodes and a Map's items")
        if frame.counted_from > frame.ledger.step + 1:
            raise ValueError("its steps are counted from one that is yet to come")
        frames += frame.children.values()


@contextmanager
def reporting_damage(what: str) -> Iterator[None]:
    """Whatever goes wrong in making sense of stored text is a `StoreError` about `what`."""
    try:
        yield
    except HarnestError:
        raise
    except MemoryError as error:
        raise StoreError(f"{what} is too large for this process's memory.") from error
    except Exception as error:
        reason = text_of(error)[:500]
        if type(error) is not ValueError:
            reason = f"a record makes no sense ({type(error).__name__}: {reason})"
        raise StoreError(f"{what} is damaged: {reason}.") from None
