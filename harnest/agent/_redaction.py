"""Keeping the secrets of a request out of error messages and out of HTTP libraries' logs."""

import logging
import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from urllib.parse import parse_qsl, unquote, urlsplit

from harnest._support.secrets import CREDENTIAL_NAME, MASK, URL, masked, without_credentials

MALFORMED_URL = (
    "its url is malformed. Check its host and port, and percent-encode any password in it."
)

_WORDS = re.compile(r"[a-z_-]+")

_LOGGERS = (
    *("httpx", "httpcore.http11", "httpcore.http2"),
    *("httpx2", "httpcore2.http11", "httpcore2.http2"),
    *("anthropic._base_client", "groq._base_client", "openai._base_client"),
    *("google_genai._api_client", "mcp.client.streamable_http"),
)
"""The loggers that quote a request's URL or a response's headers. Children inherit no filter."""


def check_url(url: str) -> None:
    """Raises `ValueError` without quoting `url`, as a parser's own error would."""
    try:
        is_valid = bool((parts := urlsplit(url)).hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise ValueError(MALFORMED_URL)


def credentials_in(url: str, headers: Iterable[tuple[str, str]] = ()) -> Iterator[str]:
    """The parts of a request that are surely secret, and so can be masked in a good response."""
    parts = urlsplit(url)
    if parts.username is not None:
        user, password = unquote(parts.username), unquote(parts.password or "")
        yield from (password or user, b64encode(f"{user}:{password}".encode()).decode())
    for name, value in [*parse_qsl(parts.query), *headers]:
        if re.fullmatch(CREDENTIAL_NAME, str(name), re.IGNORECASE) and not _WORDS.fullmatch(value):
            yield from (value, value.removeprefix("Bearer "))


def secrets_in(url: str) -> Iterator[str]:
    """The parts of a URL that may be secret. Too many for any text but an error."""
    parts = urlsplit(url)
    yield from credentials_in(url)
    yield from (value for _, value in parse_qsl(parts.query))
    yield from (unquote(each) for each in parts.path.split("/") if not _WORDS.fullmatch(each))


def without_paths(text: str, hosts: Iterable[str | None] | None = None) -> str:
    """`text` with the URLs of `hosts`, or else all, cut down to their scheme, host and port."""
    prefixes = ("",) if hosts is None else tuple(filter(None, hosts))

    def shorten(url: re.Match[str]) -> str:
        if not url["host"].lower().lstrip("[").startswith(prefixes):
            return url[0]
        return url["host"] + f"/{MASK}" * bool(url["rest"])

    return URL.sub(shorten, text)


@dataclass(frozen=True, repr=False)
class Redactor:
    """Masks what is private in the requests to one service."""

    urls: Collection[str]
    secrets: Collection[str] = ()

    def __call__(self, error: str) -> str:
        error = without_paths(error, (urlsplit(url).hostname for url in self.urls))
        in_urls = [secret for url in self.urls for secret in secrets_in(url)]
        return without_credentials(masked(error, [*self.secrets, *in_urls]))


_redactor: ContextVar[Redactor | None] = ContextVar("harnest_redactor", default=None)


@contextmanager
def redacted_logs(redactor: Redactor) -> Iterator[None]:
    """Redact what HTTP libraries log in this block. The application's requests are left alone."""
    _add_filters()
    token = _redactor.set(redactor)
    try:
        yield
    finally:
        _redactor.reset(token)


@cache
def _add_filters() -> None:
    """Not at import: `logging.config` disables the loggers that exist before it is called."""
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_redact_record)


def _redact_record(record: logging.LogRecord) -> bool:
    if redact := _redactor.get():
        record.msg, record.args = redact(record.getMessage()), ()
        if record.exc_info:
            record.exc_text = redact(logging.Formatter().formatException(record.exc_info))
            record.exc_info = None
    return True
