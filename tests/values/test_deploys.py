"""V5: what a stored value becomes once its class has changed.

A deploy is acted out by writing a project's files anew and importing them afresh.
"""

import gc
import importlib
import subprocess
import sys
import textwrap
from weakref import WeakSet

import pytest

from harnest import (
    ERROR,
    START,
    Edge,
    Event,
    Graph,
    Map,
    Node,
    Pause,
    Retry,
    Runner,
    UnreadableValueError,
    renamed_from,
)
from harnest._values import names

IMPORTS = """
from dataclasses import dataclass, field
from enum import Enum, Flag, IntEnum, auto
from typing import *
from pydantic import *
from pydantic.dataclasses import dataclass as checked
from harnest import renamed_from
T = TypeVar("T")
"""


def waiting(make, use):
    nodes = {"make": lambda _: make(), "ask": lambda _: Pause("?", choices=["go"]), "use": use}
    return Graph("g", nodes, [Edge(START, "make"), Edge("make", "ask"), Edge("ask", "use", "go")])


class Project:
    def __init__(self, folder, forget):
        self.folder, self.forget, self.store = folder, forget, str(folder / "runs")
        self.classes = WeakSet()

    def deploy(self, **modules):
        """Returns the last module. `a__b` is the file a/b.py."""
        self.forget()
        gc.collect()
        for cls in self.classes:  # A worker thread that is slow to finish can keep one alive.
            cls.__qualname__ = "Undeployed"
        names._known.clear()
        for old in self.folder.rglob("*.py"):
            old.unlink()
        for name, source in modules.items():
            file = self.folder / f"{name.replace('__', '/')}.py"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(IMPORTS + textwrap.dedent(source))
            for package in file.relative_to(self.folder).parents[:-1]:
                (self.folder / package / "__init__.py").touch()
        importlib.invalidate_caches()
        loaded = [importlib.import_module(name.replace("__", ".")) for name in modules]
        self.classes = WeakSet(
            each
            for module in loaded
            for each in vars(module).values()
            if isinstance(each, type) and each.__module__ == module.__name__
        )
        return loaded[-1]

    def pause_with(self, make, **modules):
        module = self.deploy(**modules)
        graph = waiting(lambda: eval(make, vars(module)), str)
        assert Runner(graph, store=self.store).run(run_id="r").status == "paused"

    def resume(self, use, allow_changed=False, **modules):
        module = self.deploy(**modules)
        graph = waiting(str, lambda r: eval(use, {**vars(module), "r": r}))
        runner = Runner(graph, store=self.store)
        answers = {pause.id: "go" for pause in runner.get("r").pauses}
        return runner.resume("r", answers, allow_changed=allow_changed)


@pytest.fixture
def project(tmp_path, monkeypatch, forget_imports):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return Project(tmp_path, forget_imports)


def body(head, *lines):
    return f"{head}\n" + textwrap.indent("\n".join(lines), "    ") + "\n"


def model(*lines):
    return body("class R(BaseModel):", *lines)


def data(*lines):
    return body("@dataclass\nclass R:", *lines)


def row(*lines):
    return body("class R(NamedTuple):", *lines)


def checked(*lines):
    return body("@checked\nclass R:", *lines)


def enum(*lines, base="Enum"):
    return body(f"class R({base}):", *lines)


def validator(name, expression):
    return f"@field_validator({name!r})\ndef check_{name}(cls, v): return {expression}"


ALIASED = "cents: int = Field(0, validation_alias=AliasChoices('cents', 'amount'))"
SCALED = validator("cents", "v * 100")
PART = body("class Part(BaseModel):", "n: int")
PAGE = body("class Page(BaseModel, Generic[T]):", "items: list[T]")
MIGRATES = """@model_validator(mode="before")
def upgrade(cls, d): return {"cents": d["euros"] * 100} if "euros" in d else d"""

