"""The session's transcript: what goes in, what agents are shown, and what a failure leaves."""

import asyncio
import random
import re
from dataclasses import replace

import pytest
from agent_graphs import shown
from common import chain
from pydantic import BaseModel, Field

from harnest import (
    END,
    ERROR,
    START,
    Attachment,
    ChatMessage,
    Edge,
    Event,
    Graph,
    Join,
    Map,
    Pause,
    ResumeError,
    Runner,
)
from harnest.agent import Agent, ModelError, Router, tool
from harnest.stores import MemoryStore, SqliteStore
from harnest.testing import ScriptedModel, ToolCall

CARD = "4111 1111"
PHOTO = Attachment(b"\x89PNG" + bytes(range(256)) * 400, media_type="image/png", name="dent.png")


@pytest.fixture(params=["memory", "directory", "sqlite"])
def store(request, tmp_path):
    stores = {"memory": MemoryStore(), "directory": tmp_path}
    return stores.get(request.param) or f"sqlite:///{tmp_path}/runs.db"


def parrot():
    return ScriptedModel(lambda request: f"{request.agent}:{request.input}")


def lines(transcript):
    return [(each.role, each.author, each.text) for each in transcript]


def redact(text):
    return re.sub(r"\d{4} \d{4}", "[card]", text)


def test_it_holds_messages_calls_results_and_outputs_in_task_order(store):
    async def slow(text):
        await asyncio.sleep(0.01)
        return Event(message="slow")

    model = ScriptedModel([["Looking.", ToolCall("ping")], "Found."])
    nodes = {
        "slow": slow,
        "clerk": Agent("desk", model, tools=[tool(lambda: "pong", name="ping")]),
        "both": Join(),
        "sum": lambda both: "Done.",
    }
    edges = [
        (START, "clerk"),
        (START, "slow"),
        ("slow", "both"),
        ("clerk", "both"),
        ("both", "sum"),
    ]
    runner = Runner(Graph("g", nodes, [Edge(*each) for each in edges]), store=store)
    result = runner.run("Go.", session_id="s")
    assert lines(result.transcript) == [
        ("user", "user", "Go."),
        ("assistant", "slow", "slow"),
        ("assistant", "desk", "Looking."),
        ("tool", "desk", "pong"),
        ("assistant", "desk", "Found."),
        ("assistant", "sum", "Done."),
    ]
    _, _, call, reply, *_ = result.transcript
    assert (call.calls, reply.call_id) == ((ToolCall("ping"),), call.calls[0].id)
    ids = [each.id for each in result.transcript]
    assert len(set(ids)) == 6 and ids == [each.id for each in runner.get(result.run_id).transcript]
    assert result.messages == ["slow", "Looking.", "Found."]


@pytest.mark.parametrize(
    ("node", "said"),
    [
        (str.upper, ["HI"]),
        (lambda text: text, []),
        (len, []),
        (lambda text: Event("Once.", message="Once."), ["Once."]),
        (chain("inner", upper=str.upper, keep=lambda text: text), []),
    ],
)
def test_the_output_is_there_only_if_it_is_the_last_tasks_own_unsaid_text(node, said):
    assert [each.text for each in Runner(chain(last=node)).run("hi").transcript] == ["hi", *said]


def test_a_context_has_it_as_the_step_began_at_any_depth():
    def look(_, context):
        yield Event(message="later")
        yield [each.text for each in context.transcript]

    def speak(text):
        return Event([0], message=f"heard {text}")

    runner = Runner(chain(speak=speak, each=Map(chain("inner", say=speak, look=look))))
    runner.run("one", session_id="s")
    (seen,) = runner.run("two", session_id="s").output
    assert seen == ["one", "heard one", "heard 0", "later", "two", "heard two", "heard 0"]


def test_it_is_indexed_as_a_list_is():
    def compare(_, context):
        ours, plain = context.transcript, list(context.transcript)
        places = [
            0,
            3,
            -1,
            -71,
            slice(-3, None),
            slice(-5, -2),
            slice(-3, 70),
            slice(None, None, -1),
        ]
        places += [slice(-2, -6, -1), slice(-200, None), slice(None, -68), slice(-3, 0)]
        with pytest.raises(IndexError):
            ours[-72]
        return len(ours), ours == plain, [ours[at] == plain[at] for at in places]

    chat = [{"role": "user", "text": str(number)} for number in range(70)]
    count, is_equal, checks = Runner(chain(c=compare)).run("hi", transcript=chat).output
    assert (count, is_equal, all(checks)) == (71, True, True)


