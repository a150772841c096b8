"""What the reference expects of a trial, by turn. A *turn* lasts until the run has a result."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, TypeAlias

from harnest_conformance.generated._behaviour import answer_to
from harnest_conformance.generated._reference import Error, Outcome, Progress, Reference
from harnest_conformance.generated._specs import Trial

MOST_TURNS = 6
"""A loop with a pause need never end (S5), so a run may be left paused."""

Turn: TypeAlias = dict[str, Any]
"""A result's fields by name. A subject leaves out those that it cannot show."""


@dataclass(frozen=True)
class Expected:
    turns: list[Turn]
    answers: list[dict[int, Any]]
    """What to answer after each turn but the last, by the position of the pause."""
    required: Counter[str]
    """How many tasks must make each call."""
    allowed: Counter[str]
    repeatable: set[str]
    """The calls that one task may make again, because a graph around it is retried (D2)."""
    features: set[str]


def expect(trial: Trial) -> Expected:
    """Raises `Undecided` if there is no one right result."""
    reference = Reference(trial.graph)
    features = reference.features
    turns: list[Turn] = []
    answers: list[dict[int, Any]] = []
    told: set[tuple[str, str]] = set()
    while True:
        outcome, top = reference.run(trial.input, trial.state)
        turns.append(_turn(trial, outcome, top, told))
        if not (pauses := outcome.pauses) or len(turns) == MOST_TURNS:
            break
        wanted = trial.answers[len(answers)] if len(answers) < len(trial.answers) else ()
        chosen = list(dict.fromkeys(at % len(pauses) for at in wanted or range(len(pauses))))
        answers.append({at: answer_to(pauses[at][1]) for at in chosen})
        reference.answered.update(pauses[at][0].id for at in chosen)
        happened = {
            "pause": True,
            "several pauses": len(pauses) > 1,
            "pause left open": len(chosen) < len(pauses),
            "pause answered out of order": chosen != list(range(len(chosen))),
            "pause in a nested graph": any("/" in place.path for place, _ in pauses),
            "pause in a map": any("[" in place.path for place, _ in pauses),
        }
        features.update(feature for feature, has in happened.items() if has)

    features.add(outcome.error.kind if outcome.error else turns[-1]["status"])
    if outcome.error and "/" in outcome.error.node:
        features.add("failure in a nested graph")
    calls, repeatable = reference.calls, tuple(reference.repeatable)
    return Expected(
        turns,
        answers,
        required=Counter(call for (_, call), is_required in calls.items() if is_required),
        allowed=Counter(call for _, call in calls),
        repeatable={call for task, call in calls if task.startswith(repeatable)},
        features=features,
    )


def _turn(trial: Trial, outcome: Outcome, top: Progress, told: set[tuple[str, str]]) -> Turn:
    messages = top.messages if outcome.error else outcome.messages  # N4
    new_messages = [message for message in messages if message not in told]
    told.update(messages)
    state = {key: value for key, value in top.state.items() if key not in trial.graph.private}
    return {
        "status": "failed" if outcome.error else "paused" if outcome.pauses else "completed",
        "error": outcome.error and describe(outcome.error),
        "output": outcome.output,
        "pauses": [(place.path, reply.prompt) for place, reply in outcome.pauses],
        "state": dict(sorted(state.items())),
        "new_messages": [text for _, text in new_messages],
        "messages": [text for _, text in messages],
        "steps": top.steps,
        "outputs": dict(sorted(top.outputs.items())),
    }


def describe(error: Error) -> str:
    if error.conflict:
        return "{} over {!r}, between {!r} and {!r}".format(error.kind, *error.conflict)
    return f"{error.kind} at {error.node!r}" + (f", from {error.cause}" if error.cause else "")
