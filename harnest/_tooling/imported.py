"""What a framework's values mean, in a graph that was imported or has imported graphs inside."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from harnest._compiler.importing import Importer, original_of
from harnest._compiler.planner import resolved_nodes
from harnest._model.graph import Graph


@dataclass(frozen=True)
class Importers:
    """Those that made a graph's parts. A graph that Harnest's own front ends made has none."""

    importers: tuple[Importer, ...] = ()

    @classmethod
    def of(cls, graph: Graph, agents: Mapping[str, object] | None) -> Self:
        originals = filter(None, map(original_of, resolved_nodes(graph, agents)))
        return cls(tuple({id(each.importer): each.importer for each in originals}.values()))

    def comparable(self, value: Any) -> Any:
        for importer in self.importers:
            value = importer.comparable(value)
        return value

    def reply_in(self, output: Any) -> tuple[str, Mapping[str, Any]] | None:
        """If `output` is a chat that ends in a reply: its text, and what is beside the chat."""
        found: tuple[str, Mapping[str, Any]] | None = self._ask("reply_in", output)
        return found

    def question_in(self, prompt: Any) -> str | None:
        """If `prompt` is a framework's own request, such as for an approval: that in words."""
        found: str | None = self._ask("question_in", prompt)
        return found

    def _ask(self, optional_method: str, value: Any) -> Any:
        methods = (getattr(each, optional_method, None) for each in self.importers)
        return next(filter(None, (method(value) for method in methods if method)), None)
