"""What the executor yields."""

import traceback
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, Literal, NotRequired, TypedDict

from harnest._core.appended import State, trees_of
from harnest._core.ledger import Refusal, Usage
from harnest._core.result import open_pause
from harnest._core.state import written
from harnest._model.nesting import Reducer
from harnest._support.masking import masked_text
from harnest._values import Tree, decode, encode
from harnest.errors import HarnestError
from harnest.linked._lowering import UNHANDLED
from harnest.linked._state import LAST_ERROR, is_same, present_keys
from harnest.linked._watching import TaskDone


class StateDiff(TypedDict):
    added: dict[str, Any]
    updated: dict[str, Any]
    """With their new values."""
    removed: dict[str, Any]
    """With their last values."""


class StepLog(TypedDict):
    """One task. It shares no value with the run, or with another log."""

    step: int
    node: str
    """A linked node's `name`, or else its class's. For any other task, its path."""
    path: str
    """The task's path in the graph, as errors, drawings and stored runs have it."""
    state_before: dict[str, Any]
    state_after: dict[str, Any]
    state_diff: StateDiff
    run_metadata: dict[str, Any]
    outcome: Literal["success", "caught", "paused", "error"]
    output: NotRequired[Any]
    """Of a task that is no linked node."""
    pause: NotRequired[dict[str, Any]]
    error: NotRequired[str]
    traceback: NotRequired[str]
    prompt: NotRequired[str]
    system_instruction: NotRequired[str]
    branch_logs: NotRequired[list["StepLog"]]
    """Of a batch: those of the nodes in its branches, a branch at a time."""


def compute_state_diff(before: Mapping[str, Any], after: Mapping[str, Any]) -> StateDiff:
    """The difference between two states, as a log has it. It shares no value with them."""
    return _diff(*({key: encode(state[key], key) for key in state} for state in (before, after)))


def apply_diff(state: Mapping[str, Any], diff: Mapping[str, Any]) -> dict[str, Any]:
    """A new dict that is `state` after `diff`, which is a log's `state_diff`."""
    kept = {key: state[key] for key in state if key not in diff.get("removed", ())}
    return {**kept, **diff.get("added", {}), **diff.get("updated", {})}


def task_log(number: int, task: TaskDone, reducers: Mapping[str, Reducer]) -> StepLog:
    entry, outcome = task.entry, task.entry.outcome
    before = trees_of(task.state)
    changed = written([outcome], before, reducers, lambda _: entry.node)
    # A reducer that fails here also fails the step, and the last log says so.
    after = before if isinstance(changed, Refusal) else before | trees_of(changed)
    node = entry.node if task.linked is None else task.linked.label
    log = _log(number, node, entry.node, before, after)
    log["run_metadata"] = _metadata(task.run_id, entry.step, entry.duration, task.report.usage)
    details = {key: value for key, value in task.report.details.items() if value}
    log["run_metadata"] |= {k: details[k] for k in ("model", "reasoning_content") if k in details}
    for key in ("prompt", "system_instruction"):
        if key in details:
            log[key] = details[key]
    if outcome.error:
        return _with_error(log, outcome.error)
    if outcome.caught:
        failure = decode(outcome.output)
        log["outcome"], log["error"] = "caught", f"{failure.type}: {failure.message}"
    elif outcome.question:
        log["outcome"], log["pause"] = "paused", asdict(open_pause(outcome.question))
    elif task.linked is None:
        log["output"] = decode(outcome.output)
    elif UNHANDLED in outcome.routes:
        reason = log["state_after"].get(LAST_ERROR)
        log["outcome"] = "error"
        log["error"] = f"Node {entry.node!r} failed, and has no error_node: {reason}"
    elif "error" in details:
        log["outcome"], log["error"] = "error", details["error"]
    return log


def run_log(
    number: int, run_id: str, step: int, path: str, state: State, error: HarnestError
) -> StepLog:
    """For an error that no task raised, such as the step limit."""
    trees = trees_of(state)
    log = _log(number, path, path, trees, trees)
    log["run_metadata"] = _metadata(run_id, step, 0.0, {})
    return _with_error(log, error)


def _log(
    number: int, node: str, path: str, before: Mapping[str, Tree], after: Mapping[str, Tree]
) -> StepLog:
    old = {key: before[key] for key in present_keys(before)}
    new = {key: after[key] for key in present_keys(after)}
    return StepLog(
        step=number,
        node=node,
        path=path,
        state_before={key: decode(tree) for key, tree in old.items()},
        state_after={key: decode(tree) for key, tree in new.items()},
        state_diff=_diff(old, new),
        run_metadata={},
        outcome="success",
    )


def _diff(old: Mapping[str, Tree], new: Mapping[str, Tree]) -> StateDiff:
    return StateDiff(
        added={key: decode(new[key]) for key in new if key not in old},
        removed={key: decode(old[key]) for key in old if key not in new},
        updated={k: decode(new[k]) for k in new if k in old and not is_same(old[k], new[k])},
    )


def _metadata(run_id: str, step: int, duration: float, usage: Usage) -> dict[str, Any]:
    tokens = {name: usage.get(name, 0) for name in ("input_tokens", "output_tokens")}
    fixed = {"run_id": run_id, "graph_step": step, "duration": duration}
    totals = dict.fromkeys(("tokens", "total_tokens"), sum(tokens.values()))
    return totals | tokens | {"prompt_tokens": tokens["input_tokens"]} | usage | fixed


def _with_error(log: StepLog, error: HarnestError) -> StepLog:
    log["outcome"], log["error"] = "error", str(error)
    if error.__cause__:
        log["traceback"] = masked_text(error, "".join(traceback.format_exception(error.__cause__)))
    return log
