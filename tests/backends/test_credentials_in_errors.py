"""An exception that quotes a credential takes it to no store, client or model (V6)."""

import re
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from typing import NamedTuple

import httpx
import pytest
from adk_chat import Chat
from adk_twins import Model, call
from common import bytes_in, chain, run_command
from google.adk.agents import LlmAgent
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import SecretStr

from harnest import ERROR, START, Edge, Graph, Map, NodeError, Runner, ToolCall, import_graph
from harnest.agent import Agent
from harnest.document import Document
from harnest.linked import ToolNode, to_graph
from harnest.testing import ScriptedModel


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(401)

    def log_message(self, *_): ...


@pytest.fixture(scope="module")
def port():
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@dataclass(frozen=True, slots=True)
class Shop:
    client: object
    region: str = "eu-west-1"


DEPS = Shop(SimpleNamespace(api_key="sesame-from-deps"))


@pytest.fixture(params=["url", "path", "environment", "deps"])
def look_up(request, port, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", token := "sesame-from-the-environment")
    secrets = {"environment": token, "deps": DEPS.client.api_key}
    urls = {
        "url": f"http://ann:sesame@127.0.0.1:{port}/orders?page=2&api_key=sesame",
        "path": f"http://127.0.0.1:{port}/bot12:sesame4Xq/orders",
    }

    def look_up(order: str = "") -> str:
        """Find an order."""
        if request.param in secrets:
            raise PermissionError(f"401 for {secrets[request.param]}")
        return httpx.get(urls[request.param], trust_env=False).raise_for_status().text

    return look_up


def repeating(request):
    return request.messages[-1].text


def as_tool(look_up):
    model = ScriptedModel(lambda r: repeating(r) if r.results else ToolCall("look_up"))
    return Agent("desk", model, tools=[look_up]).to_graph()


def caught(look_up):
    nodes = {"find": look_up, "explain": Agent("explain", ScriptedModel(repeating))}
    return Graph("g", nodes, [Edge(START, "find"), Edge("find", "explain", ERROR)])


def in_a_document(look_up):
    nodes = [
        {"id": "start", "kind": "begin"},
        {"id": "find", "kind": "tool_call", "tool_id": "look_up"},
        {"id": "end", "kind": "end"},
    ]
    edges = [{"from_node": "start", "to_node": "find"}, {"from_node": "find", "to_node": "end"}]
    document = Document.from_data({"id": "d", "nodes": nodes, "edges": edges})
    return document.to_graph(tools={"look_up": look_up})


def imported(look_up):
    model = Model(replies=[[call("look_up"), call("look_up")]])
    return import_graph(LlmAgent(name="desk", model=model, tools=[look_up]))


GRAPHS = {
    "node": lambda look_up: chain(inner=chain("inner", find=look_up)),
    "collected": lambda look_up: chain(items=list, each=Map(look_up, on_error="collect")),
    "caught": caught,
    "tool": as_tool,
    "document": in_a_document,
    "linked": lambda look_up: to_graph(ToolNode(look_up, [], "found", None)),
    "imported": imported,
}


@pytest.fixture(params=GRAPHS)
def graph(request, look_up):
    return GRAPHS[request.param](look_up)


def assert_masked(text):
    assert "401" in text and "***" in text and "sesame" not in text


def test_not_in_a_store_or_a_result(graph, tmp_path):
    result = Runner(graph, store=tmp_path, deps=DEPS).run("a")
    assert_masked(bytes_in(tmp_path).decode())
    assert_masked(repr([result.error or result.output, result.state, result.transcript]))


def test_not_in_adks_events(graph):
    chat = Chat(graph.build("adk", deps=DEPS))
    with suppress(NodeError):
        chat.say("a")
    assert_masked(chat.session.model_dump_json())


def test_not_in_langgraphs_stream_or_thread(graph):
    built, seen = graph.build("langgraph", checkpointer=InMemorySaver(), deps=DEPS), []
    config, modes = {"configurable": {"thread_id": "t"}}, ["updates", "messages"]
    try:
        seen += built.stream({"value": "a"}, config, stream_mode=modes, subgraphs=True)
    except NodeError as error:
        seen.append(error)
    assert_masked(repr([seen, *built.get_state_history(config)]))


def test_the_exception_itself_and_the_rest_of_its_url_are_kept(look_up):
    error = Runner(chain(find=look_up), deps=DEPS).run("a").error
    assert "sesame" in str(error.__cause__)
    assert re.search(r"401 for \*{3}$|/orders\?page=2&api_key=\*{3}'|/\*{3}/orders'", str(error))


def shown(text, deps=None):
    def fail(_):
        raise OSError(text)

    each = Map(fail, on_error="collect")
    return Runner(chain(each=each), deps=deps).run([0]).output[0].message


@pytest.mark.parametrize(
    ("url", "token"),
    [
        ("https://hooks.test/services/T00/B00/{}", "X" * 24),
        ("https://hooks.test/services/T00/B00/{}", "aBcDeFgHiJkLmNoPqRsTuVwX"),
        ("'https://bots.test/{}/sendMessage'", "bot123456:ABC-DEF1234ghIkl-zyx57W2v1u123ew11"),
        ("Max retries exceeded with url: /{}/getMe (Caused by", "bot123456:ABC-DEF1234ghIkl"),
        ("wss://nodes.test/ws/v3/{}?page=2", "9aa3d95b3bc440fa88ea12eaa4456161"),
        ("https://ping.test/{}", "eb095278-f28d-448d-87fb-7b75c171a6aa"),
    ],
)
def test_a_token_in_a_path_is_masked(url, token):
    assert shown(url.format(token)) == url.format("***")


@pytest.mark.parametrize(
    "text",
    [
        "https://shop.test/api/v1beta/orders/ORD-2026-000123/items/12345678901",
        "https://developer.mozilla.org/en-US/docs/Web/HTTP/Status/404",
        "https://docs.test/errors/GRAPH_RECURSION_LIMIT and /srv/a1b2c3d4e5/app.py",
        "https://llm.test/v1/models/gemini-2.5-flash:generateContent",
    ],
)
def test_words_and_numbers_in_a_path_are_kept(text):
    assert shown(text) == text


class Endless:
    def __getattr__(self, name):
        raise AssertionError("It was asked for an attribute.")

    @property
    def token(self):
        raise AssertionError("Its property was read.")


class Login(NamedTuple):
    password: str


SECRET = "open sesame"
LOOP = {"table": dict.fromkeys(range(10_000), "row"), "proxy": Endless(), "token": SECRET}
LOOP["self"] = LOOP


@pytest.mark.parametrize(
    "deps",
    [SECRET, {"keys": {"shop": [SECRET]}}, Shop(SecretStr(SECRET)), [Login(SECRET)], LOOP],
    ids=["text", "nested", "SecretStr", "named tuple", "awkward"],
)
def test_a_secret_is_found_wherever_deps_has_it(deps):
    assert shown(f"No {SECRET} or open+sesame.", deps) == "No *** or ***."


def test_so_is_one_in_a_clients_headers_or_in_bytes():
    with httpx.Client(headers={"Authorization": f"Bearer {SECRET}"}, verify=False) as client:
        for deps in (Shop(client), {"token": SECRET.encode()}):
            assert shown(f"Bad authorization: {SECRET}.", deps) == "Bad authorization: ***."


def test_of_other_texts_in_deps_only_keys_are_masked():
    deps = {"shop": "Basic sk_live_4eC39HqLyjWDarjt", "keywords": ["delivered"], "city": "New York"}
    assert (
        shown("sk_live_4eC39HqLyjWDarjt: delivered, New York", deps) == "***: delivered, New York"
    )


def test_not_in_a_line_of_source_that_a_stored_traceback_has(tmp_path):
    def find(_):
        raise OSError("401 for https://shop.test/orders?token=sesame")

    Runner(chain(find=find), store=tmp_path).run()
    assert_masked(stored := bytes_in(tmp_path).decode())
    assert "raise OSError" in stored


def test_not_in_the_commands_traceback(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop_graph.py").write_text(
        "from harnest import *\n"
        "def find(key): raise OSError(f'401 for http://shop.test/?token={key * 2}')\n"
        "graph = Graph('shop', {'find': find}, [Edge(START, 'find')])\n"
    )
    outcome = run_command(capfd, "run", "shop_graph.py", "--input", "ame-ses")
    assert "Traceback" in outcome.err
    assert_masked(outcome.out + outcome.err)
