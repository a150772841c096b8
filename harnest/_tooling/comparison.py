"""Running one graph on several backends, and finding where the results first differ."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from time import perf_counter
from typing import Any

from harnest._compiler.registry import backend_names, trial_options
from harnest._core.result import OpenPause, Result
from harnest._model.attachments import Attachment
from harnest._model.chat import ChatMessage
from harnest._model.graph import Graph
from harnest._runtime.runner import Runner, dispatcher_of
from harnest._support.ids import new_run_id
from harnest._support.wording import brief, listed, type_name
from harnest._tooling.reports import keyed
from harnest._values import TAG, Tree, decode, dump, encode
from harnest.errors import BackendError, ResumeError, UnsupportedError
from harnest.worker import Worker

_WHOLE_VALUES = ("set", "frozenset", "dict", "enum", "timedelta", "time", "datetime", "attachment")
"""Tags whose parts have no place that a reader would recognise."""


@dataclass(frozen=True)
class Difference:
    place: str
    """Where they differ, such as `output['items'][2]`."""
    values: Mapping[str, str]
    """What each of two backends has there."""

    def __str__(self) -> str:
        sides = (f"{backend} has {value}" for backend, value in self.values.items())
        return f"The backends differ in {self.place}: {', but '.join(sides)}."


@dataclass
class Comparison:
    results: dict[str, list[Result]] = field(default_factory=dict)
    """By backend: the run's result, then one more for each answer that it was given."""
    refused: dict[str, str] = field(default_factory=dict)
    """Why a backend cannot run this graph, which is therefore not portable."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why a backend cannot be used here at all. The user should be told."""
    unconfigured: dict[str, str] = field(default_factory=dict)
    """Why a backend is left out silently: it needs a service that the user has not named."""
    seconds: dict[str, float] = field(default_factory=dict)
    """How long each backend took."""

    @property
    def reference(self) -> Result:
        """The last result of the backend that the others are held to."""
        return next(iter(self.results.values()))[-1]

    @property
    def difference(self) -> Difference | None:
        return next(self._differences(), None)

    @property
    def objections(self) -> list[str]:
        """Every reason not to call the graph portable."""
        return [*self.refused.values(), *([str(self.difference)] if self.difference else [])]

    def _differences(self) -> Iterator[Difference]:
        names = list(self.results)
        # A backend that has fewer results than another already differs in its last.
        for turn, results in enumerate(zip(*self.results.values(), strict=False)):
            when = f" after answer {turn}" if turn else ""
            expected, *others = map(_aspects, results)
            for aspect in expected:
                for name, found in zip(names[1:], others, strict=True):
                    for place, *pair in _mismatches(expected[aspect], found[aspect], aspect):
                        sides = zip((names[0], name), _contrast(*pair), strict=True)
                        yield Difference(place + when, dict(sides))


def compare(
    graph: Graph,
    input: Any,
    *,
    state: Mapping[str, Any] | None = None,
    attachments: Sequence[Attachment] = (),
    answers: Sequence[Any] = (),
    backends: Sequence[str] | None = None,
    read: Callable[[Any, OpenPause], Any] = lambda answer, pause: answer,
    **options: Any,
) -> Comparison:
    """Run `graph` on each backend in turn. `read(answer, pause)` returns what an answer means."""
    comparison = Comparison()
    run_id = new_run_id()  # One for all, as a node can see it.
    for name, its_own in _usable(backends, comparison).items():
        try:
            runner = Runner(graph, name, **its_own | options)
        except UnsupportedError as error:
            comparison.refused[name] = str(error)
            continue
        dispatcher_of(runner).new_nonce = str  # Likewise for keys. The id is used this once.
        began = perf_counter()
        with Worker(runner).in_background() if dispatcher_of(runner).handover else nullcontext():
            first = runner.run(input, state=state, run_id=run_id, attachments=attachments)
            results = comparison.results[name] = [first]
            for answer in answers:
                if results[-1].status != "paused":
                    break
                pause = results[-1].pauses[0]
                try:
                    results.append(runner.resume(run_id, {pause.id: read(answer, pause)}))
                except ResumeError:
                    if not comparison.difference:  # Else it was refused by another pause.
                        raise
                    break
        comparison.seconds[name] = perf_counter() - began
    if not comparison.objections and comparison.reference.status == "completed":
        used = len(next(iter(comparison.results.values()))) - 1
        if used < len(answers):
            raise ResumeError(f"The run completed with no pause for {listed(answers[used:])}.")
    return comparison


