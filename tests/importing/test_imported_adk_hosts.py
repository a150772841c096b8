"""An imported ADK program from backend to backend, and under a framework's own runner."""

import asyncio
from dataclasses import replace
from itertools import permutations

import pytest
from adk_programs import (
    BACKENDS,
    HOSTS,
    Models,
    call,
    content,
    in_a_loop,
    same_as_on_adk,
    subject_named,
)
from google.adk.agents import LlmAgent, RunConfig
from google.adk.events import RequestInput
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool
from google.adk.workflow import Workflow
from google.genai import types
from pydantic import BaseModel, Field

from harnest import Runner, import_graph
from harnest.backend import calls, load_backend
from harnest_conformance import Guard

pytestmark = pytest.mark.filterwarnings(r"ignore:\[EXPERIMENTAL")


def refund(amount: int, tool_context):
    tool_context.state["refunded"] = tool_context.state.get("refunded", 0) + amount
    return "Refunded."


def desk(models, **options):
    def script(request):
        result = request.contents[-1].parts[0].function_response
        return f"{result.response}" if result else call("refund", amount=5)

    return LlmAgent(name="desk", model=models.of(script), tools=[FunctionTool(refund, **options)])


def reviewed(models):
    def review(node_input):
        return RequestInput(message=node_input)

    return Workflow(name="flow", edges=[("START", desk(models, require_confirmation=True), review)])


@pytest.mark.parametrize("order", [*permutations(BACKENDS)][::2], ids="-".join)
def test_a_run_goes_on_from_each_pause_on_another_backend(order, tmp_path):
    models, result = Models(), None
    for backend in order:  # Each has an import of its own, as another process would.
        runner = Runner(import_graph(reviewed(models)), backend, store=tmp_path)
        result = (
            runner.resume(result.run_id, {result.pauses[0].id: "yes"})
            if result
            else runner.run("Hi")
        )
    assert (result.output, result.state, len(models.sent)) == ("yes", {"refunded": 5}, 2)


def test_the_session_service_has_only_the_writes_that_an_event_has():
    async def look(callback_context, llm_request):
        callback_context.state["new"] = 1
        own = callback_context.session
        service = callback_context.get_invocation_context().session_service
        stored = await service.get_session(
            app_name=own.app_name, user_id=own.user_id, session_id=own.id
        )
        callback_context.state["stored"] = [*stored.state]

    def make(models):
        return LlmAgent(name="a", model=models("Hi."), before_model_callback=look)

    assert same_as_on_adk(make, state={"old": 1})[0][0][2]["stored"] == ["old"]


def test_the_original_gives_a_result_for_each_answer():
    results = load_backend("adk").importer.run_original(
        reviewed(Models()), "Hi", state={"refunded": 1}, answers=["yes", "Fine.", "unused"]
    )
    assert [each.status for each in results] == ["paused", "paused", "completed"]
    assert (results[1].prompts, results[2].output) == (["{'result': 'Refunded.'}"], "Fine.")
    assert results[2].state == {"refunded": 6}


@pytest.mark.parametrize("host", HOSTS)
def test_a_host_shows_the_calls_and_its_chat_is_the_history(host):
    async def talk(models):
        async with subject_named(host).conversation(import_graph(desk(models))) as chat:
            first = await chat.say("My card is 4242.")
            await chat.say("Again.")
            return first.shown, await chat.read_chat()

    shown, chat = asyncio.run(talk(models := Models()))
    assert [each.role for each in shown] == ["assistant", "tool", "assistant"]
    assert (shown[0].calls[0].arguments, shown[1].text) == ({"amount": 5}, "Refunded.")
    assert [each.role for each in chat] == ["user", "assistant", "tool", "assistant"] * 2
    assert len(models.sent[-1]["contents"]) == 7


def test_an_edit_of_the_chat_is_what_the_model_is_sent():
    async def talk(models):
        graph = import_graph(LlmAgent(name="a", model=models("Your card is 4242.", "Fine.")))
        async with subject_named("langgraph-hosted").conversation(graph) as chat:
            await chat.say("It is 4242.")
            asked, answered = await chat.read_chat()
            await chat.edit_chat({asked.id: "It is secret.", answered.id: "Noted."})
            await chat.say("Again.")

    asyncio.run(talk(models := Models()))
    assert [(each["role"], each["parts"][0]["text"]) for each in models.sent[-1]["contents"]] == [
        *(("user", "It is secret."), ("model", "Noted."), ("user", "Again."))
    ]


@pytest.mark.parametrize(
    ("guard", "reply", "state"),
    [
        (Guard(before_tool=lambda _: calls.Answer("Vetoed.")), "{'result': 'Vetoed.'}", {}),
        (Guard(after_tool=lambda _: "Hidden."), "{'result': 'Hidden.'}", {"refunded": 5}),
    ],
)
@pytest.mark.parametrize("is_inside", [False, True])
def test_adks_plugins_guard_each_call(guard, reply, state, is_inside):
    def inner_only(hook):
        return hook and (
            lambda seen: None if "result'" in str(seen) or "desk" in str(seen) else hook(seen)
        )

    agent = desk(Models())
    if is_inside:
        lead = Models().of(
            lambda r: (
                p.response["result"]
                if (p := r.contents[-1].parts[0].function_response)
                else call("desk", request="Hi")
            )
        )
        agent = LlmAgent(name="lead", model=lead, tools=[AgentTool(agent)])
    guard = replace(
        guard, before_tool=inner_only(guard.before_tool), after_tool=inner_only(guard.after_tool)
    )
    seen = asyncio.run(subject_named("adk-hosted").run(import_graph(agent), "Hi", guard=guard))
    assert (seen.output, seen.state) == (reply, state)


class Login(BaseModel):
    password: str = Field(exclude=True)


def test_a_secret_in_the_state_is_not_in_what_adk_serves():
    def sign_in(tool_context):
        tool_context.state["login"] = Login(password="hunter2")

    def check(tool_context):
        return len(tool_context.state["login"].password)

    models = Models()
    agent = LlmAgent(
        name="a", model=models(call("sign_in"), "In.", call("check"), "Ok."), tools=[sign_in, check]
    )
    runner = InMemoryRunner(node=import_graph(agent).build("adk"))
    events = asyncio.run(runner.run_debug(["One.", "Two."], quiet=True))
    served = [
        [e.content, e.output, e.actions, (e.custom_metadata or {}).get("harnest")] for e in events
    ]
    assert "hunter2" not in str(served)
    assert "'result': 7" in str(models.sent[-1])


@in_a_loop
async def test_adks_runner_gives_it_the_message_and_the_config_and_is_told_of_artifacts():
    async def save(tool_context):
        await tool_context.save_artifact("report", types.Part(text="Fine."))
        return tool_context.run_config.custom_metadata

    async def run(convert):
        agent = LlmAgent(name="a", model=(models := Models())(call("save"), "Ok."), tools=[save])
        runner, ids = InMemoryRunner(node=convert(agent)), {"user_id": "u", "session_id": "s"}
        await runner.session_service.create_session(app_name=runner.app_name, **ids)
        photo = types.Part.from_bytes(data=b"png", mime_type="image/png")
        events = runner.run_async(
            **ids,
            new_message=content("Before", photo, "after", role="user"),
            run_config=RunConfig(custom_metadata={"tenant": 1}),
        )
        saved = [e.actions.artifact_delta async for e in events if e.actions.artifact_delta]
        return saved, models.sent

    assert await run(lambda agent: import_graph(agent).build("adk")) == await run(lambda a: a)
