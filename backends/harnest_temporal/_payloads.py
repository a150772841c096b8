"""Our JSON as Temporal's payloads: their sizes, and the way of large ones through the store."""

import base64
import json
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, TypeAlias

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue
from temporalio.converter import PayloadCodec, WorkflowSerializationContext

from harnest import BackendError
from harnest.backend import aio, remote
from harnest.stores import RunInfo
from harnest_temporal._limits import SMALL_BYTES

Data: TypeAlias = dict[str, Any]

LOST = {"lost": True}
"""In place of a request or a reply, once the run is no longer this workflow's."""

PARCEL = "harnest:parcel"
"""The one key of a payload that holds a parcel."""

_FORMAT = 2
"""In format 1 a header has no `claim`, which `RunInfo` allows for."""

_JSON = {"encoding": b"json/plain"}
_CLAIM, _OFFLOADED = "harnest-claim", "harnest-shelved"

_lent: dict[int, object] = {}
_keys = count()


def dumps(data: Any) -> str:
    return json.dumps(data, separators=(",", ":"))


def raw(data: Any, claim: RunInfo | None = None) -> RawValue:
    """The SDK's own converter would sort the keys of users' dicts. With a `claim` on a run in a
    shared store, the payload may be of any size."""
    payload = Payload(metadata=_JSON, data=dumps(data).encode())
    if claim and len(payload.data) > SMALL_BYTES:
        payload.metadata[_CLAIM] = dumps(claim).encode()
    return RawValue(payload)


def wrapped(parcel: Data, claim: RunInfo | None = None) -> RawValue:
    return raw({PARCEL: {"format": _FORMAT, **parcel}}, claim)


def unwrapped(value: object) -> Data | None:
    """The parcel in a decoded payload, if it has one."""
    if not isinstance(value, dict) or not isinstance(parcel := value.get(PARCEL), dict):
        return None
    if parcel.get("format") not in range(1, _FORMAT + 1):
        raise BackendError(
            f"The run's workflow is in format {parcel.get('format')!r}, and this release of "
            f"Harnest reads up to format {_FORMAT}. Upgrade Harnest."
        )
    return parcel


@contextmanager
def lent(value: object) -> Iterator[int]:
    """A key by which a local activity, which runs in its workflow's process, can `borrow` a value.

    To serialise many megabytes would hold the workflow up for longer than the SDK allows.
    """
    _lent[key := next(_keys)] = value
    try:
        yield key
    finally:
        del _lent[key]


def borrow(key: int) -> Any:
    return _lent[key]


def size(value: RawValue) -> int:
    return len(value.payload.data)


async def encoded_size(client: Client, workflow_id: str, value: RawValue) -> int:
    """The size of a payload, or what the client's codec makes of it if that is more."""
    context = WorkflowSerializationContext(namespace=client.namespace, workflow_id=workflow_id)
    codec = client.data_converter.with_context(context).payload_codec
    encoded = await codec.encode([value.payload]) if codec else []
    return max(size(value), sum(len(each.data) for each in encoded))


async def codec_growth(client: Client, workflow_id: str) -> Data:
    """`growth`, if the client's codec enlarges text that does not compress: by what factor.

    A workflow cannot call the codec, so it is told this by its client and by its workers.
    """
    sample = raw(base64.b85encode(random.Random(0).randbytes(SMALL_BYTES)).decode())
    growth = math.ceil(100 * await encoded_size(client, workflow_id, sample) / size(sample)) / 100
    return {"growth": growth} if growth > 1 else {}


def offloaded(store: remote.StoreClient, claim: RunInfo, data: Data) -> RawValue:
    """A small payload that stands for `data`, whose large parts are now in the store. Blocks."""
    if not (text := store.offload(claim, data)):
        return raw(LOST)
    metadata = _JSON | {_OFFLOADED: dumps(claim).encode()}
    return RawValue(Payload(metadata=metadata, data=text.encode()))


@dataclass(frozen=True)
class StoreCodec(PayloadCodec):
    """Keeps large payloads among their run's stored values, then applies the user's own codec."""

    stores: Mapping[str, remote.StoreClient]
    theirs: PayloadCodec | None

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        ours = [
            await aio.in_thread(partial(self._offload, each)) if _CLAIM in each.metadata else each
            for each in payloads
        ]
        return await self.theirs.encode(ours) if self.theirs else ours

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            await aio.in_thread(partial(self._fetch, each)) if _OFFLOADED in each.metadata else each
            for each in (await self.theirs.decode(payloads) if self.theirs else payloads)
        ]

    def _offload(self, payload: Payload) -> Payload:
        claim = RunInfo(*json.loads(payload.metadata[_CLAIM]))
        return offloaded(self.stores[claim.graph], claim, json.loads(payload.data)).payload

    def _fetch(self, payload: Payload) -> Payload:
        claim = RunInfo(*json.loads(payload.metadata[_OFFLOADED]))
        return raw(self.stores[claim.graph].fetch(claim, payload.data.decode()) or LOST).payload
