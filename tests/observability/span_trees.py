"""Finished spans, read as trees."""

from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

OURS = ("harnest", "app")


def app_span(name):
    """A span of the application's own."""
    return trace.get_tracer("app").start_as_current_span(name)


class Traces(SpanProcessor):
    """What the SDK has exported, and which spans it has seen start and not end."""

    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.open = {}

    def on_start(self, span, parent_context=None):
        if span.instrumentation_scope.name in OURS:
            self.open[span.context.span_id] = span.name

    def on_end(self, span):
        self.open.pop(span.context.span_id, None)

    def clear(self):
        self.exporter.clear()
        self.open.clear()

    @property
    def spans(self):
        return self.exporter.get_finished_spans()

    def all(self, name):
        return sorted((s for s in self.spans if s.name == name), key=lambda s: s.start_time)

    def one(self, name):
        (span,) = self.all(name)
        return span

    def ancestors(self, span):
        """From its parent outwards. Fails if one was never exported."""
        by_id = {each.context.span_id: each for each in self.spans}
        assert len(by_id) == len(self.spans), "a span was exported twice"
        while span.parent:
            span = by_id[span.parent.span_id]
            yield span

    def path_to(self, span):
        return [each.name for each in [span, *self.ancestors(span)]][::-1]

    def tree(self):
        """Ours and the application's, a line each, with any framework's spans passed over."""
        assert not self.open
        children = {}
        for span in self.spans:
            if span.instrumentation_scope.name in OURS:
                around = (s for s in self.ancestors(span) if s.instrumentation_scope.name in OURS)
                parent = next(around, None)
                assert not parent or parent.context.trace_id == span.context.trace_id
                children.setdefault(parent and parent.context.span_id, []).append(span)

        def lines(key, depth):
            for span in sorted(children.get(key, ()), key=_order):
                yield "  " * depth + _line(span)
                yield from lines(span.context.span_id, depth + 1)

        return list(lines(None, 0))

    def text(self):
        """Everything in our spans."""
        return "".join(s.to_json() for s in self.spans if s.instrumentation_scope.name == "harnest")


def _order(span):
    found = span.attributes
    return found.get("harnest.task.step", 0), found.get("harnest.task.path", ""), span.end_time


def _line(span):
    found = span.attributes
    words = [found.get("harnest.task.path", span.name)]
    if found.get("harnest.status", "completed") != "completed":
        words.append(found["harnest.status"])
    if "error.type" in found:
        assert span.status.status_code is trace.StatusCode.ERROR
        words.append(found["error.type"])
    else:
        assert span.status.is_ok
    if (attempts := found.get("harnest.task.attempts", 1)) > 1:
        words.append(f"x{attempts}")
    return " ".join(words)


def outline(text):
    """The lines of a tree that is written in a test."""
    lines = [line for line in text.splitlines() if line.strip()]
    margin = len(lines[0]) - len(lines[0].lstrip())
    return [line[margin:] for line in lines]
