"""Invocations that commit 7567da2 left unfinished in a resumable ADK app go on."""

import asyncio
import lzma

import pytest
from released_adk_graphs import confirming, inside_a_workflow, shipping
from released_hosts import FOLDER, AdkSession


@pytest.fixture
def open_session(tmp_path):
    file = tmp_path / "sessions.db"
    file.write_bytes(lzma.decompress((FOLDER / "adk_unfinished.db.xz").read_bytes()))
    return lambda graph, name: AdkSession(graph, file, name, is_resumable=True)


async def resume(session):
    stored = await session.sessions.get_session(app_name="app", **session.ids)
    events = session.runner.run_async(**session.ids, invocation_id=stored.events[-1].invocation_id)
    return [event async for event in events][-1].output


@pytest.mark.parametrize("name", ["failed", "killed"])
def test_it_goes_on_from_the_unfinished_task_with_its_key(open_session, name):
    calls = []
    output = asyncio.run(resume(open_session(shipping(calls), name)))
    assert output == [True, ["first", "billed", "second", "billed"], ["first", "log", "second"]]
    assert calls == ["ship"]


@pytest.mark.parametrize(
    ("name", "turns"),
    [("failed", ["first"]), ("killed", ["first"]), ("undone", ["first", "third"])],
)
def test_later_turns_have_none_of_its_writes(open_session, name, turns):
    session = open_session(shipping([]), name)
    for text in ("a", "b"):
        turns = [*turns, text]
        log = [entry for turn in turns for entry in (turn, "billed")]
        assert session.say(text) == [True, log, sorted([*turns, "log"])]


def test_one_of_adks_own_nodes_receives_its_answer(open_session):
    calls = []
    assert open_session(confirming(calls), "own").answer({"ask": "yes"}) == "YES"
    assert calls == []


def test_a_larger_workflow_does_not_run_the_completed_ones_again(open_session):
    calls = []
    session = open_session(inside_a_workflow(calls), "inside")
    session.answer({"ask": "yes"})
    assert (calls, session.pauses()) == ([], {})
