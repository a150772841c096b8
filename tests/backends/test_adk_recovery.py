"""A resumable app goes on after a failure, a cancellation or a crash, and repeats nothing (H5)."""

import asyncio
import itertools
import multiprocessing
import os
import signal
from contextlib import suppress

import pytest
from adk_chat import Chat, results, text
from common import chain
from desk_graphs import paying, shown
from google.adk.agents.run_config import RunConfig
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from sample_graphs import asking, fork, noting

from harnest import Event, Map, NodeError, ResumeError
from harnest.agent import Agent
from harnest.testing import ScriptedModel, ToolCall


class Crash(BaseException):
    pass


class Crashing:
    """Stores events until it has stored `left` of them. Then it crashes, and stores no more."""

    left = -1

    async def append_event(self, session, event):
        await super().append_event(session, event)
        self.left -= 1
        if not self.left:
            self.crash()
        return event

    def crash(self):
        raise Crash


class CrashingSqlite(Crashing, SqliteSessionService):
    pass


class CrashingMemory(Crashing, InMemorySessionService):
    pass


def payroll(record):
    """An agent in a `Map` in a nested graph. Each model call and tool call gives `record` what it
    does, and a token that its result has too."""

    def done(what, key=None):
        record(what, token := os.urandom(8).hex(), key)
        return token

    def pay(order: str, token: str, context):
        return done(f"pay {order}", context.key)

    def reply(request):
        person = request.messages[0].text
        token = done(f"ask {person} {len(request.messages)}")
        if request.results:
            return f"{person} {token}"
        return [ToolCall("pay", order=f"{person} {n}", token=token) for n in (1, 2)]

    each = Map(Agent("clerk", ScriptedModel(reply), tools=[pay]))
    inner = chain("inner", split=str.split, each=each)
    return chain(inner=inner, names=lambda replies: [text[:3].upper() for text in replies])


def check_recovery(file, before):
    """Resume the run in `file`, which has made the calls in `before`."""
    after = []
    chat = Chat(
        payroll(lambda *call: after.append(call)), SqliteSessionService(file), resumable=True
    )
    # A bare message is stored as it is emitted, while its task is still in flight.
    saves = (event for event in chat.session.events if event.custom_metadata)
    stored = "".join(event.model_dump_json() for event in saves)
    saved = {what for what, token, _ in before if token in stored}
    chat.recover()
    everything = {what for what, _, _ in before + after}
    assert sorted(what for what, _, _ in after) == sorted(everything - saved)
    assert len(everything) == 8
    keys = {(what, key) for what, _, key in before + after if key}
    assert len(keys) == len(dict(keys)) == len({key for _, key in keys}) == 4
    outputs = [event.output for event in chat.session.events]
    assert outputs.count(["ADA", "BOB"]) == 1
    return len(saved)


def test_an_agent_in_a_map_in_a_nested_graph_survives_a_crash_at_every_save(tmp_path):
    saved = []
    for count in itertools.count(1):
        calls, file = [], str(tmp_path / f"{count}.db")
        sessions = CrashingSqlite(file)
        sessions.left = count
        graph = payroll(lambda *call, calls=calls: calls.append(call))
        with suppress(Crash):
            Chat(graph, sessions, resumable=True).say("ada bob")
            break
        saved.append(check_recovery(file, calls))
    assert len(saved) > 20
    assert (saved[0], saved[-1]) == (0, 8)


def run_until_killed(file, log):
    def record(*call):
        with open(log, "a") as lines:
            print(*call, sep=",", file=lines)

    class Killing(CrashingSqlite):
        left = 14

        def crash(self):
            os.kill(os.getpid(), signal.SIGKILL)

    Chat(payroll(record), Killing(file), resumable=True).say("ada bob")


def test_it_survives_kill_9(tmp_path):
    file, log = str(tmp_path / "sessions.db"), tmp_path / "calls"
    process = multiprocessing.get_context("spawn").Process(
        target=run_until_killed, args=(file, log)
    )
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    calls = [line.split(",") for line in log.read_text().splitlines()]
    before = [(what, token, None if key == "None" else key) for what, token, key in calls]
    assert 0 < check_recovery(file, before) < 8


