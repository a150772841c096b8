"""Pausing in a pipe, and `harnest runs resume`."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harnest import Runner
from harnest._cli.storing import WayBack
from harnest._tooling.targets import load_target

TWO_QUESTIONS = """
ask = lambda value, context: Pause(f"{context.node}?")
graph = Graph(
    "two",
    {"left": ask, "right": ask, "both": Join()},
    [Edge(START, "left"), Edge(START, "right"), Edge("left", "both"), Edge("right", "both")],
)
"""


def printed_commands(outcome):
    lines = outcome.err.splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("  harnest ")]


def test_a_run_paused_on_one_backend_is_finished_on_another(cli, refund):
    paused = cli("run", refund, "-i", "30", "-b", "langgraph")
    assert (paused.code, paused.out) == (3, "Checking.\n")
    assert "review asks: Refund 30?" in paused.err
    assert """Choices: yes, "it's no", {"edit": {"amount": integer}}""" in paused.err
    done = cli("runs", "resume", "--backend", "adk", "--answer", "yes")
    assert (done.code, done.out) == (0, "paid 30\n")
    assert Path("calls.txt").read_text().split() == ["review", "pay"]


@pytest.mark.parametrize("run_id", ["plain", "it's $HOME; x", "--json"])
@pytest.mark.parametrize(("choice", "output"), [(0, "paid 30"), (1, "declined"), (2, "paid 5")])
def test_each_printed_command_resumes_the_run(cli, refund, run_id, choice, output):
    paused = cli("run", refund, "-i", "30", f"--run-id={run_id}", "--store", "sqlite:///my runs.db")
    command = [word.replace("ANSWER", '{"amount": 5}') for word in printed_commands(paused)[choice]]
    assert cli(*command).out == f"{output}\n"


def test_an_invalid_answer_leaves_the_pause_open(cli, refund):
    cli("run", refund, "-i", "30")
    for answer, reason in [("yse", "Did you mean 'yes'?"), ('{"edit": {},}', "trailing comma")]:
        refused = cli("runs", "resume", "--answer", answer)
        assert refused.code == 2
        assert reason in refused.err
    assert cli("runs", "resume").code == 3
    assert cli("runs", "resume", "--answer", "YES").out == "paid 30\n"


@pytest.mark.parametrize(
    ("schema", "answer", "expected"),
    [
        ("None", "42", "42"),
        ("None", "a=b", "'a=b'"),
        ("None", "null", "None"),
        ("None", "@answer.json", "[1]"),
        ("str", "42", "'42'"),
        ("str", '{"a": 1,}', "'{\"a\": 1,}'"),
        ("str | None", "42", "'42'"),
        ("int", "42", "42"),
        ("bool", "no", "False"),
        ("Decimal", "12.50", "Decimal('12.50')"),
        ("tuple[int]", "@answer.json", "(1,)"),
    ],
)
def test_an_answer_is_read_as_its_pause_wants(cli, write, schema, answer, expected):
    write("answer.json", "[1]\n")
    write(
        "flow.py",
        f"""
        from decimal import Decimal
        graph = chain("flow", ask=lambda value: Pause("?", schema={schema}), show=repr)
        """,
    )
    cli("run", "flow.py")
    assert cli("runs", "resume", "--answer", answer).out == f"{expected}\n"


def test_several_pauses_are_answered_by_id_or_node(cli, write):
    left, _ = cli("run", write("two.py", TWO_QUESTIONS), "--json").json["pauses"]
    assert "Write --answer ID=VALUE" in cli("runs", "resume", "-a", "x").err
    assert "two answers" in cli("runs", "resume", "-a", "left=1", "-a", f"{left['id']}=2").err
    done = cli("runs", "resume", "-a", f"{left['id']}=a=b", "-a", "right=2", "--json")
    assert done.json["output"] == {"left": "a=b", "right": 2}


def test_a_command_run_twice_does_not_answer_the_next_question(cli, write):
    first, _ = printed_commands(cli("run", write("two.py", TWO_QUESTIONS)))
    assert cli(*first).code == 3
    again = cli(*first)
    assert again.code == 2
    assert "may have been answered already" in again.err


def test_the_run_must_be_named_unless_it_is_the_only_one(cli, refund):
    assert "can be resumed" in cli("runs", "resume").err
    for run_id in "ab":
        cli("run", refund, "-i", "1", "--run-id", run_id)
    assert "2 runs can be resumed: 'b', 'a'" in cli("runs", "resume", "-a", "yes").err
    assert cli("runs", "resume", "a", "-a", "yes").code == 0
    assert cli("runs", "resume", "-a", "yes", "--json").json["run_id"] == "b"


def test_a_failed_run_goes_on_once_its_node_is_mended(cli, write):
    failed = cli("run", write("flow.py", "g = chain('g', a=len, b=lambda n: n / 0)"), "-i", "abc")
    write("flow.py", "g = chain('g', a=lambda value: 0, b=lambda n: n / 2)")
    [command] = printed_commands(failed)
    assert cli(*command).out == "1.5\n"


def test_a_run_whose_store_fails_says_how_to_go_on(write):
    write(
        "flow.py",
        """
        import resource, signal

        def fill_the_disk(value):
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

        graph = chain("flow", a=fill_the_disk)
        """,
    )
    command = [sys.executable, "-m", "harnest", "run", "flow.py", "--run-id", "a"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.endswith("-m harnest runs resume a\n")


def test_a_changed_graph_is_refused_unless_allowed(cli, write):
    cli("run", write("flow.py", "g = chain('g', ask=Pause)"))
    write("flow.py", "g = chain('g', ask=Pause, more=str.upper)")
    refused = cli("runs", "resume", "-a", "x")
    assert refused.code == 2
    assert "--allow-changed" in refused.err
    assert cli("runs", "resume", "-a", "x", "--allow-changed").out == "X\n"


def test_a_chat_and_a_worker_name_the_command_that_allows_a_change(cli, write):
    write("flow.py", "g = chain('g', ask=Pause)")
    cli("chat", "flow.py", "--session", "s", stdin=b"hi\n")
    cli("run", "flow.py", "--queue")
    write("flow.py", "g = chain('g', ask=Pause, more=str.upper)")
    chat = cli("chat", "flow.py", "--session", "s", stdin=b"x\n")
    for refused in (chat, cli("worker", "flow.py", "--until-idle")):
        assert "`harnest runs resume --allow-changed`" in refused.err


def test_the_target_is_found_from_another_directory(cli, refund, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNEST_STORE", str(tmp_path / "kept"))
    paused = cli("run", refund, "-i", "30")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert "--store" not in paused.err
    assert cli(*printed_commands(paused)[0]).out == "paid 30\n"


def test_a_target_that_has_moved_can_be_given(cli, refund):
    cli("run", refund, "-i", "30")
    Path("deployed").mkdir()
    Path(refund).rename("deployed/refund.py")
    assert "--target" in cli("runs", "resume", "-a", "yes").err
    assert cli("runs", "resume", "-a", "yes", "--target", "deployed/refund.py").out == "paid 30\n"


def test_a_label_that_is_no_target_is_never_imported(cli, write, refund):
    write("nightly.py", "open('imported', 'w').close()")
    Runner(load_target(refund).graph, store=".state/graphs", label="nightly").run(30)
    assert "with --target" in cli("runs", "resume", "-a", "yes").err
    assert not Path("imported").exists()


def test_a_session_keeps_state_from_run_to_run(cli, write):
    write(
        "count.py",
        """
        count = lambda value, context: Event(state_delta={"n": context.state.get("n", 0) + 1})
        graph = chain("count", count=count)
        """,
    )
    states = [cli("run", "count.py", "--session", name, "--json").json["state"] for name in "aab"]
    assert states == [{"n": 1}, {"n": 2}, {"n": 1}]


def test_an_output_that_was_just_said_is_printed_once(cli, write):
    write("flow.py", "graph = chain('g', a=lambda value: Event('Bye.', message='Bye.'))")
    assert cli("run", "flow.py", "--run-id", "a").out == "Bye.\n"
    assert cli("runs", "resume", "a").out == "Bye.\n"


@pytest.mark.parametrize(
    "url",
    [
        "nosuch://sam:hunter2@db.invalid/runs",
        "nosuch://sam:hun@t/er2hunter2@db.invalid/runs",
        "nosuch://db.invalid/runs?password=hunter2&user=sam",
    ],
)
def test_a_stores_password_is_never_printed(cli, echo, monkeypatch, url):
    command = WayBack("a", url).command()
    assert "hunter2" not in command
    assert "db.invalid/runs" in command
    monkeypatch.setenv("HARNEST_STORE", url)
    for arguments in (["run", echo, "--json"], ["runs", "list"], ["run", "--help"]):
        outcome = cli(*arguments)
        assert "hunter2" not in outcome.out + outcome.err


def test_a_documents_nodes_go_by_their_own_ids(cli, write):
    document = """
version: 1
id: asking
nodes:
  - {id: begin, kind: begin}
  - {id: ask-me, kind: tool_call, tool_id: system__ask_user, arguments: {prompt: "Your name?"}}
  - {id: end, kind: end}
edges:
  - {from_node: begin, to_node: ask-me}
  - {from_node: ask-me, to_node: end}
"""
    said = cli("run", write("asking.yaml", document)).err
    assert "\npaused  ask-me\n" in said
    assert "\nask-me asks: Your name?" in said
    assert "/" not in said

    outcome = cli("runs", "resume", "--answer", "ask-me=Sam", "--json")
    assert outcome.json["status"] == "completed"
    assert "Sam" in outcome.out
    assert "ask-me=" not in outcome.out


@pytest.mark.parametrize("queue", [[], ["--queue"]])
def test_state_goes_with_an_answer(cli, refund, queue):
    cli("run", refund, "-i", "30", "--state", '{"unit": " USD"}')
    assert cli("runs", "resume", "-a", "yes", "--state", "[1]", *queue).code == 2
    done = cli("runs", "resume", "-a", "yes", "--state", '{"unit": " EUR"}', *queue)
    assert (cli("runs", "resume") if queue else done).out == "paid 30 EUR\n"
