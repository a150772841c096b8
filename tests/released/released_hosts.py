"""One session of a graph, in each place that can keep it, driven through public APIs only.

`say` sends a user's message, `answer` answers pauses by id, and both return the output of a run
that completes. `pauses` has the id of each open pause, by node.
"""

import asyncio
import warnings
from contextlib import aclosing, contextmanager
from pathlib import Path

from harnest import Runner

FOLDER = Path(__file__).with_name("format_1")


class StoreSession:
    def __init__(self, graph, store, session_id):
        self.runner, self.session_id = Runner(graph, store=store), session_id

    def say(self, text):
        if pauses := self.pauses():
            return self.answer(dict.fromkeys(pauses.values(), text))
        return self._output(self.runner.run(text, session_id=self.session_id))

    def answer(self, answers):
        return self._output(self.runner.resume(self._paused_run(), answers))

    def pauses(self):
        run_id = self._paused_run()
        return {pause.node: pause.id for pause in self.runner.get(run_id).pauses} if run_id else {}

    def _paused_run(self):
        for run in self.runner.runs.summaries():
            if (run.session_id, run.status) == (self.session_id, "paused"):
                return run.run_id
        return None

    def _output(self, result):
        return None if result.status == "paused" else result.output


class AdkSession:
    def __init__(self, graph, file, session_id, is_resumable=False):
        from google.adk.apps import App, ResumabilityConfig
        from google.adk.runners import Runner
        from google.adk.sessions.sqlite_session_service import SqliteSessionService

        app = App(name="app", root_agent=graph.build("adk"))
        if is_resumable:
            with warnings.catch_warnings(action="ignore"):  # ADK calls this experimental.
                app.resumability_config = ResumabilityConfig(is_resumable=True)
        self.sessions = SqliteSessionService(str(file))
        self.runner = Runner(app=app, session_service=self.sessions, auto_create_session=True)
        self.ids = {"user_id": "ada", "session_id": session_id}

    def say(self, text):
        return asyncio.run(self._send([{"text": text}]))

    def answer(self, answers):
        responses = [
            {"id": id, "name": "adk_request_input", "response": {"result": answer}}
            for id, answer in answers.items()
        ]
        return asyncio.run(self._send([{"function_response": each} for each in responses]))

    def pauses(self):
        session = asyncio.run(self.sessions.get_session(app_name="app", **self.ids))
        nodes = {}
        for event in session.events:
            for call in event.get_function_calls():
                if call.name == "adk_request_input":
                    nodes[call.id] = call.args["payload"]["node"]
            for response in event.get_function_responses():
                nodes.pop(response.id, None)
        return {node: id for id, node in nodes.items()}

    def state_keys(self):
        session = asyncio.run(self.sessions.get_session(app_name="app", **self.ids))
        return {key for key, value in session.state.items() if value is not None}

    async def _send(self, parts):
        from google.genai.types import Content

        turn = self.runner.run_async(**self.ids, new_message=Content(role="user", parts=parts))
        async with aclosing(turn):
            outputs = [event.output async for event in turn if event.output is not None]
        return outputs[-1] if outputs else None


class LangGraphThread:
    def __init__(self, graph, file, session_id):
        self.graph, self.file = graph, file
        self.config = {"configurable": {"thread_id": session_id}}

    def say(self, text):
        return self._invoke({"messages": [("user", text)]})

    def answer(self, answers):
        from langgraph.types import Command

        return self._invoke(Command(resume=answers))

    def pauses(self):
        with self._built() as built:
            return {each.value["node"]: each.id for each in built.get_state(self.config).interrupts}

    def state_keys(self):
        with self._built() as built:
            return set(built.get_state(self.config).values["state"])

    def _invoke(self, input):
        with self._built() as built:
            return built.invoke(input, self.config).get("value")

    @contextmanager
    def _built(self):
        from langgraph.checkpoint.sqlite import SqliteSaver

        with SqliteSaver.from_conn_string(str(self.file)) as saver:
            yield self.graph.build("langgraph", checkpointer=saver)
