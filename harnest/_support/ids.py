"""Random identifiers."""

import os
from random import Random

_random = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_run_id() -> str:
    return os.urandom(8).hex()


def new_message_id() -> str:
    """A random id. It need not be hard to guess, so it is made without a system call."""
    return _random.getrandbits(64).to_bytes(8).hex()


def new_nonce() -> str:
    """What tells a run from an earlier one with the same id (D1)."""
    return os.urandom(6).hex()
