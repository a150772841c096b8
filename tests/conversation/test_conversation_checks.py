"""What a conversation refuses or warns of, and the graph that it makes."""

import warnings

import pytest
from talking import BACKENDS, conversation

from harnest import DEFAULT, END, START, Edge, Graph, GraphError, GraphWarning, Runner
from harnest.conversation import (
    END_NODE,
    START_NODE,
    Conversation,
    DefaultNode,
    HandoffNode,
    KnowledgeBaseNode,
    SubagentNode,
    WarmEndNode,
    WebhookNode,
)

A, B, C = (DefaultNode(name) for name in "abc")
URL = "https://shop.example"


@pytest.fixture
def agent():
    agent = Conversation("support", system_prompt="...", model=...)
    agent.add_node(DefaultNode("triage", prompt="Find out what the user needs."))
    agent.add_node(DefaultNode("orders", prompt="Help with orders."))
    agent.add_node(DefaultNode("help", prompt="Help with anything else."))
    agent.add_edge(START_NODE, "triage")
    agent.add_edge("triage", "orders", condition="user asks about orders")
    agent.add_edge("triage", "help")
    agent.add_edge("orders", END_NODE)
    agent.add_node(HandoffNode(name="human", global_=True, global_condition="user requests human"))
    return agent


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_validates_and_builds_without_a_warning(agent, backend):
    agent.add_node(DefaultNode("hours", global_=True, global_condition="user asks for the hours"))
    with warnings.catch_warnings(action="error", category=GraphWarning):
        assert agent.validate() == []
        assert agent.build(backend)


def test_the_graph_holds_each_authored_node_and_edge(agent):
    graph = agent.to_graph()
    assert type(graph) is Graph
    assert list(graph.nodes) == ["triage", "orders", "help", "human", "_jump"]
    assert graph.edges[:4] == (
        Edge(START, "triage"),
        Edge("triage", "orders", "if user asks about orders"),
        Edge("triage", "help", DEFAULT),
        Edge("orders", END, DEFAULT),
    )
    drawn = graph.to_mermaid()
    assert '|"user requests human"|' in drawn and "subgraph" not in drawn
    edges = agent.build("langgraph").get_graph().edges
    assert {("triage", "orders"), ("triage", "help")} <= {(e.source, e.target) for e in edges}


def test_running_without_a_model_says_what_to_give(agent):
    assert "has no model. Give it one" in str(Runner(agent.to_graph()).run("hi").error)


