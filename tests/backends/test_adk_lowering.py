import asyncio
import re

import pytest
from adk_chat import Chat, text
from common import chain
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.cli.utils.graph_serialization import serialize_app_info
from google.adk.cli.utils.graph_visualization import plot_workflow_graph
from google.adk.events import Event as AdkEvent
from google.adk.sessions import InMemorySessionService
from google.adk.workflow import START as ADK_START
from google.adk.workflow import Workflow, node
from sample_graphs import AWKWARD, Stuck, asking, fork, looping, noting, review, talking

from harnest import END, Map, NodeError, Runner
from harnest.graph import START, Edge, Event, Graph, GraphContext, Join

pytestmark = pytest.mark.filterwarnings("ignore:Accessing the .model_fields")  # In ADK's drawing.


def test_a_program_in_the_original_style():
    def classify(value: str):
        return Event(
            output=value.strip(),
            route="refund",
            message="Looking into it.",
            state_delta={"topic": "refund"},
        )

    def refunds(value: str, context: GraphContext):
        return f"{context.state.get('customer_name')}: {value}"

    root_agent = Graph(
        name="support_flow",
        nodes={
            "classify": classify,
            "refunds": refunds,
            "web": lambda v: v,
            "docs": lambda v: v,
            "merge": Join(),
        },
        edges=(
            Edge(START, "classify"),
            Edge("classify", "refunds", route="refund"),
            Edge("refunds", "web"),
            Edge("refunds", "docs"),
            Edge("web", "merge"),
            Edge("docs", "merge"),
        ),
    ).build("adk")

    assert isinstance(root_agent, Workflow)
    chat = Chat(root_agent)
    turn = chat.say(" my money ", state_delta={"customer_name": "Ada"})
    assert turn.output == {"web": "Ada: my money", "docs": "Ada: my money"}
    assert turn.texts == ["Looking into it."]
    assert chat.state == {"customer_name": "Ada", "topic": "refund"}


def described(graph):
    return serialize_app_info(App(name="app", root_agent=graph.build("adk")))


def test_adk_draws_the_authored_edges_and_routes():
    dot = plot_workflow_graph(described(review([])), format="dot")
    edges = re.findall(r'^\s*(\w+) -> (\w+)(?: \[label="?\s*(\w*))?', dot, re.MULTILINE)
    assert set(edges) == {
        ("__START__", "write", ""),
        ("write", "ask", ""),
        ("ask", "write", "redo"),
        ("ask", "ship", "ship"),
        ("ship", "__END__", ""),
    }


def test_adk_can_open_a_nested_graph_in_its_drawing():
    graph = chain(one=review([]), each=Map(chain("item", leaf=str)))
    nodes = {node["name"]: node for node in described(graph)["root_agent"]["graph"]["nodes"]}
    assert nodes["one"]["type"] == nodes["each"]["type"] == "workflow"
    assert {"write", "ask", "ship"} < {node["name"] for node in nodes["one"]["graph"]["nodes"]}
    assert "leaf" in {node["name"] for node in nodes["each"]["graph"]["nodes"]}


def test_each_task_and_item_has_an_event_under_its_own_path():
    each = Map(chain("item", shout=str.upper, twice=lambda text: text * 2), max_concurrency=1)
    events = Chat(chain(split=str.split, each=each, glue=" ".join)).say("a b").events
    assert [(e.node_info.path, e.output) for e in events[1:]] == [
        ("flow@1/split@1", ["a", "b"]),
        ("flow@1/each@2/each@0/shout@1", "A"),
        ("flow@1/each@2/each@0/twice@2", None),  # Its output is its graph's, which comes next.
        ("flow@1/each@2/each@0", "AA"),
        ("flow@1/each@2/each@1/shout@1", "B"),
        ("flow@1/each@2/each@1/twice@2", None),
        ("flow@1/each@2/each@1", "BB"),
        ("flow@1/each@2", ["AA", "BB"]),
        ("flow@1/glue@3", None),
        ("flow@1", "AA BB"),
    ]
    assert events[5].custom_metadata["harnest"] == {"task": "each[1]/shout", "status": "completed"}


