"""Import LangGraph, build three nodes and run them."""

from typing import TypedDict

from langgraph.graph import StateGraph


class Keys(TypedDict):
    n: int


builder = StateGraph(Keys).add_sequence(
    [(name, lambda keys: {"n": keys["n"] + 1}) for name in "abc"]
)
assert builder.set_entry_point("a").compile().invoke({"n": 0}) == {"n": 3}
