"""An exception's text as it may be stored and shown: without credentials, those in `deps` too."""

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from types import ModuleType
from typing import Any

from harnest._support.secrets import is_secret, keys_in, masked, without_credentials
from harnest._support.wording import text_of

current_deps: ContextVar[object] = ContextVar("harnest_deps", default=None)
"""Those of the task whose code is running, for an exception that is caught inside it."""

_QUOTED = "_harnest_secrets"
_MOST_PARTS = 2000
_MOST_ITEMS = 200
_LONGEST_TEXT = 4000


def masked_text(error: BaseException, text: str | None = None) -> str:
    """The text of an exception, or a `text` about it, such as its traceback."""
    secrets = [secret for each in _chain(error) for secret in vars(each).get(_QUOTED, ())]
    secrets += _secrets_in(current_deps.get())
    return without_credentials(masked(text_of(error) if text is None else text, secrets))


def note_quoted_secrets(error: BaseException, deps: object) -> None:
    """For an exception that leaves its task, to be shown where nobody has its `deps`."""
    secrets = [*_secrets_in(deps)]
    for each in _chain(error) if secrets else ():
        text = "\n".join(map(text_of, [each, *(vars(each).get("__notes__") or ())]))
        if quoted := [secret for secret in secrets if masked(text, [secret]) != text]:
            vars(each)[_QUOTED] = sorted({*vars(each).get(_QUOTED, ()), *quoted})


def _chain(error: BaseException) -> Iterator[BaseException]:
    """It and all that its traceback shows."""
    pending, seen = [error], set()
    while pending:
        if id(each := pending.pop()) not in seen:
            seen.add(id(each))
            yield each
            pending += (link for link in (each.__cause__, each.__context__) if link is not None)
            pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()


def _secrets_in(deps: object) -> Iterator[str]:
    """The texts that are under a secret's name, at any depth, and the keys in any other."""
    parts = [("secret" if isinstance(deps, str) else "", deps)] if deps is not None else []
    for path, part in parts:
        if text := _text_of(part):
            yield from [text, text.removeprefix("Bearer ")] if is_secret(path, text) else []
            yield from keys_in(text[:_LONGEST_TEXT])
        elif len(parts) < _MOST_PARTS:
            items = _items_of(part)
            parts += [(f"{path} {key}" if type(key) is str else path, item) for key, item in items]


def _text_of(part: object) -> str:
    if type(part) is bytes:
        return part[:_LONGEST_TEXT].decode(errors="replace")
    return part if type(part) is str else ""


def _items_of(part: Any) -> Iterable[tuple[object, object]]:
    """From memory alone: a property, a proxy or a mapping of another kind may do I/O."""
    kind = type(part)
    try:
        if issubclass(kind, dict):
            return [*islice(dict.items(part), _MOST_ITEMS)]
        if kind is tuple and part and (name := _text_of(part[0])):  # As httpx keeps a header.
            return [(None, name), *((name, item) for item in part[1:_MOST_ITEMS])]
        if issubclass(kind, list | tuple):
            return [*zip(getattr(kind, "_fields", range(_MOST_ITEMS)), part, strict=False)]
        state = None if issubclass(kind, type | ModuleType) else object.__getstate__(part)
    except Exception:  # It must not take the place of the error that is being masked.
        return []
    return [] if state is None else _items_of(state)
