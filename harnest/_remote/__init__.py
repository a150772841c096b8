"""`harnest.backend.remote`: for a backend whose runs are driven by a service, across machines.

The client's side is a `Service`. Inside the service, a `Stretch` takes the steps and sends each
call out. On a worker, `Calls.perform` makes the call and a `Clerk` keeps the shared store.
"""

from harnest._core.formats import Data
from harnest._remote.calls import Calls, Say
from harnest._remote.clerk import Clerk
from harnest._remote.observer import trace_headers
from harnest._remote.service import Drive, Report, Served, Service
from harnest._remote.stretch import Carrier, Stretch, opening
from harnest._remote.wire import pack_error
from harnest._result import Status
from harnest._runs.records import write_record
from harnest._stores.protocol import Record, RunInfo, Store, cancelled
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
