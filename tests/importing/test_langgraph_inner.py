"""Graphs that an imported node's own code calls."""

import threading

import pytest
from langgraph.func import task
from langgraph.types import Send, interrupt
from langgraph_programs import Log, agreed, builder

from harnest import NotPortableError, Runner, UnsupportedError, ValueTypeError, import_graph


def asking(prompt):
    return lambda state: {"log": [interrupt(prompt)]}


def test_they_go_on_where_they_stood_on_any_backend(tmp_path):
    ran = []
    done = builder("START x", x=lambda state: ran.append("done")).compile()
    inner = builder(
        "START x",
        x=lambda state: ran.append("inner"),
        w=lambda n: {"log": [interrupt(n), interrupt(n + 1)]},
    )
    inner = inner.add_conditional_edges("x", lambda state: [Send("w", 1)]).compile()

    def outer(state):
        first = interrupt("own")
        done.invoke(state)
        return {"log": [first, *inner.invoke(state)["log"], interrupt("last")]}

    program, store = builder("START outer", outer=outer), f"sqlite:///{tmp_path}/runs.db"
    assert agreed(program, {}, *"abcd").output == {"log": [*"abcd"]}
    assert ran == ["done", "inner"] * 4

    result = Runner(import_graph(program), store=store).run({})
    for answer, backend in zip("abcd", ("adk", "langgraph", "native", "adk"), strict=True):
        runner = Runner(import_graph(program), backend, store=store)
        result = runner.resume(result.run_id, {result.pauses[0].id: answer})
    assert (result.output, ran) == ({"log": [*"abcd"]}, ["done", "inner"] * 5)


def test_their_state_has_to_be_data_only_if_they_pause():
    class Locked(Log):
        lock: object

    def calling(inner):
        def outer(state):
            return {"log": inner.compile().invoke({"lock": threading.Lock()})["log"]}

        return Runner(import_graph(builder("START outer", outer=outer))).run({})

    assert calling(builder("START x", schema=Locked)).output == {"log": ["x"]}
    assert isinstance(
        calling(builder("START x", schema=Locked, x=asking("?"))).error, ValueTypeError
    )


def test_one_that_remembers_or_a_task_is_refused_at_import_or_else_when_it_is_called():
    remembering, double = builder("START x").compile(checkpointer=True), task(lambda n: 2 * n)

    def a(state):
        return remembering.invoke(state)

    def b(state):
        return {"n": double(1).result()}

    with pytest.raises(NotPortableError, match=r"(?s)'a'.*checkpointer=True.*'b'.*@task"):
        import_graph(builder("START a", "a b", a=a, b=b))
    for hidden in ([a], [b]):
        graph = import_graph(builder("START x", x=lambda state, it=hidden: it[0](state)))
        assert isinstance(Runner(graph).run({}).error, UnsupportedError)


def test_their_checkpoints_hold_no_deps(tmp_path):
    inner = builder("START x", x=asking("kept")).compile()
    graph = import_graph(builder("START outer", outer=lambda state: inner.invoke(state)))
    Runner(graph, store=tmp_path, deps={"token": "made-up"}).run({})
    stored = "".join(file.read_text() for file in tmp_path.rglob("*.jsonl"))
    assert "kept" in stored and "made-up" not in stored
