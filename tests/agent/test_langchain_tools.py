"""LangChain's tools in an agent."""

import base64
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Annotated

import pytest
from common import chain
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    BaseToolkit,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
)
from langchain_core.tools import tool as their_tool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Overwrite, interrupt
from pydantic import BaseModel, Field, field_validator, model_validator
from tool_calls import called, calling

from harnest import Attachment, Runner
from harnest.agent import Agent, tool
from harnest.errors import GraphError, GraphWarning
from harnest.testing import ToolCall, assert_portable

PNG = b"\x89PNG not really"


@their_tool(parse_docstring=True)
def add(a: int, b: int = 1) -> int:
    """Add two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return a + b


@their_tool
def orders(status: str, user_id: Annotated[str, InjectedToolArg]) -> str:
    """List the user's orders."""
    return f"{status} orders of {user_id}"


@their_tool
def remember(city: str, call: Annotated[str, InjectedToolCallId]) -> Command:
    """Note the user's city."""
    return Command(update={"city": city, "messages": [ToolMessage("Noted.", tool_call_id=call)]})


def returning(value, **options):
    return StructuredTool.from_function(lambda: value, name="f", description="Do.", **options)


def test_the_model_is_offered_the_tools_own_description():
    seen = called(add, ToolCall("add", a="2"), ToolCall("add", a="two"), ToolCall("add", a=1, c=1))
    assert seen.offered["add"].description == "Add two numbers."
    assert seen.offered["add"].parameters == {
        "type": "object",
        "properties": {
            "a": {"type": "integer", "description": "The first."},
            "b": {"type": "integer", "description": "The second.", "default": 1},
        },
        "required": ["a"],
    }
    assert (seen.texts[0], seen.failed) == ("3", [False, True, True])
    assert "a: Input should be a valid integer" in seen.texts[1]
    assert "no parameter 'c'" in seen.texts[2]


def test_every_kind_of_tool_runs():
    class Shout(BaseTool):
        name: str = "shout"
        description: str = "Shout."

        def _run(self, text: str, run_manager=None):
            return text.upper()

    class Whisper(Shout):
        name: str = "whisper"

        async def _arun(self, text: str):
            return text.lower()

    class Kit(BaseToolkit):
        def get_tools(self):
            return [Shout(), Whisper()]

    @their_tool
    async def later(n: int) -> dict:
        """Wait."""
        return {"n": n}

    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    raw = StructuredTool(name="raw", args_schema=schema, func=lambda n: n + 1)
    seen = called(
        [Kit(), later, raw, Tool("length", len, "Count letters.")],
        *(ToolCall(name, text="Hi") for name in ("shout", "whisper")),
        *(ToolCall(name, n=1) for name in ("later", "raw")),
        ToolCall("length", __arg1="four"),
        ToolCall("raw", n="one"),
    )
    assert seen.texts[:5] == ["HI", "hi", '{"n": 1}', "2", "4"]
    assert "do not fit" in seen.texts[5]


def test_a_schemas_own_validators_decide_what_fits():
    class Tags(BaseModel):
        tags: list[str]

        @field_validator("tags", mode="before")
        @classmethod
        def split(cls, value):
            return value.split(",") if isinstance(value, str) else value

    count = StructuredTool(
        name="count", args_schema=Tags, func=lambda tags: len(tags), handle_validation_error="No."
    )
    seen = called(count, ToolCall("count", tags="a,b"), ToolCall("count", tags=1))
    assert seen.texts[0] == "2" and seen.texts[1].endswith("No.")


@dataclass(slots=True)
class Deps:
    user_id: str


@pytest.mark.parametrize("given", [orders, orders.func, tool(orders.func, timeout=9)])
def test_a_hidden_argument_comes_from_deps_or_the_run_and_never_from_the_model_or_state(given):
    call, state = ToolCall("orders", status="open"), {"user_id": "cy"}
    seen = called(given, call, ToolCall("orders", status="open", user_id="bo"), deps=Deps("ann"))
    assert list(seen.offered["orders"].parameters["properties"]) == ["status"]
    assert (seen.texts[0], seen.failed) == ("open orders of ann", [False, True])
    assert called(given, call, deps={"user_id": "al"}, state=state).texts == ["open orders of al"]
    assert called(given, call, state=state, user_id="di").texts == ["open orders of di"]
    with pytest.warns(GraphWarning, match="'orders' needs 'user_id'.*Pass deps="):
        assert called(given, call, state=state).failed == [True]


