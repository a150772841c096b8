"""Files, approvals and shortened requests, on the command line."""

import os
import shlex
from pathlib import Path

import pytest
from common import chain

from harnest import Attachment, ToolCall
from harnest.agent import Agent
from harnest.testing import ScriptedModel, assert_portable

PIXELS = b"\x89PNG" + b"pixels" * 20
BASE64 = "cGl4ZWxz", "aXhlbHNw", "eGVsc3Bp"
TWO = ["-b", "native", "-b", "langgraph"]


@pytest.fixture
def viewer(write):
    """An agent that names the files of the last message."""
    write("a.png", PIXELS)
    write("notes", "text")
    code = """
        from harnest.agent import Agent
        from harnest.testing import ScriptedModel

        def script(request):
            files = request.messages[-1].attachments
            return f"{request.input}: {[f'{f.name} {f.media_type}' for f in files]}"

        graph = Agent("viewer", ScriptedModel(script))
        """
    return write("viewer.py", code)


@pytest.fixture
def payer(write):
    """An agent that asks to pay 30, and repeats what it then reads."""
    code = """
        from harnest.agent import Agent, tool
        from harnest.testing import ScriptedModel

        @tool(approval=True)
        def pay(to: str, amount: int):
            return f"paid {amount} to {to}"

        def script(request):
            read = [f"{m.text} {list(m.attachments) or ''}" for m in request.messages[2:]]
            return " ".join(read) or ToolCall("pay", to="Sam", amount=30)

        graph = Agent("payer", ScriptedModel(script), tools=[pay])
        """
    return write("payer.py", code)


def test_files_go_with_the_input_in_their_order(cli, viewer):
    files = "--attach", "a.png", "--attach", "notes;type=text/plain"
    said = "Look: ['a.png image/png', 'notes text/plain']\n"
    assert cli("run", viewer, "-i", "Look", *files).out == said
    assert cli("run", viewer, "-i", "Look", *files, "--queue").code == 0
    assert cli("runs", "resume").out == said
    compared = cli("compare", viewer, "-i", "Look", *files, *TWO, "--json").json
    assert (compared["agree"], compared["results"]["langgraph"]["output"]) == (True, said.strip())


@pytest.mark.parametrize("command", ["run", "chat", "compare"])
@pytest.mark.parametrize(
    ("file", "why"),
    [
        ("gone.png", "gone.png cannot be attached: No such file"),
        ("huge.png", "it has 20,971,521 bytes, and the limit is 20 MiB."),
        ("notes", "does not show in its extension. Give it as in 'notes;type=text/plain'."),
        ("notes;type=text", "media_type is like 'image/png', not 'text'."),
        (".", "it is not a regular file."),
        ("pipe.png", "it is not a regular file."),
        ("https://example.invalid/a.png", "Harnest fetches no URL."),
    ],
)
def test_a_bad_file_is_refused_before_the_graph_is_imported(cli, write, command, file, why):
    write("notes", "text")
    os.truncate(write("huge.png"), 20 * 2**20 + 1)
    os.mkfifo("pipe.png")
    outcome = cli(command, write("slow.py", "raise SystemError"), "--attach", file)
    assert (outcome.code, outcome.out) == (2, "")
    assert why in outcome.err
    assert not Path(".state").exists()


def test_a_chat_sends_each_file_with_one_message(cli, viewer):
    lines = b"one\ntwo\n/attach 'a.png'\n/attach notes;type=text/plain\nthree\n/attach a.png\n"
    outcome = cli("chat", viewer, "--attach", "a.png", stdin=lines)
    assert outcome.out.splitlines() == [
        "one: ['a.png image/png']",
        "two: []",
        "three: ['a.png image/png', 'notes text/plain']",
    ]
    assert "nothing that you attached was sent" in outcome.err
    for line in (b"/attach gone.png", b"/attach"):
        outcome = cli("chat", viewer, stdin=line + b"\nhi\n")
        assert (outcome.code, outcome.out) == (2, "")


def test_a_file_goes_with_an_answer(cli, payer, write):
    assert cli("run", payer, "-i", "Pay").code == 3
    file = "--attach", write("a.png", PIXELS)
    assert "--attach needs one --answer" in cli("runs", "resume", *file).err
    assert "<Attachment a.png: image/png" in cli("runs", "resume", "-a", "yes", *file).out


