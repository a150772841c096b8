"""One execution of a `Map`, which needs no backend (C3)."""

from typing import TYPE_CHECKING, Any

from harnest._core.ledger import Ledger, Outcome, Refusal
from harnest._core.plan import Action, Each, Plan
from harnest._core.progress import ITEM, Address, Frame
from harnest._core.step import MAX_TASKS, collect, too_many_tasks
from harnest._model.context import GraphContext
from harnest._runtime.attempts import Attempt
from harnest._runtime.batch import Batch
from harnest._runtime.host import Host
from harnest._runtime.views import StepView
from harnest._support.wording import brief
from harnest._values import Tree, decode, items_of

if TYPE_CHECKING:
    from harnest._runtime.scope import Scope


def ledger_of_items(value: Tree, path: str) -> Ledger:
    items: Any = items_of(value)
    if items is None:
        raise TypeError(f"a Map takes a list or a tuple, not {brief(decode(value))}")
    if len(items) > MAX_TASKS:
        raise too_many_tasks(len(items), path)
    return Ledger(0, [(ITEM, item) for item in items], {}, None)


class Items(Batch):
    """A `Map`: one step, whose tasks see the graph that the `Map` is in."""

    def __init__(
        self, scope: "Scope", each: Each, frame: Frame, address: Address, path: str
    ) -> None:
        super().__init__(scope.run, frame, address, path, each.max_concurrency)
        self._scope = scope
        self._each = each

    @property
    def step(self) -> int:
        return self._scope.step

    def view(self) -> StepView:
        return self._scope.view()

    def outer_context(self) -> GraphContext | None:
        return self._scope.outer_context()

    def _describe(self, index: int) -> tuple[str, Action]:
        return f"{self.path}[{index}]", self._each.item

    def _catches(self, index: int) -> bool:
        return self._each.collect

    def _open_nested(self, attempt: Attempt, work: Plan | Each) -> Batch:
        return self._scope._open_nested(attempt, work)

    async def _run_as_task(self, host: Host) -> Outcome | None:
        await self._run_tasks([i for i, done in enumerate(self._outcomes) if not done], host)
        verdict = collect(self._outcomes, self._scope.plan.reducers, lambda i: self._describe(i)[0])
        if isinstance(verdict, Refusal):
            raise self._refuse(verdict)
        return verdict
