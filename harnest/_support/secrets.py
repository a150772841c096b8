"""Masking the credentials that an error may quote."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

from harnest._support.wording import text_of

MASK = "***"

SHORTEST_SECRET = 8
"""A shorter value, such as a region, is too likely to be in a text by right."""

_SECRET_NAME = re.compile(r"key|token|secret|password|authorization", re.IGNORECASE)
CREDENTIAL_NAME = (
    r"key|sig|auth|[\w-]*(?:api[_-]?key|token|secret|password|signature)|authorization"
)
_CREDENTIAL_PARAMETER = re.compile(rf"([?&](?:{CREDENTIAL_NAME})=)[^&\s'\"]+", re.IGNORECASE)
URL = re.compile(r"(?<=://)(?P<user>[^/?#\s]*@)?(?P<host>[\w.:\[\]-]*)(?P<rest>[^\s\"<>]*)")


def named_secrets(pairs: Iterable[tuple[str, object]]) -> Iterator[str]:
    """The headers or variables that may be secret. Too many for any text but an error."""
    for name, value in pairs:
        if isinstance(value, str) and _SECRET_NAME.search(name):
            yield from (value, value.removeprefix("Bearer "))


def spellings(secret: str) -> list[str]:
    """As it is written in JSON, in a URL and plainly."""
    in_json = json.dumps(secret)[1:-1]
    in_url = (escape(secret, safe="", errors="replace") for escape in (quote, quote_plus))
    return [in_json.replace("/", "\\/"), in_json, *in_url, secret]


def masked(text: str, secrets: Iterable[str]) -> str:
    """Servers quote what they were sent, above all when they refuse it."""
    for secret in sorted(set(map(str.strip, secrets)), key=lambda each: (-len(each), each)):
        if len(secret) >= SHORTEST_SECRET:
            for form in spellings(secret):
                text = text.replace(form, MASK)
    return text


def without_credentials(error: str) -> str:
    """Without the credentials in any URL, or the values of the environment's secrets."""
    error = URL.sub(lambda url: f"{MASK}@" * bool(url["user"]) + url["host"] + url["rest"], error)
    return masked(_CREDENTIAL_PARAMETER.sub(rf"\1{MASK}", error), _secret_variables())


def masked_text(error: BaseException) -> str:
    """The text of an exception, `without_credentials`."""
    return without_credentials(text_of(error))


def _secret_variables() -> Iterator[str]:
    """Every failure asks, and to decode all the values would take most of its time."""
    names = _secret_names(tuple(os.environ))
    return named_secrets((name, os.environ.get(name)) for name in names)


@lru_cache(maxsize=1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return list(filter(_SECRET_NAME.search, names))
