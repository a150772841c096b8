"""The options of `tool`, checked, and applied to tools and toolsets that are not functions."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from harnest._model.context import GraphContext
from harnest._support.wording import brief
from harnest.agent._client import OUTPUT_TOOL, TOOL_NAME
from harnest.agent._tools.usable import Approval, Toolset, Usable, is_duration


def check_name(name: str) -> None:
    if not TOOL_NAME.fullmatch(name) or name == OUTPUT_TOOL:
        raise ValueError(
            f"a name is up to 64 ASCII letters, digits, _ and -, and is not {OUTPUT_TOOL!r}. "
            "Give one with tool(function, name=...)."
        )


def check_options(approval: object, timeout: object) -> None:
    if not isinstance(approval, bool | None) and not callable(approval):
        raise TypeError(f"approval must be a bool or a function, not {brief(approval)}.")
    if not is_duration(timeout):
        raise ValueError(f"timeout must be a positive number of seconds, not {brief(timeout)}.")


def accepted_name(name: str) -> str:
    """`name` as providers take it, for a tool that its user has no chance to rename."""
    return "".join(c if TOOL_NAME.fullmatch(c) else "_" for c in name)[:64]


def with_options(
    given: Usable | Toolset,
    *,
    name: str | None = None,
    description: str | None = None,
    approval: Approval | None = None,
    timeout: float | None = None,
    sequential: bool | None = None,
) -> Usable | Toolset:
    """A copy of `given` with the options that are not `None`. A toolset's hold for each tool."""
    check_options(approval, timeout)
    options = _given(approval=approval, timeout=timeout, sequential=sequential)
    wording = _given(name=name, description=description)
    if isinstance(given, Toolset):
        if wording:
            raise TypeError("it has many tools, so it takes no name or description.")
        return _ToolsetWithOptions(given, options) if options else given
    changed = _changed(given, options | {"spec": replace(given.spec, **wording)})
    check_name(changed.spec.name)
    return changed


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _changed(tool: Usable, attributes: dict[str, Any]) -> Usable:
    changed = copy.copy(tool)
    vars(changed).update(attributes)
    return changed


@dataclass(frozen=True, eq=False)
class _ToolsetWithOptions(Toolset):
    toolset: Toolset
    options: dict[str, Any]

    async def _tools(self, context: GraphContext) -> Sequence[Usable]:
        return [_changed(each, self.options) for each in await self.toolset._tools(context)]