def test_an_answer_is_a_message_only_where_it_is_text():
    nodes = {
        "name": lambda _: Pause("Name?"),
        "age": lambda _: Pause("Age?", schema=int),
        "sure": lambda _: Pause("Sure?", choices=["yes"]),
    }
    runner = Runner(chain(**nodes))
    result = runner.run({"not": "text"})
    for answer in ("Ann", "42", "yes"):
        result = runner.resume(result.run_id, {result.pauses[0].id: answer})
    assert result.transcript == [ChatMessage("user", "Ann"), ChatMessage("user", "yes")]


def test_an_agent_sees_what_a_plain_node_said_before_a_pause():
    model = parrot()
    ask = lambda _: (each for each in [Event(message="Want tracking?"), Pause("?")])  # noqa: E731
    runner = Runner(chain(ask=ask, a=Agent("a", model)))
    paused = runner.run("my order?")
    runner.resume(paused.run_id, {paused.pauses[0].id: "please"})
    expected = [("user", "my order?"), ("assistant", "Want tracking?"), ("user", "please")]
    assert shown(model.requests[-1]) == expected


def _canned_or_agent(model):
    def pick(text):
        return Event(route="canned" if "pay" in text else "agent")

    nodes = {"pick": pick, "canned": lambda _: Event(message="Paid."), "a": Agent("a", model)}
    edges = [Edge(START, "pick"), Edge("pick", "canned", "canned"), Edge("pick", "a", "agent")]
    return Graph("answer", nodes, [*edges, Edge("canned", END), Edge("a", END)])


def _fails_on_a_card(text):
    if CARD in text:
        raise ValueError("no")
    return text


REDACTING = {
    "before the agent": lambda model: chain(redact=redact, a=Agent("a", model)),
    "before a plain node": lambda model: chain(redact=redact, b=_canned_or_agent(model)),
    "in a nested graph": lambda m: chain(all=chain("inner", redact=redact, b=_canned_or_agent(m))),
    "by a quiet agent": lambda model: chain(
        scrub=Agent("scrub", ScriptedModel(lambda request: redact(request.input)), speak=False),
        b=_canned_or_agent(model),
    ),
    "after a router": lambda model: chain(
        pick=Router(ScriptedModel(lambda _: "none"), {"x": "never"}),
        redact=redact,
        a=Agent("a", model),
    ),
    "by a node that fails": lambda model: chain(redact=_fails_on_a_card, a=Agent("a", model)),
    "for a history function": lambda model: chain(
        redact=redact, a=Agent("a", model, history=lambda context: context.transcript)
    ),
}


@pytest.mark.parametrize("place", REDACTING)
@pytest.mark.parametrize("is_kept_by_caller", [False, True])
def test_redaction_holds_in_every_later_turn(place, is_kept_by_caller):
    model = parrot()
    runner = Runner(REDACTING[place](model))
    result = None
    for text in (f"pay with {CARD}", "thanks", "bye"):
        if is_kept_by_caller:
            result = runner.run(text, transcript=result.transcript if result else [])
        else:
            result = runner.run(text, session_id="s")
    assert result.transcript[0].text == f"pay with {CARD}"
    assert CARD not in repr(model.requests)
    first = "thanks" if place == "by a node that fails" else "pay with [card]"
    assert shown(model.requests[-1])[0] == ("user", first)


def test_a_given_transcript_replaces_the_sessions_and_is_shown_as_it_is(store):
    model = parrot()
    runner = Runner(chain(redact=redact, a=Agent("a", model)), store=store)
    runner.run("forgotten", session_id="s")
    chat = [{"role": "user", "text": CARD}, ChatMessage("assistant", "Noted.")]
    runner.run("one", session_id="s", transcript=chat)
    runner.run("two", session_id="s")
    assert [text for _, text in shown(model.requests[-1])] == [
        CARD,
        "Noted.",
        "one",
        "a:one",
        "two",
    ]


@pytest.mark.parametrize("bad", ["hi", [{"role": "system", "text": "x"}], [{"content": "x"}], [3]])
def test_a_bad_transcript_is_refused_before_anything_is_stored(bad):
    runner = Runner(chain(a=str))
    with pytest.raises(TypeError, match="message"):
        runner.run("hi", transcript=bad)
    assert runner.list() == []


class Desk:
    """Pays unless it can see that it has. Its model fails the first `outages` times after that."""

    def __init__(self, outages=1, calls=("refund",)):
        self.paid, self._outages, self._calls = [], outages, calls
        self.model = ScriptedModel(self._reply)
        hold = tool(lambda: "held", name="hold", approval=True)
        self.agent = Agent("desk", self.model, tools=[self.refund, hold])

    def refund(self, context):
        self.paid.append(context.key)
        return "refunded"

    def _reply(self, request):
        if not any(each.tool == "refund" for each in request.messages):
            return [ToolCall(name) for name in self._calls]
        self._outages -= 1
        return ModelError("down") if self._outages >= 0 else "It is refunded."


