"""A chat host's message as a graph's `messages` input."""

from typing import Any

from langchain_core.messages import HumanMessage

from harnest import GraphContext
from harnest_langgraph._importing.program import Program


def input_for(program: Program, value: Any, context: GraphContext) -> Any:
    """`value`, as `invoke` takes it. LangGraph itself refuses text, so no meaning is lost."""
    builder = program.graph.builder
    if type(value) is str and "messages" in builder.schemas[builder.input_schema]:
        return {"messages": [HumanMessage(value)]}
    return value
