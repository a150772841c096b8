"""What every durable store does with headers and locks."""

import json
import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from typing import Any

from harnest._core.formats import check_version
from harnest._storage.record_checks import check_header
from harnest._storage.stores.protocol import RunInfo, Store
from harnest.errors import StoreError

_PATIENCE_SECONDS = 30.0
_HEADER = (
    '{"run_id": %s, "graph": %s, "session_id": %s, "label": %s, "created": %r, "format": %d, '
    '"status": "%s", "version": %d, "updated": %r, "steps": %d, "records": %d, "checkpoint": %d, '
    '"tries": %d, "claim": %d}'
)


def header_text(info: RunInfo) -> str:
    """The header as JSON. Every step writes it, and `json.dumps` is three times slower."""
    texts = ["null" if text is None else encode_basestring_ascii(text) for text in info[:4]]
    return _HEADER % (*texts, *info[4:])


def read_fields(what: str, *parts: str | bytes) -> Mapping[str, Any]:
    """The fields of the JSON objects `parts`, if in our format. `what` names them in errors."""
    try:
        fields: Mapping[str, Any] = {k: v for part in parts for k, v in json.loads(part).items()}
    except (ValueError, AttributeError, RecursionError):
        raise StoreError(f"{what} is damaged: its header is not a JSON object.") from None
    check_version(fields.get("format"), what)
    return fields


def read_header(what: str, *parts: str | bytes) -> RunInfo:
    try:
        return RunInfo(**check_header(read_fields(what, *parts)))
    except ValueError as error:
        raise StoreError(f"{what} is damaged: in its header, {error}.") from None


def header_in(store: Store, run_id: str, text: str) -> RunInfo:
    what = f"Run {run_id!r} in {store!r}"
    if (info := read_header(what, text)).run_id != run_id:
        raise StoreError(f"{what} is damaged: it has the header of another run.")
    return info


def readable_headers(store: Store, rows: Iterable[tuple[str, str]]) -> list[RunInfo]:
    """The headers for a listing, from rows of a run's id and its header."""
    infos = []
    for run_id, text in rows:
        try:
            infos.append(header_in(store, run_id, text))
        except StoreError as error:
            warn_of_unreadable(str(error))
    return infos


@lru_cache(maxsize=1024)
def warn_of_unreadable(reason: str) -> None:
    """One bad run must not hide the others from a listing. Once is enough: workers list often."""
    logging.getLogger("harnest.store").warning("%s It is left out of the list.", reason)


@contextmanager
def holding(store: Store, name: str, patient_during: str | None = None) -> Iterator[None]:
    """Hold a lock that others keep only for a moment, or while they have `patient_during` too."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not store.lock(name):
        if patient_during and store.is_locked(patient_during):
            deadline = time.monotonic() + _PATIENCE_SECONDS
        if time.monotonic() > deadline:
            raise StoreError(f"Another process has stalled while writing to {store!r}.")
        time.sleep(0.001)
    try:
        yield
    finally:
        store.unlock(name)
