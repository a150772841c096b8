"""Each guard, tried on a server of the test's own."""

import json
import os
import signal
import socket
import subprocess
import sys

import httpx
import pytest

from harnest import START, Edge, Graph, Pause, Runner
from harnest.errors import HarnestError
from harnest.studio import Studio

pytestmark = pytest.mark.xdist_group("studio")

DOCUMENT = """\
nodes: [{id: begin, kind: begin}, {id: end, kind: end, output_template: classified}]
edges: [{from_node: begin, to_node: end}]
"""
LEAVES_A_MARK = """
from pathlib import Path
from harnest import START, Edge, Graph, Pause

Path(__file__).with_name("imported").touch()
graph = Graph("asking", {"ask": lambda value: Pause("Well?")}, [Edge(START, "ask")])
def shout():
    return "HEY"
"""


def calling(kind, **fields):
    """A document of one node, between its beginning and its end."""
    ends = [{"id": "begin", "kind": "begin"}, {"id": "end", "kind": "end"}]
    edges = [{"from_node": "begin", "to_node": "call"}, {"from_node": "call", "to_node": "end"}]
    return {"nodes": [*ends, {"id": "call", "kind": kind, **fields}], "edges": edges}


def test_it_listens_on_loopback_only(studio):
    assert studio._server._socket.getsockname()[0] == "127.0.0.1"


def test_every_call_needs_the_token(studio):
    for call in studio._server._calls():
        for given in ("", "Bearer", f"Bearer {studio.token[:-1]}", b"Bearer \xe9"):
            reply = studio.client.request(*call.split(), headers={"Authorization": given})
            assert reply.status_code == 401, call


def test_each_server_has_a_token_of_its_own(serve):
    one, other = serve(), serve()
    assert one.token != other.token
    assert len(one.token) >= 40


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "elsewhere.test"},
        {"Host": "127.0.0.1.elsewhere.test"},
        {"Host": "localhost@elsewhere.test"},
        {"Origin": "http://elsewhere.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_token(studio, headers):
    created = studio.client.post("document/create", json={"id": "a.yaml"}, headers=headers)
    page = studio.client.get(f"{studio.origin}/", headers=headers)
    assert (created.status_code, page.status_code) == (403, 403)
    assert list(studio.folder.iterdir()) == []


def test_every_reply_has_a_strict_policy(studio):
    for url in (f"{studio.origin}/", f"{studio.origin}/absent", "workspace", "absent"):
        headers = studio.client.get(url).headers
        policy = dict(
            part.split(maxsplit=1) for part in headers["content-security-policy"].split(";")
        )
        assert set(policy.values()) == {"'none'", "'self'"}
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert headers["referrer-policy"] == "no-referrer"


def test_only_documents_under_the_folder_are_read_or_written(studio, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "a.yaml").write_text(DOCUMENT)
    (studio.folder / "file.yaml").symlink_to(outside / "a.yaml")
    (studio.folder / "dangling.yaml").symlink_to(outside / "new.yaml")
    (studio.folder / "folder").symlink_to(outside)
    (studio.folder / "disguised.yaml").symlink_to(studio.write("notes.txt", DOCUMENT))
    studio.write(".hidden/a.yaml", DOCUMENT)
    settings = studio.write("settings.yaml", "password: classified")
    version = studio.post("document/create", id="inside.yaml")["version"]

    for id in (
        *("../outside/a.yaml", "../outside/new.yaml", str(outside / "a.yaml"), "a\0.yaml"),
        *("file.yaml", "dangling.yaml", "folder/a.yaml", "folder/new/b.yaml", "disguised.yaml"),
        *(".hidden/a.yaml", "notes.txt", "settings.yaml", "code.py", "", "x" * 300 + ".yaml"),
    ):
        errors = [
            studio.refused("GET", "document", id=id),
            studio.refused("GET", "graph", id=id),
            studio.refused("POST", "run/start", source=id),
            studio.refused("POST", "document/create", id=id),
            studio.refused("POST", "document/save", id=id, data={}, version=version),
        ]
        assert "classified" not in str(errors)
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("a.yaml", DOCUMENT)]
    assert settings.read_text() == "password: classified"
    assert [each["id"] for each in studio.get("workspace")["sources"]] == ["inside.yaml"]


def test_a_link_within_the_folder_is_followed(studio):
    (studio.folder / "link.yaml").symlink_to(studio.write("real.yaml", DOCUMENT))
    assert studio.run("link.yaml")["source"] == "link.yaml"


