"""Scripted models for ADK programs, and running a program beside its import."""

import asyncio
import functools
import json
import re
from collections.abc import Callable
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from harnest import Runner, import_graph
from harnest_adk._importing.original import OriginalSession
from harnest_conformance._subject import subjects

BACKENDS = ("native", "langgraph", "adk")
HOSTS = ("langgraph-hosted", "adk-hosted")


def in_a_loop(test):
    return functools.wraps(test)(lambda **given: asyncio.run(test(**given)))


def call(name, /, **arguments):
    return types.Part(function_call=types.FunctionCall(name=name, args=arguments))


def transfer(agent):
    return call("transfer_to_agent", agent_name=agent)


def content(*parts, role="model"):
    parts = [types.Part(text=each) if isinstance(each, str) else each for each in parts]
    return types.Content(role=role, parts=parts)


class Model(BaseLlm):
    """`script` takes the request, and gives parts, a response, or an exception to raise."""

    model: str = "scripted"
    script: Callable[..., Any]
    sent: Any

    async def generate_content_async(self, llm_request, stream=False):
        self.sent.append(shown(llm_request))
        reply = self.script(llm_request)
        if isinstance(reply, Exception):
            raise reply
        if not isinstance(reply, LlmResponse):
            usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=3)
            parts = reply if isinstance(reply, list) else [reply]
            reply = LlmResponse(content=content(*parts), usage_metadata=usage)
        yield reply


class Models:
    """Makes the models of one program, and keeps all that they are sent."""

    def __init__(self):
        self.sent = []

    def __call__(self, *replies):
        """One that gives those replies in turn, and then its last again."""
        left = list(replies)
        return self.of(lambda _: left.pop(0) if len(left) > 1 else left[0])

    def of(self, script):
        return Model(script=script, sent=self.sent)


def shown(request):
    schema = request.config.response_schema
    return {
        "agent": request.config.labels["adk_agent_name"],
        "config": request.config.model_dump(exclude_none=True, exclude={"response_schema"}),
        "schema": getattr(schema, "__name__", schema),
        "contents": [*map(_without_uuids, request.contents)],
    }


def _without_uuids(message):
    """ADK makes up the id of a `RequestInput`, and tells later agents of it."""
    dumped = message.model_dump(exclude_none=True)
    for part in dumped.get("parts", ()):
        part |= {"text": re.sub(r"[-0-9a-f]{36}", "id", part["text"])} if "text" in part else {}
    return dumped


def unordered(request):
    """The events of parallel branches reach a later agent in the order in which they came."""
    return request | {"contents": sorted(request["contents"], key=as_text)}


def as_text(value):
    return json.dumps(value, sort_keys=True, default=repr)


def answer_to(prompt):
    return "yes"


def on_adk(program, messages, state=None, answer=answer_to):
    """What comes of each message, and of each round of answers."""

    async def run():
        session, seen = OriginalSession(program), []
        for index, message in enumerate(messages):
            result = await session.say(message, None if index else state)
            while result.status == "paused":
                seen.append(("paused", sorted(result.prompts, key=as_text)))
                result = await session.answer([*map(answer, result.prompts)])
            error = result.error
            seen.append(_failed(error) if error else ("completed", result.output, result.state))
        return seen

    return asyncio.run(run())


def imported_on(backend, program, messages, state=None, answer=answer_to):
    if backend in HOSTS:
        return asyncio.run(_hosted(backend, import_graph(program), messages, state, answer))
    runner, seen = Runner(import_graph(program), backend=backend), []
    for index, message in enumerate(messages):
        result = runner.run(message, session_id="original", state=None if index else state)
        while result.status == "paused":
            seen.append(("paused", sorted((each.prompt for each in result.pauses), key=as_text)))
            answers = {each.id: answer(each.prompt) for each in result.pauses}
            result = runner.resume(result.run_id, answers)
        if error := result.error:
            seen.append(_failed(error.__cause__ or error))
        else:
            seen.append(("completed", result.output, dict(result.state)))
    return seen


def subject_named(name):
    return next(each for each in subjects(name.split("-")[0]) if each.name == name)


async def _hosted(name, graph, messages, state, answer):
    """Under the framework's own runner, built anew for each call."""
    seen = []
    async with subject_named(name).conversation(graph) as talk:
        for index, message in enumerate(messages):
            result = await talk.say(message, state=None if index else state)
            while result.status == "paused":
                seen.append(
                    ("paused", sorted((each.prompt for each in result.pauses), key=as_text))
                )
                result = await talk.answer({each.id: answer(each.prompt) for each in result.pauses})
            error = result.error and (result.error.__cause__ or result.error)
            seen.append(_failed(error) if error else ("completed", result.output, result.state))
    return seen


def _failed(error):
    """Pydantic's message has the name under which ADK happened to check the value."""
    name = type(error).__name__
    return "failed", name, "" if name == "ValidationError" else str(error)


def same_as_on_adk(make, *messages, backends=BACKENDS, is_parallel=False, **options):
    """Asserts that the import of `make(models)` does what it does. Gives that, and the requests."""

    def sent(models):
        return sorted(map(unordered, models.sent), key=as_text) if is_parallel else models.sent

    messages = messages or ["Hello."]
    expected = on_adk(make(original := Models()), messages, **options)
    for backend in backends:
        seen = imported_on(backend, make(models := Models()), messages, **options)
        assert sent(models) == sent(original), backend
        assert seen == expected, backend
    return expected, original.sent
