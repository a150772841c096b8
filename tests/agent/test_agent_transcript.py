"""The session's transcript: what goes in, and what agents are shown of it."""

import asyncio
import re

import pytest
from agent_graphs import CARD, parrot, shown
from common import chain

from harnest import (
    END,
    START,
    ChatMessage,
    Edge,
    Event,
    Graph,
    Join,
    Map,
    Pause,
    Runner,
)
from harnest.agent import Agent, Router, tool
from harnest.stores import SqliteStore
from harnest.testing import ScriptedModel, ToolCall


def lines(transcript):
    return [(each.role, each.author, each.text) for each in transcript]


def redact(text):
    return re.sub(r"\d{4} \d{4}", "[card]", text)


def test_it_holds_messages_calls_results_and_outputs_in_task_order(store):
    async def slow(text):
        await asyncio.sleep(0.01)
        return Event(message="slow")

    model = ScriptedModel([["Looking.", ToolCall("ping")], "Found."])
    nodes = {
        "slow": slow,
        "clerk": Agent("desk", model, tools=[tool(lambda: "pong", name="ping")]),
        "both": Join(),
        "sum": lambda both: "Done.",
    }
    edges = [
        (START, "clerk"),
        (START, "slow"),
        ("slow", "both"),
        ("clerk", "both"),
        ("both", "sum"),
    ]
    runner = Runner(Graph("g", nodes, [Edge(*each) for each in edges]), store=store)
    result = runner.run("Go.", session_id="s")
    assert lines(result.transcript) == [
        ("user", "user", "Go."),
        ("assistant", "slow", "slow"),
        ("assistant", "desk", "Looking."),
        ("tool", "desk", "pong"),
        ("assistant", "desk", "Found."),
        ("assistant", "sum", "Done."),
    ]
    _, _, call, reply, *_ = result.transcript
    assert (call.calls, reply.call_id) == ((ToolCall("ping"),), call.calls[0].id)
    ids = [each.id for each in result.transcript]
    assert len(set(ids)) == 6 and ids == [each.id for each in runner.get(result.run_id).transcript]
    assert result.messages == ["slow", "Looking.", "Found."]


@pytest.mark.parametrize(
    ("node", "said"),
    [
        (str.upper, ["HI"]),
        (lambda text: text, []),
        (len, []),
        (lambda text: Event("Once.", message="Once."), ["Once."]),
        (chain("inner", upper=str.upper, keep=lambda text: text), []),
    ],
)
def test_the_output_is_there_only_if_it_is_the_last_tasks_own_unsaid_text(node, said):
    assert [each.text for each in Runner(chain(last=node)).run("hi").transcript] == ["hi", *said]


def test_a_context_has_it_as_the_step_began_at_any_depth():
    def look(_, context):
        yield Event(message="later")
        yield [each.text for each in context.transcript]

    def speak(text):
        return Event([0], message=f"heard {text}")

    runner = Runner(chain(speak=speak, each=Map(chain("inner", say=speak, look=look))))
    runner.run("one", session_id="s")
    (seen,) = runner.run("two", session_id="s").output
    assert seen == ["one", "heard one", "heard 0", "later", "two", "heard two", "heard 0"]


def test_it_is_indexed_as_a_list_is():
    def compare(_, context):
        ours, plain = context.transcript, list(context.transcript)
        places = [
            0,
            3,
            -1,
            -71,
            slice(-3, None),
            slice(-5, -2),
            slice(-3, 70),
            slice(None, None, -1),
        ]
        places += [slice(-2, -6, -1), slice(-200, None), slice(None, -68), slice(-3, 0)]
        with pytest.raises(IndexError):
            ours[-72]
        return len(ours), ours == plain, [ours[at] == plain[at] for at in places]

    chat = [{"role": "user", "text": str(number)} for number in range(70)]
    count, is_equal, checks = Runner(chain(c=compare)).run("hi", transcript=chat).output
    assert (count, is_equal, all(checks)) == (71, True, True)


def test_an_answer_is_a_message_only_where_it_is_text():
    nodes = {
        "name": lambda _: Pause("Name?"),
        "age": lambda _: Pause("Age?", schema=int),
        "sure": lambda _: Pause("Sure?", choices=["yes"]),
    }
    runner = Runner(chain(**nodes))
    result = runner.run({"not": "text"})
    for answer in ("Ann", "42", "yes"):
        result = runner.resume(result.run_id, {result.pauses[0].id: answer})
    assert result.transcript == [ChatMessage("user", "Ann"), ChatMessage("user", "yes")]


def test_an_agent_sees_what_a_plain_node_said_before_a_pause():
    model = parrot()
    ask = lambda _: (each for each in [Event(message="Want tracking?"), Pause("?")])  # noqa: E731
    runner = Runner(chain(ask=ask, a=Agent("a", model)))
    paused = runner.run("my order?")
    runner.resume(paused.run_id, {paused.pauses[0].id: "please"})
    expected = [("user", "my order?"), ("assistant", "Want tracking?"), ("user", "please")]
    assert shown(model.requests[-1]) == expected


def _canned_or_agent(model):
    def pick(text):
        return Event(route="canned" if "pay" in text else "agent")

    nodes = {"pick": pick, "canned": lambda _: Event(message="Paid."), "a": Agent("a", model)}
    edges = [Edge(START, "pick"), Edge("pick", "canned", "canned"), Edge("pick", "a", "agent")]
    return Graph("answer", nodes, [*edges, Edge("canned", END), Edge("a", END)])


def _fails_on_a_card(text):
    if CARD in text:
        raise ValueError("no")
    return text


