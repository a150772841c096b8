"""The stored format, declared: what each field of a header, a record and a session may hold.

`_core/formats.py` and `records.py` write these. Most fields are left out when they are empty, and
unknown fields are ignored. A user's value is `Any` here: decoding refuses a bad one.

Only `record_checks` imports this module, and only when something stored is read, since pydantic is
slow to import and a run in memory has no need of it.
"""

from typing import Annotated, Any, Literal, NotRequired, Required

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, StrictStr
from typing_extensions import TypedDict  # Before Python 3.12, pydantic takes no other.

from harnest._core.result import Status

_END_OF_TIME = 2.5e11
"""In Unix time, a little short of the last year that `datetime` has."""


def _in_pairs(address: list[int]) -> list[int]:
    if len(address) % 2:
        raise ValueError("an address has a step and an index for each level")
    return address


def _printable(id: str) -> str:
    if not id.isprintable():
        raise ValueError("an id is one line of text")
    return id


Text = StrictStr
Id = Annotated[Text, AfterValidator(_printable)]
Count = Annotated[StrictInt, Field(ge=0, lt=2**53)]
Time = Annotated[StrictFloat, Field(ge=0, lt=_END_OF_TIME)]
Seconds = Annotated[StrictFloat, Field(gt=-_END_OF_TIME, lt=_END_OF_TIME)]  # Clocks can step back.
Address = Annotated[list[Count], Field(min_length=2, max_length=512), AfterValidator(_in_pairs)]
Label = Text | StrictInt | StrictBool
Values = dict[str, Any]
Writes = dict[str, Annotated[list[Any], Field(min_length=1)]]
Messages = list[tuple[Text, Text, Text | None, Values] | tuple[Text, Text, Text]]
"""The id, the task's path, the text and, since format 2, the transcript's entry of each."""
Usage = dict[str, StrictFloat]


class Header(TypedDict):
    """The fields of a `RunInfo`, which says what they mean."""

    run_id: Id
    graph: Text
    session_id: Id | None
    label: Text | None
    created: Time
    format: Count
    status: Status
    version: Annotated[Count, Field(ge=1)]
    updated: Time
    steps: Count
    records: Count
    checkpoint: Count
    tries: Annotated[StrictInt, Field(gt=-(2**53), lt=2**53)]
    claim: NotRequired[Count]


# Progress.


class Ledger(TypedDict, total=False):
    step: Required[Count]
    tasks: list[tuple[Text, Any]]
    """The node and the input of each task of the next step."""
    held: dict[str, Values]
    """What each join, or node that waits, holds, by source."""
    end: tuple[Any, list[Label]]
    """The last output that reached `END`, and its routes."""
    ender: tuple[Text, Text]


class Changes(TypedDict, total=False):
    state: Values
    outputs: Values
    writes: Writes
    messages: Messages


class Question(TypedDict):
    id: Text
    node: Text
    prompt: Any
    answer_type: NotRequired[Any]
    choices: NotRequired[list[tuple[Label, Any]]]
    json_schema: NotRequired[Values]
    otherwise: NotRequired[Text]
    call: NotRequired[Any]
    again: NotRequired[StrictBool]


class Outcome(TypedDict, total=False):
    output: Required[Any]
    routes: list[Label]
    writes: Writes
    messages: Messages
    caught: StrictBool
    pause: Question
    given: Text
    answers: list[Any]


class Tasks(TypedDict, total=False):
    """How far the tasks of a step have come, by index."""

    outcomes: dict[str, Outcome]
    children: dict[str, "Frame"]


class Frame(Ledger, Changes, Tasks, total=False):
    """A graph or a `Map` that is under way."""

    input: Required[Any]
    counted_from: Count
    retries: Count
    spent: Seconds


class Progress(Frame, total=False):
    redone: Count
    told: Count
    told_early: list[Text]
    usage: Usage
    nonce: Text
    transcript: list[Any]
    """Its pages. To look inside them would cost each turn as much as the whole chat."""
    kept: list[Text]
    session_id: Text
    user_id: Text
    forked_from: tuple[Id, Count]
    backends: list[tuple[Id, Count]]


class Source(TypedDict, total=False):
    origins: dict[str, tuple[Text, Text, Text, Text]]
    """The front end, kind, authored name and role of each generated node."""
    arrows: list[tuple[Text, Text, Text, Text]]
    """The source, target, label and kind of each authored edge."""
    conditions: dict[str, Text]


class GraphShape(TypedDict):
    name: Text
    nodes: dict[str, Text]
    graphs: dict[str, Count]
    """The place in the shape of the graph that each nested node runs."""
    edges: list[Text]
    private: list[Text]
    reduced: list[Text]
    has_scoped_keys: NotRequired[StrictBool]
    source: NotRequired[Source]


