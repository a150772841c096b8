"""A PostgreSQL URL, read so that its password can reach no message."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from harnest.errors import StoreError

# libpq accepts more, but then takes part of a password with a bare "@" or "/" in it for the host
# or the database, and names those in its errors.
_UNAMBIGUOUS = re.compile(r"postgres(?:ql)?://(?:[^@/?\0]*@)?[^@\0]*")
_STRAY_PASSWORD = re.compile(r"(?:password|pwd)\s*=", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    shown: str
    parameters: dict[str, Any] = field(repr=False)


def read_address(url: str) -> Address:
    parameters: dict[str, Any] | None = None
    if isinstance(url, str) and _UNAMBIGUOUS.fullmatch(url):
        with suppress(psycopg.Error, UnicodeError):  # They quote the URL.
            parameters = conninfo_to_dict(url)
    if parameters is None or _has_stray_password(parameters):
        raise StoreError(
            "The PostgreSQL URL is malformed, and is not shown since it may hold a password. Write "
            "postgresql://user:password@host:port/database?option=value, with libpq's options, "
            "and percent-encode any @ / ? & % or space within a part (@ is %40)."
        )
    user, host, port, name = (parameters.get(key, "") for key in ("user", "host", "port", "dbname"))
    shown = f"postgresql://{user and f'{user}@'}{host}{port and f':{port}'}/{name}"
    return Address(shown if shown.isprintable() else ascii(shown), parameters)


def _has_stray_password(parameters: dict[str, Any]) -> bool:
    """As in `user:password` with no host, or `database&password=...` with no question mark."""
    return not re.fullmatch(r"[\d,]*", parameters.get("port", "")) or any(
        _STRAY_PASSWORD.search(value) for key, value in parameters.items() if "password" not in key
    )
