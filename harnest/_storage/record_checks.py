"""Checking what is read from storage against `record_schemas`.

A record's checksum shows that it is as it was written, not that Harnest wrote it, and a framework
keeps a session's record with no checksum at all. So all that is read is validated first, and the
rest of Harnest may trust it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from harnest._core import formats
from harnest._core.formats import Data
from harnest._core.ledger import Ledger
from harnest._core.progress import ITEM, Address, Frame, Progress
from harnest._support.wording import brief, text_of
from harnest.errors import HarnestError, StoreError

if TYPE_CHECKING:
    from pydantic import ValidationError

_HOSTED = "The run kept in this session"


@cache
def _schemas() -> ModuleType:
    from harnest._storage import record_schemas

    return record_schemas


@cache
def _validator(schema: Any) -> Callable[[Any], Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(schema).validator.validate_python


def _validate(schema: Any, data: Any) -> Any:
    """`data` without its unknown fields. Raises `ValueError` for the first field at fault."""
    validate = _validator(schema)
    try:
        return validate(data)
    except ValueError as invalid:
        error = cast("ValidationError", invalid).errors()[0]
    path, value = [], data
    with suppress(LookupError, TypeError):  # A location may continue into the members of a union.
        for key in error["loc"]:
            value = value[key]
            path.append(str(key))
    if error["type"] == "missing":
        raise ValueError(f"the field {brief('.'.join([*path, str(error['loc'][-1])]))} is missing")
    if not path:
        raise ValueError("it is not a JSON object")
    raise ValueError(f"the field {brief('.'.join(path))} cannot be {brief(value)}")


def check_header(fields: Mapping[str, Any]) -> Data:
    """The fields of a `RunInfo` among `fields`. Every check here raises `ValueError`."""
    header: Data = _validate(_schemas().Header, fields)
    if header["checkpoint"] > header["records"]:
        raise ValueError("its checkpoint lies beyond its last record")
    return header


def check_packed(record: Data) -> None:
    """Check the part of a record that is read without unpacking it."""
    schemas = _schemas()
    _validate(schemas.PackedRecord, record)
    if not (schema := schemas.RECORDS.get(record["kind"])):
        raise ValueError(f"{brief(record['kind'])} is no kind of record")
    if not record.keys() >= schema.__required_keys__:
        raise ValueError(f"the field {min(schema.__required_keys__ - record.keys())!r} is missing")


def check_unpacked(record: Data) -> None:
    """Check the whole of a record that has passed `check_packed`."""
    _validate(_schemas().RECORDS[record["kind"]], record)


def read_session_record(record: Data) -> Progress | None:
    """The progress in a record that a framework has kept, if it has any. Raises `StoreError`."""
    with reporting_damage(_HOSTED):
        formats.check_version(record.get("format"), _HOSTED)
        _validate(_schemas().SessionRecord, record)
        if "progress" not in record:
            return None
        progress = formats.read_progress(record["progress"])
        check_frames(progress.top)
        return progress


def read_patch(patch: Data) -> tuple[Address, Frame]:
    """A task's address, and a frame that holds its outcome or its child. Raises `StoreError`."""
    with reporting_damage(_HOSTED):
        _validate(_schemas().Patch, patch)
        loaded = Frame(None, Ledger(0, (), {}, None))
        formats.read_tasks(patch, loaded)
        if "frame" in patch:
            loaded.children[patch["at"][-1]] = formats.read_frame(patch["frame"])
        for child in loaded.children.values():
            check_frames(child)
        return tuple(patch["at"]), loaded


def check_additions(additions: Sequence[Data]) -> None:
    """Check the additions to a transcript that a framework has kept. Raises `StoreError`."""
    with reporting_damage("The transcript kept in this session"):
        for addition in additions:
            _validate(_schemas().Addition, addition)


def check_chat(kept: Data) -> None:
    """Check what a framework has kept beside its chat. Raises `StoreError`."""
    if kept:
        with reporting_damage("The transcript kept in this session"):
            _validate(_schemas().BesideChat, kept)


def check_frames(top: Frame) -> None:
    """Check that the parts of some progress, each valid in itself, agree with one another."""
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
