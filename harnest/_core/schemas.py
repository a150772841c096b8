"""A graph's input and output against its schemas (O3)."""

from typing import Any, Literal

from harnest._core.plan import Plan
from harnest._support.exits import is_interrupt, message_of
from harnest._values import Tree, encode
from harnest.errors import SchemaError


def conform(plan: Plan, side: Literal["input", "output"], value: Any, path: str = "") -> Tree:
    """The tree of `value`, made an instance of the schema if there is one."""
    if schema := plan.input_schema if side == "input" else plan.output_schema:
        try:
            value = schema.validate(value)
        except BaseException as error:  # A user's validator may raise anything.
            if is_interrupt(error):
                raise
            where = f" (node {path!r})" if path else ""
            what = f"{where}, None," if value is None else where
            raise SchemaError(
                f"The {side} of graph {plan.name!r}{what} does not fit its {side}_schema: "
                f"{message_of(error)}",
                node=path or None,
            ) from None
    return encode(value, side, path or None)
