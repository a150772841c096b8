"""Tools: their schemas, their calls, approval, and that a finished call never repeats."""

import asyncio
import threading
from datetime import date
from functools import partial, wraps
from typing import Annotated

import pytest
from agent_graphs import BACKENDS, failure
from common import chain
from pydantic import BaseModel, Field

from harnest import Event, GraphContext, GraphError, Pause, Runner
from harnest.agent import Agent, ModelError, TurnLimitError, tool
from harnest.testing import ScriptedModel, ToolCall, assert_portable


class Address(BaseModel):
    city: str


def add(a: int, b: int = 1) -> int:
    return a + b


def results(tools, *calls, answers=()):
    """What the model is told of `calls`, on every backend alike; and the run's result."""
    model = ScriptedModel([list(calls), "Done."])
    result = assert_portable(chain(a=Agent("a", model, tools=tools)), "go", answers=answers)
    assert result.output == "Done."
    return [(each.text, each.failed) for each in model.requests[-1].results], result


@pytest.mark.parametrize(
    "notes",
    [
        "Args:\n    to: Where it goes.",
        ":param to: Where it goes.",
        "Parameters\n----------\nto : Address\n    Where it goes.",
    ],
)
def test_the_schema_comes_from_the_signature_and_docstring(notes):
    def ship(to: "Address", json: Annotated[int, Field(gt=0)] = 1, *, context: GraphContext):
        return to

    ship.__doc__ = f"Ship a parcel.\n\n{notes}"
    spec = tool(ship).spec
    assert (spec.name, spec.description) == ("ship", "Ship a parcel.")
    assert spec.parameters["required"] == ["to"]
    assert spec.parameters["properties"] == {
        "to": {"$ref": "#/$defs/Address", "description": "Where it goes."},
        "json": {"type": "integer", "exclusiveMinimum": 0, "default": 1},
    }


def test_a_tool_can_still_be_called():
    assert tool(add)(2, b=3) == 5


def generator():
    yield


def opaque(lock: threading.Thread):
    pass


def misnamed(ctx: GraphContext):
    pass


