"""The plugin API does what its page says, and the example plugin agrees with both."""

import ast
import asyncio
import re
import textwrap
import tomllib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from common import chain

from harnest import ChatMessage, Event, Map, Node, Pause, Retry, ToolCall, backend
from harnest._compiler.planner import compile_graph
from harnest.agent import Agent, TransientModelError, tool
from harnest.backend import calls
from harnest.testing import ScriptedModel

ROOT = Path(__file__).parent.parent
PLUGIN = ROOT / "examples/harnest_pydantic_graph"
SOURCES = sorted(PLUGIN.glob("src/*/*.py"))
PAGE = (ROOT / "docs/writing-a-backend.md").read_text()
GUIDE, _, REFERENCE = PAGE.partition("\n## Reference\n")
HOOKS = [name for name in vars(calls.CallHooks) if not name.startswith("_")]


def named_in(text):
    """The names in the first column of its tables."""
    cells = re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`(\w+)[^`]*`", cell)}


def members(title):
    return named_in(REFERENCE.partition(f"### {title}\n")[2].partition("\n#")[0])


def test_the_reference_lists_exactly_the_exports():
    classes = set(re.findall(r"^### (\w+)$", REFERENCE, re.MULTILINE))
    assert classes | members("Functions and other names") == set(backend.__all__)


@pytest.mark.parametrize(
    "title", ["Driver", "Execution", "Session", "aio", "calls", "importing", "trees"]
)
def test_the_reference_lists_exactly_the_members(title):
    thing = getattr(backend, title)
    public = getattr(thing, "__all__", [name for name in dir(thing) if not name.startswith("_")])
    assert members(title) == set(public)


def test_the_reference_lists_exactly_what_a_chat_session_adds():
    added = set(dir(backend.ChatSession)) - set(dir(backend.Session))
    assert members("ChatSession") == {name for name in added if not name.startswith("_")}


def test_the_reference_lists_exactly_the_hooks():
    hooks = named_in(REFERENCE.partition("#### CallHooks\n")[2].partition("\n#")[0])
    assert hooks == set(HOOKS)


def test_each_other_documented_member_exists():
    plan = compile_graph(chain(a=str), "native", backend.load_backend("native"), None, 1)
    backends = [backend.load_backend(name) for name in ("langgraph", "temporal")]
    things = {"Backend": backends, "Plan": [plan], "Task": [backend.Task]}
    things["Importer"] = [backends[0].importer]
    for title, examples in things.items():
        assert members(title)
        assert members(title) <= {name for each in examples for name in dir(each)}, title


@pytest.mark.parametrize("title", ["Plan", "Task"])
def test_backends_use_only_documented_members(title):
    internal = {name for name in dir(getattr(backend, title)) if name not in members(title)}
    used = set()
    for file in [*ROOT.glob("backends/*/*.py"), *SOURCES]:
        for node in ast.walk(ast.parse(file.read_text())):
            owner = isinstance(node, ast.Attribute) and ast.unparse(node.value).split(".")[-1]
            if owner and owner.lstrip("_") == title.lower():
                used.add(node.attr)
    assert used & members(title)
    assert used & internal == set()


def test_each_excerpt_is_in_the_plugin():
    files = [*SOURCES, *PLUGIN.glob("tests/*.py"), PLUGIN / "pyproject.toml"]
    source = "\n".join(file.read_text() for file in files)
    excerpts = re.findall(r"^```(?:py|toml)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)
    assert excerpts
    for excerpt in excerpts:
        indented = [textwrap.indent(excerpt, " " * depth) for depth in (0, 4, 8)]
        assert any(each in source for each in indented), excerpt


def test_the_plugin_is_as_short_as_the_page_says():
    files = [file for file in SOURCES if file.name != "conformance.py"]
    assert sum(bool(line) for file in files for line in file.read_text().splitlines()) < 165


@pytest.mark.parametrize("name", ["adk", "langgraph"])
def test_a_backend_requires_the_release_that_its_extra_does(name):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    source = (ROOT / f"backends/harnest_{name}/__init__.py").read_text()
    oldest = re.search(r'oldest="(.*?)"', source)[1]
    assert f">={oldest}," in extras[name][0]


