"""The config that a node is called with: its runtime, and its way to the channels."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import ExecutionInfo, Runtime
from langgraph.types import StreamWriter

from harnest import GraphContext
from harnest_langgraph._importing.calls.watching import Watcher
from harnest_langgraph._importing.channels import Channels
from harnest_langgraph._importing.internals import (
    callers_part,
    coerce_context,
    namespace,
    task_keys,
)
from harnest_langgraph._importing.program import Program


def config_for(node: str, channels: Channels, watcher: Watcher) -> RunnableConfig:
    program, context = channels.program, channels.context
    spec, given = program.graph.nodes[node], program.config
    task_id = _id_of(context)
    place = namespace(_namespace(program, context), node, task_id)
    info = ExecutionInfo(task_id, place, task_id, *_ids(context))
    runtime = _runtime(program, context, info, watcher.write)
    read_input = partial(channels.input_of, spec)
    hosts: RunnableConfig = watcher.langgraph.config if watcher.langgraph else {}
    keys = {
        **given.get("configurable", {}),
        **_callers_keys(context, hosts),
        "thread_id": info.thread_id,
        **task_keys(
            task_id, place, channels.pad, runtime, channels.writes.extend, channels.read, read_input
        ),
    }
    metadata = {
        **given.get("metadata", {}),
        **(callers_part(hosts.get("metadata", {})) if hosts else {}),
        "thread_id": info.thread_id,
        "langgraph_node": node,
        "langgraph_step": channels.pad.step,
        "langgraph_checkpoint_ns": place,
        **(spec.metadata or {}),
    }
    return {
        **given,
        "tags": [*given.get("tags", ()), *(spec.tags or ())],
        "metadata": metadata,
        "callbacks": watcher.beside(given.get("callbacks")),
        "recursion_limit": program.limit,
        "configurable": keys,
    }


def _callers_keys(context: GraphContext, hosts: RunnableConfig) -> Mapping[str, Any]:
    """Older programs take their context from `configurable`."""
    deps = context.deps if isinstance(context.deps, Mapping) else {}
    if not isinstance(context.host, Runtime):
        return deps if context.user_id is None else {"user_id": context.user_id, **deps}
    # A client's context must not pose as a key that the server sets, such as its user.
    is_clients = context.deps is context.host.context
    return callers_part(hosts.get("configurable", {})) | dict({} if is_clients else deps)


def _ids(context: GraphContext) -> tuple[str, str, int]:
    return context.session_id or context.run_id, context.run_id, context.attempt


def _id_of(context: GraphContext) -> str:
    """LangGraph parts its namespaces at colons and bars."""
    return context.key.replace(":", "-").replace("|", "-")


def _namespace(program: Program, context: GraphContext) -> str:
    """That of the graph in which the task runs."""
    if not (program.parent and (outer := context.parent)):
        return ""
    return namespace(_namespace(program.parent, outer), program.node, _id_of(outer))


def _runtime(
    program: Program, context: GraphContext, info: ExecutionInfo, write: StreamWriter
) -> Runtime[Any]:
    """The top graph's store and context serve its subgraphs. Else a LangGraph host's do."""
    graph, host = program.top.graph, context.host if isinstance(context.host, Runtime) else None
    store = graph.store if graph.store is not None or not host else host.store
    deps = host.context if host and context.deps is None else context.deps
    return Runtime(
        context=coerce_context(graph.context_schema, deps),
        store=store,
        stream_writer=write,
        execution_info=info,
        server_info=host.server_info if host else None,
    )