@pytest.mark.parametrize("way", ["id", "text"])
def test_an_answer_survives_a_crash_at_every_save(way):
    for count in itertools.count(1):
        calls = []
        inner = chain("inner", ask=asking(calls), pay=noting(calls))
        chat = Chat(chain(inner=inner, mail=noting(calls)), CrashingMemory(), resumable=True)
        request = chat.say("hi").asked["inner/ask"]
        chat.sessions.left = count
        with suppress(Crash):
            chat.send(text("yes") if way == "text" else results({request: "yes"}))
            break
        marks = [(e.custom_metadata or {}).get("harnest", {}) for e in chat.session.events]
        saved = {mark.get("task") for mark in marks}
        calls.clear()
        chat.recover()
        assert calls == [task for task in ("inner/pay", "mail") if task not in saved]
        assert (chat.session.events[-1].output, chat.open_requests) == ("yes", set())
    assert count > 5


def flaky(calls):
    def node(value, context):
        calls.append("flaky")
        if calls.count("flaky") == 1:
            raise ConnectionError("once")
        return context.state.get("limit", value)

    return chain(first=noting(calls), both=fork("both", ok=noting(calls), flaky=node))


@pytest.mark.parametrize("recent", [None, 1])
def test_a_failed_invocation_goes_on_from_the_failed_task(recent):
    calls = []
    chat = Chat(flaky(calls), resumable=True)
    with pytest.raises(NodeError):
        chat.say("hi")
    config = RunConfig(get_session_config=GetSessionConfig(num_recent_events=recent))
    assert chat.recover(run_config=config).output == {"ok": "hi", "flaky": "hi"}
    assert sorted(calls) == ["both/ok", "first", "flaky", "flaky"]


def test_an_invocation_that_was_cut_short_goes_on_with_the_callers_state():
    calls = []

    async def cut_short():
        async def slow(value):
            await release.wait()
            return "slow"

        def quick(value):
            calls.append("quick")
            return Event(state_delta={"limit": 1000, "other": 1})

        release = asyncio.Event()
        both = fork("both", quick=quick, slow=slow)
        chat = Chat(chain(both=both, read=lambda _, context: dict(context.state)), resumable=True)
        async with chat.events(text("hi")) as events:
            async for event in events:
                if event.output == "hi":
                    break
        release.set()
        return await chat.turn(None, invocation_id=event.invocation_id, state_delta={"limit": 5})

    assert asyncio.run(cut_short()).output == {"limit": 5, "other": 1}
    assert calls == ["quick"]


def test_a_completed_invocation_has_nothing_left_to_do():
    calls = []
    chat = Chat(chain(pay=noting(calls), drop=lambda value: None), resumable=True)
    chat.say("hi")
    assert (chat.recover().events, calls) == ([], ["pay"])


def test_resuming_an_invocation_that_was_not_saved_says_why():
    chat = Chat(flaky([]))
    with pytest.raises(NodeError):
        chat.say("hi")
    with pytest.raises(ResumeError, match="resumability_config"):
        chat.recover()


@pytest.mark.parametrize("resumable", [False, True])
@pytest.mark.parametrize("depth", range(3))
def test_after_a_crash_at_any_save_the_next_turn_has_each_saved_result_once(depth, resumable):
    found = set()
    for count in itertools.count(1):
        (graph, model), sessions = paying(depth), CrashingMemory()
        chat = Chat(graph, sessions, resumable=resumable)
        chat.say("Hello")
        sessions.left = count
        with suppress(Crash):
            chat.say("Go")
            break
        ended = [event.node_info.name for event in chat.session.events if event.custom_metadata]
        saved = [f"paid {n + 1}" for n in range(ended.count("run"))]
        chat.say("Well?")
        chat.say("Thanks")
        assert [text for text in shown(model) if text.startswith("paid")] == saved, count
        assert shown(model)[:2] + shown(model)[-3:] == ["Hello", "Done", "Well?", "Done", "Thanks"]
        found.add(len(saved))
    assert found == {0, 1, 2, 3}
