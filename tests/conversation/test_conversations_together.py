"""Several conversations in one session or one graph."""

from dataclasses import asdict

import pytest
from talking import BACKENDS, obey

from harnest import END, START, Edge, Event, Graph, Runner, Runs, StateConflictError
from harnest.conversation import (
    END_NODE,
    ENDING_KEY,
    POSITION_KEY,
    START_NODE,
    Conversation,
    DefaultNode,
    Ending,
    HandoffNode,
)
from harnest.testing import ScriptedModel


def ends_at_once(name, human="human"):
    made = Conversation(name, model=ScriptedModel(obey))
    made.add_node(DefaultNode("only", wait=False))
    made.add_node(HandoffNode(human, f"{name} passes", hold_message=f"{name} holds"))
    made.add_edge(START_NODE, "only").add_edge("only", human, "a person is wanted")
    return made.add_edge("only", END_NODE)


class Session:
    def __init__(self, backend="native"):
        self.backend, self.store = backend, Runs(None).store

    def say(self, talk, text, **state):
        runner = Runner(talk.to_graph(), self.backend, self.store)
        self.result = runner.run(text, session_id="s", state=state)
        return self.result.messages


SALES, BILLING = ends_at_once("sales"), ends_at_once("billing")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_handoff_holds_its_own_conversation_and_no_other(backend):
    session = Session(backend)
    assert session.say(SALES, "human") == ["sales passes"]
    assert session.say(BILLING, "hi") == ["only: hi"]
    assert session.result.state[ENDING_KEY] == asdict(session.result.output)
    assert session.say(SALES, "hi") == ["sales holds"]


def test_two_conversations_in_one_graph_keep_their_handoffs():
    def pick(text):
        name, rest = text.split()
        return Event(rest, name)

    edges = [Edge(START, "pick"), *(Edge("pick", name, name) for name in ("sales", "billing"))]
    runner = Runner(Graph("both", {"pick": pick, "sales": SALES, "billing": BILLING}, edges))
    texts = ["sales human", "billing hi", "sales hi", "billing human", "sales hi", "billing hi"]
    said = [each for text in texts for each in runner.run(text, session_id="s").messages]
    assert said[2:] == ["sales holds", "billing passes", "sales holds", "billing holds"]


@pytest.mark.parametrize(
    ("key", "sales"), [(f"{ENDING_KEY}:billing", "sales holds"), (ENDING_KEY, "only: hi")]
)
def test_one_handoff_is_ended_by_its_own_key_and_all_by_the_plain_one(key, sales):
    session = Session()
    session.say(SALES, "human"), session.say(BILLING, "human")
    assert session.say(BILLING, "hi", **{key: None}) == ["only: hi"]
    assert (session.say(SALES, "hi"), session.say(BILLING, "hi")) == ([sales], ["only: hi"])


def test_a_handoff_stored_under_the_plain_key_alone_outlasts_another_conversation():
    session, other = Session(), ends_at_once("billing", human="clerk")
    stored = {ENDING_KEY: asdict(Ending("handed_off", "human", "They asked."))}
    assert session.say(other, "hi", **stored) == ["only: hi"]
    assert session.say(SALES, "hi") == ["sales holds"]
    assert session.say(SALES, "hi", **{f"{ENDING_KEY}:sales": None}) == ["only: hi"]
    assert session.say(SALES, "hi") == ["only: hi"]


@pytest.mark.parametrize(("state", "node"), [({}, "last"), ({POSITION_KEY: None}, "first")])
def test_a_conversation_that_failed_goes_on_where_it_stood_after_another_has_run(state, node):
    talk, session = Conversation("orders"), Session()
    talk.add_node(DefaultNode("first", wait=False)).add_node(DefaultNode("last"))
    talk.add_edge(START_NODE, "first").add_edge("first", "last")
    talk.model = ScriptedModel(["One.", ValueError("down")])
    session.say(talk, "hi")
    assert session.result.status == "failed"
    assert session.say(BILLING, "hi") == ["only: hi"]
    talk.model = ScriptedModel(obey)
    assert session.say(talk, "again", **state)[0] == f"{node}: again"


def test_parallel_conversations_need_only_reducers_for_the_plain_keys():
    nodes, edges = {"a": SALES, "b": BILLING}, [Edge(START, "a"), Edge(START, "b"), Edge("a", END)]
    assert isinstance(Runner(Graph("both", nodes, edges)).run("hi").error, StateConflictError)
    reducers = dict.fromkeys([ENDING_KEY, POSITION_KEY], lambda _, new: new)
    runner = Runner(Graph("both", nodes, edges, reducers=reducers))
    runner.run("human", session_id="s")
    assert runner.run("hi", session_id="s").messages == ["sales holds", "billing holds"]