def test_failed_turns_leave_their_messages_and_calls_even_through_a_prune(store):
    desk = Desk(outages=2)
    for text in ("Refund it.", "Hello?"):
        runner = Runner(desk.agent, store=store)
        assert runner.run(text, session_id="s").status == "failed"
        runner.runs.prune(status=None)
    assert Runner(desk.agent, store=store).run("Well?", session_id="s").output == "It is refunded."
    assert len(desk.paid) == 1
    asked = [text for _, text in shown(desk.model.requests[-1])]
    assert asked == ["Refund it.", "", "refunded", "Hello?", "Well?"]


def test_a_cancelled_turn_leaves_its_finished_calls_and_no_call_without_a_result(store):
    desk = Desk(outages=0, calls=("hold", "refund"))
    runner = Runner(chain(desk=desk.agent), store=store)
    runner.cancel(runner.run("Refund it.", session_id="s").run_id)
    assert runner.run("Well?", session_id="s").output == "It is refunded."
    _, _, held, refunded, _ = desk.model.requests[-1].messages
    assert (held.failed, "ended before" in held.text, refunded.text) == (True, True, "refunded")
    assert len(desk.paid) == 1


def test_a_resumed_turn_is_in_the_transcript_once(store):
    desk = Desk()
    runner = Runner(chain(desk=desk.agent), store=store)
    result = runner.resume(runner.run("Refund it.", session_id="s").run_id)
    assert [each.text for each in result.transcript] == [
        "Refund it.",
        "",
        "refunded",
        result.output,
    ]


@pytest.mark.parametrize("trouble", ["caught", "conflict"])
def test_calls_outlast_a_failure_that_is_caught_and_a_step_that_cannot_commit(trouble, store):
    desk = Desk(outages=trouble == "caught")
    nodes = {"desk": desk.agent, "sorry": lambda _: "Sorry."}
    edges = [
        Edge(START, "desk"),
        Edge("desk", END),
        Edge("desk", "sorry", ERROR),
        Edge("sorry", END),
    ]
    if trouble == "conflict":
        write = lambda text: Event(state_delta={"x": 1} if "." in text else {})  # noqa: E731
        nodes = {"desk": chain("both", a=desk.agent, w=write), "other": write}
        edges = [Edge(START, "desk"), Edge(START, "other"), Edge("desk", END)]
    runner = Runner(Graph("g", nodes, edges), store=store)
    first = runner.run("Refund it.", session_id="s")
    assert first.status == ("completed" if trouble == "caught" else "failed")
    assert runner.run("Well?", session_id="s").output == "It is refunded."
    assert len(desk.paid) == 1


def test_quiet_agents_that_do_not_remember_leave_nothing_but_their_calls():
    judge = Agent("judge", ScriptedModel(lambda _: True), output_schema=bool, history="turn")
    runner = Runner(chain(split=str.split, each=Map(judge)))
    result = runner.run("a b c", session_id="s")
    assert result.transcript == [ChatMessage("user", "a b c")]
    assert sum(map(len, result._transcript())) == 1


def test_a_turn_reads_and_writes_only_what_is_new(tmp_path):
    class Counting(SqliteStore):
        moved = 0

        def values(self, info, keys):
            found = super().values(info, keys)
            self.moved += sum(map(len, found.values()))
            return found

        def write(self, info, records, values):
            self.moved += sum(map(len, [*records, *values.values()]))
            return super().write(info, records, values)

    store, model, moved = Counting(tmp_path / "runs.db"), parrot(), []
    runner = Runner(Agent("a", model, max_history=2), store=store)
    for turn in range(160):
        store.moved = 0
        runner.run(f"{turn:03} " * 50, session_id="s")
        moved.append(store.moved)
    assert sum(moved[128:]) < 1.3 * sum(moved[32:64])
    fresh = Runner(Agent("a", model), store=store).run("last", session_id="s")
    assert [each.text[:3] for each in fresh.transcript[:-2:2]] == [f"{n:03}" for n in range(160)]
    store.close()


# Attachments.


def files_in(request):
    return [(each.role, *each.attachments) for each in request.messages if each.attachments]


