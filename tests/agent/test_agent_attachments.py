"""Files: which agents get them, and how they are stored."""

import random
from dataclasses import replace

import pytest
from agent_graphs import parrot, shown
from common import chain
from pydantic import BaseModel, Field

from harnest import (
    Attachment,
    ChatMessage,
    Event,
    Pause,
    ResumeError,
    Runner,
)
from harnest.agent import Agent, ModelError, tool
from harnest.stores import MemoryStore, SqliteStore
from harnest.testing import ScriptedModel, ToolCall

PHOTO = Attachment(b"\x89PNG" + bytes(range(256)) * 400, media_type="image/png", name="dent.png")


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


@pytest.mark.parametrize("opening", ["Hi", None])
def test_a_file_goes_with_a_choice_too(opening):
    model = parrot()
    ask = Pause("Is this it?", choices=["yes"])
    runner = Runner(chain(ask=lambda _: ask, a=Agent("a", model), b=Agent("b", model)))
    paused = runner.run(opening)
    runner.resume(paused.run_id, {paused.pauses[0].id: "yes"}, attachments=[PHOTO])
    assert [files_in(request) for request in model.requests] == [[("user", PHOTO)]] * 2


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


def test_an_earlier_turns_file_does_not_block_an_agent_that_cannot_read_it():
    model = ScriptedModel(lambda request: ModelError("no files") if files_in(request) else "Hi.")
    store = MemoryStore()
    Runner(Agent("eyes", parrot()), store=store).run("Look.", attachments=[PHOTO], session_id="s")
    assert Runner(Agent("blind", model), store=store).run("And?", session_id="s").output == "Hi."
    assert model.requests[-1].messages[0].text.startswith("Look.\n[Its attachments are left out")
