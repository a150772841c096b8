"""Where we stop, short of the limits that a Temporal server has by default."""

from harnest import UnsupportedError

PAYLOAD_BYTES = 1_800_000
"""Of one input or result, before or after the user's codec. The server takes 2 MiB."""

SMALL_BYTES = 32_000
"""A larger payload goes through the shared store. With none, a larger result reserves its room."""

SCHEDULED_BYTES = 2_000_000
"""Of the activities that one workflow task schedules. A gRPC message holds 4 MiB."""

PAGE_BYTES = 500_000
"""Of one query's answer, or one batch of messages, before it is escaped as JSON."""

PENDING_CALLS = 500
"""Of one run. The server takes 2,000, and Temporal recommends 500."""

UNRESERVED_CALLS = 4
"""So many pending activities of a run may return a result of any size without asking."""

HISTORY_EVENTS = 10_000
HISTORY_BYTES = 10_000_000
"""Continue as new past these, or when the server suggests it."""

FULL_EVENTS = 40_000
FULL_BYTES = 20_000_000
"""A run that is too large to continue as new goes on up to these. What is then pending, small or
unreserved, still fits in the server's 51,200 events and 50 MiB."""

RESULT_BYTES = 10_000_000
"""Of a completed run that only Temporal has. To read each page of it takes a whole replay."""

TRANSCRIPT_BYTES = 32_000_000
"""Of a transcript that only Temporal has, before or after the codec. One history holds it."""

SEGMENT_BYTES = 64_000_000
"""Also continue when this much has passed through a workflow, whose replay would read it again."""

LIVE_EVENTS = 25_000
"""Past this, a running task's messages wait for its end: it keeps its workflow from continuing."""

WORKERS_LOST = 5
"""How many workers may be lost with one attempt before the run is failed."""

_ADVICE = "Give the Runner and its workers a shared store, through which large values then go."


def too_large(what: str, size: float, node: str | None = None) -> UnsupportedError:
    return UnsupportedError(
        f"{what} is {size / 1e6:.1f} MB, and Temporal carries at most {PAYLOAD_BYTES / 1e6:g} MB. "
        + _ADVICE,
        node=node,
    )


def result_too_large(size: int) -> UnsupportedError:
    return UnsupportedError(
        f"The run's result, with its state and outputs, is {size / 1e6:.1f} MB, and at most "
        f"{RESULT_BYTES / 1e6:g} MB is read back from Temporal. {_ADVICE}"
    )


def transcript_too_large(size: float) -> UnsupportedError:
    return UnsupportedError(
        f"The session's transcript is {size / 1e6:.1f} MB, and Temporal keeps at most "
        f"{TRANSCRIPT_BYTES / 1e6:g} MB of one. To go on with its latest messages, pass them as "
        "transcript=, such as result.transcript[-100:]. To keep all of it, give the Runner and its "
        "workers a shared store, and pass the whole transcript to the session's first run there."
    )


def history_full(node: str) -> UnsupportedError:
    return UnsupportedError(
        f"The result of node {node!r} would take the run's history in Temporal past "
        f"{FULL_BYTES / 1e6:g} MB. {_ADVICE}",
        node=node,
    )
