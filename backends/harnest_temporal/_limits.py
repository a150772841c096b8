"""Where we stop, short of the limits that a Temporal server has by default."""

from harnest import UnsupportedError

PAYLOAD_BYTES = 1_800_000
"""Of one input or result. The server takes 2 MiB."""

SHELVED_BYTES = 32_000
"""With a shared store, a larger payload goes through the store."""

SCHEDULED_BYTES = 2_000_000
"""Of the activities that one workflow task schedules. A gRPC message holds 4 MiB."""

PAGE_BYTES = 500_000
"""Of one query's answer, or one batch of messages, before it is escaped as JSON."""

PENDING_CALLS = 500
"""Of one run. The server takes 2,000, and Temporal recommends 500."""

HISTORY_EVENTS = 10_000
HISTORY_BYTES = 10_000_000
"""Continue as new past these, or when the server suggests it. It ends at 51,200 and 50 MiB."""

STRETCH_BYTES = 64_000_000
"""Or when this much has passed through a workflow, whose replay would read it all again."""

LIVE_EVENTS = 25_000
"""Past this, a running task's messages wait for its end: it keeps its workflow from continuing."""

WORKERS_LOST = 5
"""How many workers may be lost with one attempt before the run is failed."""


def too_large(what: str, size: int, node: str | None = None) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is {size / 1e6:.1f} MB, and Temporal carries at most {PAYLOAD_BYTES / 1e6:g} MB. "
        "Give the Runner and its workers a shared store, through which large values then go.",
        node=node,
    )
