"""OpenTelemetry, which is used only if the application has set it up, and imported only then."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harnest._telemetry.spans import Spans


def tracing() -> "Spans | None":
    """What makes spans, if this process has a tracer provider."""
    if not (api := sys.modules.get("opentelemetry.trace")):
        return None
    try:
        provider = api.get_tracer_provider()
    except AttributeError:  # Another thread is in the middle of importing it.
        return None
    if isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):
        return None
    tracer = provider.get_tracer("harnest")
    if isinstance(tracer, api.NoOpTracer):
        return None
    from harnest._telemetry.spans import Spans

    return Spans(tracer)
