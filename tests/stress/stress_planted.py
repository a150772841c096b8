"""Fuzzers with a fault planted in each, to show that the harness notices every kind."""

import re

from stress_harness import outcome_of

from harnest import StoreError


def bare_error(rng):
    yield lambda: outcome_of(lambda: {"known": "ok"}[rng.choice(["known", "other"])])


def too_much_memory(rng):
    def refuse():
        try:
            bytes(2**31)
        except MemoryError as error:
            raise StoreError("It is too large.") from error

    yield lambda: outcome_of(refuse)


def too_much_time(rng):
    yield lambda: outcome_of(lambda: re.fullmatch("(a+)+", "a" * 80 + "b"))
