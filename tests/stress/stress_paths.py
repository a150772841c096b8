"""Fuzzers of paths: into values, to nodes, to graphs, to stores and to runs."""

import json
import os
import sys
from pathlib import Path

from stress_documents import GIVEN, every_field, run
from stress_harness import outcome_of

from harnest import START, Edge, Graph, Runner, Runs, StoreError
from harnest._storage.stores import open_store
from harnest._storage.stores.postgres_address import read_address
from harnest._tooling.targets import is_address, load_target
from harnest.document import check
from harnest.linked import GraphState
from harnest.linked._placeholders import value_of
from harnest.stores import DirectoryStore

AWKWARD = [
    *"./\\:[]{}~$%*?#@ '\"-_0\t\n\0é٣🙂\u202e\ud800\udc80",
    *("..", "[0]", "x" * 300, "9" * 5000),
]


def spelled(rng, words, most=5):
    """Mostly `words`, so that it often comes near to meaning something."""
    return "".join(
        rng.choice(rng.choice([words, words, AWKWARD])) for _ in range(rng.randint(1, most))
    )


def value_paths(rng):
    """In a condition, a fan-out, a template and a linked node's placeholder."""
    sample = every_field()
    words = ["parts", "turn", "response", ".", ".", "[0]", "[1]", ".0"]
    state = GraphState({"parts": ["a"], "turn": 1})

    def try_one():
        path, data = spelled(rng, words, 3), json.loads(json.dumps(sample))
        outcome_of(lambda: [value_of(spelled(rng, ["{parts}", "{", "}", "turn"]), state)], KeyError)
        match rng.randrange(3):
            case 0:
                data["nodes"][2]["specs"][0]["source_path"] = path
            case 1:
                data["edges"][-1]["router"]["branches"][0]["conditions"][0]["path"] = path
                data["max_iterations"] = 9
            case 2:
                data["nodes"][5]["input_template"] = f"{{{{ nodes.plan.parsed.{path} }}}}"
        return outcome_of(lambda: run(data, {"topic": "tea"}).status)

    yield try_one


def node_paths(rng):
    """A node's path is made of ids and then taken apart. No id may change what a run gives."""
    sample = every_field()
    expected = run(sample, {"topic": "tea"}).output
    words = ["each", "gather", "plan", "START", "END", "user", "/", "[1]", "_", "_2"]

    def try_one():
        text = json.dumps(sample)
        for old in rng.sample(["start", "plan", "each", "copies", "nested", "gather", "done"], 2):
            new = json.dumps(spelled(rng, words, 3))
            text = text.replace(f'"{old}"', new)
            text = text.replace(f"nodes.{old}", json.dumps(f"nodes[{json.loads(new)!a}]")[1:-1])
        if any(each.severity == "error" for each in check(json.loads(text), **GIVEN)):
            return "refused"
        assert run(json.loads(text), {"topic": "tea"}).output == expected, text
        return "completed"

    yield try_one


_MODULE = """
from harnest import START, Edge, Graph
graph = Graph("g", {"a": str}, [Edge(START, "a")])
class holder:
    inner = graph
number = 7
"""
_DOCUMENT = "nodes: [{id: a, kind: begin}, {id: b, kind: end}]\nedges: [{from_node: a, to_node: b}]"


def targets(rng):
    """No word here is the name of an installed module, so only these files can be imported."""
    Path("folder_zq").mkdir()
    for name in ("mine_zq.py", "folder_zq/agent.py"):
        Path(name).write_text(_MODULE)
    Path("doc_zq.yaml").write_text(_DOCUMENT)
    Path("loop_zq").symlink_to("loop_zq")
    os.mkfifo("pipe_zq.py")
    sys.path.append(os.getcwd())
    places = ["mine_zq.py", "mine_zq", "folder_zq", "folder_zq.agent", "doc_zq.yaml", "loop_zq"]
    words = [*places, "pipe_zq.py", ":graph", ":holder.inner", ":number", ".__class__", ".py", "/"]

    def try_one():
        target = rng.choice([*places, "", "~/", "./"]) + spelled(rng, words, 2) * (
            rng.random() < 0.9
        )
        is_address(target)
        return outcome_of(lambda: load_target(target))

    yield try_one


ECHO = Graph("echo", {"echo": lambda value: value}, [Edge(START, "echo")])


def store_addresses(rng):
    """A PostgreSQL address is only read, and a path is used only if it lies in our own folder."""
    home = Path.cwd()
    Path("file").touch()
    Path("loop").symlink_to("loop")
    words = ["runs", "runs.db", "file", "loop", "/", "a/" * 1200, "~", ":memory:", "?mode=ro"]
    parts = ["host", ":5432", "/db", "?", "&", "%40", "[::1]"]

    def use(address):
        store = open_store(address)
        if not store.path.is_relative_to(home):
            return "elsewhere"
        store._sync = False
        Runs(store).list()
        runner = Runner(ECHO, store=store)
        assert runner.get(runner.run(7).run_id).output == 7
        return "used"

    def without_secrets(address):
        try:
            assert "s3cret" not in read_address(address).shown, address
        except StoreError as error:
            assert "s3cret" not in str(error), address
            raise

    def try_one():
        if rng.random() < 0.3:
            address = "postgresql://" + rng.choice(["user:s3cret@", ""]) + spelled(rng, parts)
            return outcome_of(lambda: without_secrets(address))
        address = rng.choice(["", "", "sqlite:///", "sqlite:///", "sqlite://"]) + spelled(
            rng, words, 3
        )
        given = Path(address) if rng.random() < 0.1 else address
        return outcome_of(lambda: use(given))

    yield try_one


def run_ids(rng):
    """An id is refused, or has a folder to itself directly in the store."""
    runner = Runner(ECHO, store=DirectoryStore("store", sync=False))
    words = ["a", "A", "con", "nul.txt", ".locks", ".sessions", ".scratch", "run.json", ".", "~"]

    def use(one, other):
        for name in {one, other}:
            runner.run(name, run_id=name, session_id=name)
        assert [runner.get(name).output for name in (one, other)] == [one, other]
        assert len(list(Path("store").glob("*/run.json"))) == len({one, other})
        assert os.listdir() == ["store"]

    def try_one():
        one = spelled(rng, words, 3)
        outcome = outcome_of(lambda: use(one, rng.choice([one.swapcase(), one + ".", one[1:]])))
        outcome_of(lambda: runner.cancel(spelled(rng, words)))
        runner.runs.prune(sessions=True)
        assert runner.list() == []
        return outcome

    yield try_one
