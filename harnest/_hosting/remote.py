"""`harnest.backend.remote`: for a backend whose runs are driven by a service, across machines.

The client's side is a `Service`. Inside the service, a `Segment` runs the graph with the backend's
`RemoteDriver`, which sends out a `Request` for each attempt. On a worker, a `RemotePlan` executes
the request and a `StoreClient` reads and writes the shared store.
"""

from harnest._core.ledger import Outcome
from harnest._hosting.remote_plan import RemotePlan
from harnest._hosting.request import Request
from harnest._hosting.segment import RemoteDriver, Segment
from harnest._hosting.store_client import StoreClient
from harnest._runtime.attempt import Attempt
from harnest._runtime.service import RunHandle, Service
from harnest._storage.records import write_record

__all__ = [
    "Attempt",
    "Outcome",
    "RemoteDriver",
    "RemotePlan",
    "Request",
    "RunHandle",
    "Segment",
    "Service",
    "StoreClient",
    "write_record",
]
