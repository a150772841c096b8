"""A whole document as a model to build and edit, and its JSON Schema."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

from harnest._model.graph import Graph
from harnest.document._fields import document_of
from harnest.document._loading import Loader
from harnest.document._models import DocumentFields
from harnest.document._source import Source


class Document(DocumentFields):
    """A Harnest graph document."""

    @staticmethod
    def from_data(data: Any) -> "Document":
        """Read plain data as a file would be. Raises `DocumentError` for its fields' problems."""
        return document_of(Source.of_data(data), Document)

    def to_graph(
        self,
        *,
        path: str | PathLike[str] | None = None,
        agents: Mapping[str, object] | None = None,
        tools: Mapping[str, Callable[..., Any]] | None = None,
        graphs: Mapping[str, object] | None = None,
    ) -> Graph:
        """What `load` would give, if this were saved at `path`."""
        return Loader(agents, tools, graphs).load(Source.of_data(self, path)).graph


def json_schema() -> dict[str, Any]:
    """The JSON Schema of a document, for editors."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema"
    } | Document.model_json_schema()
