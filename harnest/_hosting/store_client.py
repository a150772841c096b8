"""A worker's reads and writes of a shared store, for runs that were handed over to a service.

The service holds no lock. Its claim is what `RunInfo.handed_over` has put in the run's header:
every write here checks that, and is then fenced by the header's version like any other (D4).
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from harnest._core.formats import Data
from harnest._storage.log import Log, seal
from harnest._storage.packing import Packer
from harnest._storage.stores.headers import holding
from harnest._storage.stores.protocol import Record, RunInfo, Store
from harnest._storage.unpacking import Unpacker


def identity(record: Data) -> list[Any]:
    """What a record has in common with itself made over again, at another time."""
    return [record["kind"], record.get("at"), record.get("step"), record.get("index")]


class StoreClient:
    """Every method blocks. `claim` is any header that the run has had since its handover."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def header(self, claim: RunInfo) -> RunInfo | None:
        """The stored one, unless the run has stopped, been cancelled or been taken over."""
        stored = self.store.info(claim.run_id)
        return stored if stored and stored.has_claim_of(claim) else None

    def load(self, claim: RunInfo) -> Data:
        """The `header`, and the `records` from its checkpoint on. Empty if the claim is lost."""
        if not (stored := self.header(claim)):
            return {}
        log = Log(self.store, stored)
        records = log.parse(log.raw(stored.checkpoint), stored.checkpoint)
        log.fetch(records)
        with log.checking():
            return {"header": stored, "records": list(map(log.whole, records))}

    def save(self, claim: RunInfo, header: RunInfo, records: Sequence[Data]) -> Data:
        """Append `records`, which `header` counts. Returns `saved`; nothing if the claim is lost.

        A service that crashed after a save may not remember it. Then this writes nothing, and
        returns the `surplus` that the store has: each record's `identity`.
        """
        first = header.records - len(records)
        with holding(self.store, claim.run_id):
            if not (stored := self.header(claim)):
                return {}
            if stored.records != first:
                log = Log(self.store, stored)
                return {"surplus": list(map(identity, log.parse(log.raw(first), first)))}
            lines: Sequence[Record] = records
            packer = Packer()
            if self.store.durable:
                lines = [seal(packer.fields(each), n) for n, each in enumerate(records, first)]
            saved = self._write(stored, header, lines, packer.take_values())
        return {"saved": True} if saved else {}

    def offload(self, claim: RunInfo, data: Data) -> str | None:
        """Keep the large parts of `data` among the run's values, and return the rest as text."""
        packer = Packer()
        text = "{" + packer.fields({"shelved": data}) + "}"
        with holding(self.store, claim.run_id):
            if not (stored := self.header(claim)):
                return None
            values = self._new(stored, packer.take_values())
            return text if not values or self._write(stored, stored, (), values) else None

    def fetch(self, claim: RunInfo, text: str) -> Data | None:
        """What `offload` returned `text` for, unless the run has been deleted."""
        if not self.store.info(claim.run_id):
            return None
        packed = json.loads(text)["shelved"]
        unpacker = Unpacker(lambda keys: self.store.values(claim, keys))
        unpacker.want(packed)
        unpacker.fetch()
        data: Data = unpacker.unpack(packed)
        return data

    def _write(
        self, stored: RunInfo, header: RunInfo, lines: Sequence[Record], values: Mapping[str, str]
    ) -> bool:
        header = header._replace(version=stored.version + 1)
        return self.store.write(header, lines, self._new(stored, values))

    def _new(self, info: RunInfo, values: Mapping[str, str]) -> dict[str, str]:
        known = self.store.values(info, values.keys()) if values else {}
        return {key: text for key, text in values.items() if key not in known}
