"""Takes one turn of a conversation under each framework's SQLite persistence, and exits.

Usage: restarted_turn.py FOLDER TURN, where TURN is JSON: text, or answers by node.
Prints, as JSON by host, the nodes that ran, the nodes that ask, and the `repr` of any output.
"""

import asyncio
import json
import sys
from pathlib import Path

from adk_chat import Chat
from common import chain
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from langgraph_thread import asked
from sample_graphs import AWKWARD, Amount, asking, deep_pauses, fork

from harnest import Event, ResumeError

THREAD = {"configurable": {"thread_id": "t"}}


def graph(calls):
    def keep(text):
        return Event(state_delta={"kept": AWKWARD})

    def read(value, context):
        return [value, context.state["kept"], context.outputs["pauses"]]

    pauses = fork("pauses", deep=deep_pauses(calls), held=lambda text: AWKWARD)
    return chain(keep=keep, pauses=pauses, last=asking(calls, schema=Amount), read=read)


def adk(graph, file, given):
    chat = Chat(graph, SqliteSessionService(file))
    turn = chat.say(given) if isinstance(given, str) else chat.answer(given)
    return turn.asked, turn.output


def langgraph_input(given):
    return {"messages": [("user", given)]} if isinstance(given, str) else Command(resume=given)


def langgraph_outcome(result):
    return (asked(result), None) if "__interrupt__" in result else ({}, result["value"])


def langgraph_sync(graph, file, given):
    with SqliteSaver.from_conn_string(file) as saver:
        built = graph.build("langgraph", checkpointer=saver)
        return langgraph_outcome(built.invoke(langgraph_input(given), THREAD))


def langgraph_async(graph, file, given):
    async def call():
        async with AsyncSqliteSaver.from_conn_string(file) as saver:
            built = graph.build("langgraph", checkpointer=saver)
            return await built.ainvoke(langgraph_input(given), THREAD)

    return langgraph_outcome(asyncio.run(call()))


def take(host, folder, turn):
    calls, known = [], folder / f"{host.__name__}.json"
    ids = json.loads(known.read_text()) if known.exists() else {}
    given = turn if isinstance(turn, str) else {ids[node]: turn[node] for node in turn}
    try:
        open_ids, output = host(graph(calls), str(folder / f"{host.__name__}.db"), given)
    except ResumeError:
        return {"ran": calls, "refused": True}
    known.write_text(json.dumps(ids | open_ids))
    return {"ran": sorted(calls), "asks": list(open_ids), "output": repr(output)}


if __name__ == "__main__":
    folder, turn = Path(sys.argv[1]), json.loads(sys.argv[2])
    hosts = (adk, langgraph_sync, langgraph_async)
    print(json.dumps({host.__name__: take(host, folder, turn) for host in hosts}))
