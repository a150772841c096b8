"""The version of a store's tables and files. Each run has a format version of its own."""

from harnest.errors import StoreError

LAYOUT_VERSION = 1
"""Raised only by a change that an earlier release could not work beside, since it then refuses the
whole store."""


def check_layout(version: object, what: str) -> None:
    """Raise `StoreError` unless this release can use a store of layout `version`."""
    if type(version) is not int:
        raise StoreError(f"{what} is damaged: it has no format version.")
    if version != LAYOUT_VERSION:
        raise StoreError(
            f"{what} is in format {version}, and this Harnest reads format {LAYOUT_VERSION}. "
            "Upgrade Harnest to open it; nothing was changed."
        )