def outlasted():
    nodes = {"shout": str.upper, "log": lambda value: 1, "sweep": lambda value: 2}
    edges = [Edge(START, "shout"), Edge("shout", END), Edge(START, "log"), Edge("log", "sweep")]
    return Graph("flow", nodes, edges)


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize(
    "graph", [chain(shout=str.upper), chain(inner=chain("inner", shout=str.upper)), outlasted()]
)
def test_the_output_is_reported_once_and_last(graph, resumable):
    turn = Chat(graph, resumable=resumable).say("hi")
    assert [event.output for event in turn.events].count("HI") == 1
    assert turn.output == "HI"


def test_messages_are_model_text_and_tokens_are_partial_events():
    spoken = [event for event in Chat(talking()).say("hi").events if event.content]
    assert [(e.content.role, e.content.parts[0].text, bool(e.partial)) for e in spoken] == [
        ("model", "Hel", True),
        ("model", "lo", True),
        ("model", "Hello", False),
        ("model", "said", False),
    ]


def test_a_caller_that_turns_streaming_off_gets_no_tokens():
    config = RunConfig(streaming_mode=StreamingMode.NONE)
    assert Chat(talking()).say("hi", run_config=config).texts == ["Hello", "said"]


@pytest.mark.parametrize(
    ("output", "shown"), [("plain", ["plain"]), ({"n": 1}, ['{"n":1}']), (0, ["0"]), (None, [])]
)
def test_a_run_without_messages_shows_its_output_as_text(output, shown):
    turn = Chat(chain(give=lambda value: output)).say("hi")
    assert (turn.output, turn.texts) == (output, shown)


def test_the_last_event_holds_the_output_with_its_types():
    assert Chat(chain(give=lambda value: AWKWARD)).say("hi").output == AWKWARD


@pytest.mark.parametrize("name", ["__START__", "__END__", "user", "_enter", "_exit", "größe"])
def test_a_name_that_adk_keeps_for_itself_can_pause_at_any_depth(name):
    graph = chain(**{name: chain("inner", **{name: asking([])})}, last=str.upper)
    chat = Chat(graph)
    asked = chat.say("hi").asked
    assert chat.answer({asked[f"{name}/{name}"]: "yes"}).output == "YES"


@pytest.mark.parametrize("name", ["größe", "_private", "__START__"])
def test_any_graph_name_will_do_for_an_app(name):
    graph = chain(name, inner=chain(name, shout=str.upper))
    assert Chat(graph).say("hi").output == Runner(graph, "adk").run("hi").output == "HI"


def test_deps_are_an_option_of_build():
    deps = object()
    graph = chain(inner=chain("inner", look=lambda value, context: context.deps is deps))
    assert Chat(graph.build("adk", deps=deps)).say("hi").output is True


def inside_a_parent(graph):
    def before(node_input: str):
        return {"text": node_input}

    def after(node_input):
        return f"after {node_input}"

    return Workflow(name="parent", edges=[(ADK_START, before, graph.build("adk"), after)])


def test_it_is_a_node_of_a_hand_written_workflow():
    graph = chain(read=lambda value: Event(value["text"], state_delta={"n": 1}), shout=str.upper)
    chat = Chat(inside_a_parent(graph))
    assert chat.say("hi").output == "after HI"
    assert chat.state == {"n": 1}


def test_it_pauses_inside_a_hand_written_workflow():
    calls = []
    chat = Chat(inside_a_parent(chain(one=asking(calls), two=asking(calls))))
    first = chat.say("hi").asked
    second = chat.answer({first["one"]: "a"}).asked
    assert chat.answer({second["two"]: "b"}).output == "after b"
    assert calls == ["one", "two"]


def test_text_answers_a_pause_inside_a_hand_written_workflow():
    chat = Chat(inside_a_parent(chain(ask=asking([]))))
    chat.say("hi")
    assert chat.say("yes").output == "after yes"