REDACTING = {
    "before the agent": lambda model: chain(redact=redact, a=Agent("a", model)),
    "before a plain node": lambda model: chain(redact=redact, b=_canned_or_agent(model)),
    "in a nested graph": lambda m: chain(all=chain("inner", redact=redact, b=_canned_or_agent(m))),
    "by a quiet agent": lambda model: chain(
        scrub=Agent("scrub", ScriptedModel(lambda request: redact(request.input)), speak=False),
        b=_canned_or_agent(model),
    ),
    "after a router": lambda model: chain(
        pick=Router(ScriptedModel(lambda _: "none"), {"x": "never"}),
        redact=redact,
        a=Agent("a", model),
    ),
    "by a node that fails": lambda model: chain(redact=_fails_on_a_card, a=Agent("a", model)),
    "for a history function": lambda model: chain(
        redact=redact, a=Agent("a", model, history=lambda context: context.transcript)
    ),
}


@pytest.mark.parametrize("place", REDACTING)
@pytest.mark.parametrize("is_kept_by_caller", [False, True])
def test_redaction_holds_in_every_later_turn(place, is_kept_by_caller):
    model = parrot()
    runner = Runner(REDACTING[place](model))
    result = None
    for text in (f"pay with {CARD}", "thanks", "bye"):
        if is_kept_by_caller:
            result = runner.run(text, transcript=result.transcript if result else [])
        else:
            result = runner.run(text, session_id="s")
    assert result.transcript[0].text == f"pay with {CARD}"
    assert CARD not in repr(model.requests)
    first = "thanks" if place == "by a node that fails" else "pay with [card]"
    assert shown(model.requests[-1])[0] == ("user", first)


def test_a_given_transcript_replaces_the_sessions_and_is_shown_as_it_is(store):
    model = parrot()
    runner = Runner(chain(redact=redact, a=Agent("a", model)), store=store)
    runner.run("forgotten", session_id="s")
    chat = [{"role": "user", "text": CARD}, ChatMessage("assistant", "Noted.")]
    runner.run("one", session_id="s", transcript=chat)
    runner.run("two", session_id="s")
    assert [text for _, text in shown(model.requests[-1])] == [
        CARD,
        "Noted.",
        "one",
        "a:one",
        "two",
    ]


@pytest.mark.parametrize("bad", ["hi", [{"role": "system", "text": "x"}], [{"content": "x"}], [3]])
def test_a_bad_transcript_is_refused_before_anything_is_stored(bad):
    runner = Runner(chain(a=str))
    with pytest.raises(TypeError, match="message"):
        runner.run("hi", transcript=bad)
    assert runner.list() == []


def test_quiet_agents_that_do_not_remember_leave_nothing_but_their_calls():
    judge = Agent("judge", ScriptedModel(lambda _: True), output_schema=bool, history="turn")
    runner = Runner(chain(split=str.split, each=Map(judge)))
    result = runner.run("a b c", session_id="s")
    assert result.transcript == [ChatMessage("user", "a b c")]
    assert sum(map(len, result._transcript())) == 1


def test_a_turn_reads_and_writes_only_what_is_new(tmp_path):
    class Counting(SqliteStore):
        moved = 0

        def values(self, info, keys):
            found = super().values(info, keys)
            self.moved += sum(map(len, found.values()))
            return found

        def write(self, info, records, values):
            self.moved += sum(map(len, [*records, *values.values()]))
            return super().write(info, records, values)

    store, model, moved = Counting(tmp_path / "runs.db"), parrot(), []
    runner = Runner(Agent("a", model, max_history=2), store=store)
    for turn in range(160):
        store.moved = 0
        runner.run(f"{turn:03} " * 50, session_id="s")
        moved.append(store.moved)
    assert sum(moved[128:]) < 1.3 * sum(moved[32:64])
    fresh = Runner(Agent("a", model), store=store).run("last", session_id="s")
    assert [each.text[:3] for each in fresh.transcript[:-2:2]] == [f"{n:03}" for n in range(160)]
    store.close()


@pytest.mark.parametrize("ending", ["audit", "pause", "quiet redactor"])
def test_a_task_that_neither_speaks_nor_makes_text_never_stands_for_the_user(ending):
    def pick(text):
        return Event(route="card" if CARD in text else "agent")

    model = parrot()
    last = {
        "audit": len,
        "pause": lambda _: Pause("Why?"),
        "quiet redactor": chain(
            "inner", a=Agent("scrub", ScriptedModel(lambda _: "x"), history="turn"), b=len
        ),
    }[ending]
    edges = [Edge(START, "pick"), Edge("pick", "last", "card"), Edge("pick", "a", "agent")]
    runner = Runner(Graph("g", {"pick": pick, "last": last, "a": Agent("a", model)}, edges))
    if (first := runner.run(CARD, session_id="s")).pauses:
        runner.resume(first.run_id, {first.pauses[0].id: CARD})
    runner.run("hi", session_id="s")
    assert model.requests and CARD not in repr(model.requests)


def test_calls_that_come_with_no_id_get_one_that_no_other_call_of_the_chat_has():
    ids = []

    def script(request):
        ids.extend(result.call_id for result in request.results)
        return "Done." if request.results else [ToolCall("look"), ToolCall("look")]

    look = tool(lambda: "Nothing.", name="look")
    agents = {name: Agent(name, ScriptedModel(script), tools=[look]) for name in "ab"}
    runner = Runner(chain(**agents))
    for _ in range(2):
        runner.run("Look.", session_id="s")
    assert len(set(ids)) == len(ids) == 8