@pytest.mark.parametrize(
    ("function", "options", "reason"),
    [
        (lambda: 1, {}, "Give one with tool"),
        (generator, {}, "cannot yield"),
        (lambda *values: 1, {"name": "f"}, r"cannot fill in \*values"),
        (opaque, {}, "Tool 'opaque': .*Thread"),
        (lambda self: 1, {"name": "f"}, "a method needs its object"),
        (misnamed, {}, "name the parameter 'context', not 'ctx'"),
        (add, {"timeout": 0}, "positive number"),
        (add, {"approval": "yes"}, "a bool or a function"),
        ("add", {}, "a tool is a function"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(function, options, reason):
    with pytest.raises(GraphError, match=reason):
        tool(function, **options)


def test_two_tools_of_one_name_are_refused():
    with pytest.raises(GraphError, match="Two tools are named 'add'"):
        Agent("a", ScriptedModel([]), tools=[add, tool(add)])


def test_arguments_arrive_typed_and_results_go_back_as_text():
    async def ship(to: Address, /, on: date):
        return {"city": to.city, "weekday": on.strftime("%A")}

    told, _ = results(
        [ship, add, tool(partial(add, b=10), name="bound")],
        ToolCall("ship", to={"city": "Köln"}, on="2030-01-02"),
        ToolCall("add", a="2"),
        ToolCall("bound", a=1),
        ToolCall("bound", a=1, b=0),
    )
    assert told[:3] == [
        ('{"city": "Köln", "weekday": "Wednesday"}', False),
        ("3", False),
        ("11", False),
    ]
    assert told[3] == ("BadCall: The arguments do not fit: b: Extra inputs are not permitted", True)


def test_errors_and_bad_calls_go_back_to_the_model():
    released = threading.Event()

    def broken():
        raise LookupError("no such order")

    stuck = tool(lambda: released.wait(), name="stuck", timeout=0.01)
    told, _ = results(
        [add, broken, stuck],
        *(ToolCall("broken"), ToolCall("add"), ToolCall("ad", a=1), ToolCall("stuck")),
    )
    released.set()
    assert all(failed for _, failed in told)
    assert [text for text, _ in told] == [
        "LookupError: no such order",
        "BadCall: The arguments do not fit: a: Field required",
        "BadCall: There is no tool 'ad'. Did you mean 'add'? "
        "The tools are: 'add', 'broken', 'stuck'.",
        "TimeoutError: no result within 0.01 seconds",
    ]


def test_the_calls_of_a_turn_run_at_once():
    barrier = threading.Barrier(3, timeout=30)

    def meet(name: str):
        barrier.wait()
        return name

    async def meet_async():
        await asyncio.to_thread(barrier.wait)
        return "c"

    calls = ToolCall("meet", name="a"), ToolCall("meet", name="b"), ToolCall("meet_async")
    assert [text for text, _ in results([meet, meet_async], *calls)[0]] == ["a", "b", "c"]


def test_a_tool_sees_the_graph_that_the_agent_is_in():
    seen = []

    def look(context):
        seen.append(context)

    model = ScriptedModel([[ToolCall("look"), ToolCall("look")], "ok"])
    graph = chain(shout=str.upper, a=Agent("a", model, tools=[look]))
    Runner(graph).run("hi", state={"tier": 1}, deps="db")
    one, other = seen
    assert (one.input, dict(one.outputs), dict(one.state)) == ("hi", {"shout": "HI"}, {"tier": 1})
    assert (one.deps, one.step, one.parent) == ("db", 2, None)
    assert one.key != other.key


def test_a_tool_may_write_state_and_speak():
    def note(text: str):
        return Event(message="Noted.", state_delta={"note": text})

    model = ScriptedModel([["One moment.", ToolCall("note", text="x")], "Done."])
    result = assert_portable(chain(a=Agent("a", model, "{{ note | default('-') }}", tools=[note])))
    assert result.messages == ["One moment.", "Noted.", "Done."]
    assert result.state["note"] == "x"
    assert [request.instruction for request in model.requests[:2]] == ["-", "x"]
    assert model.requests[1].results[0].text == "null"


def test_the_answer_to_a_tools_pause_is_its_result():
    def where():
        return Pause("Where?", schema=Address)

    def size():
        return Pause("Size?", choices=["S", "L"])

    calls = ToolCall("where"), ToolCall("size")
    told, _ = results([where, size], *calls, answers=[{"city": "Oslo"}, "L"])
    assert told == [('{"city": "Oslo"}', False), ("L", False)]


def test_only_approved_calls_run_and_bad_arguments_ask_nobody():
    paid = set()

    @tool(approval=lambda arguments: arguments["amount"] > 10)
    def refund(amount: int):
        paid.add(amount)
        return "paid"

    calls = [ToolCall("refund", amount=amount) for amount in (5, "50", 500, "lots")]
    told, _ = results([refund], *calls, answers=["yes", "no"])
    assert paid == {5, 50}
    assert [failed for _, failed in told] == [False, False, True, True]
    assert told[2][0] == "Declined: A person did not allow this call."


def decorated(function):
    return wraps(function)(lambda *args, **named: function(*args, **named))


@pytest.mark.parametrize("approval", [True, lambda given: given == {"account": "me", "amount": 5}])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda pay: partial(pay, account="me"),
        lambda pay: partial(pay, "me"),
        lambda pay: partial(decorated(pay), account="me"),
        lambda pay: decorated(partial(pay, account="me")),
        lambda pay: tool(tool(partial(pay, account="me"))),
        lambda pay: tool(tool(partial(pay, "me"))),
    ],
)
def test_a_wrapped_tool_keeps_its_approval_and_hides_what_is_bound(wrap, approval):
    @tool(name="pay", description="Pays.", approval=approval)
    def refund(account: str, amount: int):
        return f"{amount} to {account}"

    model = ScriptedModel([ToolCall("pay", amount=5), "Done."])
    runner = Runner(Agent("a", model, tools=[wrap(refund)]))
    paused = runner.run("go")
    spec = model.requests[0].tools["pay"]
    assert (spec.description, list(spec.parameters["properties"])) == ("Pays.", ["amount"])
    (pause,) = paused.pauses
    runner.resume(paused.run_id, {pause.id: "yes"})
    assert model.requests[1].results[0].text == "5 to me"


def test_only_the_options_that_are_given_replace_a_tools_own():
    guarded = tool(add, approval=True, timeout=3)
    renamed, unasked = tool(guarded, name="plus"), tool(guarded, approval=False)
    assert (renamed.spec.name, renamed.approval, renamed.timeout) == ("plus", True, 3)
    assert (unasked.spec.name, unasked.approval, unasked.timeout) == ("add", False, 3)


@pytest.mark.parametrize(
    ("first", "later"), list(zip(BACKENDS, [*BACKENDS[1:], "native"], strict=True))
)
def test_no_finished_call_repeats_after_a_pause_and_a_restart(first, later, tmp_path):
    done = []

    def start(backend):
        @tool(approval=True)
        def refund(order: str):
            done.append("refund")

        look_up = tool(lambda: done.append("look_up"), name="look_up")
        model = ScriptedModel([[ToolCall("look_up"), ToolCall("refund", order="A\n1")], "Paid."])
        return Runner(chain(a=Agent("a", model, tools=[look_up, refund])), backend, tmp_path), model

    paused = start(first)[0].run("go")
    (pause,) = paused.pauses
    assert (pause.prompt, list(pause.choices)) == (
        r"Allow refund(order='A\n1')?",
        ["yes", "no", "edit"],
    )
    assert done == ["look_up"]

    runner, model = start(later)
    result = runner.resume(paused.run_id, {pause.id: "yes"})
    assert (result.output, done, len(model.requests)) == ("Paid.", ["look_up", "refund"], 1)
    assert result.usage["output_tokens"] == 3


def test_resuming_a_failed_run_asks_the_model_again_but_not_the_tool():
    done = []
    model = ScriptedModel([ToolCall("work"), ModelError("down"), "Done."])
    runner = Runner(chain(a=Agent("a", model, tools=[tool(lambda: done.append(1), name="work")])))
    failed = runner.run("go")
    assert isinstance(failure(failed), ModelError)
    assert (runner.resume(failed.run_id).output, done) == ("Done.", [1])


def test_max_turns_counts_model_calls_and_runs_no_tool_in_vain():
    done = []
    work = tool(lambda: done.append(1), name="work")
    model = ScriptedModel(lambda request: ToolCall("work"))
    result = Runner(chain(a=Agent("a", model, tools=[work], max_turns=3))).run("go")
    assert isinstance(failure(result), TurnLimitError)
    assert (len(model.requests), len(done)) == (3, 2)

    model = ScriptedModel([ToolCall("work"), ToolCall("work"), "Just in time."])
    assert Runner(chain(a=Agent("a", model, tools=[work], max_turns=3))).run().status == "completed"


def test_an_answer_beside_other_calls_is_not_taken():
    early = [ToolCall("add", a=1), ToolCall("final_answer", value=0)]
    model = ScriptedModel([early, ToolCall("final_answer", value=2)])
    assert Runner(chain(a=Agent("a", model, tools=[add], output_schema=int))).run().output == 2
    assert [each.failed for each in model.requests[1].results] == [False, True]


def test_habits_from_other_frameworks_are_met_with_advice():
    agent = Agent("a", model := ScriptedModel(["Yes."]), "On {topic}, {{topic}} and {other}.")
    with pytest.warns(
        UserWarning, match=r"\{topic\} is sent as it is. Write \{\{ topic \}\}"
    ) as seen:
        Runner(agent).run("hi", state={"topic": "tea"})
    assert len(seen) == 1
    assert model.requests[0].instruction == "On {topic}, tea and {other}."


def test_a_model_is_not_shown_the_credentials_in_a_tools_error(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "from-the-environment")

    def look():
        raise OSError("401 for 'https://a:b@shop.example/x?id=7&apiKey=k1': from-the-environment")

    model = ScriptedModel([ToolCall("look"), "Sorry."])
    Runner(Agent("a", model, tools=[look])).run("go")
    (result,) = model.requests[1].results
    assert result.text == "OSError: 401 for 'https://***@shop.example/x?id=7&apiKey=***': ***"
