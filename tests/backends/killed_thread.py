"""Kills a LangGraph thread after each of its saves in turn, and prints what became of each.

Run as a program, because it forks: `killed_thread.py FOLDER GRAPH`.
"""

import json
import operator
import os
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import count
from pathlib import Path

from common import chain
from langgraph.checkpoint.sqlite import SqliteSaver
from sample_graphs import fork

from harnest import Event, Map
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall

THREAD = {"configurable": {"thread_id": "t"}}


def did(what, context=None):
    """Logs a piece of work, and gives a receipt to look for in the database."""
    with open("calls", "a", encoding="utf-8") as log:
        log.write(f"{what} {context and context.key}\n")
    return f"<{what}>"


def agents():
    def pay(order: str, context) -> str:
        return did(f"pay-{order}", context)

    def script(request):
        order = request.messages[0].text
        if request.messages[-1].role == "tool":
            return did(f"reply-{order}")
        return ToolCall("pay", order=did(f"plan-{order}"))

    agent = Agent("payer", ScriptedModel(script), tools=[pay])
    return chain(inner=chain("inner", split=str.split, each=Map(agent)))


def writers():
    def write(value, context):
        return Event(value, state_delta={"log": [did(context.node, context)]})

    return chain(
        first=write,
        wide=fork("wide", a=write, b=write),
        last=lambda value, context: Event(context.state["log"], state_delta={"done": True}),
        options={"reducers": {"log": operator.add}},
    )


class Mortal(SqliteSaver):
    saves_left = -1

    def put(self, *arguments, **options):
        return self._then_die(super().put(*arguments, **options))

    def put_writes(self, config, writes, task_id, task_path=""):
        return self._then_die(super().put_writes(config, writes, task_id, task_path))

    def _then_die(self, result):
        self.saves_left -= 1
        if not self.saves_left:
            os.kill(os.getpid(), signal.SIGKILL)
        return result


def call(graph, given, saves=-1):
    """In a process of its own. True if that was killed."""
    if not (child := os.fork()):
        with Mortal.from_conn_string("threads.db") as saver:
            saver.conn.execute("PRAGMA synchronous = OFF")  # The machine stays up.
            saver.saves_left = saves
            built = graph.build("langgraph", checkpointer=saver)
            result = built.invoke(given, THREAD)
            kept = built.get_state(THREAD).values
        assert (kept["value"], kept["state"]) == (result["value"], result["state"])
        Path("result").write_text(json.dumps([result["value"], result["state"]]), encoding="utf-8")
        os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def saved_text():
    with closing(sqlite3.connect("threads.db")) as database:
        query = "SELECT checkpoint FROM checkpoints UNION ALL SELECT value FROM writes"
        return b"".join(blob for (blob,) in database.execute(query)).decode("latin-1")


def main(folder, name):
    graph = {"agents": agents, "writers": writers}[name]()
    os.chdir(folder)
    graph.build("langgraph").invoke({"value": "a"})  # So that no fork has anything to import.
    for saves in count(1):
        os.makedirs(here := f"{folder}/{saves}")
        os.chdir(here)
        Path("calls").touch()
        if not call(graph, {"value": "a b"}, saves):
            return
        text = saved_text()
        call(graph, None)
        calls = [line.split() for line in Path("calls").read_text(encoding="utf-8").splitlines()]
        saved = sorted({what for what, _ in calls if f"<{what}>" in text})
        result = json.loads(Path("result").read_text(encoding="utf-8"))
        print(json.dumps({"calls": calls, "saved": saved, "result": result}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
