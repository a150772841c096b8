"""Each part of a program whose meaning an import could not keep, by its path."""

import inspect
from collections import Counter
from collections.abc import Iterator
from typing import TypeAlias

from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.apps import App
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import START, BaseNode, Workflow

from harnest_adk._importing import inspecting, internals, placeholders
from harnest_adk._importing.program import app_of

Problems: TypeAlias = Iterator[tuple[str, str]]

_ON_GEMINIS_SERVERS = {
    *("GoogleSearchTool", "GoogleSearchAgentTool", "UrlContextTool", "VertexAiSearchTool"),
    *("EnterpriseWebSearchTool", "GoogleMapsGroundingTool", "VertexAiRagRetrieval"),
    "BuiltInCodeExecutor",
}
"""By name, as some of these classes take seconds to import, or need an extra."""

_OF_THE_RUNNER = (
    "on_user_message",
    "before_run",
    "on_event",
    "after_run",
    "on_run_error",
    "on_agent_error",
)

_RETRIED = "is retried, and has sub-agents or a timeout. Keep one or the other."
_RUN_NODE = "calls ctx.run_node, so only ADK knows what runs next. Declare the edges."


def refusals(app: App) -> Problems:
    root = app.root_agent
    assert root
    if app.events_compaction_config:
        yield "", "the App compacts its events, which only ADK's runner does."
    for plugin in app.plugins:
        if names := [f"{k}_callback" for k in _OF_THE_RUNNER if inspecting.defined_by(plugin, k)]:
            yield (
                "",
                (
                    f"plugin {plugin.name!r} has {', '.join(names)}, which only ADK's "
                    "runner calls. Import the root agent, and give the plugin to the App that "
                    "runs the built graph."
                ),
            )
    if isinstance(root, BaseAgent):
        yield from _root_agent(root, root.name, (), can_pause=True)
    else:
        yield from _node(root, "" if isinstance(root, Workflow) else root.name)


def _root_agent(agent: BaseAgent, path: str, callers: tuple[int, ...], can_pause: bool) -> Problems:
    parent = agent.parent_agent
    if parent and any(each.parent_agent is not agent for each in internals.transfer_targets(agent)):
        yield path, f"may transfer out of what is imported, as its parent is {parent.name!r}."
    if isinstance(agent, LlmAgent):
        yield from _root_team(agent, path)
    yield from _tree(agent, path, callers, can_pause and isinstance(agent, LlmAgent))


def _root_team(agent: BaseAgent, path: str) -> Problems:
    """ADK runs each of these as a node, so a node's options apply."""
    is_llm = isinstance(agent, LlmAgent)
    if agent.retry_config and not (is_llm and agent.timeout is None):
        yield path, _RETRIED
    if agent.state_schema or getattr(agent, "parallel_worker", None):
        yield path, "has state_schema or parallel_worker, which are imported only in a Workflow."
    for each in agent.sub_agents if is_llm else ():
        yield from _root_team(each, f"{path}/{each.name}")


def _tree(
    agent: BaseAgent, path: str, callers: tuple[int, ...], can_pause: bool, mode: str = "chat"
) -> Problems:
    def names(each: BaseAgent) -> Iterator[str]:
        yield each.name
        for sub_agent in each.sub_agents:
            yield from names(sub_agent)

    for name, count in Counter(names(agent)).items():
        if count > 1:
            yield path, f"has {count} agents named {name!r}, whose events cannot be told apart."
    yield from _agent(agent, path, (*callers, id(agent)), can_pause, mode)


def _agent(
    agent: BaseAgent, path: str, callers: tuple[int, ...], can_pause: bool, mode: str = "chat"
) -> Problems:
    kinds = (LlmAgent, SequentialAgent, ParallelAgent, LoopAgent)
    kind = next((each for each in kinds if isinstance(agent, each)), None)
    members = internals.AGENT_ENGINE
    if not kind or any(
        getattr(type(agent), m, None) is not getattr(kind, m, None) for m in members
    ):
        yield (
            path,
            (
                f"is a custom agent, {type(agent).__name__}, whose own code decides what runs "
                "next. Write it as a Workflow."
            ),
        )
    for callback in agent.canonical_before_agent_callbacks:
        keys = inspecting.keys_set_by(callback)
        yield from ((path, why) for why in placeholders.missed(agent, keys, app_of(agent)))
    if isinstance(agent, LlmAgent):
        if agent.mode not in (None, mode):
            yield path, f"has mode={agent.mode!r}, which is not imported in this place."
        if _is_on_geminis_servers(agent.code_executor):
            yield path, "has BuiltInCodeExecutor, which only Gemini's servers run."
        modal = [
            each for each in agent.sub_agents if getattr(each, "mode", None) not in (None, "chat")
        ]
        for tool in inspecting.tools_of(agent):
            if not any(getattr(tool, "agent", None) is each for each in modal):
                yield from _tool(tool, path, callers, can_pause)
    for each in agent.sub_agents:
        is_in_team = can_pause and mode == "chat" and isinstance(each, LlmAgent)
        yield from _agent(each, f"{path}/{each.name}", callers, is_in_team)


