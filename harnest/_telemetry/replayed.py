"""Spans for steps that a service takes, forgets and replays, perhaps on another machine.

No span of the SDK's can stay open across that. So a span here is only data, whose ids follow from
its place in the run: every replay makes the same one, and children can name it as their parent
before it exists. It is handed to the SDK whole as it ends, unless that end is being replayed.
"""

import copy
from collections.abc import Callable
from hashlib import blake2b
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import NonRecordingSpan, SpanContext, Status, StatusCode, TraceFlags

from harnest._telemetry.spans import Attributes, Span, Spans


class ReplayedSpans(Spans):
    """
    Args:
        seed: Tells this drive from every other.
        now: The service's clock, in seconds.
        carried: What `carry` gave in the segment before.
    """

    def __init__(
        self,
        live: Spans,
        seed: str,
        now: Callable[[], float],
        is_replaying: Callable[[], bool],
        carried: dict[str, Any],
    ) -> None:
        super().__init__(live.tracer)
        self.is_replaying = is_replaying
        self._seed, self._now = seed, now
        self._kept = dict(carried)
        """By key, the start and the events of each open span. `None` for one that has paused."""
        self._sdk = _sdk_tracer(live.tracer)

    def now(self) -> int:
        return round(self._now() * 1e6) * 1000

    def carry(self) -> dict[str, Any]:
        return copy.deepcopy(self._kept)

    def open(
        self, name: str, attributes: Attributes, under: Context | None = None, key: str = ""
    ) -> Span:
        ids = parent = trace.get_current_span(under).get_span_context()
        if self._sdk:
            trace_id = parent.trace_id if parent.is_valid else _number(self._seed, 16)
            sampling = self._sdk.sampler.should_sample(under, trace_id, name, None, attributes)
            flags = TraceFlags(int(sampling.decision.is_sampled()))
            ids = SpanContext(
                trace_id, _number(f"{self._seed}/{key}", 8), False, flags, sampling.trace_state
            )
        return _Replayed(self, name, attributes, under, key, ids)


class _Replayed(Span):
    def __init__(
        self,
        spans: ReplayedSpans,
        name: str,
        attributes: Attributes,
        under: Context | None,
        key: str,
        ids: SpanContext,
    ) -> None:
        super().__init__(spans, NonRecordingSpan(ids), under)
        self.has_content = spans.has_content
        self.is_continued = key in spans._kept
        self._spans, self._name, self._key, self._ids = spans, name, key, ids
        self._parent = trace.set_span_in_context(trace.get_current_span(under), Context())
        self._attributes = dict(attributes)
        self._status: Status | None = None
        self._life = spans._kept.setdefault(key, [spans.now(), []])

    def set(self, attributes: Attributes) -> None:
        self._attributes.update(attributes)

    def event(self, name: str, attributes: Attributes) -> None:
        if self._life:
            self._life[1].append([name, dict(attributes), self._spans.now()])

    def _set_failed(self, description: str | None) -> None:
        self._status = Status(StatusCode.ERROR, description)

    def end(self) -> None:
        spans = self._spans
        del spans._kept[self._key]
        if self._attributes.get("harnest.status") == "paused":
            spans._kept[self._key] = None  # Each later segment enters it, and finds it waiting.
        if spans.is_replaying() or not self._life:
            return
        tracer = spans.tracer
        if spans._sdk:
            tracer = copy.copy(spans._sdk)
            tracer.id_generator = _TheseIds(self._ids)
        began, events = self._life
        span = tracer.start_span(
            self._name, self._parent, attributes=self._attributes, start_time=began
        )
        for event in events:
            span.add_event(*event)
        if self._status:
            span.set_status(self._status)
        span.end(spans.now())


class _TheseIds:
    def __init__(self, ids: SpanContext) -> None:
        self._ids = ids

    def generate_trace_id(self) -> int:
        return self._ids.trace_id

    def generate_span_id(self) -> int:
        return self._ids.span_id

    def is_trace_id_random(self) -> bool:
        return False


def _sdk_tracer(tracer: Any) -> Any:
    """The SDK's tracer, under any wrappers. Only there can a span's id be chosen.

    Without one, all of a run's spans are children of the caller's.
    """
    while tracer and not (hasattr(tracer, "id_generator") and hasattr(tracer, "sampler")):
        tracer = getattr(tracer, "_tracer", None) or getattr(tracer, "tracer", None)
    return tracer


def _number(text: str, size: int) -> int:
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=size).digest()) or 1
