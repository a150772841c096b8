"""What the core offers to front ends, without knowing any of them."""

import pytest

from harnest import (
    START,
    Edge,
    Event,
    Graph,
    GraphError,
    Map,
    Node,
    Pause,
    ResumeError,
    Retry,
    Runner,
    SchemaError,
    TaskFinished,
    TaskRetrying,
    ValueTypeError,
)


def one(node, **settings):
    return Graph("one", {"only": node}, [Edge(START, "only")], **settings)


class Convertible:
    def __init__(self, made):
        self.made = made

    def to_graph(self):
        return self.made


def test_an_object_with_to_graph_is_that_graph():
    assert Runner(one(Map(Convertible(one(str.upper))))).run(["a"]).output == ["A"]
    assert Runner(one("named"), agents={"named": Convertible(one(len))}).run("ab").output == 2


def test_to_graph_must_give_a_graph_that_does_not_contain_itself():
    with pytest.raises(GraphError, match=r"Node 'only': its to_graph\(\) must return a Graph"):
        Runner(one(Convertible("text")))
    looping = Convertible(None)
    looping.made = one(looping)
    with pytest.raises(GraphError, match="contains itself"):
        Runner(looping.made)


def test_a_nested_node_sees_the_context_of_the_task_around_it():
    def look(value, context):
        outer = context.parent
        return [context.input, outer.input, outer.node, dict(outer.outputs), outer.parent]

    edges = [Edge(START, "split"), Edge("split", "each")]
    graph = Graph("outer", {"split": str.split, "each": Map(one(look))}, edges)
    assert Runner(graph).run("a b").output[1] == [
        "b",
        "a b",
        "each[1]",
        {"split": ["a", "b"]},
        None,
    ]


@pytest.mark.parametrize("backend", ["native", "adk", "langgraph"])
def test_usage_counts_failed_attempts_and_outlasts_a_restart(backend, tmp_path):
    def spend(value, context):
        yield Event(usage={"tokens": value})
        if context.attempt == 1:
            raise ConnectionError
        yield Pause("More?")

    graph = one(Map(Node(spend, retry=Retry(delay=0))))
    *events, last = Runner(graph, backend, tmp_path).stream([1, 10])
    finished = {event.node: event.usage for event in events if isinstance(event, TaskFinished)}
    assert finished == {"only[0]": {"tokens": 2}, "only[1]": {"tokens": 20}, "only": {}}

    later, paused = Runner(graph, store=tmp_path), last.result
    assert paused.usage == {"tokens": 22}
    assert later.resume(paused.run_id, {p.id: 0 for p in paused.pauses}).usage == {"tokens": 22}
    items = later.history(paused.run_id)[0].tasks[0].steps[0].tasks
    assert [item.usage for item in items] == [{"tokens": 2}, {"tokens": 20}]


def test_usage_holds_numbers():
    error = Runner(one(lambda _: Event(usage={"tokens": "many"}))).run().error
    assert isinstance(error, ValueTypeError)


@pytest.mark.parametrize(("asked", "waited"), [(0.02, 0.02), (0, 0.01), ("soon", 0.01)])
def test_an_exception_can_ask_for_a_longer_wait(asked, waited):
    class Busy(Exception):
        retry_after = asked

    def fail(_):
        raise Busy

    events = Runner(one(Node(fail, retry=Retry(2, delay=0.01)))).stream()
    (delay,) = [event.delay for event in events if isinstance(event, TaskRetrying)]
    assert waited <= delay < waited + 0.005


AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


def test_a_json_schema_checks_input_and_reads_json_text():
    runner = Runner(one(lambda value: value["age"], input_schema=AGE))
    assert runner.run({"age": 3}).output == runner.run('{"age": 3}').output == 3
    with pytest.raises(SchemaError, match="age: 'x' is not of type 'integer'"):
        runner.run({"age": "x"})
    with pytest.raises(SchemaError, match="Invalid JSON"):
        runner.run('{"age": ')


def test_a_json_schema_checks_an_answer_after_a_restart(tmp_path):
    graph = one(lambda _: Pause("Who?", schema=AGE))
    paused = Runner(graph, store=tmp_path).run()
    (pause,), later = paused.pauses, Runner(graph, store=tmp_path)
    assert pause.schema == AGE
    with pytest.raises(ResumeError, match="'age' is a required property"):
        later.resume(paused.run_id, {pause.id: {}})
    assert later.resume(paused.run_id, {pause.id: {"age": 3}}).output == {"age": 3}


def test_a_bad_json_schema_is_a_problem_of_the_graph():
    with pytest.raises(GraphError, match="no JSON Schema: type"):
        one(str, input_schema={"type": "txet"})


def test_a_json_schema_fetches_nothing(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with pytest.raises(GraphError, match="which is not in it"):
        one(str, input_schema={"$ref": (tmp_path / "any.json").as_uri()})