# By name: the class before, the value, the class after, what a node reads, and what that gives.
READ = {
    "alias": (model("amount: int = 0"), "R(amount=250)", model(ALIASED), "r.cents", 250),
    "plain alias": (
        *(model("amount: int"), "R(amount=250)"),
        *(model("cents: int = Field(alias='amount')"), "r.cents", 250),
    ),
    "alias of a pydantic dataclass": (
        *(checked("amount: int = 0"), "R(250)", checked(ALIASED), "r.cents", 250),
    ),
    "declared rename": (
        *(data("dry: bool = False"), "R(True)"),
        *("@renamed_from(dry_run='dry')\n" + data("dry_run: bool = False"), "r.dry_run", True),
    ),
    "migrating validator": (
        *(model("euros: int = 0"), "R(euros=2)", model("cents: int = 0", MIGRATES), "r.cents", 200),
    ),
    **{
        f"str to int in a {kind.__name__}": (
            *(kind("qty: str"), "R(qty='3')", kind("qty: int"), "r.qty * 2", 6),
        )
        for kind in (model, data, row, checked)
    },
    **{
        f"gained field in a {kind.__name__}": (
            *(kind("a: int"), "R(a=1)", kind("a: int", "b: int = 7"), "[r.a, r.b]", [1, 7]),
        )
        for kind in (model, data, row, checked)
    },
    **{
        f"lost field in a {kind.__name__}": (
            *(kind("a: int", "b: int"), "R(a=1, b=2)"),
            *(kind("a: int"), "[r == R(a=1), hasattr(r, 'b')]", [True, False]),
        )
        for kind in (model, data, row, checked)
    },
    "lost field where extras are forbidden": (
        *(model("a: str", "b: int"), "R(a='1', b=2)"),
        *(model("model_config = {'extra': 'forbid'}", "a: int"), "r.model_dump()", {"a": 1}),
    ),
    "lost field whose class is gone too": (
        *(PART + model("a: int", "part: Part"), "R(a=1, part=Part(n=2))"),
        *(model("a: int"), "r.a", 1),
    ),
    "extra that became a field": (
        *(model("model_config = {'extra': 'allow'}"), "R(n='4', more=1)"),
        model("model_config = {'extra': 'allow'}", "n: int = 0"),
        *("[r.n, r.model_extra]", [4, {"more": 1}]),
    ),
    "gained private attribute": (
        *(model("qty: int"), "R(qty=3)", model("qty: int", "_fee: int = 5"), "r.qty + r._fee", 8),
    ),
    "private attribute set after init": (
        *(model("qty: int"), "R(qty=3)"),
        model("qty: int", "_twice: int", "def model_post_init(s, _): s._twice = s.qty * 2"),
        *("r._twice", 6),
    ),
    "kept private attribute": (
        *(model("a: str", "_p: list = []"), "[r := R(a='1'), r._p.append(2)][0]"),
        *(model("a: int", "_p: list = []", "_q: int = 3"), "[r.a, r._p, r._q]", [1, [2], 3]),
    ),
    "default made from other fields": (
        *(model("qty: int"), "R(qty=3)"),
        model("qty: int", "total: int = Field(default_factory=lambda d: d['qty'] * 2)"),
        *("[r.total, r.model_fields_set]", [6, {"qty"}]),
    ),
    "field made by __post_init__": (
        *(data("qty: int"), "R(3)"),
        data("qty: int", "n: int = field(init=False)", "def __post_init__(s): s.n = s.qty * 2"),
        *("r.n", 6),
    ),
    "changed default": (model("n: int = 1"), "R()", model("n: float = 2"), "r.n", 1),
    "default that its type does not allow": (
        *(model("a: str", "b: str = None"), "R(a='1')"),
        *(model("a: int", "b: str = None"), "[r.a, r.b]", [1, None]),
    ),
    "new validator": (
        *(model("name: str"), "R(name='Ada')"),
        *(model("name: str", validator("name", "v.lower()")), "r.name", "ada"),
    ),
    "validator beside a gained field": (
        *(model("cents: int", SCALED), "R(cents=2)"),
        *(model("cents: int", "n: int = 0", SCALED), "r.cents", 200),
    ),
    "validator beside a changed field": (
        *(model("cents: int", "n: str", SCALED), "R(cents=2, n='1')"),
        *(model("cents: int", "n: int", SCALED), "[r.cents, r.n]", [200, 1]),
    ),
    "__post_init__ beside a changed field": (
        *(data("a: int", "n: str", "def __post_init__(s): s.a *= 2"), "R(1, '1')"),
        *(data("a: int", "n: int", "def __post_init__(s): s.a *= 2"), "[r.a, r.n]", [2, 1]),
    ),
    "loose type that has not changed": (
        *(data("a: int"), "R('one')", data("a: int", "b: int = 0"), "r.a", "one"),
    ),
    "alias that is another field's name": (
        model("a: int = Field(alias='b')", "b: int = Field(alias='c')", "n: str"),
        "R(b=1, c=2, n='3')",
        model("a: int = Field(alias='b')", "b: int = Field(alias='c')", "n: int"),
        *("[r.a, r.b, r.n]", [1, 2, 3]),
    ),
    "dict to model": (
        *(model("part: dict"), "R(part={'n': '2'})", PART + model("part: Part"), "r.part.n", 2),
    ),
    "change inside a container": (
        *(model("qty: str"), "{'all': (R(qty='3'),)}", model("qty: int"), "r['all'][0].qty", 3),
    ),
    "dataclass to model": (data("n: str"), "R('3')", model("n: int"), "r.model_dump()", {"n": 3}),
    "model to dataclass": (model("n: int"), "R(n=3)", data("n: int"), "r == R(3)", True),
    "root model": (
        *(body("class R(RootModel):", "root: list[str]"), "R(['1'])"),
        *(body("class R(RootModel):", "root: list[int]"), "r.root", [1]),
    ),
    "alias beside a URL": (
        *(model("url: AnyUrl", "amount: int = 0"), "R(url='a://b', amount=250)"),
        *(model("url: AnyUrl", ALIASED), "r.cents", 250),
    ),
    "generic": (
        *(PAGE + PART, "Page[list[Part | None]](items=[[Part(n=1)]])", PAGE + PART),
        *("[type(r) is Page[list[Part | None]], r.items[0][0].n]", [True, 1]),
    ),
    "member by name": (enum("A = 'a'"), "R.A", enum("A = 'x'", "B = 'a'"), "r.name", "A"),
    "member by value": (enum("FREE = 'free'"), "R.FREE", enum("NEW = 'free'"), "r.name", "NEW"),
    "member by its number": (
        *(enum("A = 1", "B = 2"), "R.B", enum("A = 1", "C = 2", "D = 3"), "r.name", "C"),
    ),
    "member by a tuple": (enum("A = (1, 0.5)"), "R.A", enum("B = (1, 0.5)"), "r.name", "B"),
    "declared rename of a member": (
        *(enum("A = 'a'"), "R.A", "@renamed_from(B='A')\n" + enum("B = 'b'"), "r.name", "B"),
    ),
    "renumbered flag": (
        *(enum("READ = auto()", "WRITE = auto()", base="Flag"), "R.READ"),
        *(enum("ADMIN = auto()", "READ = auto()", "WRITE = auto()", base="Flag"), "r.name", "READ"),
    ),
}


