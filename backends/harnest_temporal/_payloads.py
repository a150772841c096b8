"""Our JSON as Temporal's payloads, and the way of large ones through the shared store."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import PayloadCodec

from harnest import BackendError
from harnest.backend import aio, remote
from harnest_temporal._limits import SHELVED_BYTES

LOST = {"lost": True}
"""In place of a request or a reply, once the run is no longer this workflow's."""

PARCEL = "harnest:parcel"
"""The one key of a payload that holds a parcel."""

_FORMAT = 1
_JSON = {"encoding": b"json/plain"}
_CLAIM, _SHELVED = "harnest-claim", "harnest-shelved"


def dumps(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def raw(data: Any, claim: remote.RunInfo | None = None) -> RawValue:
    """The SDK's own converter would sort the keys of users' dicts. With a `claim` on a run in a
    shared store, the payload may be of any size."""
    payload = Payload(metadata=_JSON, data=dumps(data).encode())
    if claim and len(payload.data) > SHELVED_BYTES:
        payload.metadata[_CLAIM] = dumps(claim).encode()
    return RawValue(payload)


def wrapped(parcel: remote.Data, claim: remote.RunInfo | None = None) -> RawValue:
    return raw({PARCEL: {"format": _FORMAT, **parcel}}, claim)


def unwrapped(value: object) -> remote.Data | None:
    """The parcel in a decoded payload, if it has one."""
    if not isinstance(value, dict) or not isinstance(parcel := value.get(PARCEL), dict):
        return None
    if parcel.get("format") != _FORMAT:
        raise BackendError(
            f"The run's workflow is in format {parcel.get('format')!r}, and this release of "
            f"Harnest reads format {_FORMAT}. Upgrade Harnest."
        )
    return parcel


def size(value: RawValue) -> int:
    return len(value.payload.data)


class Shelving(PayloadCodec):
    """Keeps large payloads among their run's stored values, then applies the user's own codec."""

    def __init__(self, clerks: Mapping[str, remote.Clerk], theirs: PayloadCodec | None) -> None:
        self._clerks = clerks
        self._theirs = theirs

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        ours = [
            await aio.in_thread(partial(self._shelve, each)) if _CLAIM in each.metadata else each
            for each in payloads
        ]
        return await self._theirs.encode(ours) if self._theirs else ours

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await aio.in_thread(partial(self._fetch, each)) if _SHELVED in each.metadata else each
            for each in (await self._theirs.decode(payloads) if self._theirs else payloads)
        ]

    def _shelve(self, payload: Payload) -> Payload:
        claim = remote.RunInfo(*json.loads(payload.metadata[_CLAIM]))
        if not (text := self._clerks[claim.graph].shelve(claim, json.loads(payload.data))):
            return raw(LOST).payload
        return Payload(metadata=_JSON | {_SHELVED: payload.metadata[_CLAIM]}, data=text.encode())

    def _fetch(self, payload: Payload) -> Payload:
        claim = remote.RunInfo(*json.loads(payload.metadata[_SHELVED]))
        return raw(self._clerks[claim.graph].fetch(claim, payload.data.decode()) or LOST).payload
