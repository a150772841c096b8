"""Finding a server, securely or not at all, from a `Runner` and from the command line."""

import asyncio
import json
import os
import signal
import socket
import ssl
import subprocess
import sys
import warnings
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest
from common import chain
from temporal_tools import PATIENCE, histories

from harnest import BackendError, Pause, Runner
from harnest._cli import main
from harnest.testing import SkippedBackendWarning, assert_portable
from harnest.worker import Worker

pytest.importorskip("temporalio")

from temporalio import activity
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import DataConverter, PayloadCodec

ECHO = chain("echo", echo=lambda value: value)

API_KEY = "012aceiost" * 3
API_KEY_ON_THE_WIRE = "".join(f"{n:05b}" for n in range(10)) * 3
"""In HTTP/2's Huffman code these ten characters are 0 to 9, in five bits each."""


@pytest.fixture
def cli(capfd):
    def cli(*arguments):
        usual, saved = sys.stdout, os.dup(1)  # `--json` takes both over for good.
        try:
            with pytest.raises(SystemExit) as exit:
                main(list(arguments))
        finally:
            sys.stdout = usual
            os.dup2(saved, 1)
            os.close(saved)
        return exit.value.code, *capfd.readouterr()

    return cli


def test_no_server_is_assumed():
    with pytest.raises(BackendError, match=r"No Temporal server is named\. Set TEMPORAL_ADDRESS"):
        Runner(ECHO, "temporal")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task_queue": "it's"}, "no quote or slash"),
        ({"patience": 0}, "patience is a number of seconds"),
        ({"store_tries": 0}, "store_tries is a whole number"),
        ({"client": "mine"}, "takes a connected Client"),
        ({"adress": "x"}, "adress"),
    ],
)
def test_a_bad_option_is_refused(place, options, message):
    with pytest.raises((BackendError, TypeError), match=message):
        Runner(ECHO, "temporal", **place | options)


def test_only_a_services_worker_can_leave_the_store_alone():
    with pytest.raises(ValueError, match="takes_over=False is for a service"):
        Worker(Runner(ECHO), takes_over=False)


@pytest.mark.parametrize("is_listening", [False, True], ids=["refusing", "silent"])
def test_a_missing_server_is_named(is_listening, store):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if is_listening:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        runner = Runner(ECHO, "temporal", store, address=address, patience=0.5)
        for use in (runner.run, runner.submit, lambda: asyncio.run(Worker(runner).serve())):
            with pytest.raises(BackendError, match=f"Cannot reach Temporal at {address}"):
                use()


def test_a_missing_namespace_is_named(place):
    with pytest.raises(BackendError, match="Namespace elsewhere is not found"):
        Runner(ECHO, "temporal", namespace="elsewhere", **place).run()


def test_a_profile_is_read_and_options_come_before_it(serve, place, tmp_path, monkeypatch):
    serve(ECHO)
    profile = tmp_path / "temporal.toml"
    profile.write_text(f'[profile.mine]\naddress = "{place["address"]}"\nnamespace = "elsewhere"')
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(profile))
    monkeypatch.setenv("TEMPORAL_PROFILE", "mine")
    monkeypatch.setenv("TEMPORAL_TASK_QUEUE", place["task_queue"])
    assert Runner(ECHO, "temporal", namespace="default").run(1).output == 1
    with pytest.raises(BackendError, match="Namespace elsewhere"):
        Runner(ECHO, "temporal").run(1)
    profile.write_text("[profile")
    with pytest.raises(BackendError, match="configuration cannot be read"):
        Runner(ECHO, "temporal")


