"""A case, and the list of them."""

import importlib
import pkgutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harnest_conformance import cases
from harnest_conformance._hosts import HOST_CAPABILITIES
from harnest_conformance._running import run_bounded
from harnest_conformance._subject import Need, Subject, Way
from harnest_conformance._watch import Watch

Check = Callable[[Subject], Awaitable[None]]

_WAYS: dict[Way, str] = {
    "runner": "It needs a Runner.",
    "hosted": "It needs a hosted run.",
    "cancellation": "It needs a run that asyncio can cancel.",
}
_cases: dict[str, "Case"] = {}


@dataclass(frozen=True)
class Case:
    id: str
    rules: tuple[str, ...]
    needs: tuple[Need, ...]
    check: Check

    def misfit(self, subject: Subject) -> str | None:
        """Why this case is not about that way of running, if it is not."""
        absent = set(self.needs) - subject.offers
        if absent & subject.lacks.keys():  # With no hosted subject, another has to show the gap.
            absent.discard("hosted")
        return next((why for way, why in _WAYS.items() if way in absent), None)

    def gap(self, subject: Subject) -> str | None:
        """The first host capability that this case needs and `subject` does not offer, and why."""
        for need in self.needs:
            if need in HOST_CAPABILITIES and need not in subject.offers:
                return f"{need}: {subject.lacks.get(need, 'The subject does not declare it.')}"
        return None

    def applies_to(self, subject: Subject) -> bool:
        return self.misfit(subject) is None

    def run(self, subject: Subject) -> None:
        """Raises `AssertionError`, or whatever else went wrong, unless `subject` conforms."""
        run_bounded(self.check, subject, Watch(subject.timeout))


def case(*rules: str, needs: Need | tuple[Need, ...] = ()) -> Callable[[Check], Check]:
    """Add a case for `rules`. Its function's name is its id.

    `needs` leaves out what shows in the case's graphs, such as a `Map`: building tells that.
    """

    def add(check: Check) -> Check:
        new = Case(check.__name__, rules, (needs,) if isinstance(needs, str) else needs, check)
        if _cases.setdefault(new.id, new) is not new:
            raise ValueError(f"Two cases are named {new.id}.")
        return check

    return add


def case_in(module: str, id: str) -> Case:
    """One case, without the time that it takes to import them all."""
    importlib.import_module(module)
    return _cases[id]


def all_cases() -> list[Case]:
    for module in pkgutil.iter_modules(cases.__path__):
        importlib.import_module(f"{cases.__name__}.{module.name}")
    return sorted(_cases.values(), key=lambda each: (each.rules, each.id))
