"""The transcript in a LangGraph thread (M1-M4), beyond what the conformance cases can see."""

import asyncio
import itertools
import math
from base64 import b64encode

import pytest
from common import chain
from desk_graphs import (
    PHOTO,
    approving,
    cancel_when,
    echo,
    half_done,
    hanging_conversation,
    paying,
    shown,
)
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph_thread import Thread

from harnest import Attachment, BackendError, Event, Map

ENCODED = b64encode(PHOTO.data).decode()
PNG = Attachment(PHOTO.data, media_type="image/png")


def pending(thread, key):
    """The writes to `key` that the thread has saved, at any depth."""
    saved = thread.built.checkpointer.list(None)
    return [value for each in saved for _, to, value in each.pending_writes if to == key]


def cancel(thread, said, is_time, **options):
    call = thread.built.ainvoke({"messages": [("user", said)]}, thread.config, **options)
    asyncio.run(cancel_when(is_time, call))


def has_paid(thread):
    return lambda: any('"paid"' in patch for patch in pending(thread, "harnest_tasks"))


def test_a_late_turn_writes_no_more_than_an_early_one():
    thread = Thread(echo()[0])
    for _ in range(12):
        thread.say("Hello")
    for key in ("harnest_chat", "harnest_run"):
        sizes = sorted(len(str(each)) for each in pending(thread, key))
        assert sizes[-1] - sizes[-10] in (0, 1)  # Its count of input tokens has grown.
    assert thread.snapshot.values["state"] == {}


def test_a_turn_from_an_earlier_checkpoint_has_the_transcript_of_that_time():
    graph, model = echo()
    thread = Thread(graph)
    thread.say("one")
    earlier = thread.snapshot.config
    thread.say("two")
    thread.call({"messages": [("user", "other")]}, earlier)
    thread.say("three")
    assert shown(model) == ["one", "re one", "other", "re other", "three"]


def test_no_checkpoint_of_a_turn_shows_what_came_after_it():
    graph, model = echo()
    thread = Thread(graph)
    thread.say("one")
    history = [*thread.built.get_state_history(thread.config)]
    seen = []
    for snapshot in reversed(history[:-2]):
        thread.call({"messages": [("user", "two")]}, snapshot.config)
        seen.append(shown(model))
    assert seen == [["two"], ["two"], ["one", "re one", "two"]]


def test_a_replay_has_each_message_once():
    graph, model = echo()
    thread = Thread(graph)
    thread.say("one")
    for snapshot in [*thread.built.get_state_history(thread.config)]:
        thread.call(None, snapshot.config)
        thread.say("two")
        assert shown(model) == ["one", "re one", "two"]


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_a_paused_exchange_outlasts_an_edit_at_any_durability(durability):
    graph, model = approving()
    thread = Thread(graph)
    for said in ("one", "yes", "two"):
        thread.call({"messages": [("user", said)]}, durability=durability)
        thread.built.update_state(thread.config, {"state": {"said": said}})
    thread.call({"messages": [("user", "yes")]}, durability=durability)
    assert shown(model) == ["one", "pay", "paid", "Done", "two", "pay", "paid"]


def test_earlier_messages_of_the_input_join_as_they_are():
    graph, model = echo()
    call = {"name": "track", "args": {"order": "A"}, "id": "c"}
    chat = [SystemMessage("Be brief."), HumanMessage("PIN 1234"), AIMessage("", tool_calls=[call])]
    chat += [ToolMessage("late", tool_call_id="c"), AIMessage("It is late."), HumanMessage("1234?")]
    graph.build("langgraph").invoke({"messages": chat})
    assert shown(model) == ["Be brief.", "PIN 1234", "track", "late", "It is late.", "****?"]


def test_messages_that_are_sent_again_are_known_by_id():
    graph, model = echo()
    thread = Thread(graph)
    chat = thread.say("PIN 1234")["messages"]
    thread.call({"messages": [*chat, ("assistant", "An aside."), ("user", "two")]})
    assert shown(model) == ["PIN ****", "re PIN ****", "An aside.", "two"]


def test_messages_that_come_with_an_answer_do_not_split_the_exchange():
    graph, model = approving()
    thread = Thread(graph)
    thread.say("Pay")
    thread.call({"messages": [("user", "I am Ann"), ("assistant", "Hi"), ("user", "yes")]})
    assert shown(model) == ["I am Ann", "Hi", "Pay", "pay", "paid"]
    thread.say("Again")
    assert shown(model) == ["Pay", "pay", "paid", "Done", "I am Ann", "Hi", "Again"]