def test_the_users_files_reach_an_agent_that_has_the_session_or_the_users_text(store):
    model = parrot()
    graph = chain(
        same=Agent("same", model, history="turn"),
        other=Agent("other", model, history="turn"),
        session=Agent("session", model),
    )
    result = Runner(graph, store=store).run("Look.", attachments=[PHOTO], session_id="s")
    assert list(map(files_in, model.requests)) == [[("user", PHOTO)], [], [("user", PHOTO)]]
    assert result.transcript[0] == ChatMessage("user", "Look.", attachments=(PHOTO,))
    Runner(graph, store=store).run("And?", session_id="s")
    assert files_in(model.requests[-1]) == [("user", PHOTO)]


def test_files_within_an_input_or_a_result_are_media_and_never_text():
    def scan():
        return {"page": PHOTO, "number": 1}

    model = ScriptedModel([ToolCall("scan"), "Seen."])
    Runner(chain(load=lambda _: ["Compare.", PHOTO], a=Agent("a", model, tools=[scan]))).run()
    asked, _, result = model.requests[-1].messages
    assert (asked.text, asked.attachments, result.attachments) == ("Compare.", (PHOTO,), (PHOTO,))
    assert '"attachment": "dent.png"' in result.text and len(result.text) < 200


def test_a_file_in_an_excluded_field_is_not_sent():
    class Claim(BaseModel):
        photo: Attachment
        passport: Attachment = Field(exclude=True)

    model, passport = parrot(), replace(PHOTO, name="passport.png")
    Runner(Agent("a", model)).run(Claim(photo=PHOTO, passport=passport))
    assert files_in(model.requests[0]) == [("user", PHOTO)]
    assert "passport" not in model.requests[0].input


def test_a_file_goes_with_an_answer(store):
    model = parrot()
    runner = Runner(chain(ask=lambda _: Pause("A photo?"), a=Agent("a", model)), store=store)
    paused = runner.run()
    with pytest.raises(ResumeError, match="exactly one answer"):
        runner.resume(paused.run_id, attachments=[PHOTO])
    runner.resume(paused.run_id, {paused.pauses[0].id: "Here."}, attachments=[PHOTO])
    assert model.requests[0].messages == [ChatMessage("user", "Here.", attachments=(PHOTO,))]


@pytest.mark.parametrize("kind", ["directory", "sqlite"])
def test_a_file_is_stored_once(kind, tmp_path):
    photo = Attachment(random.Random(0).randbytes(600_000), media_type="image/png")
    model = ScriptedModel(lambda request: "Seen." if request.results else ToolCall("again"))
    agent = Agent("a", model, tools=[tool(lambda: photo, name="again")])
    store = tmp_path if kind == "directory" else SqliteStore(tmp_path / "runs.db")
    runner = Runner(chain(keep=lambda text: Event(state_delta={"p": photo}), a=agent), store=store)
    for turn in range(12):
        assert runner.run("Look.", attachments=[photo] * (turn == 0), session_id="s").output
    if kind == "sqlite":
        store.close()
    size = sum(each.stat().st_size for each in tmp_path.rglob("*") if each.is_file())
    assert 800_000 < size < 1_500_000


