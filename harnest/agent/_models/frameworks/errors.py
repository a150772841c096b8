"""From the errors of any provider's SDK, as a framework passes them on, to ours."""

import re
from collections.abc import Iterator

from harnest.agent._errors import ModelError
from harnest.agent._models.classes import class_names
from harnest.agent._models.verdicts import (
    is_transient_status,
    other_loop_fault,
    request_fault,
    retry_after_in,
    says_overflow,
)
from harnest.agent._redaction import Redactor

_OVERFLOWS = {"ContextOverflowError", "ContextWindowExceededError"}
"""LangChain's and LiteLLM's."""

_LOST_CONNECTIONS = {
    *("ConnectionError", "TimeoutError"),
    *("NetworkError", "RemoteProtocolError", "TimeoutException"),  # httpx
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    "APIConnectionError",  # OpenAI's SDK, and the many that are generated like it
}
PASSING_CODES = re.compile(
    r"overloaded|server_error|api_error|rate_limit|resource_exhausted", re.IGNORECASE
)
"""An error in the middle of a stream has no status of its own."""


def fault_of(error: Exception, model_name: str, redact: Redactor) -> ModelError:
    chain = list(_causes(error))
    if any(type(each) is RuntimeError and "event loop" in str(each).lower() for each in chain):
        return other_loop_fault(model_name)
    names = {name for each in chain for name in class_names(each)}
    status = next(filter(None, map(_status_of, chain)), None)
    details = " ".join(f"{each} {getattr(each, 'code', '')}" for each in chain)
    if status:
        is_transient = is_transient_status(status) and "insufficient_quota" not in details
    else:
        is_marked = any(getattr(each, "is_retryable", False) is True for each in chain)
        is_transient = bool(is_marked or names & _LOST_CONNECTIONS or PASSING_CODES.search(details))
    waits = (retry_after_in(getattr(_response_of(each), "headers", None)) for each in chain)
    return request_fault(
        model_name,
        redact(": ".join(filter(None, (type(error).__name__, str(error).strip())))),
        status,
        is_overflow=bool(names & _OVERFLOWS) or says_overflow(details, status),
        is_transient=is_transient,
        retry_after=next(filter(None, waits), None),
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _response_of(error: BaseException) -> object:
    return getattr(error, "response", None)


def _status_of(error: BaseException) -> int | None:
    found = (
        getattr(error, "status_code", None),
        # Google's. aiohttp's parser has a code too, 400, for a response that is cut short.
        getattr(error, "code", None) if "APIError" in class_names(error) else None,
        getattr(_response_of(error), "status_code", None),
    )
    return next((each for each in found if isinstance(each, int) and 400 <= each < 600), None)