@pytest.mark.parametrize("name", READ)
def test_a_value_arrives_as_todays_class_has_it(project, name):
    before, make, after, use, expected = READ[name]
    project.pause_with(make, shop=before)
    assert project.resume(use, shop=after).output == expected


# By name: the class before, the value, the class after, and what the error says.
REFUSED = {
    **{
        f"rename in a {kind.__name__}": (
            *(kind("amount: int = 0"), "R(amount=250)", kind("cents: int = 0")),
            "R has lost 'amount' and gained 'cents'",
        )
        for kind in (model, data, row, checked)
    },
    **{
        f"required field in a {kind.__name__}": (
            *(kind("a: int"), "R(a=1)", kind("a: int", "b: int"), "R.b: Field required"),
        )
        for kind in (model, data, row, checked)
    },
    **{
        f"wrong type in a {kind.__name__}": (
            *(kind("qty: str"), "R(qty='secret')", kind("qty: int"), "R.qty: Input should be"),
        )
        for kind in (model, data, row, checked)
    },
    "rename beside a derived field": (
        *(model("amount: int = 0"), "R(amount=250)"),
        model(
            *("cents: int = 0", "label: str = ''", "@model_validator(mode='after')"),
            "def fill(s): s.label = 'x'; return s",
        ),
        "R has lost 'amount' and gained 'cents'",
    ),
    "rename beside a URL": (
        *(model("url: AnyUrl", "amount: int = 0"), "R(url='a://b', amount=250)"),
        *(model("url: AnyUrl", "cents: int = 0"), "R has lost 'amount' and gained 'cents'"),
    ),
    "renamed private attribute": (
        *(model("_card: str = 'secret'"), "R()", model("_number: str = ''")),
        "R has lost '_card' and gained '_number'",
    ),
    "field made private": (
        *(model("card: str"), "R(card='secret')", model("_card: str = ''")),
        "R has lost 'card' and gained '_card'",
    ),
    "new constraint": (model("n: int"), "R(n=-1)", model("n: int = Field(gt=0)"), "R.n: Input"),
    "tighter validator": (
        *(model("n: int", validator("n", "v if v < 100 else int('no')")), "R(n=70)"),
        *(model("n: int", validator("n", "v if v < 50 else int('no')")), "R.n: Value error"),
    ),
    "validator that would run twice": (
        *(model("cents: int", SCALED), "R(cents=2)", model("cents: float", SCALED)),
        "the field R.cents has changed",
    ),
    "removed member": (enum("A = 'a'", "B = 'b'"), "R.A", enum("B = 'b'"), "the member A"),
    "member whose number another has taken": (
        *(enum("A = auto()", "B = auto()", "C = auto()"), "R.B"),
        *(enum("A = auto()", "C = auto()"), "R no longer has the member B"),
    ),
    "flag whose bit another has taken": (
        *(enum("READ = auto()", "ADMIN = auto()", base="Flag"), "R.READ"),
        *(enum("ADMIN = auto()", base="Flag"), "R no longer has the member READ"),
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_value_that_might_be_wrong_is_refused_until_its_class_is_back(project, name):
    before, make, after, words = REFUSED[name]
    project.pause_with(make, shop=before)
    error = project.resume("1", shop=after).error
    assert type(error) is UnreadableValueError
    assert words in str(error)
    assert "secret" not in str(error)
    assert error.node == "use"
    assert project.resume(f"r == {make}", shop=before).output is True


def test_allow_changed_accepts_a_rename_for_good(project):
    project.pause_with("[R(a=1, amount=250)]", shop=model("a: int", "amount: int = 0"))
    after = model("a: int", "cents: int = 0")
    assert project.resume("1 / 0", allow_changed=True, shop=after).status == "failed"
    assert project.resume("r[0].model_dump()", shop=after).output == {"a": 1, "cents": 0}


def test_allow_changed_does_not_accept_an_invalid_value(project):
    project.pause_with("R(qty='many')", shop=model("qty: str"))
    result = project.resume("r.qty", allow_changed=True, shop=model("qty: int"))
    assert "R.qty" in str(result.error)


def test_a_fork_can_allow_a_rename_and_the_history_still_opens(project):
    project.pause_with("R(amount=250)", shop=model("amount: int = 0"))
    project.deploy(shop=model("cents: int = 0"))
    runner = Runner(waiting(str, lambda r: r.cents), store=project.store)
    assert "lost 'amount'" in repr(runner.history("r")[0].tasks[0].output)
    forked = runner.fork("r", 2, allow_changed=True)
    assert runner.resume(forked.run_id, {forked.pauses[0].id: "go"}).output == 0


@pytest.mark.parametrize("is_streamed", [False, True])
def test_nothing_catches_or_retries_an_unreadable_value(project, is_streamed):
    def graph(module):
        calls = Map(Node(lambda r: r.cents, retry=Retry(3, delay=60)), on_error="collect")
        nodes = {
            "make": lambda _: [module.R(amount=250)],
            "ask": lambda _: Pause("?", choices=["go"]),
            "pay": calls,
            "give_up": lambda _: "gave up",
        }
        edges = [(START, "make"), ("make", "ask"), ("ask", "pay", "go"), ("pay", "give_up", ERROR)]
        return Runner(Graph("g", nodes, [Edge(*each) for each in edges]), store=project.store)

    (pause,) = graph(project.deploy(shop=model("amount: int = 0"))).run(run_id="r").pauses
    runner = graph(project.deploy(shop=model("cents: int = 0")))
    if is_streamed:
        failed = list(runner.stream_resume("r", {pause.id: "go"}))[-1].result
    else:
        failed = runner.resume("r", {pause.id: "go"})
    assert (type(failed.error), failed.error.node) == (UnreadableValueError, "pay[0]")
    assert graph(project.deploy(shop=model(ALIASED))).resume("r").output == [250]


def test_a_result_raises_only_for_the_key_that_cannot_be_read(project):
    module = project.deploy(shop=enum("A = 'a'"))
    graph = Graph("g", {"n": lambda _: Event(state_delta={"n": 1})}, [Edge(START, "n")])
    Runner(graph, store=project.store).run(state={"plan": module.R.A}, session_id="s")
    project.deploy(shop=enum("B = 'b'"))
    state = Runner(graph, store=project.store).run(session_id="s").state
    assert state["n"] == 1
    for read in (state.__getitem__, state.get):
        with pytest.raises(UnreadableValueError, match="the member A"):
            read("plan")


ACCOUNT = body("class Account(BaseModel):", "id: int")
WHERE = "type(r).__module__"


@pytest.mark.parametrize("decoy", ["crm__models", "models", "crm__billing__models"])
def test_a_moved_class_is_never_taken_for_its_namesake(project, decoy):
    project.pause_with("Account(id=7)", **{decoy: ACCOUNT}, billing__models=ACCOUNT)
    moved = {decoy: ACCOUNT, "billing__accounts": ACCOUNT}
    assert "@harnest.renamed_from('billing.models.Account')" in str(
        project.resume(WHERE, **moved).error
    )
    moved["billing__accounts"] = "@renamed_from('billing.models.Account')\n" + ACCOUNT
    assert project.resume(WHERE, **moved).output == "billing.accounts"


def test_a_class_that_its_old_module_imports_is_found(project):
    project.pause_with("Account(id=7)", billing__models=ACCOUNT)
    result = project.resume(
        WHERE, billing__accounts=ACCOUNT, billing__models="from .accounts import Account"
    )
    assert result.output == "billing.accounts"


SCRIPT = """
import sys
from harnest import *
class Account(BaseModel):
    id: int
nodes = {"a": lambda _: Account(id=7), "b": lambda _: Pause("?", choices=[1])}
nodes["c"] = lambda account: type(account) is Account
runner = Runner(Graph("g", nodes, [Edge(START, "a"), Edge("a", "b"), Edge("b", "c")]), store="runs")
if __name__ == "__main__":
    runner.run(run_id="r")
"""


@pytest.mark.parametrize("name", ["desk__flow", "flow"])
def test_a_scripts_class_is_found_once_that_file_is_imported(project, monkeypatch, name):
    monkeypatch.chdir(project.folder)
    project.deploy(**{name: SCRIPT})
    subprocess.run([sys.executable, f"{name.replace('__', '/')}.py"], check=True)
    runner = project.deploy(crm__flow=ACCOUNT, **{name: SCRIPT}).runner
    assert runner.resume("r", {runner.get("r").pauses[0].id: 1}).output is True


def test_renamed_from_refuses_what_it_cannot_use():
    with pytest.raises(ValueError, match="includes its module"):
        renamed_from("Account")
    with pytest.raises(TypeError, match="as text"):
        renamed_from(Project)
