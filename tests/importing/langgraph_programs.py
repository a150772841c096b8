"""Small LangGraph programs, and the check that one means the same once it is imported."""

import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph

from harnest import Runner, import_graph
from harnest.backend import load_backend

BACKENDS = ("native", "langgraph", "adk")


class Log(TypedDict, total=False):
    log: Annotated[list, operator.add]
    n: int


def logs(name):
    return lambda state: {"log": [name]}


def builder(*edges, schema=Log, **nodes):
    """Each edge is two names. A node that is not given logs its name."""
    graph = StateGraph(schema)
    pairs = [edge.replace("START", START).split() for edge in edges]
    for name in dict.fromkeys([*nodes, *(name for pair in pairs for name in pair)]):
        node, options = nodes.get(name, logs(name)), {}
        if isinstance(node, tuple):
            node, options = node
        if name != START:
            graph.add_node(name, node, **options)
    for *sources, target in pairs:
        graph.add_edge(sources if len(sources) > 1 else sources[0], target)
    return graph


def agreed(program, input, *answers, backends=BACKENDS, **options):
    """The original's last result, once the imported graph has matched each."""
    importer = load_backend("langgraph").importer
    originals = importer.run_original(program, input, answers=answers, **options)
    same = importer.comparable
    for backend in backends:
        runner = Runner(import_graph(program), backend, deps=options.get("deps"))
        results = [runner.run(input, state=options.get("state"))]
        for answer in answers[: len(originals) - 1]:
            last = results[-1]
            assert last.status == "paused", last
            results.append(runner.resume(last.run_id, {last.pauses[0].id: answer}))
        for result, original in zip(results, originals, strict=True):
            assert result.status == original.status, (result.error, original.error)
            assert [pause.prompt for pause in result.pauses] == [*original.prompts]
        if result.status == "completed":
            assert same(result.output) == same(original.output)
            assert same({key: result.state[key] for key in original.state}) == same(original.state)
    return originals[-1]