def test_a_hand_written_loop_starts_a_new_run_on_each_lap():
    def check(node_input: str):
        return AdkEvent(output=node_input, route="done" if node_input == "stop" else "again")

    def done(node_input: str):
        return "finished"

    ask = chain(ask=asking([])).build("adk")
    edges = [(ADK_START, ask, check), (check, {"again": ask, "done": done})]
    chat = Chat(Workflow(name="parent", edges=edges))
    turn = chat.say("hi")
    for answer in ("one", "two"):
        turn = chat.answer({turn.asked["ask"]: answer})
        assert [call.args["message"] for call in turn.calls] == [f"{answer}?"]
    assert chat.answer({turn.asked["ask"]: "stop"}).output == "finished"


def test_a_hand_written_workflow_may_run_it_for_several_items_at_once():
    def split(node_input: str):
        return node_input.split()

    each = node(chain(ask=asking([]), shout=str.upper).build("adk"), parallel_worker=True)
    chat = Chat(Workflow(name="parent", edges=[(ADK_START, split, each)]))
    ids = {call.args["message"]: call.id for call in chat.say("a b").calls}
    assert chat.answer({ids["b?"]: "two", ids["a?"]: "one"}).output == ["ONE", "TWO"]


def test_a_failure_is_an_error_event_and_a_harnest_error():
    chat = Chat(chain(inner=chain("inner", parse=int)))
    with pytest.raises(NodeError, match="'inner/parse' failed: ValueError") as raised:
        chat.say("x")
    assert isinstance(raised.value.__cause__, ValueError)
    assert chat.session.events[-1].error_code == "NodeError"


def test_a_fork_in_a_loop_does_not_deepen_the_branch():
    def again(value, context):
        return Event(route="again" if context.step < 12 else "done")

    edges = [Edge(START, "top"), Edge("check", "top", "again"), Edge("check", END, "done")]
    edges += [Edge("top", "a"), Edge("top", "b"), Edge("a", "both"), Edge("b", "both")]
    nodes = {"top": len, "a": str, "b": str, "both": Join(), "check": again}
    turn = Chat(Graph("laps", nodes, [*edges, Edge("both", "check")])).say("hi")
    assert turn.paths.count("laps/check") == 3
    assert all("." not in (event.branch or "") for event in turn.events)


def test_a_long_loop_meets_no_limit_of_adk():
    assert Chat(looping(600)).say("go").output == 600


def test_one_workflow_serves_many_sessions_at_once():
    async def main():
        everyone = asyncio.Barrier(20)

        async def meet(value):
            await everyone.wait()
            return Event(state_delta={"mine": value})

        inner = fork("inner", meet=meet, same=lambda value: value)
        built = chain(inner=inner, read=lambda v, context: [v["same"], context.state["mine"]])
        built, sessions = built.build("adk"), InMemorySessionService()
        turns = [Chat(built, sessions, f"s{n}").turn(text(f"{n}")) for n in range(20)]
        return [turn.output for turn in await asyncio.gather(*turns)]

    assert asyncio.run(main()) == [[f"{n}", f"{n}"] for n in range(20)]


@pytest.mark.parametrize("how", ["cancel", "close", "abort"])
def test_stopping_a_turn_stops_its_tasks(how):
    async def main():
        stuck, abort = Stuck(), asyncio.Event()
        chat = Chat(stuck.graph)
        if how == "close":
            async with chat.events(text("go")) as events:
                async for event in events:
                    if event.content:
                        break
        else:
            turn = asyncio.create_task(chat.turn(text("go"), abort_signal=abort))
            await stuck.started.wait()
            turn.cancel() if how == "cancel" else abort.set()
            await asyncio.wait([turn])
        assert stuck.cancelled.is_set()
        assert stuck.calls == []

    asyncio.run(main())


def test_adk_logs_nothing_for_a_runners_failed_run(caplog):
    assert Runner(fork(ok=noting([]), parse=int), "adk").run("x").status == "failed"
    assert {record.name for record in caplog.records if record.levelname != "DEBUG"} == {
        "harnest.run"
    }
