"""The keys and addresses that a framework's model holds, each class in places of its own."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import SecretStr

from harnest._support.secrets import named_secrets
from harnest.agent._redaction import Redactor, check_url

_HOLDER = re.compile(r"client|headers|query|args|options|models|bound")
"""The names of the attributes that hold further ones."""

_DEPTH = 5


def redactor_for(holder: object, known: Redactor | None = None) -> Redactor:
    """For what is in `holder`, a model or settings, and for what `known` masks."""
    texts = list(_texts("", holder, _DEPTH))
    urls, secrets = {*(known.urls if known else ())}, {*(known.secrets if known else ())}
    for _, text in texts:
        if text.startswith(("http://", "https://")):
            with suppress(ValueError):
                check_url(text)
                urls.add(text)
    return Redactor(urls, secrets.union(named_secrets(texts)))


def _texts(name: str, value: object, depth: int) -> Iterator[tuple[str, str]]:
    if isinstance(value, SecretStr):
        yield "secret", value.get_secret_value()
    elif isinstance(value, str) or type(value).__name__ == "URL":
        yield name, str(value)
    elif depth and (not name or _HOLDER.search(name)):
        for key, inner in _members(value):
            yield from _texts(key, inner, depth - 1)


def _members(value: object) -> list[tuple[str, object]]:
    if isinstance(value, list | tuple):
        return [("", each) for each in value]
    if not isinstance(value, Mapping):
        private = getattr(value, "__pydantic_private__", None) or {}
        value = {**getattr(value, "__dict__", {}), **private}
    return [(str(key), inner) for key, inner in value.items()]