def backends_in_order() -> list[str]:
    """`native` first, as the one that the others are held to."""
    return sorted(backend_names(), key=lambda name: name != "native")


def _usable(asked: Sequence[str] | None, comparison: Comparison) -> dict[str, dict[str, Any]]:
    """The options of each usable backend. The others are noted in `comparison`."""
    usable = {}
    for name in backends_in_order() if asked is None else dict.fromkeys(asked):
        try:
            usable[name] = trial_options(name)
        except BackendError as error:
            if asked is not None:
                raise
            left_out = comparison.unconfigured if error.is_unconfigured else comparison.skipped
            left_out[name] = str(error)
    if len(usable) < 2:
        reasons = "".join(f"\n{reason}" for reason in comparison.skipped.values())
        raise BackendError(
            f"A comparison needs two backends or more, and has {listed(usable) or 'none'}.{reasons}"
        )
    return usable


def _aspects(result: Result) -> dict[str, Tree]:
    """All that must agree, as trees: equal values of different types have different trees."""
    error = result.error
    return {
        "status": result.status,
        "error": error and {"type": type(error).__name__, "node": error.node, "text": str(error)},
        "pauses": [
            {key: encode(part) for key, part in vars(pause).items()} for pause in result.pauses
        ],
        "output": encode(result.output) if result.status == "completed" else None,
        "state": keyed({key: encode(result.state[key]) for key in sorted(result.state)}),
        "messages": result.messages,
        "steps": result.steps,
        "outputs": {node: encode(result.outputs[node]) for node in sorted(result.outputs)},
        "transcript": list(map(_content, result.transcript)),
    }


def _content(message: ChatMessage) -> Tree:
    """What makes two messages equal. Their ids differ from run to run."""
    content = {each.name: getattr(message, each.name) for each in fields(message) if each.compare}
    calls = [{"name": call.name, "arguments": call.arguments} for call in message.calls]
    return encode(content | {"calls": calls, "attachments": list(message.attachments)})


_ABSENT = object()


def _mismatches(one: Tree, other: Tree, place: str) -> Iterator[tuple[str, Tree, Tree]]:
    """The places where two trees differ, each as narrow as possible."""
    if type(one) is not type(other) or type(one) not in (list, dict):
        if type(one) is not type(other) or one != other:
            yield place, one, other
    elif type(one) is list:
        for index, (left, right) in enumerate(zip_longest(one, other, fillvalue=_ABSENT)):
            yield from _mismatches(left, right, f"{place}[{index}]")
    elif TAG in one or TAG in other:
        if (one.get(TAG), one.get("class")) != (other.get(TAG), other.get("class")):
            yield place, one, other
        elif inner := next(_mismatches(one["value"], other["value"], place), None):
            is_hidden = dump(one) == dump(other) and "class" in one  # So is where they differ (V6).
            whole = one[TAG] in _WHOLE_VALUES or inner[0] == place or is_hidden
            yield (place, one, other) if whole else inner
    else:
        for key in one | other:
            where = f"{place}[{brief(key)}]"
            yield from _mismatches(one.get(key, _ABSENT), other.get(key, _ABSENT), where)
        if list(one) != list(other):
            yield f"the order of the keys of {place}", list(one), list(other)


def _contrast(one: Tree, other: Tree) -> list[str]:
    """Two short descriptions that show how two values differ."""
    values: list[Any] = [tree if tree is _ABSENT else decode(tree) for tree in (one, other)]
    if all(type(value) is str for value in values):
        pairs = enumerate(zip(*values, strict=False))
        same = next((i for i, (a, b) in pairs if a != b), min(map(len, values)))
        start = max(0, same - 30)
        return [
            "..." * (start > 0) + repr(text[start : same + 40]) + "..." * (len(text) > same + 40)
            for text in values
        ]
    if _ABSENT in (one, other) or type(values[0]) is type(values[1]):
        return ["nothing" if value is _ABSENT else brief(value) for value in values]
    return [f"{brief(value)} ({type_name(type(value))})" for value in values]
