"""A trace's context on its way to another process, as W3C's headers."""

from opentelemetry import trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context, get_current
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_FORMATS = (TraceContextTextMapPropagator(), W3CBaggagePropagator())


def headers() -> dict[str, str]:
    found: dict[str, str] = {}
    for each in _FORMATS:
        each.inject(found)
    return found


def context_of(headers: dict[str, str], since: float | None = None) -> Context:
    """The current context with `headers` over it.

    But a current span of the same trace that began `since` they were sent is kept: the service's
    own tracing has then brought the context here, with its spans in between.
    """
    current = context = get_current()
    for each in _FORMATS:
        context = each.extract(headers, context)
    here, there = trace.get_current_span(current), trace.get_current_span(context)
    is_same = here.get_span_context().trace_id == there.get_span_context().trace_id
    if since and is_same and (getattr(here, "start_time", None) or 0) >= since * 1e9:
        return current
    return context