def test_a_file_that_the_model_refuses_fails_its_own_turn_and_no_later_one():
    def reply(request):
        return ModelError("cannot read it") if files_in(request) else "Hello."

    model = ScriptedModel(reply)
    runner = Runner(Agent("a", model))
    assert "cannot read it" in str(runner.run("Look.", attachments=[PHOTO], session_id="s").error)
    assert [runner.run("Hi.", session_id="s").output for _ in range(2)] == ["Hello."] * 2
    assert [text for _, text in shown(model.requests[-1])] == ["Hi.", "Hello.", "Hi."]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "either data or url"),
        ({"data": b"", "url": "https://example.com/a"}, "either data or url"),
        ({"data": "photo.png"}, "from_path"),
        ({"data": b"", "media_type": "png"}, "like 'image/png'"),
        ({"data": bytes(20 * 2**20 + 1)}, "the limit is 20,971,520"),
    ],
)
def test_a_bad_attachment_says_why(fields, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        Attachment(**{"media_type": "image/png"} | fields)


# What one turn must not do to the next.


@pytest.mark.parametrize("ending", ["audit", "pause", "quiet redactor"])
def test_a_task_that_neither_speaks_nor_makes_text_never_stands_for_the_user(ending):
    def pick(text):
        return Event(route="card" if CARD in text else "agent")

    model = parrot()
    last = {
        "audit": len,
        "pause": lambda _: Pause("Why?"),
        "quiet redactor": chain(
            "inner", a=Agent("scrub", ScriptedModel(lambda _: "x"), history="turn"), b=len
        ),
    }[ending]
    edges = [Edge(START, "pick"), Edge("pick", "last", "card"), Edge("pick", "a", "agent")]
    runner = Runner(Graph("g", {"pick": pick, "last": last, "a": Agent("a", model)}, edges))
    if (first := runner.run(CARD, session_id="s")).pauses:
        runner.resume(first.run_id, {first.pauses[0].id: CARD})
    runner.run("hi", session_id="s")
    assert model.requests and CARD not in repr(model.requests)


def test_a_message_that_the_model_refuses_does_not_block_the_session():
    def reply(request):
        return ModelError("filtered") if "rude" in repr(request.messages) else "Fine."

    runner = Runner(Agent("a", ScriptedModel(reply)))
    statuses = [runner.run(text, session_id="s").status for text in ("hi", "rude", "sorry", "bye")]
    assert statuses == ["completed", "failed", "completed", "completed"]


def test_a_message_that_a_hook_refuses_is_not_sent_later():
    def guard(request):
        if CARD in request.input:
            raise PermissionError

    model = parrot()
    runner = Runner(Agent("a", model, before_model=guard))
    assert [bool(runner.run(each, session_id="s").error) for each in (CARD, "hi")] == [True, False]
    assert shown(model.requests[-1]) == [("user", "hi")]


def test_an_earlier_turns_file_does_not_block_an_agent_that_cannot_read_it():
    model = ScriptedModel(lambda request: ModelError("no files") if files_in(request) else "Hi.")
    store = MemoryStore()
    Runner(Agent("eyes", parrot()), store=store).run("Look.", attachments=[PHOTO], session_id="s")
    assert Runner(Agent("blind", model), store=store).run("And?", session_id="s").output == "Hi."
    assert model.requests[-1].messages[0].text.startswith("Look.\n[Its attachments are left out")


def test_an_approved_call_keeps_its_result_in_a_transcript_that_is_passed_back():
    desk = Desk(outages=0, calls=("hold", "refund"))
    runner = Runner(desk.agent)
    paused = runner.run("Refund it.")
    chat = runner.resume(paused.run_id, {paused.pauses[0].id: "yes"}).transcript
    runner.run("Well?", transcript=chat)
    asked = [text for _, text in shown(desk.model.requests[-1])]
    assert asked == ["Refund it.", "", "held", "refunded", "It is refunded.", "Well?"]


def test_a_refusal_is_kept_though_the_model_then_fails():
    desk = Desk(calls=("hold", "refund"))
    runner = Runner(desk.agent)
    paused = runner.run("Refund it.", session_id="s")
    assert runner.resume(paused.run_id, {paused.pauses[0].id: {"no": "Later."}}).error
    runner.run("Well?", session_id="s")
    assert desk.model.requests[-1].messages[2].text.endswith("They said: Later.")


def test_a_prune_of_failed_runs_spares_the_latest_for_the_calls_of_those_before(store):
    desk = Desk(outages=2)
    runner = Runner(desk.agent, store=store)
    first, _ = (runner.run(text, session_id="s").run_id for text in ("Refund it.", "Hello?"))
    assert runner.runs.prune(status="failed", dry_run=True) == [first]
    assert runner.runs.prune(status="failed") == [first]
    assert runner.run("Well?", session_id="s").output and len(desk.paid) == 1


@pytest.mark.parametrize("is_caught", [False, True])
def test_the_model_is_told_of_a_write_that_its_turns_failure_has_undone(is_caught):
    add = tool(lambda: Event("added", state_delta={"cart": ["tea"]}), name="add")
    model = ScriptedModel([ToolCall("add"), ModelError("down"), "Again?"])
    nodes = {"a": Agent("a", model, tools=[add])} | ({"sorry": repr} if is_caught else {})
    runner = Runner(Graph("g", nodes, [Edge(START, "a"), *[Edge("a", "sorry", ERROR)] * is_caught]))
    runner.run("Tea.", session_id="s")
    assert runner.run("Well?", session_id="s").state == {}
    told = model.requests[-1].messages[2].text
    assert told.endswith("its write to 'cart' was not kept, as the turn then failed.")


def test_calls_that_come_with_no_id_get_one_that_no_other_call_of_the_chat_has():
    ids = []

    def script(request):
        ids.extend(result.call_id for result in request.results)
        return "Done." if request.results else [ToolCall("look"), ToolCall("look")]

    look = tool(lambda: "Nothing.", name="look")
    agents = {name: Agent(name, ScriptedModel(script), tools=[look]) for name in "ab"}
    runner = Runner(chain(**agents))
    for _ in range(2):
        runner.run("Look.", session_id="s")
    assert len(set(ids)) == len(ids) == 8
