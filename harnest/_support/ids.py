"""Random identifiers."""

import os


def new_run_id() -> str:
    return os.urandom(8).hex()


def new_nonce() -> str:
    """What tells a run from an earlier one with the same id (D1)."""
    return os.urandom(6).hex()
