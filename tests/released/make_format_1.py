"""Makes `format_1/`. It was run on commit 7567da2, with google-adk 2.17.1 and langgraph 1.3.6:

    PYTHONPATH=tests python tests/released/make_format_1.py

The files stand for what users stored with that release, so they are never made again.
"""

import json
import lzma
import sqlite3
import sys
import traceback
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from released_graphs import LETTER, desk, desk_model, order, profile, support, support_model
from released_hosts import FOLDER, AdkSession, LangGraphThread, StoreSession
from servers import Postgres

from harnest import NodeError
from harnest.stores import SqliteStore


def pause_order(open_session):
    """Leaves two of the order's three pauses open, and returns their ids."""
    session = open_session(order([], []), session_id="order")
    session.say("Order it.")
    session.answer({session.pauses()["lines/each[1]/review"]: "4.50"})
    return {"order": session.pauses()}


def fill(open_session):
    """Makes every session, and returns the ids of the pauses that a client would answer by id."""

    def chat(session_id, graph, *texts):
        session = open_session(graph, session_id=session_id)
        for text in texts:
            session.say(text)
        return session

    agent = desk(desk_model(), [])
    chat("profile", profile([]), "Remember me.")
    chat("chat", agent, "Hello.", "Where is A-1?", LETTER)
    chat("conversation", support(support_model()), "Hello.", LETTER)
    failing = chat("failed", agent, "Hello.")
    with suppress(NodeError):
        failing.say("Are you there?")
    approval = chat("approval", agent, "Hello.", "Refund A-1.")
    return pause_order(open_session) | {"approval": approval.pauses()}


def compress(file):
    """Replaces `file` with an xz archive, about a twentieth of its size."""
    file.with_name(f"{file.name}.xz").write_bytes(lzma.compress(file.read_bytes()))
    file.unlink()


def hide_folders_in_tracebacks():
    format_frame = traceback.StackSummary.format_frame_summary

    def without_folder(stack, frame, **options):
        text = format_frame(stack, frame, **options)
        return text.replace(frame.filename, Path(frame.filename).name)

    traceback.StackSummary.format_frame_summary = without_folder


def main():
    FOLDER.mkdir()
    (FOLDER / ".gitattributes").write_text("* -text\n")
    hide_folders_in_tracebacks()
    resumable = partial(AdkSession, file=FOLDER / "adk_resumable.db", is_resumable=True)
    pauses = {
        "adk": fill(partial(AdkSession, file=FOLDER / "adk.db")),
        "adk_resumable": pause_order(resumable),
        "langgraph": fill(partial(LangGraphThread, file=FOLDER / "langgraph.db")),
        "directory": fill(partial(StoreSession, store=FOLDER / "directory")),
    }
    with closing(SqliteStore(FOLDER / "sqlite.db")) as store:
        pauses["sqlite"] = fill(partial(StoreSession, store=store))
    with Postgres() as server:
        url = server.new_database()
        pauses["postgres"] = fill(partial(StoreSession, store=url))
        lines = server.run("pg_dump", "--no-owner", "--inserts", url).split("\n")
    statements = [line for line in lines if line and not line.startswith(("--", "\\"))]
    (FOLDER / "postgres.sql").write_text("\n".join([*statements, ""]), encoding="utf-8")
    (FOLDER / "pauses.json").write_text(json.dumps(pauses, indent=2) + "\n")

    (FOLDER / "directory/.scratch").rmdir()
    for locks in list(FOLDER.rglob("*locks")):
        locks.unlink()
    for file in list(FOLDER.glob("*.db")):
        with closing(sqlite3.connect(file)) as database:
            database.execute("VACUUM")
        compress(file)
    compress(FOLDER / "postgres.sql")


if __name__ == "__main__":
    if FOLDER.exists():
        sys.exit(f"{FOLDER} exists, and must stay as it is.")
    main()
