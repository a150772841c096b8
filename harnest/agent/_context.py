"""The context that users' functions get inside an agent: as if the agent were one node."""

from collections.abc import Iterator, Mapping
from typing import Any, Final

from harnest._model.context import GraphContext

TRANSCRIPT: Final = "_agent_transcript"
"""The private state key that holds the exchange under way."""


class _Shared(Mapping[str, Any]):
    """State without the transcript."""

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._state = state

    def __getitem__(self, key: str) -> Any:
        if key == TRANSCRIPT:
            raise KeyError(key)
        return self._state[key]

    def __contains__(self, key: object) -> bool:
        return key != TRANSCRIPT and key in self._state

    def __iter__(self) -> Iterator[str]:
        return (key for key in self._state if key != TRANSCRIPT)

    def __len__(self) -> int:
        return len(self._state) - (TRANSCRIPT in self._state)

    def __repr__(self) -> str:
        return repr(dict(self))


def enclosing(context: GraphContext, levels: int) -> GraphContext:
    """The task's own state, path and key, in the graph that lies `levels` further out."""
    outer: GraphContext | None = context
    inner = context
    for _ in range(levels):
        inner = outer or inner
        outer = inner.parent
    return GraphContext(
        _Shared(context.state),
        input=(outer or inner).input,  # An agent that is the top graph has nothing around it.
        outputs=outer.outputs if outer else {},
        step=outer.step if outer else 1,
        parent=outer and outer.parent,
        deps=context.deps,
        run_id=context.run_id,
        node=context.node,
        attempt=context.attempt,
        key=context.key,
    )