def _is_on_geminis_servers(thing: object) -> bool:
    classes = (each for each in type(thing).__mro__ if each.__module__.startswith("google.adk."))
    return any(each.__name__ in _ON_GEMINIS_SERVERS for each in classes)


def _needs_sign_in(tool: object) -> bool:
    """Whether it has an OAuth client, and neither a token nor a way to get one by itself."""
    config = internals.auth_of(tool)
    config = config or (tool.get_auth_config() if isinstance(tool, BaseToolset) else None)
    if not (
        config and config.raw_auth_credential and (client := config.raw_auth_credential.oauth2)
    ):
        return False
    flows = getattr(config.auth_scheme, "flows", None)
    return not (client.access_token or getattr(flows, "clientCredentials", None))


def _tool(tool: object, path: str, callers: tuple[int, ...], can_pause: bool) -> Problems:
    name = f"its tool {getattr(tool, 'name', type(tool).__name__)!r}"
    function = (internals.function_of(tool) or [None])[0]
    if _is_on_geminis_servers(tool):
        yield path, f"{name} is one that only Gemini's servers run."
    elif isinstance(tool, AgentTool):
        if type(tool).run_async is not AgentTool.run_async:
            yield path, f"{name} is a custom AgentTool, {type(tool).__name__}."
        elif id(tool.agent) in callers:
            yield path, f"{name} is an agent that is already running, so its graph has no end."
        else:
            yield from _root_agent(tool.agent, f"{path}/{tool.name}", callers, can_pause=False)
    elif isinstance(tool, internals.NodeTool):
        yield path, f"{name} is a workflow's node, which only ADK's scheduler runs as a tool."
    elif inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        yield path, f"{name} is a generator, which only ADK's scheduler runs as a tool."
    elif inspecting.mentions(tool, "run_node"):
        yield path, f"{name} {_RUN_NODE}"
    elif inspecting.mentions(tool, "request_credential") or _needs_sign_in(tool):
        yield path, f"{name} asks the user to sign in. Give it a credential."
    elif not can_pause and (
        getattr(tool, "is_long_running", False)
        or internals.needs_confirmation(tool)
        or inspecting.mentions(tool, "request_confirmation")
    ):
        yield (
            path,
            (
                f"{name} waits for a person. That is imported only for an agent of the root's "
                "team, or one that is a workflow's node by itself."
            ),
        )


def _node(node: BaseNode, path: str) -> Problems:
    if worker := internals.worker_of(node):
        yield from _node(worker[0], path)
    elif isinstance(node, Workflow):
        if internals.has_own_engine(node):
            yield (
                path,
                f"is a custom workflow, {type(node).__name__}, with a loop of its own.",
            )
        for each in node.graph.nodes if node.graph else ():
            if each.name != START.name:
                yield from _node(each, "/".join(filter(None, [path, each.name])))
    elif isinstance(node, BaseAgent):
        if node.retry_config and (node.sub_agents or node.timeout is not None):
            yield path, _RETRIED
        if node.parent_agent:
            yield path, f"is a workflow's node and a sub-agent of {node.parent_agent.name!r} too."
        yield from _tree(node, path, (), not node.sub_agents, mode="single_turn")
    elif tool := internals.tool_of(node):
        if isinstance(tool, AgentTool):
            yield path, "is an AgentTool. Make its agent the node."
        else:
            yield from _tool(tool, path, (), can_pause=True)
    elif inspecting.mentions(node, "run_node"):
        yield path, _RUN_NODE
    elif getattr(node, "auth_config", None):
        yield path, "asks the user to sign in. Give it a credential."