def certificate(path):
    """One that vouches for itself. Gives the files of the certificate and its key."""
    files = path.with_suffix(".pem"), path.with_suffix(".key")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = f"-subj /CN={path.name} -addext subjectAltName=IP:127.0.0.1"
    leaf = "-addext basicConstraints=critical,CA:FALSE"
    words = [*f"{command} {names} {leaf}".split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run(words, check=True, capture_output=True)
    return files


@asynccontextmanager
async def behind_tls(address, context, heard):
    """Gives the address of a TLS front for a server. Adds to `heard` what clients send."""

    async def copy(reader, writer, heard):
        with suppress(OSError, asyncio.CancelledError):
            while data := await reader.read(2**16):
                heard += data
                writer.write(data)
        writer.close()

    async def relay(reader, writer):
        with suppress(asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(*address.split(":"))
            await asyncio.gather(
                copy(reader, far_writer, heard), copy(far_reader, writer, bytearray())
            )

    front = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    try:
        yield f"127.0.0.1:{front.sockets[0].getsockname()[1]}"
    finally:
        front.close()


def test_tls_and_an_api_key_follow_the_sdks_variables(place, tmp_path, monkeypatch):
    servers, clients = certificate(tmp_path / "server"), certificate(tmp_path / "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=clients[0])
    context.load_cert_chain(*servers)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    heard = bytearray()

    async def scenario():
        async with behind_tls(place["address"], context, heard) as address:
            monkeypatch.setenv("TEMPORAL_ADDRESS", address)
            monkeypatch.setenv("TEMPORAL_API_KEY", API_KEY)
            monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(servers[0]))
            with pytest.raises(BackendError, match=address) as refused:
                await Runner(ECHO, "temporal", patience=2).arun()
            assert API_KEY not in str(refused.value)
            assert not heard

            monkeypatch.setenv("TEMPORAL_TLS_CLIENT_CERT_PATH", str(clients[0]))
            monkeypatch.setenv("TEMPORAL_TLS_CLIENT_KEY_PATH", str(clients[1]))
            runner = Runner(ECHO, "temporal", task_queue=place["task_queue"], patience=PATIENCE)
            worker = Worker(runner, grace=0)
            serving = asyncio.create_task(worker.serve())
            try:
                assert (await runner.arun("safely")).output == "safely"
            finally:
                worker.stop()
                await serving

    asyncio.run(scenario())
    assert API_KEY_ON_THE_WIRE in "".join(f"{byte:08b}" for byte in heard)


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        metadata = {"encoding": b"reversed"}
        return [Payload(metadata=metadata, data=p.SerializeToString()[::-1]) for p in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(each.data[::-1]) for each in payloads]


def test_a_client_of_ones_own_keeps_its_codec(serve, place, store):
    converter = replace(DataConverter.default, payload_codec=Reversing())
    client = asyncio.run(Client.connect(place["address"], data_converter=converter))
    runner = serve(ECHO, store, client=client, address=None)
    assert runner.run("a secret").output == "a secret"
    kept = b"".join(event.SerializeToString() for event in histories(place)[0].events)
    assert b"terces a" in kept
    assert b"a secret" not in kept


GRAPH = """
import os
from harnest import START, Edge, Graph, Pause

nodes = {"ask": lambda name: Pause("Go?"), "where": lambda answer: [answer, os.getpid()]}
graph = Graph("where", nodes, [Edge(START, "ask"), Edge("ask", "where")])
"""


def test_the_worker_command_serves_runners_and_commands(cli, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.delenv("HARNEST_STORE", raising=False)
    monkeypatch.setenv("TEMPORAL_ADDRESS", place["address"])
    (tmp_path / "temporal_where.py").write_text(GRAPH)
    command = [sys.executable, "-m", "harnest", "worker", "temporal_where.py", "-b", "temporal"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as worker:
        try:
            assert "Serving where on temporal" in worker.stderr.readline()
            exec(GRAPH, module := {})
            runner = Runner(module["graph"], "temporal", patience=3 * PATIENCE)
            (pause,) = runner.run(run_id="r").pauses
            assert runner.resume("r", {pause.id: "yes"}).output == ["yes", worker.pid]

            _, out, _ = cli("run", "temporal_where.py", "-b", "temporal", "--run-id", "s", "--json")
            answer = f"{json.loads(out)['pauses'][0]['id']}=no"
            _, out, _ = cli("runs", "resume", "s", "-b", "temporal", "--answer", answer, "--json")
            assert json.loads(out)["output"] == ["no", worker.pid]
            worker.send_signal(signal.SIGTERM)
            assert worker.wait(PATIENCE) == 0
        finally:
            worker.kill()


def test_backends_says_whether_temporal_is_configured(cli, place, monkeypatch):
    def problem():
        _, out, _ = cli("backends", "--json")
        return next(each["problem"] for each in json.loads(out) if each["name"] == "temporal")

    assert "Set TEMPORAL_ADDRESS" in problem()
    monkeypatch.setenv("TEMPORAL_ADDRESS", place["address"])
    assert problem() is None


def test_a_comparison_leaves_out_temporal_unless_it_is_configured(place, monkeypatch):
    monkeypatch.setattr(
        "harnest._tooling.comparison.backend_names", lambda: ["native", "langgraph", "temporal"]
    )
    in_activity = []
    graph = chain("ask", ask=Pause, note=lambda v: in_activity.append(activity.in_activity()) or v)
    with warnings.catch_warnings(action="error", category=SkippedBackendWarning):
        assert_portable(graph, "?", answers=[(1,)])
    with pytest.raises(BackendError, match="No Temporal server is named"):
        assert_portable(graph, backends=["native", "temporal"])
    assert in_activity == [False, False]

    monkeypatch.setenv("TEMPORAL_ADDRESS", place["address"])
    assert assert_portable(graph, "?", answers=[(1,)]).output == (1,)
    assert in_activity[2:] == [False, False, True]


@pytest.mark.parametrize("fault", ["no SDK", "bad profile"])
def test_temporal_is_missed_once_it_is_configured(fault, monkeypatch):
    monkeypatch.setattr(
        "harnest._tooling.comparison.backend_names", lambda: ["native", "langgraph", "temporal"]
    )
    if fault == "no SDK":
        monkeypatch.delitem(sys.modules, "harnest_temporal", raising=False)
        monkeypatch.setitem(sys.modules, "temporalio", None)
    with warnings.catch_warnings(action="error", category=SkippedBackendWarning):
        assert_portable(chain(a=str))
    monkeypatch.setenv("TEMPORAL_PROFILE", "absent")
    with pytest.warns(SkippedBackendWarning, match="Skipped temporal"):
        assert_portable(chain(a=str))


def test_the_compare_command_finds_a_difference_on_temporal(cli, place, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (target := tmp_path / "temporal_differs.py").write_text(
        "from temporalio.activity import in_activity\n"
        "from harnest import START, Edge, Graph\n"
        "graph = Graph('one', {'a': lambda value: in_activity()}, [Edge(START, 'a')])\n"
    )
    command = ["compare", os.fspath(target), "-b", "native", "-b", "temporal"]
    code, _, err = cli(*command)
    assert code != 0
    assert "No Temporal server is named" in err
    monkeypatch.setenv("TEMPORAL_ADDRESS", place["address"])
    code, out, err = cli(*command)
    assert code == 1
    assert "native has False, but temporal has True" in out + err
