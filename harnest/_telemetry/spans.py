"""Spans, and the one place that decides whether they hold content.

*Content* is whatever may hold a user's values: inputs, outputs, routes, prompts, and the messages
and tracebacks of errors. It goes into a span only through `content`, `value` and `fail`.
"""

import json
import os
import traceback
from collections.abc import Generator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeAlias

from opentelemetry import context as contexts
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, Status, StatusCode, Tracer

from harnest._support.masking import masked_text
from harnest._values import Tree, dump

CONTENT_SWITCH = "HARNEST_TRACE_CONTENT"
MAX_CONTENT = 65_536
"""Characters in one attribute. A collector refuses a whole batch of spans that is too large."""

Attributes: TypeAlias = Mapping[str, Any]

_INSIDE = contexts.create_key("harnest-span")


class Spans:
    """Makes the spans of one run, or of one call."""

    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.has_content = os.environ.get(CONTENT_SWITCH, "").lower() in ("1", "true")

    def open(
        self, name: str, attributes: Attributes, under: Context | None = None, key: str = ""
    ) -> "Span":
        """`key` tells it from the drive's others, for `ReplayedSpans`."""
        return Span(self, self.tracer.start_span(name, under, attributes=attributes), under)

    def open_request(self, name: str, attributes: Attributes) -> "Span":
        span = self.tracer.start_span(name, kind=SpanKind.CLIENT, attributes=attributes)
        return Span(self, span, None)


class Span:
    is_continued = False
    """Whether an earlier segment of the run began it."""

    def __init__(self, spans: Spans, span: trace.Span, under: Context | None) -> None:
        self._span = span
        self.has_content = spans.has_content and span.is_recording()
        self.context = self._within(under)

    def _within(self, context: Context | None) -> Context:
        # The mark is not `self`, which would make a cycle of every span and its context.
        return contexts.set_value(
            _INSIDE, self._span, trace.set_span_in_context(self._span, context)
        )

    def inside(self) -> Context:
        """Where a child belongs: under the current span if that is in this one, else right here.

        So a framework's spans may come between ours, while one that loses the context breaks none.
        """
        current = contexts.get_current()
        if contexts.get_value(_INSIDE) is self._span:
            return current
        # ADK gives a node's span the parent that it is passed, and not the rest of that context.
        if getattr(trace.get_current_span(), "parent", None) == self._span.get_span_context():
            return current
        return self._within(current)

    def current(self) -> AbstractContextManager[None]:
        """In this block, new spans are children of this one."""
        return attached(self.context)

    @contextmanager
    def lasting(self) -> Generator[None, None, None]:
        """End the span with this block, as failed if the block raises."""
        try:
            yield
        except Exception as error:
            self.fail(error)
            raise
        except BaseException:
            self.set({"harnest.status": "cancelled"})
            raise
        finally:
            self.end()

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def content(self, name: str, value: Any) -> None:
        """`value` is text or JSON data."""
        if self.has_content:
            self.set({name: _fitted(value)})

    def value(self, name: str, tree: Tree) -> None:
        """As `content`, for one of the run's values (V6)."""
        if self.has_content:
            self.content(name, dump(tree))

    def event(self, name: str, attributes: Attributes) -> None:
        self._span.add_event(name, attributes)

    def fail(self, error: BaseException) -> None:
        self.set({"error.type": type(error).__name__})
        self._set_failed(_fitted(masked_text(error)) if self.has_content else None)
        if self.has_content:
            self.event("exception", self.describe(error))

    def describe(self, error: BaseException) -> dict[str, str]:
        described = {"exception.type": type(error).__name__}
        if self.has_content:
            trace = "".join(traceback.format_exception(error))
            described["exception.message"] = _fitted(masked_text(error))
            described["exception.stacktrace"] = _fitted(masked_text(error, trace))
        return described

    def _set_failed(self, description: str | None) -> None:
        self._span.set_status(Status(StatusCode.ERROR, description))

    def end(self) -> None:
        self._span.end()


@contextmanager
def attached(context: Context) -> Generator[None, None, None]:
    token = contexts.attach(context)
    try:
        yield
    except GeneratorExit:  # The collector is closing a coroutine, from some other context.
        raise
    except BaseException:
        contexts.detach(token)
        raise
    contexts.detach(token)


def _fitted(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_CONTENT:
        text = text[: MAX_CONTENT - 1] + "…"
    return text.encode("utf-8", "replace").decode()  # No exporter can send a lone surrogate.
