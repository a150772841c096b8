"""From pydantic-ai's errors to ours: whether to try again, and a text that is safe to store."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.models import Model

from harnest._support.secrets import named_secrets
from harnest.agent._errors import ModelError
from harnest.agent._models.clients import models_in
from harnest.agent._models.verdicts import (
    is_transient_status,
    request_fault,
    retry_after_in,
    says_overflow,
)
from harnest.agent._redaction import Redactor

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
    passing = next(filter(_is_transient, errors), None)
    decisive = passing or next(filter(_is_overflow, errors), errors[0])
    return request_fault(
        model_name,
        redact("; ".join(map(str, errors))),
        getattr(decisive, "status_code", None),
        is_overflow=_is_overflow(decisive),
        is_transient=passing is not None,
        # pydantic-ai reads dates and whole seconds. Some servers send a fraction.
        retry_after=getattr(decisive, "retry_after", None)
        or retry_after_in(getattr(decisive, "headers", None)),
    )


def _is_overflow(error: Exception) -> bool:
    is_named = isinstance(error, exceptions.ModelContextWindowExceededError)
    return is_named or says_overflow(str(error), getattr(error, "status_code", None))


def _is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError):  # A 429 that no wait will fix.
        return False
    return isinstance(error, _TRANSIENT) or is_transient_status(getattr(error, "status_code", None))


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