@pytest.mark.parametrize(
    ("nodes", "edges", "problem"),
    [
        ([A, B], [(START_NODE, "b")], "exactly one outgoing edge, and has 2, to 'a', 'b'"),
        ([A], [("a", START_NODE)], "no edge may lead into START_NODE"),
        ([A], [(END_NODE, "a")], "no edge may leave END_NODE"),
        ([A, B, C], [("a", "b"), ("a", "c")], "'a' has 2 fallbacks"),
        ([A, B, C], [("a", "b", "x"), ("a", "c", "x")], "2 edges with the condition 'x'"),
        ([A, B], [("a", "b", " ")], "its condition must be words"),
        ([DefaultNode("orders")], [("orders", "order")], "Did you mean 'orders'?"),
        ([A, B], [], "'b' cannot be reached"),
        ([A, A], [], "two nodes named 'a'"),
        ([A, "b"], [], "'b' is not a conversation's node"),
        ([A, DefaultNode("b\nc")], [], "not one line of text"),
        ([A, DefaultNode("b", global_=True)], [], "needs a global_condition"),
        ([DefaultNode("a", global_condition="x")], [], "give it global_=True"),
        ([DefaultNode("a", "{{ oops")], [], "'a': prompt: line 1"),
        ([DefaultNode("a", extract=str)], [], "extract must have fields"),
        ([DefaultNode("a", extract="name")], [], "must be a class or a JSON Schema, not 'name'"),
        ([DefaultNode("a", extract=B)], [], "must be a class or a JSON Schema"),
        ([DefaultNode("a", extract={"type": "text"})], [], "it is no JSON Schema"),
        ([A], [(["a"], END_NODE)], "each of its ends must be one node, or its name"),
        ([A], [(A, B)], "Edge a -> b: there is no node 'b'"),
        ([DefaultNode("a", model=7)], [], "'a': model must be a name"),
        ([SubagentNode("a", tools=len)], [], "'a': tools must be a list"),
        ([HandoffNode("h"), A], [("h", "a")], "stops the automation"),
        ([HandoffNode("h", "")], [], "message is blank"),
        ([WarmEndNode("w"), A], [("w", "a")], "give this edge one"),
        ([WarmEndNode("w", timeout=0)], [], "timeout must be a number of seconds"),
        (
            [WarmEndNode("w", timeout_minutes="5")],
            [],
            "timeout_minutes must be a number of minutes",
        ),
        ([WarmEndNode("w", timeout=9, timeout_minutes=5)], [], "timeout= or timeout_minutes="),
        ([WarmEndNode("w", 5)], [], "prompt must be text, not 5"),
        ([KnowledgeBaseNode("k")], [], "one text or one file"),
        ([KnowledgeBaseNode("k", text="a", knowledge_base_text="b")], [], "one text or one file"),
        ([WebhookNode("w", URL, "GET", method="PUT")], [], "either method= or http_method="),
        ([KnowledgeBaseNode("k", text=" ")], [], "its text is empty"),
        ([KnowledgeBaseNode("k", file="absent.md")], [], "absent.md cannot be read"),
        ([WebhookNode("w", "ftp://shop.example")], [], "must begin with http"),
        ([WebhookNode("w", "{{ url }}")], [], "not in scheme, host or port"),
        ([WebhookNode("w", "https://{{ shop }}.example/")], [], "not in scheme, host or port"),
        ([WebhookNode("w", URL + "{{ rest }}")], [], "not in scheme, host or port"),
        ([WebhookNode("w", URL + ":{{ port }}/")], [], "not in scheme, host or port"),
        ([WebhookNode("w", URL + ":port/")], [], "its url is malformed"),
        ([WebhookNode("w", URL, headers={"Host": "{{ x }}"})], [], "'Host' cannot take a value"),
        ([WebhookNode("w", URL, body={"a": "{{ x | upper }}"})], [], "is no blank"),
        ([WebhookNode("w", URL, body=[{"{{ x }}": 1}])], [], "only values are filled in"),
        ([WebhookNode("w", URL, body={"a": object()})], [], "made of JSON values"),
    ],
)
def test_a_malformed_conversation_is_refused(nodes, edges, problem):
    talk = conversation(nodes, *edges)
    for method in (talk.validate, talk.to_graph):
        with pytest.raises(GraphError) as caught:
            method()
        [found] = caught.value.problems
        assert problem in found


def test_all_problems_are_reported_at_once():
    talk = Conversation("talk", "{% if", None, max_visits=0).add_node(A)
    talk.add_edge(START_NODE, "a", "always").add_edge("a", END_NODE, on_error=True)
    with pytest.raises(GraphError) as caught:
        talk.validate()
    words = ["system_prompt", "max_visits", "model must", "cannot have a condition", "on_error"]
    assert all(word in found for word, found in zip(words, caught.value.problems, strict=True))


def test_a_conversation_needs_a_start():
    with pytest.raises(GraphError, match="exactly one outgoing edge, and has none"):
        Conversation("talk").add_node(A).validate()


def test_branching_without_a_fallback_is_a_warning_at_validate_and_at_build():
    talk = conversation([A, B, C], ("a", "b", "x"), ("a", "c", "y"))
    for check in (talk.validate, lambda: talk.build("native")):
        with pytest.warns(GraphWarning, match="'a' branches and has no fallback") as caught:
            check()
        assert [each.filename for each in caught] == [__file__]
    assert talk.add_edge("a", "a").validate() == []


@pytest.mark.parametrize("condition", ["intent == 'refund'", "angry || rude"])
def test_a_condition_that_looks_like_code_is_a_warning(condition):
    asked = DefaultNode("g", global_=True, global_condition=condition)
    with pytest.warns(GraphWarning, match="looks like code") as caught:
        conversation([A, B, asked], ("a", "b", condition)).validate()
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("name", "value"), [("DOOR_PASSWORD", "swordfish"), ("DOOR_KEY", "open sesame")]
)
def test_a_condition_may_not_hold_a_secret(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    monkeypatch.setenv("SORT_KEY", "shipping")
    condition = f"the user says {value}"
    anywhere = DefaultNode("b", global_=True, global_condition=condition)
    for talk in (conversation([A, B], ("a", "b", condition)), conversation([A, anywhere])):
        with pytest.raises(GraphError, match=f"leads to 'b' has the value of {name}") as refusal:
            talk.to_graph()
        assert value not in str(refusal.value)
    assert conversation([A, B], ("a", "b", "the user asks about shipping")).validate() == []