class Host(backend.Driver):
    """The least that hosts a run. It notes each hook, and `changes` stand in for some of them."""

    def __init__(self, graph, **changes):
        graph = graph.to_graph() if isinstance(graph, Agent) else graph
        self.plan = compile_graph(graph, "native", backend.load_backend("native"), None, 1)
        self.record, self.transcript = None, []
        self.hooks, self.stream, self.chat = [], [], {}
        self.calls = calls.CallHooks()
        for name in HOOKS:
            setattr(self.calls, name, self.noting(name, changes.get(name)))

    def noting(self, name, change):
        unchanged = getattr(self.calls, name)

        async def hook(*seen):
            self.hooks.append((name, *seen))
            return change(*seen) if change else await unchanged(*seen)

        return hook

    def names(self, part=""):
        return [name for name, *_ in self.hooks if part in name]

    def emit(self, message):
        self.stream.append(("token" if message.partial else "whole", message.id, message.text))

    def withdraw(self, message):
        self.stream.append(("withdrawn", message.id, None))

    def screen(self):
        """What a client is left with that adds up tokens by id."""
        texts = {}
        for kind, id, text in self.stream:
            texts[id] = (texts.get(id) or "") + text if kind == "token" else text
        return [text for text in texts.values() if text is not None]

    async def drive(self, execution):
        while tasks := await execution.advance():
            await asyncio.gather(*(execution.run(task, self) for task in tasks))
            for task in tasks:
                self.chat.setdefault(task.path, []).extend(execution.chat_of(task))

    def send(self, value, **options):
        async def call():
            session = backend.Session(self.plan, self.record, {}, self.transcript, **options)
            self.session = session
            with closing(session):
                await self.drive(execution := session.start(value))
                session.take_changes(), session.take_messages()
                self.transcript += session.take_transcript()
                self.record, self.pauses = session.save(), session.pauses
            return execution.error or backend.trees.decode(execution.output)

        return asyncio.run(call())


def pay(amount: int) -> str:
    return f"paid {10 // amount}"


def clerk(call=None, tools=(pay,), **options):
    """Makes one call, and replies with its result."""
    call = call or ToolCall("pay", amount=2)
    model = ScriptedModel(lambda request: request.results[0].text if request.results else call)
    return Agent("clerk", model, tools=tools, **options)


def refuse(*seen):
    raise PermissionError("no")


def test_the_hooks_come_in_order_with_what_the_page_says():
    host = Host(clerk())
    assert host.send("Go") == "paid 5"
    assert host.names() == [
        *("before_model", "after_model", "before_tool", "on_tool_start", "after_tool"),
        *("before_model", "on_token", "on_token", "after_model"),
    ]
    (_, request, model), (_, reply), (_, use), _, (_, _, result) = host.hooks[:5]
    assert (request.agent, request.input, model) == ("clerk", "Go", "scripted")
    assert reply.usage == {"input_tokens": 1, "output_tokens": 1}
    assert (use.agent, use.spec, result) == ("clerk", request.tools["pay"], "paid 5")
    assert (use.call, use.call.id) == (ToolCall("pay", amount=2), reply.calls[0].id)


@pytest.mark.parametrize(
    ("changes", "output"),
    [
        ({"before_model": lambda request, model: ChatMessage("assistant", "cached")}, "cached"),
        ({"after_model": lambda reply: ChatMessage("assistant", "vetoed")}, "vetoed"),
        ({"before_tool": lambda use: ToolCall("pay", amount=5)}, "paid 2"),
        ({"before_tool": lambda use: calls.Answer("blocked")}, "blocked"),
        ({"before_tool": lambda use: calls.Answer(None)}, "null"),
        ({"after_tool": lambda use, result: result.upper()}, "PAID 5"),
        ({"before_tool": refuse}, "PermissionError: no"),
        ({"on_tool_start": refuse}, "PermissionError: no"),
        ({"after_tool": refuse}, "PermissionError: no"),
    ],
)
def test_a_hook_changes_or_stops_a_call_at_any_depth(changes, output):
    assert Host(chain(each=Map(chain(clerk=clerk()))), **changes).send(["Go"]) == [output]


def test_arguments_that_a_hook_has_changed_are_checked():
    host = Host(clerk(), before_tool=lambda use: ToolCall("pay", amount="much"))
    assert "The arguments do not fit" in host.send("Go")
    assert "on_tool_start" not in host.names()


def test_a_host_sees_a_request_after_the_agents_hook_and_a_call_before_it():
    def redact(request):
        return replace(request, instruction="redacted")

    host = Host(clerk(before_model=redact, before_tool=lambda call: ToolCall("pay", amount=5)))
    assert host.send("Go") == "paid 2"
    assert host.hooks[0][1].instruction == "redacted"
    amounts = [seen[0].call.arguments["amount"] for name, *seen in host.hooks if "tool" in name]
    assert amounts == [2, 5, 5]


def test_on_token_changes_the_stream_and_not_the_reply():
    host = Host(clerk(), on_token=str.upper)
    assert host.send("Go") == "paid 5"
    assert [text for _, _, text in host.stream] == ["PAID", " 5", "paid 5"]


