"""Runs the command in this process, with real files behind its standard streams."""

import json
import os
import sys
import tempfile
import textwrap
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from harnest._cli import main
from harnest._compiler.registry import _installed

PRELUDE = "from harnest import *\n"
CHAIN = """
def chain(name, **nodes):
    names = [START, *nodes]
    return Graph(name, nodes, [Edge(*pair) for pair in zip(names, names[1:])])
"""


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@contextmanager
def _redirected(descriptor, name, content=b""):
    saved, usual = os.dup(descriptor), getattr(sys, name)
    mode = "w" if descriptor else "r"
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        os.dup2(file.fileno(), descriptor)
        try:
            with open(descriptor, mode, encoding="utf-8", closefd=False) as stream:
                setattr(sys, name, stream)
                yield file
        finally:
            setattr(sys, name, usual)
            os.dup2(saved, descriptor)
            os.close(saved)


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in a fresh working directory. Python files get `harnest` and `chain`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.delenv("HARNEST_STORE", raising=False)

    def write(name, content=""):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".py"):
            content = PRELUDE + CHAIN + textwrap.dedent(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def cli(write, forget_imports):
    def cli(*arguments, stdin=b""):
        with ExitStack() as stack:
            stack.enter_context(_redirected(0, "stdin", stdin))
            files = [stack.enter_context(_redirected(*to)) for to in ((1, "stdout"), (2, "stderr"))]
            with pytest.raises(SystemExit) as exit:
                main(list(arguments))
            sys.stdout.flush()
            out, err = (os.pread(file.fileno(), 2**26, 0).decode() for file in files)
        forget_imports()
        return Outcome(exit.value.code, out, err)

    return cli


@pytest.fixture
def echo(write):
    return write("echo.py", "graph = chain('echo', echo=lambda value: value)")


@pytest.fixture
def install_backend(write, tmp_path, monkeypatch):
    """Installs a package whose module, of this source, provides a backend."""

    def install(name, source):
        info = f"site/{name}-1.dist-info"
        write(f"{info}/METADATA", f"Name: {name}\nVersion: 1\n")
        write(f"{info}/entry_points.txt", f"[harnest.backends]\n{name} = {name}_plugin:backend\n")
        write(f"site/{name}_plugin.py", source)
        monkeypatch.syspath_prepend(tmp_path / "site")
        _installed.cache_clear()

    yield install
    _installed.cache_clear()


@pytest.fixture
def refund(write):
    """A graph that pauses on a choice, and notes in `calls.txt` each node that runs."""
    return write(
        "refund.py",
        """
        from dataclasses import dataclass

        @dataclass
        class Refund:
            amount: int

        def note(name):
            with open("calls.txt", "a") as file:
                print(name, file=file)

        def review(amount):
            note("review")
            yield Event(Refund(amount), message="Checking.", state_delta={"asked": Refund(amount)})
            yield Pause(f"Refund {amount}?", choices={"yes": None, "it's no": None, "edit": Refund})

        def pay(refund, context):
            note("pay")
            return f"paid {refund.amount}{context.state.get('unit', '')}"

        graph = Graph(
            "refund",
            {"review": review, "pay": pay, "decline": lambda refund: "declined"},
            [
                Edge(START, "review"),
                Edge("review", "pay", route=("yes", "edit")),
                Edge("review", "decline", route="it's no"),
            ],
        )
        """,
    )


@pytest.fixture
def put(write, monkeypatch):
    """As `write`, with no prelude. What a project sets in the environment ends with the test."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    return lambda name, content="": _put(Path(name), content)


def _put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return str(path)