def test_a_caller_that_keeps_the_chat_does_not_bypass_a_rewrite():
    graph, model = echo()
    built = graph.build("langgraph")
    chat = built.invoke({"messages": [("user", "PIN 1234")]})["messages"]
    assert [each.text for each in chat] == ["PIN 1234", "re PIN ****"]
    built.invoke({"messages": [*chat, ("user", "two")]})
    assert shown(model) == ["PIN ****", "re PIN ****", "two"]


def under_parent(graph, **options):
    builder = StateGraph(MessagesState).add_node("ours", graph.build("langgraph", **options))
    return Thread(builder.set_entry_point("ours").compile(checkpointer=InMemorySaver()))


def test_a_subgraph_reads_its_parents_chat_without_bypassing_a_rewrite():
    graph, model = echo()
    thread = under_parent(graph)
    thread.say("PIN 1234")
    assert len(thread.say("two")["messages"]) == 4
    assert shown(model) == ["PIN ****", "re PIN ****", "two"]


def test_a_subgraph_notes_a_rewrite_though_its_run_ends_in_a_later_call():
    graph, model = approving()
    thread = under_parent(chain(shout=str.upper, inner=graph))
    thread.say("one")
    thread.answer("yes")
    thread.say("two")
    assert shown(model) == ["ONE", "pay", "paid", "Done", "TWO"]


def test_a_subgraph_with_a_thread_of_its_own_keeps_the_calls_of_a_cancelled_turn():
    graph, model = half_done(1)
    thread = under_parent(graph, checkpointer=True)
    cancel(thread, "Go", has_paid(thread))
    thread.say("Well?")
    assert shown(model)[:3] + shown(model)[4:] == ["Go", "pay hang", "paid", "Well?"]


def test_a_subgraph_with_a_thread_of_its_own_keeps_its_tool_calls():
    graph, model = approving()
    thread = under_parent(graph, checkpointer=True)
    thread.say("one")
    thread.answer("yes")
    thread.say("two")
    assert shown(model) == ["one", "pay", "paid", "Done", "two"]


def files_of(block):
    graph = chain(read=lambda said, context: [said, *context.transcript[-1].attachments])
    message = HumanMessage([{"type": "text", "text": "Look"}, block])
    return graph.build("langgraph").invoke({"messages": [message]})["value"]


@pytest.mark.parametrize(
    ("block", "file"),
    [
        ({"type": "image", "base64": ENCODED, "mime_type": "image/png"}, PNG),
        ({"type": "image", "url": f"data:image/png;base64,{ENCODED}"}, PNG),
        ({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}, PNG),
        (
            {"type": "image_url", "image_url": "https://example.com/a.png?size=2"},
            Attachment(url="https://example.com/a.png?size=2", media_type="image/png"),
        ),
        (
            {"type": "image", "url": "https://example.com/a"},
            Attachment(url="https://example.com/a", media_type="image/jpeg"),
        ),
        (
            {"type": "file", "file": {"filename": "a", "file_data": "data:text/csv;base64,YQ=="}},
            Attachment(b"a", media_type="text/csv", name="a"),
        ),
        (
            {"type": "input_audio", "input_audio": {"data": "YQ==", "format": "wav"}},
            Attachment(b"a", media_type="audio/wav"),
        ),
        (
            {"type": "text-plain", "text": "a", "mime_type": "text/plain", "title": "Notes"},
            Attachment(b"a", media_type="text/plain", name="Notes"),
        ),
    ],
)
def test_a_content_block_is_an_attachment(block, file):
    assert files_of(block) == ["Look", file]


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"type": "file", "file_id": "f"}, "needs 'base64' or 'url'"),
        ({"type": "image", "base64": "?", "mime_type": "image/png"}, "base64"),
        ({"type": "hologram"}, "its type must be text, image"),
    ],
)
def test_a_block_that_would_be_lost_is_an_error(block, words):
    with pytest.raises(BackendError, match=words):
        files_of(block)


def test_a_reply_with_such_a_block_leaves_the_pause_open():
    thread = Thread(approving()[0])
    (pause,) = thread.say("Pay")["__interrupt__"]
    assert pause.value["otherwise"] == "no"
    with pytest.raises(BackendError):
        thread.say([{"type": "hologram"}])
    assert thread.open_interrupts == {pause.id}