def test_each_attempt_at_a_model_is_a_call_and_its_error_may_be_answered():
    def agent():
        script = [TransientModelError("busy"), "here"]
        return Agent("clerk", ScriptedModel(script), retry=Retry(2, delay=0))

    host = Host(agent())
    assert host.send("Go") == "here"
    assert host.names("model") == ["before_model", "on_model_error", "before_model", "after_model"]
    host = Host(agent(), on_model_error=lambda error: ChatMessage("assistant", str(error)))
    assert (host.send("Go"), host.names()) == ("busy", ["before_model", "on_model_error"])


@pytest.mark.parametrize(
    ("call", "tools"),
    [
        (ToolCall("pay", amount=0), [pay]),
        (ToolCall("pay", amount="much"), [pay]),
        (ToolCall("unknown"), [pay]),
        (ToolCall("inner", input="x"), [chain("inner", fail=refuse)]),
    ],
)
def test_a_tools_error_comes_once_and_may_be_answered(call, tools):
    (host := Host(clerk(call, tools))).send("Go")
    assert (len(host.names("on_tool_error")), host.names("after_tool")) == (1, [])
    host = Host(clerk(call, tools), on_tool_error=lambda use, error: calls.Answer("skipped"))
    assert (host.send("Go"), host.names("after_tool")) == ("skipped", ["after_tool"])


@pytest.mark.parametrize(
    ("answer", "later"), [("yes", ["before_tool", "on_tool_start", "after_tool"]), ("no", [])]
)
def test_an_approval_names_its_call_and_the_host_is_asked_again_after_it(answer, later):
    (host := Host(clerk(tools=[tool(pay, approval=True)]))).send("Go")
    id = host.hooks[-1][1].call.id
    assert host.names("tool") == ["before_tool", "on_tool_wait"]
    asked = {"agent": "clerk", "id": id, "tool": "pay", "arguments": {"amount": 2}}
    assert host.pauses[0].call == asked
    host.send(answer)
    assert host.names("tool")[2:] == later


@pytest.mark.parametrize("needs_approval", [False, True])
def test_a_host_has_a_person_approve_a_call_once(needs_approval):
    agent = clerk(tools=[tool(pay, approval=needs_approval)])
    (host := Host(agent, before_tool=lambda use: calls.Ask("It is large."))).send("Go")
    assert "It is large." in host.pauses[0].prompt
    assert "on_tool_start" not in host.names()
    assert host.send("yes") == "paid 5"


def test_state_that_a_host_sets_while_tasks_run_is_what_later_steps_see():
    async def guard(value):
        host.session.overwrite({"tier": "gold"})

    def look(value, context):
        return [value, context.state["tier"]]

    host = Host(chain(inner=chain(guard=guard, look=look), look=look))
    assert host.send("Go") == [[None, "gold"], "gold"]


def test_chat_of_has_what_a_task_and_those_inside_it_add():
    (host := Host(chain(quiet=str, desk=clerk()))).send("Go")
    asking, result, reply = host.chat["desk"]
    assert host.chat["desk/model"] == [asking, reply]
    assert (asking.calls, asking.usage["output_tokens"]) == ((ToolCall("pay", amount=2),), 1)
    assert (result.role, result.text, result.call_id) == ("tool", "paid 5", asking.calls[0].id)
    assert (host.chat["quiet"], reply.id) == ([], host.stream[-1][1])


async def draft(value, context):
    yield Event(message="It is ", partial=True)
    if value == "fail":
        raise OSError
    if value == "hang":
        await asyncio.Event().wait()
    if value == "finish" or context.attempt == 2:
        yield Event(message="It is 12")
    elif value == "retry":
        raise OSError


@pytest.mark.parametrize(
    ("node", "value", "left"),
    [
        (draft, "finish", ["It is 12"]),
        (draft, "say no more", []),
        (draft, "fail", []),
        (Node(draft, retry=Retry(2, delay=0)), "retry", ["It is 12"]),
        (Node(draft, timeout=0.05), "hang", []),
        (Node(chain(deep=chain(draft=draft)), timeout=0.05), "hang", []),
    ],
)
def test_tokens_become_a_message_or_are_withdrawn(node, value, left):
    (host := Host(chain(node=node))).send(value)
    assert host.screen() == left
    assert [kind for kind, *_ in host.stream].count("withdrawn") <= 1


def test_a_node_has_its_drivers_host_and_its_sessions_ids():
    def look(value, context):
        return [context.session_id, context.user_id, context.host]

    host = Host(chain(ask=lambda _: Pause("?"), inner=chain(look=look)))
    host.host = "context"
    host.send("Go", session_id="chat", user_id="ann")
    assert host.send("yes", session_id="chat", user_id="bob") == ["chat", "bob", "context"]