def test_a_key_of_state_is_not_sought_in_deps():
    def where(place: Annotated[str, InjectedState("city")]):
        return place

    with pytest.warns(GraphWarning, match="needs the state key 'city'"):
        assert called(where, ToolCall("where"), deps={"city": "Oslo"}).failed == [True]


def test_an_argument_is_hidden_wherever_it_is_marked():
    def whose(user_id: Annotated[str, InjectedToolArg]):
        return user_id

    def plain(user_id):
        return user_id

    def optional(user_id: "Annotated[str, InjectedToolArg()] | None" = None):
        return user_id

    class Unmarked(BaseModel):
        user_id: str

    class Aliased(BaseModel):
        user_id: Annotated[str, InjectedToolArg, Field(alias="userId")]

    tools = [
        StructuredTool(name="model", func=whose, args_schema=Unmarked),
        StructuredTool(name="json", func=whose, args_schema={"type": "object"}),
        StructuredTool(name="alias", func=plain, args_schema=Aliased),
        optional,
    ]
    for name in ("model", "json", "alias", "optional"):
        calls = ToolCall(name), ToolCall(name, user_id="bo"), ToolCall(name, userId="bo")
        seen = called(tools, *calls, deps=Deps("ann"))
        assert seen.offered[name].parameters["properties"] == {}
        assert (seen.texts[0], seen.failed) == ("ann", [False, True, True])
    assert called(optional, ToolCall("optional")).failed == [False]


def test_an_error_does_not_quote_a_hidden_argument():
    class Query(BaseModel):
        token: Annotated[str, InjectedToolArg]

        @model_validator(mode="after")
        def refuse(self):
            raise ValueError("closed")

    query = StructuredTool(name="query", args_schema=Query, func=print)
    (text,) = called(query, ToolCall("query"), deps={"token": "hush"}).texts
    assert "closed" in text and "hush" not in text


@pytest.mark.parametrize("wrap", [their_tool, tool])
def test_state_runtime_store_and_config_are_filled(wrap):
    def look(
        state: Annotated[dict, InjectedState],
        place: Annotated[str, InjectedState("city")],
        store: Annotated[InMemoryStore, InjectedStore()],
        runtime: ToolRuntime[dict, dict],
        config: RunnableConfig,
        call: Annotated[str, InjectedToolCallId],
    ) -> str:
        """Look around."""
        assert runtime.store is store is deps["store"] and runtime.tool_call_id == call
        users = runtime.context["user_id"], config["configurable"]["user_id"]
        return " ".join([state["city"], place, runtime.state["city"], *users])

    deps = {"user_id": "ann", "store": InMemoryStore()}
    seen = called(wrap(look), ToolCall("look"), deps=deps, state={"city": "Oslo"})
    assert seen.offered["look"].parameters["properties"] == {}
    assert seen.texts == ["Oslo Oslo Oslo ann ann"]


def test_aliases_a_state_model_and_a_subclasss_config_are_understood():
    class Place(BaseModel):
        city: str

    class Trip(BaseModel):
        origin: str = Field(alias="from")
        state: Annotated[Place, InjectedState]

    class Greet(BaseTool):
        name: str = "greet"
        description: str = "Greet."

        def _run(self, config: RunnableConfig):
            return config["configurable"]["user_id"]

    trip = StructuredTool(
        name="trip", args_schema=Trip, func=lambda origin, state: origin + state.city
    )
    calls = ToolCall("trip", origin="Rome-"), ToolCall("greet")
    seen = called([trip, Greet()], *calls, deps=Deps("ann"), state={"city": "Oslo"})
    assert seen.texts == ["Rome-Oslo", "ann"]
    assert seen.offered["greet"].parameters == {"type": "object", "properties": {}, "required": []}


@pytest.mark.parametrize("given", [remember, remember.func])
def test_a_commands_update_is_written_to_state(given):
    seen = called(given, ToolCall("remember", city="Oslo"))
    assert (seen.texts, seen.run.state) == (["Noted."], {"city": "Oslo"})


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (returning(Command(goto="billing", update={"a": 1})), r"Command\(goto=...\)"),
        (returning(Command(update={"a": 1, "messages": [AIMessage("Hi")]})), "edits the chat"),
        (returning(Command(update={"a": Overwrite([])})), "Overwrite of 'a'"),
        (StructuredTool.from_function(lambda: interrupt("?"), None, "f", "Ask."), "interrupt"),
    ],
)
def test_what_needs_langgraph_fails_the_call_by_name(given, named):
    with pytest.warns(GraphWarning, match=named):
        seen = called(given, ToolCall("f"))
    assert (seen.failed, seen.run.state) == ([True], {})