@pytest.mark.parametrize("graph_id", ["linked", "../outside"])
def test_a_graph_id_cannot_lead_out_of_the_folder(studio, tmp_path, graph_id):
    (tmp_path / "outside.yaml").write_text(DOCUMENT)
    (studio.folder / "linked.yaml").symlink_to(tmp_path / "outside.yaml")
    file = studio.post("document/create", id="a.yaml", data=calling("graph", graph_id=graph_id))
    assert "There is no graph" in file["problems"][0]["message"]
    assert "There is no graph" in studio.refused("POST", "run/start", source="a.yaml")["message"]


def test_only_running_a_document_runs_its_code(studio):
    studio.write("marking_tools.py", LEAVES_A_MARK)
    data = calling("tool_call", tool_id="shout") | {"tools": {"shout": "marking_tools:shout"}}
    assert studio.post("document/create", id="a.yaml", data=data)["problems"] == []
    studio.post("document/check", id="a.yaml", data=data)
    studio.get("graph", id="a.yaml")
    studio.get("workspace")
    assert not (studio.folder / "imported").exists()
    assert studio.run("a.yaml")["status"] == "completed"
    assert (studio.folder / "imported").exists()


def paused_run(store, label):
    graph = Graph("asking", {"ask": lambda value: Pause("Well?")}, [Edge(START, "ask")])
    return Runner(graph, store=store, label=label).run().run_id


def test_python_is_imported_only_on_the_users_word(studio):
    run = paused_run(studio.store, str(studio.write("flow.py", LEAVES_A_MARK)))
    assert studio.get("runs")["runs"][0]["source"] == "flow.py"
    assert studio.get("run/drawing", run=run)["graphs"][0]["name"] == "asking"
    for error in (
        studio.refused("GET", "graph", id="flow.py"),
        studio.refused("POST", "run/start", source="flow.py"),
        studio.refused("POST", "comparison/start", source="flow.py"),
        studio.refused("POST", "run/resume", run=run),
        studio.refused("POST", "run/fork", run=run, step=1),
    ):
        assert error["type"] == "NotOpenError"
    assert not (studio.folder / "imported").exists()
    studio.post("graph/open", id="flow.py")
    assert studio.post("run/resume", run=run)["run_id"] == run


def test_nothing_outside_the_folder_is_imported(studio, tmp_path):
    (outside := tmp_path / "flow.py").write_text(LEAVES_A_MARK)
    (studio.folder / "link.py").symlink_to(outside)
    for name in (str(outside), "../flow.py", "link.py", "flow:graph"):
        studio.refused("POST", "graph/open", id=name)
        run = paused_run(studio.store, name)
        assert "not in the folder" in studio.refused("POST", "run/resume", run=run)["message"]
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b" " * (8 * 2**20 + 1), 413),
        (b"[" * 100_000, 400),
        (b"[]", 400),
        (b"\xff\x00\xff", 400),
        (b'{"id": 3}', 400),
        (b'{"id": "a.yaml", "data": {}, "self": 1}', 400),
    ],
    ids=["large", "deep", "list", "bytes", "type", "extra"],
)
def test_a_bad_request_is_refused_in_words(studio, body, status):
    reply = studio.client.post("document/check", content=iter([body]))
    assert reply.status_code == status
    assert "request" in reply.json()["error"]["message"]


def test_a_port_in_use_is_a_clear_error(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(HarnestError, match=f"Port {port} is in use. Choose another"):
            Studio(tmp_path, tmp_path / "runs", port=port)


WAITS = """
import asyncio
from harnest import START, Edge, Graph

async def wait(value):
    await asyncio.Event().wait()

graph = Graph("waits", {"wait": wait}, [Edge(START, "wait")])
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_prints_its_token_once_and_leaves_runs_resumable(tmp_path, stop):
    (tmp_path / "waits.py").write_text(WAITS)
    command = [sys.executable, "-m", "harnest", "studio", "waits.py", "--port", "0"]
    environment = os.environ | {"HARNEST_STORE": "runs"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as server:
        try:
            origin, token = server.stdout.readline().strip().split("/#token=")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=origin, headers=headers, trust_env=False) as client:
                run = client.post("/api/run/start", json={"source": "waits.py"}).json()["run_id"]
        finally:
            server.send_signal(stop)
        said = "".join(server.communicate())
    assert token not in said
    assert "Traceback" not in said
    last = json.loads((tmp_path / "runs" / run / "steps.jsonl").read_text().splitlines()[-1])
    assert (last["saved"]["status"], last["saved"]["tries"]) == ("running", 0)
