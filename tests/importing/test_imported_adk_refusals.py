"""What an import of an ADK program refuses."""

import pytest
from adk_programs import Models, call
from fastapi.openapi.models import OAuth2, OAuthFlowAuthorizationCode, OAuthFlows
from google.adk.agents import BaseAgent, LlmAgent, SequentialAgent
from google.adk.apps import App
from google.adk.auth import AuthConfig, AuthCredential, OAuth2Auth
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import AgentTool, FunctionTool, google_search
from google.adk.tools.authenticated_function_tool import AuthenticatedFunctionTool
from google.adk.tools.openapi_tool import OpenAPIToolset
from google.adk.workflow import RetryConfig, Workflow, node

from harnest import NotPortableError, Runner, UnsupportedError, import_graph

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", r"ignore:\[EXPERIMENTAL")


class Custom(BaseAgent):
    async def _run_async_impl(self, ctx):
        yield


class Steering(LlmAgent):
    async def _run_async_impl(self, ctx):
        yield


class Watching(BasePlugin):
    async def on_event_callback(self, **given):
        return None


def plain():
    return "Done."


def streaming():
    yield "Done."


async def dynamic(ctx):
    return await ctx.run_node(plain)


def problems_of(program):
    with pytest.raises(NotPortableError) as raised:
        import_graph(program)
    return raised.value.problems


def test_every_part_is_named_at_once():
    searcher = LlmAgent(name="searcher", tools=[google_search], code_executor=BuiltInCodeExecutor())
    agents = [
        Custom(name="custom"),
        Steering(name="steering"),
        LlmAgent(name="lead", tools=[AgentTool(searcher), node(plain), streaming]),
        LlmAgent(name="payer", tools=[FunctionTool(plain, require_confirmation=True)]),
        LlmAgent(name="boss", sub_agents=[LlmAgent(name="task", mode="task")]),
    ]
    root = SequentialAgent(name="all", sub_agents=agents)
    problems = problems_of(App(name="app", root_agent=root, plugins=[Watching("watching")]))
    expected = [
        ("", "on_event_callback"),
        ("all/custom", "custom agent, Custom"),
        ("all/steering", "custom agent, Steering"),
        ("all/lead/searcher", "BuiltInCodeExecutor"),
        ("all/lead/searcher", "'google_search' is one that only Gemini's servers run"),
        ("all/lead", "'plain' is a workflow's node"),
        ("all/lead", "'streaming' is a generator"),
        ("all/payer", "'plain' waits for a person"),
        ("all/boss/task", "mode='task'"),
    ]
    assert [path for path, _ in problems] == [path for path, _ in expected]
    assert all(words in reason for (_, reason), (_, words) in zip(problems, expected, strict=True))


def test_a_workflows_nodes_are_named_by_their_paths():
    team = LlmAgent(name="team", sub_agents=[LlmAgent(name="b")], retry_config=RetryConfig())
    inner = Workflow(name="inner", edges=[("START", node(dynamic, rerun_on_resume=True), team)])
    problems = dict(problems_of(Workflow(name="outer", edges=[("START", inner)])))
    assert [*problems] == ["inner/dynamic", "inner/team"]
    assert ("ctx.run_node" in problems["inner/dynamic"], "retried" in problems["inner/team"]) == (
        True,
        True,
    )


def test_a_tool_for_which_the_user_has_to_sign_in_is_refused():
    flow = OAuthFlowAuthorizationCode(authorizationUrl="https://a.test", tokenUrl="https://a.test")
    client = AuthCredential(auth_type="oauth2", oauth2=OAuth2Auth(client_id="a", client_secret="b"))
    scheme = OAuth2(flows=OAuthFlows(authorizationCode=flow))
    config = AuthConfig(auth_scheme=scheme, raw_auth_credential=client)
    tool = AuthenticatedFunctionTool(func=plain, auth_config=config)
    spec = {"openapi": "3.0.0", "info": {"title": "t", "version": "1"}, "paths": {}}
    toolset = OpenAPIToolset(spec_dict=spec, auth_scheme=scheme, auth_credential=client)
    problems = problems_of(LlmAgent(name="a", tools=[tool, toolset]))
    assert ["sign in" in reason for _, reason in problems] == [True, True]


def test_agents_with_no_bounds_are_refused():
    child, ring = LlmAgent(name="child"), LlmAgent(name="ring")
    LlmAgent(name="parent", sub_agents=[child])
    ring.tools.append(AgentTool(ring))
    assert "may transfer out" in problems_of(child)[0][1]
    assert "already running" in problems_of(ring)[0][1]


def test_what_only_running_shows_fails_its_task():
    async def hidden(ctx):
        return await dynamic(ctx)

    def confirm(tool, args, tool_context):
        tool_context.request_confirmation()
        return {}

    model = Models()(call("plain"))
    agent = LlmAgent(name="a", model=model, tools=[plain], before_tool_callback=confirm)
    for program in (
        node(hidden, rerun_on_resume=True),
        SequentialAgent(name="s", sub_agents=[agent]),
    ):
        assert isinstance(Runner(import_graph(program)).run("Go.").error, UnsupportedError)
