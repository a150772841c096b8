"""One session under ADK's own runner, as an application would hold it."""

import asyncio
import warnings
from contextlib import aclosing
from dataclasses import dataclass

from google.adk.apps import App, ResumabilityConfig
from google.adk.events._interrupts import index_open_interrupts
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from harnest import Graph
from harnest.agent import Agent


@dataclass
class Turn:
    events: list

    @property
    def output(self):
        return self.events[-1].output

    @property
    def texts(self):
        parts = [part for event in self.events if event.content for part in event.content.parts]
        return [part.text for part in parts if part.text]

    @property
    def calls(self):
        return [call for event in self.events for call in event.get_function_calls()]

    @property
    def asked(self):
        """By node, the id of each request for input."""
        requests = (call for call in self.calls if call.name.startswith("adk_request_"))
        return {call.args["payload"]["node"]: call.id for call in requests}

    @property
    def paths(self):
        """The nodes that events came from, without ADK's run ids."""
        paths = (event.node_info.path.split("/") for event in self.events)
        return ["/".join(part.partition("@")[0] for part in path) for path in paths]


def text(said):
    return types.Content(role="user", parts=[types.Part(text=said)])


def responses(answers, name="adk_request_input"):
    parts = [
        types.Part(function_response=types.FunctionResponse(id=key, name=name, response=response))
        for key, response in answers.items()
    ]
    return types.Content(role="user", parts=parts)


def results(answers):
    return responses({key: {"result": value} for key, value in answers.items()})


class Chat:
    def __init__(
        self, root, sessions=None, session_id="s", resumable=False, plugins=(), **services
    ):
        self.sessions = sessions or InMemorySessionService()
        self.where = {"user_id": "u", "session_id": session_id}
        root = root.build("adk") if isinstance(root, Graph | Agent) else root
        app = App(name="app", root_agent=root, plugins=list(plugins))
        if resumable:
            with warnings.catch_warnings(action="ignore"):  # ADK calls this experimental.
                app.resumability_config = ResumabilityConfig(is_resumable=True)
        self.runner = Runner(
            app=app, session_service=self.sessions, auto_create_session=True, **services
        )

    def events(self, message, **options):
        return aclosing(self.runner.run_async(**self.where, new_message=message, **options))

    async def turn(self, message, **options):
        async with self.events(message, **options) as events:
            return Turn([event async for event in events])

    def send(self, message, **options):
        return asyncio.run(self.turn(message, **options))

    def say(self, said, **options):
        return self.send(text(said), **options)

    def say_and_leave(self, said, at):
        """Stop reading at the final response whose text is `at`. Tells whether there was one."""

        async def read():
            async with self.events(text(said)) as events:
                async for event in events:
                    if event.is_final_response() and Turn([event]).texts == [at]:
                        return True
            return False

        return asyncio.run(read())

    def answer(self, answers, **options):
        return self.send(results(answers), **options)

    def recover(self, **options):
        """Go on with the latest invocation."""
        return self.send(None, invocation_id=self.session.events[-1].invocation_id, **options)

    def rewind(self, turn):
        """To just before the invocation of `turn`."""
        invocation = turn.events[0].invocation_id
        asyncio.run(self.runner.rewind_async(**self.where, rewind_before_invocation_id=invocation))

    @property
    def session(self):
        return asyncio.run(self.sessions.get_session(app_name="app", **self.where))

    @property
    def state(self):
        return {k: v for k, v in self.session.state.items() if not k.startswith("_harnest:")}

    @property
    def open_requests(self):
        """The ids that ADK itself takes to be unanswered."""
        return set(index_open_interrupts(self.session.events))
