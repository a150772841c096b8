"""Reading what a thread's checkpoint keeps of its latest run, in any format."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harnest.backend import Plan, trees
from harnest_langgraph._channels import StateChanges, read_state
from harnest_langgraph._unsent import Unsent

KEYS = (
    "harnest_run",
    "harnest_tasks",
    "harnest_lost",
    "harnest_chat",
    "harnest_unsent",
    "harnest_settled",
)


@dataclass
class Lost:
    """A commit's writes to `state` and `value`, which LangGraph saves only with the checkpoint."""

    changed: dict[str, trees.Tree] = field(default_factory=dict)
    unset: list[str] = field(default_factory=list)
    output: list[trees.Tree] = field(default_factory=list)
    """Holds the run's output, if it has completed."""

    @property
    def is_any(self) -> bool:
        return bool(self.changed or self.unset or self.output)

    def then(self, changed: Mapping[str, trees.Tree], unset: Sequence[str]) -> "Lost":
        """These writes, followed by others."""
        kept = self.without({*changed, *unset})
        return Lost({**kept.changed, **changed}, [*kept.unset, *unset], self.output)

    def without(self, keys: Collection[str]) -> "Lost":
        changed = {key: tree for key, tree in self.changed.items() if key not in keys}
        return Lost(changed, [key for key in self.unset if key not in keys], self.output)

    def update(self) -> dict[str, Any]:
        shown = {"value": trees.decode(self.output[0])} if self.output else {}
        return shown | {"state": StateChanges.of(self.changed, self.unset)}


@dataclass
class Saved:
    record: dict[str, Any] | None
    patches: Sequence[str]
    lost: Lost
    chat: dict[str, Any] | None
    """`None` in a thread from format 1, until its first commit."""
    unsent: Sequence[Unsent] = ()


def read(plan: Plan, keys: Mapping[str, Any]) -> Saved:
    run, patches = keys.get("harnest_run"), keys.get("harnest_tasks", ())
    if isinstance(run, dict):
        return _read_format_1(plan, run, patches, keys.get("harnest_settled") or "{}")
    chat = json.loads(keys.get("harnest_chat") or ("null" if "harnest_settled" in keys else "{}"))
    lost = Lost(**json.loads(keys.get("harnest_lost") or "{}"))
    return Saved(
        json.loads(run) if run else None, patches, lost, chat, keys.get("harnest_unsent", ())
    )


def _read_format_1(plan: Plan, run: dict[str, Any], tasks: Sequence[str], settled: str) -> Saved:
    """It kept the whole run as a snapshot, of which `state` was a mirror."""
    record, status = json.loads(run["snapshot"]), run["status"]
    progress, before = record["progress"], read_state(settled)[0]
    state = {k: tree for k, tree in progress.get("state", {}).items() if k not in plan.private}
    if status == "completed":  # It stopped before `_halt`, so it has only its output to give.
        status = "running"
    else:
        changed = (key for key in state if key not in before or before[key] != state[key])
        record["undo"] = {key: [before[key]] if key in before else [] for key in changed}
    patches = []
    for saved in map(json.loads, tasks):
        for index in {*saved.get("outcomes", ()), *saved.get("children", ())}:
            patches.append(json.dumps({"at": [progress["step"] + 1, int(index)], **saved}))
    lost = Lost(state if status == "running" else {})
    return Saved(record | {"status": status}, patches, lost, None)
