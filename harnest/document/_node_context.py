"""The context of one task of a document's node: what its templates see, and the run's progress."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, Final, TypedDict

from harnest._model.context import GraphContext
from harnest._model.schemas import Schema
from harnest._support.exits import describe
from harnest._support.wording import brief
from harnest._templates import Template, TemplateError
from harnest.agent._context import Without
from harnest.document._primer import as_messages, reads_messages
from harnest.document._results import Record, Results, conformed, content, result_of
from harnest.document._undefined import reason_for
from harnest.document._wiring import Wiring
from harnest.errors import HarnestError, NodeError, SchemaError

NAMES = ("initial_input", "iteration", "nodes", "state", "ctx")
FANOUT_NAMES = ("fanout_item", "fanout_index")
SCRIPT_NAMES = ("input", "turn")

PROGRESS: Final = "_document_progress"
"""The private state key that holds the `Progress`."""


class Progress(TypedDict):
    steps: int
    """The steps so far in which a document's node ran. A join's step is none by itself."""
    landed: int
    """After how many of them the run went to `on_max_iterations`, or 0."""
    senders: dict[str, str]
    """For each node where branches may meet, the last node that sent to it."""


def merge_progress(old: Progress, new: Progress) -> Progress:
    return {
        "steps": max(old["steps"], new["steps"]),
        "landed": old["landed"] or new["landed"],
        "senders": old["senders"] | new["senders"],
    }


@lru_cache(maxsize=1024)
def template_of(text: str) -> Template:
    """Without the line break that ends a YAML block. Raises `TemplateError`."""
    return Template(text.removesuffix("\n"))


@dataclass(frozen=True)
class RouterContext:
    """Given to a callable router: what a template sees, and the run's `deps`."""

    initial_input: Any
    iteration: int
    nodes: Mapping[str, Any]
    state: Mapping[str, Any]
    deps: Any = None


@dataclass
class NodeContext:
    wiring: Wiring
    id: str
    context: GraphContext
    """The context of the node's task in the document's graph, not of a helper within it."""
    item: Record | None = None
    """In a fan-out, the item's `index` and either its `value` or the fan_out's `record`."""

    @cached_property
    def progress(self) -> Progress:
        found: Progress = self.context.state.get(PROGRESS, Progress(steps=0, landed=0, senders={}))
        return found

    @cached_property
    def nodes(self) -> Results:
        return Results(self.wiring, self.context.outputs)

    @property
    def state(self) -> Mapping[str, Any]:
        return Without(self.context.state, PROGRESS)

    @property
    def name(self) -> str:
        """For an error: the node's path, with its id as the document has it."""
        around = self.context.node.rpartition("/")[0]
        index = self.item.get("index") if self.item else None
        return repr(f"{around}{'/' * bool(around)}{self.id}{'' if index is None else [index]}")

    def failure(self, reason: str) -> NodeError:
        return NodeError(f"Node {self.name} failed: {reason}", node=self.context.node)

    @contextmanager
    def failing(self, doing: str = "") -> Iterator[None]:
        """Makes what a user's code raises the failure of this node, and not of a helper."""
        try:
            yield
        except HarnestError:
            raise
        except Exception as error:
            raise self.failure(doing + describe(error)) from error

    def record(self, fields: Record) -> Record:
        return {"node": self.id, "iteration": self.progress["steps"], **fields}

    def render(self, field: str, text: str) -> str:
        template = template_of(text)
        values = {"iteration": self.progress["steps"], "nodes": self.nodes, "state": self.state}
        if "initial_input" in template.names:  # Each look-up of it is a copy.
            given = self.context.input
            values["initial_input"] = as_messages(given) if reads_messages(template) else given
        if "ctx" in template.names:
            values["ctx"] = self._about_run()
        if item := self.item:
            values["fanout_index"] = item.get("index")
            values["fanout_item"] = item["value"] if "value" in item else result_of(item["record"])
        try:
            return template.render(values)
        except TemplateError as error:
            where = f", line {error.line}" if error.line else ""
            reason = reason_for(error, template, values)
            raise self.failure(f"in {field}{where}: {reason}") from None

    def _about_run(self) -> dict[str, Any]:
        """In Primer's words. Its session is one run of a graph."""
        return {
            "graph_id": self.wiring.id,
            "session_id": self.context.run_id,
            "artifact_dir": f"artifacts/{self.context.run_id}",
            "principal": self.context.user_id,
            "surface": "memory",
            "workspace_id": None,
            "identity": None,
            "now": datetime.now(UTC).isoformat(timespec="seconds"),
        }

    def checked(self, value: Any, field: str, schema: Schema | None) -> Record:
        """The content of what the node returned, which must fit the schema in `field`."""
        try:
            return conformed(value, schema) if schema else content(value)
        except ValueError as error:
            raise SchemaError(
                f"The output of node {self.name} does not fit its {field}: {error}. "
                f"It is {brief(value)}.",
                node=self.context.node,
            ) from None