def _closed(shape: list[GraphShape]) -> list[GraphShape]:
    if any(number >= len(shape) for graph in shape for number in graph["graphs"].values()):
        raise ValueError("a shape holds every graph that it refers to")
    return shape


class Cause(TypedDict):
    type: Text
    module: Any
    base: Any
    message: Text
    traceback: Text


class Error(TypedDict):
    type: Text
    message: Text
    node: NotRequired[Any]
    cause: NotRequired[Cause]


# The records of a run. Each also has its `kind`, and `at` if it is about a nested graph or a Map.


class CheckpointRecord(TypedDict):
    step: Count
    progress: Progress
    graph: Annotated[list[GraphShape], Field(min_length=1), AfterValidator(_closed)]


class Setup(TypedDict, total=False):
    instruction: Any
    tools: list[tuple[Any, Any, Any]]
    output_schema: Any
    settings: Values


class InnerCall(TypedDict, total=False):
    reply: Text
    usage: Usage


class Request(TypedDict, total=False):
    """`_core/requests.py` says what the fields mean."""

    agent: Required[Text]
    model: Required[Text]
    withheld: Text
    quotes: bool
    setup: Setup
    messages: list[tuple[StrictInt, Count] | Values]
    size: Count
    inner: InnerCall


class TaskRecord(Outcome):
    step: Count
    index: Count
    node: Text
    input: Any
    attempts: Count
    started: Time
    duration: Seconds
    error: NotRequired[Error]
    usage: NotRequired[Usage]
    requests: NotRequired[list[Request]]


class CommitRecord(Ledger, Changes):
    pass


class EnterRecord(Ledger):
    at: Address
    node: Text
    input: Any
    messages: NotRequired[Messages]


class AnswerRecord(Outcome):
    step: Count
    index: Count


class ClockRecord(TypedDict):
    attempt: Count
    spent: Seconds


class DropRecord(TypedDict):
    step: Count
    indexes: list[Count]


class ToldRecord(TypedDict):
    count: Count
    early: list[Text]


class StateRecord(TypedDict, total=False):
    dropped: list[Text]
    state: Values


class InterruptRecord(TypedDict):
    pass


class EndRecord(TypedDict):
    output: Any
    error: NotRequired[Error]


RECORDS: dict[str, Any] = {
    "checkpoint": CheckpointRecord,
    "task": TaskRecord,
    "commit": CommitRecord,
    "enter": EnterRecord,
    "answer": AnswerRecord,
    "clock": ClockRecord,
    "drop": DropRecord,
    "told": ToldRecord,
    "state": StateRecord,
    "interrupt": InterruptRecord,
    "end": EndRecord,
}


class PackedRecord(TypedDict, total=False):
    """The fields that are never stored apart, and so are read without unpacking their record."""

    kind: Required[Text]
    at: Address
    step: Count
    index: Count
    attempts: Count
    attempt: Count
    count: Count
    started: Time
    duration: Seconds
    spent: Seconds


# What a framework keeps for a hosted run. `_hosting/session.py` says what the fields mean.


class SessionRecord(TypedDict, total=False):
    run: Required[Text]
    status: Required[Literal["running", "paused", "failed"]]
    digests: dict[str, Text]
    undo: dict[str, Count | Annotated[list[Any], Field(max_length=1)]]
    has_spoken: StrictBool
    kept: dict[str, Annotated[list[Any], Field(max_length=1)]]
    progress: Progress


class Patch(Tasks, total=False):
    at: Required[Address]
    redone: Count
    edits: dict[str, str]
    frame: Frame


class Entry(TypedDict, total=False):
    """`_core/transcript.py` says what the fields of a transcript's entry mean."""

    id: Required[Text]
    role: Required[Text]
    author: Text
    text: Text
    attachments: list[Values]
    calls: list[tuple[Text, Text, Any]]
    run: Text


class Note(TypedDict, total=False):
    """On a message of a host's chat. `_hosting/chat_notes.py` says what the fields mean."""

    digest: Text
    fields: dict[str, Any]
    before: list[Entry]
    after: list[Entry]
    turn: Text
    rewritten: bool
    order: list[Text]
    then: list[Entry]
    skipped: bool
    until: dict[str, Text]


class BesideChat(TypedDict, total=False):
    """`_hosting/chat_log.py` says what the fields mean."""

    notes: dict[str, Note]
    turn: list[Entry]
    shown: dict[str, Text]
    asked: Text
    first: Text


class Addition(TypedDict, total=False):
    """To a hosted session's transcript. `_hosting/transcript_log.py` says what the fields mean."""

    run: Required[Text]
    entries: list[Entry | Text]
    at: Address
    before: Text
    files: dict[str, Text]