def test_content_blocks_reach_the_model_and_an_artifact_does_not():
    encoded = base64.b64encode(PNG).decode()
    blocks = [
        {"type": "text", "text": "Charts."},
        {"type": "image", "base64": encoded, "mime_type": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}},
        {"type": "image", "url": "https://example.com/a.gif?size=2"},
    ]
    chart = returning((blocks, "rows"), response_format="content_and_artifact")
    (result,) = called(chart, ToolCall("f")).results
    assert result.text == "Charts."
    assert result.attachments == (
        *[Attachment(PNG, media_type="image/png")] * 2,
        Attachment(url="https://example.com/a.gif?size=2", media_type="image/gif"),
    )


@pytest.mark.parametrize(("handler", "text"), [(False, "sold out"), ("Try later.", "Try later.")])
def test_a_tools_exception_is_a_failed_result(handler, text):
    def buy():
        """Buy."""
        raise ToolException("sold out")

    seen = called(StructuredTool.from_function(buy, handle_tool_error=handler), ToolCall("buy"))
    assert seen.failed == [True] and seen.texts[0].endswith(text)


def test_return_direct_ends_the_agent_with_the_result():
    model = calling(ToolCall("f"))
    agent = Agent("a", model, tools=[returning("as it is", return_direct=True)])
    assert Runner(chain(a=agent, b=str.upper)).run("Go.").output == "AS IT IS"
    assert len(model.requests) == 1


def test_options_apply_to_a_copy():
    asked = []
    plus = tool(add, name="plus", description="Sum.", approval=lambda a: asked.append(a) or True)
    model = calling(ToolCall("plus", a="2"))
    runner = Runner(Agent("a", model, tools=[tool(plus, sequential=True), add]))
    paused = runner.run("Go.")
    assert runner.resume(paused.run_id, {paused.pauses[0].id: "yes"}).output == "3"
    assert asked == [{"a": 2, "b": 1}]
    offered = {name: spec.description for name, spec in model.requests[0].tools.items()}
    assert offered == {"plus": "Sum.", "add": "Add two numbers."}


def test_a_blocking_tool_times_out():
    done = threading.Event()
    stuck = StructuredTool.from_function(lambda: done.wait(20), name="stuck", description="Wait.")
    seen = called(tool(stuck, timeout=0.05), ToolCall("stuck"))
    done.set()
    assert "Timeout" in seen.texts[0]


def test_what_cannot_work_is_refused_at_once():
    spaced = Tool("web search", len, "Search.")
    with pytest.raises(GraphError, match=r"'web search'.*name=\.\.\."):
        Agent("a", calling(), tools=[spaced])
    assert tool(spaced, name="search").spec.name == "search"
    with pytest.raises(GraphError, match=r"extras for one provider \(defer_loading\)"):
        tool(returning(1, extras={"defer_loading": True}))
    with pytest.raises(GraphError, match="timeout must be a positive"):
        tool(add, timeout=0)


def test_backends_agree():
    model = calling(ToolCall("orders", status="open"), ToolCall("remember", city="Oslo"))
    agent = Agent("a", model, tools=[tool(orders, approval=True), remember])
    result = assert_portable(agent, "Go.", answers=["yes"], deps=Deps("ann"))
    assert (result.output, result.state) == ("open orders of ann | Noted.", {"city": "Oslo"})


def test_a_framework_is_imported_only_for_its_own_tools():
    program = """
import sys
from harnest import Runner
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

def double(n: int):
    "Double it."
    return 2 * n

def run(tool):
    model = ScriptedModel([ToolCall("double", n=2), "Done."])
    Runner(Agent("a", model, tools=[tool])).run("Go.")
    loaded = [name for name in ("google.adk", "langchain_core", "langgraph") if name in sys.modules]
    print(model.requests[1].results[0].text, *loaded)

run(double)
from langchain_core.tools import tool
run(tool(double))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["4", "4 langchain_core"]
