"""`harnest.backend.remote`: for a backend whose runs are driven by a service, across machines.

The client's side is a `Service`. Inside the service, a `Stretch` takes the steps and sends each
call out. On a worker, `Calls.perform` makes the call and a `Clerk` keeps the shared store.
"""

from harnest._core.formats import Data
from harnest._core.result import Status
from harnest._hosting.calls import Calls, Say
from harnest._hosting.clerk import Clerk
from harnest._hosting.observer import trace_headers
from harnest._hosting.stretch import Carrier, Stretch, opening
from harnest._runtime.service import Drive, Report, Served, Service
from harnest._runtime.wire import pack_error
from harnest._storage.records import write_record
from harnest._storage.stores.protocol import Record, RunInfo, Store, cancelled
from harnest.errors import RunCrashedError, StoreError

__all__ = [
    "Calls",
    "Carrier",
    "Clerk",
    "Data",
    "Drive",
    "Record",
    "Report",
    "RunCrashedError",
    "RunInfo",
    "Say",
    "Served",
    "Service",
    "Status",
    "Store",
    "StoreError",
    "Stretch",
    "cancelled",
    "opening",
    "pack_error",
    "trace_headers",
    "write_record",
]
