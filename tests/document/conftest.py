import sys

import pytest


@pytest.fixture(autouse=True)
def alone(tmp_path, monkeypatch):
    """A fresh working directory, no model from outside, and imports that end with the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    for name in ("HARNEST_MODEL", "HARNEST_STORE"):
        monkeypatch.delenv(name, raising=False)
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


@pytest.fixture
def command(capsys):
    """Runs `harnest` in this process, and gives its exit code and both outputs."""
    from harnest._cli import main

    def command(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(list(map(str, arguments)))
        return (exit.value.code, *capsys.readouterr())

    return command