def test_the_users_file_is_only_in_their_message():
    graph, model = approving()
    thread = Thread(chain(inner=graph))
    block = {"type": "image", "base64": ENCODED, "mime_type": "image/png"}
    for said in ("one", "no, see this", "two"):
        thread.say([{"type": "text", "text": said}, block])
    written = [pending(thread, key) for key in ("harnest_chat", "harnest_run")]
    assert [str(each).count(ENCODED) for each in written] == [0, 0]
    assert model.requests[-1].messages[0].attachments == (PNG,)


@pytest.mark.parametrize("between", ["nothing", "an edit", "a refused input", "its id"])
@pytest.mark.parametrize("depth", range(3))
def test_a_call_that_finished_beside_a_cancelled_one_stays(depth, between):
    graph, model = half_done(depth)
    thread = Thread(graph)
    cancel(thread, "Go", has_paid(thread))
    if between == "an edit":
        thread.built.update_state(thread.config, {"state": {"note": 1}})
    elif between == "a refused input":
        with pytest.raises(BackendError):
            thread.say([{"type": "hologram"}])
    thread.call(
        {"messages": [("user", "Well?")]}, thread.snapshot.config if "id" in between else {}
    )
    thread.say("Thanks")
    assert shown(model)[:3] == ["Go", "pay hang", "paid"]
    assert shown(model)[4:] == ["Well?", "Done", "Thanks"]


def test_the_finished_items_of_a_long_map_stay():
    async def say(number):
        return Event(message=str(number)) if number < 199 else await asyncio.Event().wait()

    def spread(said, context):
        read.extend(each.text for each in context.transcript)
        return list(range(200 * (said == "Go")))

    read = []
    thread = Thread(chain(spread=spread, each=Map(say)))
    cancel(thread, "Go", lambda: len(pending(thread, "harnest_tasks")) == 199)
    thread.say("Well?")
    assert read[1:] == ["Go", *map(str, range(199)), "Well?"]


class Dying(InMemorySaver):
    """Keeps only its first `left` saves, as if its process had been killed after them."""

    left = math.inf

    def put(self, config, *rest):
        self.left -= 1
        return super().put(config, *rest) if self.left >= 0 else config

    def put_writes(self, *arguments):
        self.left -= 1
        if self.left >= 0:
            super().put_writes(*arguments)

    async def aput_writes(self, config, writes, task_id, task_path=""):
        self.put_writes(config, writes, task_id, task_path)


@pytest.mark.parametrize("depth", range(3))
def test_after_a_kill_at_any_save_the_next_turn_has_each_saved_result_once(depth):
    found = set()
    for count in itertools.count(1):
        (graph, model), saver = paying(depth), Dying()
        thread = Thread(graph.build("langgraph", checkpointer=saver), is_sync=False)
        thread.say("Hello")
        saver.left = count
        thread.say("Go")
        if saver.left >= 0:
            break
        saved = [f"paid {n}" for n in (1, 2, 3) if f"paid {n}" in str(saver.writes)]
        saver.left = math.inf
        thread.say("Well?")
        thread.say("Thanks")
        assert [text for text in shown(model) if text.startswith("paid")] == saved, count
        assert shown(model)[:2] + shown(model)[-3:] == ["Hello", "Done", "Well?", "Done", "Thanks"]
        found.add(len(saved))
    assert found == {0, 1, 2, 3}


@pytest.mark.parametrize("node", ["_enter", "redact", "a"])
def test_a_stream_closed_just_after_a_node_keeps_what_that_committed(node):
    graph, model = echo()
    thread = Thread(chain(**graph.nodes, read=lambda said, context: len(context.transcript)))
    for chunk in thread.built.stream({"value": "one"}, thread.config, stream_mode="updates"):
        if node in chunk:
            break
    assert thread.say("two")["value"] == (4 if node == "a" else 3)
    assert shown(model)[-1] == "two"


@pytest.mark.parametrize("depth", range(2))
def test_a_cancelled_conversation_goes_on_from_the_node_where_it_stood(depth):
    graph, model, hung = hanging_conversation(depth)
    thread = Thread(graph)
    thread.say("Hello")
    cancel(thread, "Hang", hung.is_set)
    assert thread.say("Still there?")["messages"][-1].text == "orders"
    assert shown(model)[:2] == ["Hello", "greet"]
