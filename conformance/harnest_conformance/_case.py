"""A case, and the list of them."""

import asyncio
import importlib
import pkgutil
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harnest import GraphWarning
from harnest_conformance import cases
from harnest_conformance._subject import Need, Subject

Check = Callable[[Subject], Awaitable[None]]

_SECONDS = 60
_cases: dict[str, "Case"] = {}


@dataclass(frozen=True)
class Case:
    id: str
    rules: tuple[str, ...]
    needs: Need | None
    check: Check

    def applies_to(self, subject: Subject) -> bool:
        return self.needs is None or self.needs in subject.offers

    def run(self, subject: Subject) -> None:
        """Raises `AssertionError`, or whatever else went wrong, unless `subject` conforms."""

        async def bounded() -> None:
            async with asyncio.timeout(_SECONDS):
                await self.check(subject)

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", GraphWarning)  # Many cases have such shapes on purpose.
            asyncio.run(bounded())


def case(*rules: str, needs: Need | None = None) -> Callable[[Check], Check]:
    """Add a case for `rules`. Its function's name is its id."""

    def add(check: Check) -> Check:
        new = Case(check.__name__, rules, needs, check)
        if _cases.setdefault(new.id, new) is not new:
            raise ValueError(f"Two cases are named {new.id}.")
        return check

    return add


def all_cases() -> list[Case]:
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    return sorted(_cases.values(), key=lambda each: (each.rules, each.id))