def test_a_file_is_shown_as_a_summary(cli, write):
    code = """
        photo = Attachment.from_path("a.png")
        graph = chain("g", look=lambda _: Event([photo], state_delta={"k": photo}), ask=Pause)
        """
    write("a.png", PIXELS)
    outcomes = [
        cli("run", write("flow.py", code), "--run-id", "r"),
        cli("runs", "show", "r", "--step", "1"),
        cli("runs", "show", "r", "--json"),
        cli("compare", "flow.py", *TWO, "--json"),
    ]
    for text in (each.out + each.err for each in outcomes):
        assert '"attachment": "a.png"' in text
        assert not any(part in text for part in BASE64)


ANSWERS = {
    "yes": "paid 30 to Sam",
    "No": "Declined: A person did not allow this call.",
    '{"no": "Too much."}': "They said: Too much.",
    '{"edit": {"amount": 9}}': "paid 9 to Sam",
}


@pytest.mark.parametrize(("answer", "read"), ANSWERS.items())
def test_an_approval_takes_four_answers(cli, payer, answer, read):
    assert cli("run", payer, "-i", "Pay").code == 3
    assert cli("runs", "resume", "--answer", answer).out.strip().endswith(read)
    assert cli("chat", payer, stdin=f"Pay\n{answer}\n".encode()).out.strip().endswith(read)


def test_other_text_is_a_refusal_in_a_chat_and_a_mistake_in_an_option(cli, payer):
    chat = cli("chat", payer, stdin=b"Pay\nyes, but tomorrow\n")
    assert chat.out.strip().endswith("did not allow this call. They said: yes, but tomorrow")
    assert "Any other text means no" in chat.err

    cli("run", payer, "-i", "Pay")
    slips = {
        "yse": "Did you mean 'yes'?",
        "edit": "carries data",
        '{"edit": {"amount": "a"}}': "'a'",
    }
    for answer, why in slips.items():
        outcome = cli("runs", "resume", "--answer", answer)
        assert (outcome.code, why in outcome.err) == (2, True)


def test_a_paused_run_prints_a_command_for_each_answer(cli, payer):
    lines = cli("run", payer, "-i", "Pay", "-q").err.splitlines()
    assert 'Choices: yes, no, {"no": string}, {"edit": {"to": string, "amount": integer}}' in lines
    answers = [shlex.split(line)[-1].partition("=")[2] for line in lines[-4:]]
    assert answers == ["yes", "no", '{"no": "REASON"}', '{"edit": ANSWER}']


def test_a_shortened_request_shows_in_every_view(cli, write):
    code = """
        from harnest.agent import Agent, ContextOverflowError
        from harnest.testing import ScriptedModel

        def dump():
            return "row " * 5000

        def script(request):
            if not request.results:
                return ToolCall("dump")
            return ContextOverflowError("Long.") if len(request.results[0].text) > 9000 else "Ok"

        graph = chain("g", reader=Agent("reader", ScriptedModel(script), tools=[dump]))
        """
    flow, told = write("flow.py", code), "1 tool result cut to fit the model's context window"
    assert f"context reader/model: {told}\n" in cli("run", flow, "-i", "Go").err
    assert told not in cli("run", flow, "-i", "Go", "--quiet").err
    assert cli("run", flow, "-i", "Go", "--json").json["context_shortened"] == [
        {"node": "reader/model", "results": 1, "exchanges": 0}
    ]
    chat = cli("chat", flow, stdin=b"Go\n")
    assert (chat.out, told in chat.err) == ("Ok\n", True)


@pytest.mark.parametrize(
    ("results", "difference"),
    [
        (["a", "b"], "transcript[2]['text']: native has 'a', but langgraph has 'b'"),
        (
            [Attachment(PIXELS * n, media_type="image/png", name="a.png") for n in (1, 2)],
            "transcript[2]['attachments'][0]: native has <Attachment a.png: image/png, 124 bytes>,",
        ),
    ],
)
def test_transcripts_are_compared_by_content(results, difference):
    remaining = iter(results)

    def look():
        return next(remaining)

    model = ScriptedModel(lambda request: "Done." if request.results else ToolCall("look"))
    graph = chain(agent=Agent("agent", model, tools=[look]))
    with pytest.raises(AssertionError) as raised:
        assert_portable(graph, "Go", backends=["native", "langgraph"])
    assert difference in str(raised.value)


def test_assert_portable_takes_attachments():
    photo = Attachment(PIXELS, media_type="image/png")
    agent = Agent("agent", ScriptedModel(["A mug."]))
    result = assert_portable(agent, "What?", attachments=[photo], backends=["native", "langgraph"])
    assert result.transcript[0].attachments == (photo,)
