"""A failure, in words: the rule, the graphs, expected and actual, and where."""

import reprlib
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from harnest import Graph, Join, Map, Node
from harnest_conformance._assertions import Mismatch
from harnest_conformance._rules import rules
from harnest_conformance._running import Hung
from harnest_conformance._watch import Watch

_PACKAGE = Path(__file__).parent
_MOST_GRAPHS = 3
_MOST_LINES = 40
_MOST_FRAMES = 12
_SETTINGS = ("max_concurrency", "max_steps", "private", "input_schema", "output_schema")

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def explain(rule_ids: Sequence[str], watch: Watch, error: BaseException) -> str:
    sections = [_labelled(rule, rules()[rule]) for rule in rule_ids]
    sketches = list(dict.fromkeys(_run(graph, input) for graph, input in reversed(watch.graphs)))
    if len(sketches) > _MOST_GRAPHS:
        sections.append(f"The last {_MOST_GRAPHS} of the {len(sketches)} graphs that the case ran:")
    sections += reversed(sketches[:_MOST_GRAPHS])
    if watch.last_error and watch.last_error is not error:
        sections.append(f"The last run failed with {gist(watch.last_error)}")
    if isinstance(error, Mismatch):
        said = {"expected": error.expected, "actual": error.actual, "note": error.note}
    else:
        said = {"expected": "no error", "actual": gist(error)}
    sections.append(
        "\n".join(_labelled(f"{k}:".ljust(9), text) for k, text in said.items() if text)
    )
    return "\n\n".join(filter(None, [*sections, _where(error)]))


def gist(error: BaseException) -> str:
    return str(error) if isinstance(error, Mismatch) else f"{type(error).__name__}: {error}"


def _labelled(label: str, text: str) -> str:
    return f"{label} {indent(text, ' ' * (len(label) + 1)).lstrip()}"


def _where(error: BaseException) -> str:
    """The lines of the case; and for what the case did not expect, the last frames beyond."""
    stack = error.stack if isinstance(error, Hung) else traceback.extract_tb(error.__traceback__)
    places = [at for at, frame in enumerate(stack) if Path(frame.filename).parent.name == "cases"]
    ours = [frame for frame in stack[places[0] if places else 0 :] if not _is_machinery(frame)]
    if len(ours) > _MOST_FRAMES:
        ours[1 : 1 - _MOST_FRAMES] = []
    lines = [f'  File "{f.filename}", line {f.lineno}, in {f.name}\n    {f.line}' for f in ours]
    if cause := error.__cause__:
        lines.append("caused by " + "".join(traceback.format_exception(cause, limit=-5)).rstrip())
    return "\n".join(["at:", *lines]) if lines else ""


def _is_machinery(frame: traceback.FrameSummary) -> bool:
    folder = Path(frame.filename).parent
    return folder == _PACKAGE or folder.name in ("asyncio", "futures")


def _run(graph: Graph, input: tuple[Any, ...]) -> str:
    lines = list(_sketch(graph))
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = [f"  and {len(lines) - _MOST_LINES} more lines"]
    return "\n".join([*lines, *(f"  input: {_brief.repr(value)}" for value in input)])


def _sketch(graph: Graph) -> Iterator[str]:
    settings = {name: getattr(graph, name) for name in _SETTINGS} | {"reducers": [*graph.reducers]}
    yield " ".join(
        [f"graph {graph.name}", *(f"{k}={_brief.repr(v)}" for k, v in settings.items() if v)]
    )
    for name, node in graph.nodes.items():
        yield from indent(f"{name} = {_node(node)}", "  ").splitlines()
    yield from (f"  {edge}" for edge in graph.edges)


def _node(node: object) -> str:
    if isinstance(node, Graph):
        return "\n".join(_sketch(node))
    if isinstance(node, Node | Map):
        options = {k: v for k, v in vars(node).items() if k != "node" and v not in (None, "fail")}
        words = ", ".join(f"{k}={getattr(v, 'attempts', v)!r}" for k, v in options.items())
        return f"{type(node).__name__}({words}) of {_node(node.node)}"
    if isinstance(node, str | Join):
        return repr(node)
    name: str = getattr(node, "__qualname__", type(node).__name__)
    maker, _, own = name.rpartition(".<locals>.")
    if maker and own == "node":  # From one of the tools, such as `give`: show what it was given.
        cells = getattr(node, "__closure__", None) or ()
        given = ", ".join(_brief.repr(cell.cell_contents) for cell in cells)
        return f"{maker}({given})"
    return own
