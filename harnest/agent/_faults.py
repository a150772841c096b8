"""From pydantic-ai's errors to ours: whether to try again, and a text that is safe to store."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.models import Model

from harnest.agent._errors import ModelError, TransientModelError
from harnest.agent._models import models_in

MAX_RETRY_AFTER = 120.0
"""The longest wait, in seconds, that a server can ask for."""

_MAX_TEXT = 1000
_SHORTEST_SECRET = 8
_SECRET_NAME = re.compile(r"key|token|secret|password|authorization", re.IGNORECASE)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]+@")
_TRANSIENT = (
    exceptions.ModelConnectionError,
    exceptions.ModelEmptyResponseError,
    exceptions.ModelInvalidResponseError,
    exceptions.ModelRateLimitError,
    exceptions.ModelRequestTimeout,
    exceptions.ModelServerError,
    exceptions.ModelUnavailableError,
)


def fault_of(error: Exception, model_name: str, secrets: set[str]) -> ModelError:
    """A fallback model fails with a group of errors, and is tried again if any of them passes."""
    errors = error.exceptions if isinstance(error, ExceptionGroup) else (error,)
    text = "; ".join(map(str, errors))
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    text = _URL_CREDENTIALS.sub("***@", text)
    message = f"Model {model_name!r}: {text[:_MAX_TEXT]}{'...' * (len(text) > _MAX_TEXT)}"

    passing = next(filter(_is_transient, errors), None)
    status = getattr(passing or errors[0], "status_code", None)
    if not passing:
        return ModelError(message, status=status)
    return TransientModelError(message, status=status, retry_after=_wait_asked(passing))


def _wait_asked(error: Exception) -> float | None:
    asked = getattr(error, "retry_after", None)
    if asked is None:  # pydantic-ai reads dates and whole seconds. Some servers send a fraction.
        with suppress(ValueError):
            asked = float((getattr(error, "headers", None) or {}).get("retry-after", ""))
    return min(asked, MAX_RETRY_AFTER) if asked and asked > 0 else None


def _is_transient(error: Exception) -> bool:
    if isinstance(error, exceptions.ModelQuotaExceededError):  # A 429 that no wait will mend.
        return False
    status = getattr(error, "status_code", 0)
    return isinstance(error, _TRANSIENT) or status in (408, 429) or status >= 500


def secrets_of(model: Model, settings: Mapping[str, Any]) -> set[str]:
    """What a server might echo in an error, and must not be repeated."""
    headers = settings.get("extra_headers") or {}
    named = [*os.environ.items(), *headers.items()]
    for each in models_in(model):
        named += _credentials(each)
    values = [value for name, value in named if _SECRET_NAME.search(name) and type(value) is str]
    forms = {form for value in values for form in (value.strip(), value.removeprefix("Bearer "))}
    return {form for form in forms if len(form) >= _SHORTEST_SECRET}


def _credentials(model: Any) -> Iterator[tuple[str, object]]:
    yield from (model.settings or {}).get("extra_headers", {}).items()
    client = model.provider and model.provider.client
    yield from getattr(client, "default_headers", {}).items()
    for name in ("api_key", "auth_token"):
        yield name, getattr(client, name, None)
