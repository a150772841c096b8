"""Tools from a real MCP server."""

import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from agent_graphs import BACKENDS
from common import chain

from harnest import Attachment, GraphError, Runner
from harnest.agent import Agent, McpServer
from harnest.testing import ScriptedModel, ToolCall

PROGRAM = Path(__file__).with_name("counter_server.py")


def call(server, *calls, backend="native"):
    model = ScriptedModel([list(calls), "Done."])
    assert Runner(chain(a=Agent("a", model, tools=[server])), backend).run("go").output == "Done."
    return [result.text for result in model.requests[-1].results]


def test_images_audio_and_blobs_reach_the_model_as_attachments():
    model = ScriptedModel([ToolCall("survey"), "Done."])
    with closing(McpServer(sys.executable, [PROGRAM, "--files"])) as server:
        assert Runner(Agent("a", model, tools=[server])).run("go").output == "Done."
    (result,) = model.requests[-1].results
    assert result.text == "The site."
    assert result.attachments == (
        Attachment(b"png", media_type="image/png"),
        Attachment(b"wav", media_type="audio/wav"),
        Attachment(b"pdf", media_type="application/pdf", name="my plan.pdf"),
    )


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_one_process_serves_every_backend_and_is_restarted_if_it_dies(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-servers")
    with closing(McpServer(sys.executable, [PROGRAM], env={"GIVEN": "yes"})) as server:
        add = ToolCall("counter_add", amount=2)
        assert [call(server, add, backend=each) for each in BACKENDS] == [["2"], ["4"], ["6"]]
        about, refused, unfit = call(
            server, ToolCall("about"), ToolCall("refuse"), ToolCall("counter_add", amount="x")
        )
        assert json.loads(about) | {"pid": 0} == {"pid": 0, "given": "yes", "secret": None}
        assert "out of stock" in refused
        assert "amount: 'x' is not of type 'integer'" in unfit

        assert "closed" in call(server, ToolCall("crash"))[0]
        total, about = call(server, add, ToolCall("about"))
        assert total == "2"
    assert not is_alive(json.loads(about)["pid"])


def test_over_http_with_a_choice_of_tools_approval_and_a_timeout(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with subprocess.Popen([sys.executable, PROGRAM, "--http"], stdout=subprocess.PIPE) as process:
        try:
            url = f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
            server = McpServer(url, only=["counter.add"], approval=["counter.add"], prefix="my_")
            model = ScriptedModel([ToolCall("my_counter_add", amount=3), "Done."])
            runner = Runner(chain(a=Agent("a", model, tools=[server])))
            paused = runner.run("go")
            (spec,) = model.requests[0].tools.values()
            assert spec.description == "Add to the total, and give it."
            assert paused.pauses[0].prompt == "Allow my_counter_add(amount=3)?"
            runner.resume(paused.run_id, {paused.pauses[0].id: "yes"})
            assert model.requests[1].results[0].text == "3"

            assert "no result within" in call(McpServer(url, timeout=0.05), ToolCall("hang"))[0]
            misspelt = Agent("a", model, tools=[McpServer(url, approval=["crahs"])])
            assert "Did you mean 'crash'?" in str(Runner(chain(a=misspelt)).run().error)
        finally:
            process.kill()


def test_the_server_stops_with_the_process():
    program = f"""
import sys
from harnest.agent import Agent, McpServer
from harnest.testing import ScriptedModel, ToolCall
model = ScriptedModel(lambda asked: asked.results[0].text if asked.results else ToolCall("about"))
agent = Agent("a", model, tools=[McpServer(sys.executable, [{str(PROGRAM)!r}])])
print(agent.build("native").run("go").output)
"""
    done = subprocess.run(
        [sys.executable, "-W", "default::ResourceWarning", "-c", program],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert not is_alive(json.loads(done.stdout)["pid"])


@pytest.mark.parametrize("exists", [True, False])
def test_a_server_that_does_not_start_fails_the_run(exists, tmp_path):
    server = McpServer(sys.executable if exists else tmp_path / "absent", ["-c", "pass"])
    error = Runner(chain(a=Agent("a", ScriptedModel([]), tools=[server]))).run("go").error
    assert "did not start" in str(error)


@pytest.mark.parametrize("given", ["refund", iter(["refund"]), None, bool])
def test_an_approval_that_is_no_list_is_refused(given):
    with pytest.raises(GraphError, match="approval must be a list"):
        McpServer("server", approval=given)


def test_a_command_with_its_arguments_in_one_list_is_refused():
    with pytest.raises(GraphError, match="arguments as args"):
        McpServer(["python", "server.py"])
