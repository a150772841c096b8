"""Problems in a document's templates: bad syntax, and names that will never have a value."""

from collections.abc import Collection, Iterator
from dataclasses import fields
from typing import Any

from harnest._support.wording import brief, listed
from harnest._templates import Reference, TemplateError
from harnest.document._node_context import FANOUT_NAMES, NAMES, SCRIPT_NAMES, template_of
from harnest.document._problems import Fault, Place, Suggester
from harnest.document._results import ITEM, NodeResult
from harnest.document._sketch import Sketch, edge_targets
from harnest.document._source import Source

_FIELDS = [field.name for field in fields(NodeResult)]
_TEMPLATES = ("input_template", "output_template", "aggregate_template", "arguments_template")


class TemplateChecks:
    def __init__(self, sketch: Sketch, source: Source) -> None:
        self._source = source
        self._sketch = sketch
        self._suggest = Suggester()
        singles = {id for edge in sketch.edges for _, id in edge_targets(edge)}
        singles.add(sketch.text("on_max_iterations"))
        self._lists = {id for id, kinds in sketch.fanned.items() if "tee" not in kinds} - singles

    def faults(self) -> Iterator[Fault]:
        for node in self._sketch.nodes:
            names = (*NAMES, *FANOUT_NAMES) if node.text("id") in self._sketch.fanned else NAMES
            for name in _TEMPLATES:
                yield from self._template(node.at(name), node.text(name), names)
            if not node.text("arguments_template"):
                for place, text in _leaves(node.at("arguments"), node.entry("arguments").fields):
                    yield from self._template(place, text, names)
        agents = self._sketch.entry("agents")
        for agent in map(agents.entry, agents.fields):
            for name, known in (("instruction", (*NAMES, *FANOUT_NAMES)), ("script", SCRIPT_NAMES)):
                yield from self._template(agent.at(name), agent.text(name), known)

    def _template(self, place: Place, text: str, names: Collection[str]) -> Iterator[Fault]:
        if text and (lost := self._source.lost_to_comment(place)):
            message = (
                f"In {place[2]}: YAML drops {brief(lost)} as a comment. Put the text in quotes."
            )
            yield Fault(place, message, "warning")
        try:
            references = template_of(text).references
        except TemplateError as error:
            yield Fault(place, f"In {place[2]}: {error.reason.rstrip('.')}.", "error", error.line)
            return
        for reference in references:
            if reason := self._objection(reference, names, text):
                yield Fault(place, f"In {place[2]}: {reason}", "error", reference.line)

    def _objection(self, reference: Reference, names: Collection[str], text: str) -> str | None:
        name, *keys = reference.path
        if name in names:
            return self._node_objection(keys, text) if name == "nodes" and keys else None
        if name in FANOUT_NAMES:
            return f"only the target of a fan_out has {name}."
        if any(f"-{name}" in id and f"nodes.{id}" in text for id in self._sketch.kinds):
            return None  # The rest of an id with a hyphen, which has a problem of its own.
        hint = self._suggest(name, names) or f" The names are {listed(names)}."
        if name in self._sketch.kinds:
            hint = f" Did you mean nodes.{name}?"
        return f"there is no {brief(name)}.{hint}"

    def _node_objection(self, keys: list[str | int], text: str) -> str | None:
        kinds, (id, *rest) = self._sketch.kinds, keys
        if str(id) not in kinds and (item := ITEM.fullmatch(str(id))):
            id, rest = item[1], [int(item[2]), *rest]
        if str(id) not in kinds:
            for whole in kinds:
                if whole.startswith(f"{id}-") and f"nodes.{whole}" in text:
                    return f"a hyphen subtracts. Write nodes[{whole!r}]."
            return f"there is no node {brief(id)}.{self._suggest(id, kinds)}"
        if rest and isinstance(rest[0], int):
            if id not in self._sketch.fanned:
                return f"node {brief(id)} is not fanned out, so it is no list."
            rest = rest[1:]
        elif rest and id in self._lists:
            return f"node {brief(id)} is fanned out, so it is a list. Loop over it, or index it."
        if rest and rest[0] not in _FIELDS:
            hint = self._suggest(rest[0], _FIELDS) or f" It has {listed(_FIELDS)}."
            return f"a node has no {brief(rest[0])}.{hint}"
        return None


def _leaves(place: Place, value: Any) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves((*place, key), item)
