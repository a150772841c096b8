"""From pydantic-ai's errors to ours: whether to try again, and a text that is safe to store."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.models import Model

from harnest.agent._errors import ContextOverflowError, ModelError, TransientModelError
from harnest.agent._models import models_in
from harnest.agent._redaction import Redactor, named_secrets

MAX_RETRY_AFTER = 120.0
"""The longest wait, in seconds, that a server can ask for."""

OVERFLOW_ADVICE = "Shorten the instruction or the input, or use a model with a larger window."

_MAX_TEXT = 1000
_TRANSIENT = (
    exceptions.ModelConnectionError,
    exceptions.ModelEmptyResponseError,
    exceptions.ModelInvalidResponseError,
    exceptions.ModelRateLimitError,
    exceptions.ModelRequestTimeout,
    exceptions.ModelServerError,
    exceptions.ModelUnavailableError,
)


def fault_of(error: Exception, model_name: str, redact: Redactor) -> ModelError:
    """A fallback model fails with a group of errors, and is tried again if any of them passes."""
    errors = error.exceptions if isinstance(error, ExceptionGroup) else (error,)
    text = redact("; ".join(map(str, errors)))
    message = f"Model {model_name!r}: {text[:_MAX_TEXT]}{'...' * (len(text) > _MAX_TEXT)}"
    passing = next(filter(_is_transient, errors), None)
    status = getattr(passing or errors[0], "status_code", None)
    if not passing:
        if any(isinstance(each, exceptions.ModelContextWindowExceededError) for each in errors):
            return ContextOverflowError(f"{message} {OVERFLOW_ADVICE}", status=status)
        return ModelError(message, status=status)
    return TransientModelError(message, status=status, retry_after=_wait_asked(passing))


def _wait_asked(error: Exception) -> float | None:
    asked = getattr(error, "retry_after", None)
    if asked is None:  # pydantic-ai reads dates and whole seconds. Some servers send a fraction.
        with suppress(ValueError):
            asked = float((getattr(error, "headers", None) or {}).get("retry-after", ""))
    return min(asked, MAX_RETRY_AFTER) if asked and asked > 0 else None


def _is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError):  # A 429 that no wait will fix.
        return False
    status = getattr(error, "status_code", 0)
    return isinstance(error, _TRANSIENT) or status in (408, 429) or status >= 500


def redactor_for(model: Model, settings: Mapping[str, Any]) -> Redactor:
    """For what a server might echo in an error, or a library log, and must not be repeated."""
    models = list(models_in(model))
    named = [*(settings.get("extra_headers") or {}).items()]
    named += [pair for each in models for pair in _credentials(each)]
    return Redactor([each.base_url for each in models if each.base_url], [*named_secrets(named)])


def _credentials(model: Any) -> Iterator[tuple[str, object]]:
    yield from ((model.settings or {}).get("extra_headers") or {}).items()
    client = model.provider and model.provider.client
    for name in ("default_headers", "default_query"):
        yield from getattr(client, name, {}).items()
    for name in ("api_key", "auth_token"):
        yield name, getattr(client, name, None)
