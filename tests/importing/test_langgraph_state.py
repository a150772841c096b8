"""What an imported LangGraph program's nodes read and write."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.channels import EphemeralValue, LastValue, Topic, UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.managed import RemainingSteps
from langgraph.store.memory import InMemoryStore
from langgraph.types import CachePolicy, Overwrite, interrupt
from langgraph_programs import Log, agreed, builder, logs
from pydantic import BaseModel

from harnest import START as FIRST
from harnest import Edge, Graph, Map, NotPortableError, Runner, UnsupportedError, import_graph


@dataclass
class Record:
    n: int = 1
    log: Annotated[list, operator.add] = field(default_factory=list)


class Model(BaseModel):
    n: int = 1
    log: Annotated[list, operator.add] = []


@pytest.mark.parametrize("schema", [Record, Model])
def test_a_node_is_given_the_state_as_its_schemas_class(schema):
    graph = builder(
        "START a", schema=schema, a=lambda state: {"log": [type(state).__name__, state.n]}
    )
    assert agreed(graph, {}).output == {"log": [schema.__name__, 1]}
    assert agreed(graph, schema(n=2)).output["log"] == [schema.__name__, 2]


def test_input_output_and_private_schemas_each_show_their_own_keys():
    question, answer = TypedDict("question", {"q": str}), TypedDict("answer", {"a": str})

    class Private(TypedDict):
        secret: str

    def second(state: Private):
        return {"a": repr(state)}

    graph = StateGraph(Log, input_schema=question, output_schema=answer)
    graph.add_sequence([("first", lambda state: {"secret": repr(state)}), second])
    graph.add_edge(START, "first")
    assert agreed(graph, {"q": "?", "n": 1}).output == {"a": repr({"secret": "{'log': []}"})}


def test_a_call_that_writes_no_output_returns_none():
    assert agreed(builder("START a", a=lambda state: None), {"other": 1}).output is None


def test_a_state_that_is_one_value_is_given_and_returned_bare():
    graph = builder("START a", schema=Annotated[list, operator.add], a=lambda state: [len(state)])
    assert agreed(graph, ["x"]).output == ["x", 1]


def test_an_overwrite_wins_its_step_and_two_are_an_error():
    def reset(state):
        return {"log": Overwrite(["!"])}

    graph = builder("START a", "START m", "START z", m=reset)
    assert agreed(graph, {"log": [0]}).output == {"log": ["!"]}
    assert agreed(builder("START m", "START n", m=reset, n=reset), {}).status == "failed"


def test_two_writes_to_a_plain_key_are_an_error():
    one = lambda state: {"n": 1}  # noqa: E731
    assert agreed(builder("START a", "START b", a=one, b=one), {}).status == "failed"


def test_a_branch_sees_its_own_nodes_writes_and_not_a_siblings():
    graph = builder("START a", "START b", x=logs("x"), y=logs("y"))
    graph.add_conditional_edges("a", lambda state: "x" if state["log"] == ["a"] else "y")
    assert agreed(graph, {}).output == {"log": [*"abx"]}


def test_a_change_made_in_place_counts_as_it_does_there():
    def quiet(state):
        state["log"].append("q")

    def loud(state):
        state["log"].append("l")
        return state

    assert agreed(builder("START a", "a b", a=quiet), {"n": 1}).output["log"] == [*"qb"]
    assert agreed(builder("START a", a=loud), {"log": [0]}).output["log"] == [0, "l", 0, "l"]


def test_each_kind_of_channel_lasts_as_long_as_it_does_there():
    class State(Log, total=False):
        passing: Annotated[int, EphemeralValue]
        topic: Annotated[list, Topic(int)]
        untracked: Annotated[int, UntrackedValue]
        left: RemainingSteps

    def look(state):
        return {"log": [{key: state[key] for key in state if key != "log"}]}

    nodes = {
        "a": lambda state: {"passing": 1, "topic": 1, "untracked": 1},
        "b": lambda state: {"topic": [2, 3]},
        "ask": lambda state: {"n": interrupt("?")},
    }
    edges = ["START a", "START b", "a c", "c d", "d ask", "ask e"]
    graph = builder(*edges, schema=State, **nodes, c=look, d=look, e=look)
    assert agreed(graph.compile().with_config(recursion_limit=9), {}, 5).output["log"] == [
        {"passing": 1, "topic": [1, 2, 3], "untracked": 1, "left": 7},
        {"untracked": 1, "left": 6},
        {"n": 5, "left": 9},
    ]


def test_messages_get_ids_by_which_they_can_be_removed():
    def reply(state):
        return {"messages": [RemoveMessage(state["messages"][0].id), AIMessage("Hi.")]}

    def quote(state):
        return {"messages": ("user", state["messages"][-1].text)}

    graph = builder("START reply", "reply quote", schema=MessagesState, reply=reply, quote=quote)
    assert [each.type for each in agreed(graph, "Hello.").output["messages"]] == ["ai", "human"]


def test_a_node_has_the_context_the_store_and_the_config():
    def remember(state, runtime, config):
        get_store().put(("users",), runtime.context.log[0], {"n": 1})
        return {"log": [type(runtime.context).__name__, config["configurable"]["tone"]]}

    graph, store = StateGraph(Log, Record), InMemoryStore()
    graph.add_node("inner", builder("START a", a=remember).compile()).add_edge(START, "inner")
    program = graph.compile(store=store).with_config(configurable={"tone": "dry"})
    assert agreed(program, {}, deps={"log": ["ann"]}, state={"n": 3}).output["log"] == [
        "Record",
        "dry",
    ]
    Runner(import_graph(program), deps=Record(log=["bob"])).run({})
    assert [item.key for item in store.search(("users",))] == ["ann", "bob"]


def test_a_session_is_a_thread_even_through_a_failure():
    inner = builder("START x").compile(checkpointer=True)
    graph = builder("START sub", "sub a", sub=inner, a=lambda state: {"n": 6 // state["n"]})
    original, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    runner = Runner(import_graph(graph))
    with pytest.raises(ZeroDivisionError):
        original.invoke({"n": 0}, thread)
    assert runner.run({"n": 0}, session_id="t").status == "failed"
    output = runner.run({"n": 2}, session_id="t").output
    assert output == original.invoke({"n": 2}, thread) == {"log": [*"xxxx"], "n": 3}


def test_nested_it_keeps_its_state_to_itself():
    each = Map(import_graph(builder("START a")))
    result = Runner(Graph("outer", {"each": each}, [Edge(FIRST, "each")])).run(
        [{"n": 1}, {"n": 2}], state={"log": "ours"}
    )
    assert result.output == [{"log": ["a"], "n": 1}, {"log": ["a"], "n": 2}]
    assert result.state == {"log": "ours"}


def test_all_that_cannot_be_kept_is_refused_at_once():
    class Own(LastValue):
        pass

    class State(TypedDict):
        odd: Annotated[int, Own]

    inner = builder("START x", schema=State).compile()
    nodes = {"a": (logs("a"), {"cache_policy": CachePolicy()}), "sub": inner}
    program = builder("START a", "a sub", "sub f", **nodes, f=entrypoint()(lambda x: x))
    with pytest.raises(NotPortableError, match="Node 'sub': Key 'odd' is a Own") as caught:
        import_graph(program.compile(cache=InMemoryCache()))
    assert [path for path, _ in caught.value.problems] == ["a", "sub", "f"]
    with pytest.raises(UnsupportedError, match="No installed backend can import 3"):
        import_graph(3)


def test_new_input_drops_an_open_question_and_what_its_step_had_written():
    graph = builder(
        "START a", "a ask", "a b", ask=lambda state: interrupt("?") if state["n"] else {}
    )
    original, thread = graph.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}
    runner = Runner(import_graph(graph))
    assert "__interrupt__" in original.invoke({"n": 1}, thread)
    assert runner.run({"n": 1}, session_id="t").status == "paused"
    output = runner.run({"n": 0}, session_id="t").output
    assert output == original.invoke({"n": 0}, thread) == {"log": [*"aab"], "n": 0}


def test_a_key_that_langgraph_would_never_save_is_refused():
    class State(Log):
        api_key: Annotated[str, UntrackedValue]

    with pytest.raises(NotPortableError, match="Key 'api_key' is untracked"):
        import_graph(builder("START a", schema=State))
