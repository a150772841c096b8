"""Recognising the credentials in a text, and masking them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

MASK = "***"

SHORTEST_SECRET = 8
"""A shorter value, such as a region, is too likely to be in a text by right."""

_SECRET_NAME = re.compile(r"key|token|secret|password|authorization", re.IGNORECASE)
CREDENTIAL_NAME = (
    r"key|sig|auth|[\w-]*(?:api[_-]?key|token|secret|password|signature)|authorization"
)
_CREDENTIAL_PARAMETER = re.compile(rf"([?&](?:{CREDENTIAL_NAME})=)[^&\s'\"]+", re.IGNORECASE)
URL = re.compile(r"(?<=://)(?P<user>[^/?#\s]*@)?(?P<host>[\w.:\[\]-]*)(?P<rest>[^\s\"<>]*)")
_PATH = re.compile(r"(\b(?:http|ws)s?://[^/?#\s]*|\burl: )(/[^?#\s'\"<>]*)")
"""That of a URL, or one that stands alone, as in the errors of `requests`."""
_PLAIN_WORD = re.compile(r"[A-Za-z]{,19}|\d{,19}|.{,4}")
_LONG_WORD = re.compile(r"[\w-]{20,}", re.ASCII)
_RANDOM_RUN = re.compile(r"(?<![^_-])(?=[^_-]*\d)(?=[^_-]*[A-Za-z])[^_-]{13}")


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


def keys_in(text: str) -> list[str]:
    """The words that look like generated keys. A UUID, whose longest run is 12, is not one."""
    return list(filter(_RANDOM_RUN.search, _LONG_WORD.findall(text)))


def without_keys(text: str) -> str:
    return _LONG_WORD.sub(lambda word: MASK if _RANDOM_RUN.search(word[0]) else word[0], text)


def is_secret(name: str, value: str) -> bool:
    """Stricter than `named_secrets`: a `sort_key` or a keyword is an ordinary word."""
    is_word = value.islower() and value.replace("_", "").isalpha()
    return bool(re.search("secret|password" if is_word else _SECRET_NAME, name.lower()))


def secret_variables_in(text: str) -> Iterator[str]:
    """The names of the environment's secrets that `text` quotes."""
    for name in _secret_names(tuple(os.environ)):
        value = os.environ.get(name, "").strip()
        if len(value) >= SHORTEST_SECRET and value in text and is_secret(name, value):
            yield name


def without_credentials(error: str) -> str:
    """Without the credentials in any URL, or the values of the environment's secrets."""
    error = URL.sub(lambda url: f"{MASK}@" * bool(url["user"]) + url["host"] + url["rest"], error)
    error = _PATH.sub(lambda url: url[1] + "/".join(map(_unless_token, url[2].split("/"))), error)
    return masked(_CREDENTIAL_PARAMETER.sub(rf"\1{MASK}", error), _secret_variables())


def _unless_token(segment: str) -> str:
    """A webhook's or a bot's token is in its path. Words and numbers tell what has failed."""
    is_plain = all(map(_PLAIN_WORD.fullmatch, re.split(r"[\W_]", segment)))
    return segment if is_plain or len(segment) < SHORTEST_SECRET else MASK


def _secret_variables() -> Iterator[str]:
    """Every failure asks, and to decode all the values would take most of its time."""
    names = _secret_names(tuple(os.environ))
    return named_secrets((name, os.environ.get(name)) for name in names)


@lru_cache(maxsize=1)
def _secret_names(names: tuple[str, ...]) -> list[str]:
    return list(filter(_SECRET_NAME.search, names))
